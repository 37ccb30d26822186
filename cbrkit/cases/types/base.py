"""The attribute type interface, the parsing functions that types share, and the types that store raw text or JSON."""

import enum
import json
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator
from pydantic_core import to_jsonable_python

from cbrkit.core import Bools, Examples, Floats, Plugin, fold, fold_text, quote
from cbrkit.core.normalization import normalize_cased_text

type Value = Any
"""A parsed attribute value. Its class depends on the attribute's type, which may be a plugin."""

MISSING_MARKERS = frozenset({"na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "<na>", "nat"})
MAX_MAGNITUDE = 1e150  # so that the square of any difference is finite
MAX_EXACT_INTEGER = 2**53 - 1
_TYPES_WITH_NAN = (float, np.floating, Decimal, np.datetime64, np.timedelta64)


def is_missing(value: object) -> bool:
    """Return whether `value` is blank text, None or NaN, which are missing in every type."""
    if isinstance(value, str):
        return not value.strip()
    if isinstance(value, _TYPES_WITH_NAN):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def to_text(value: object) -> str:
    """Convert a scalar to stripped text. An integral float loses its ".0", which data frames add to integers."""
    if type(value) is str and value.isascii():
        return value.strip()
    if isinstance(value, enum.Enum):
        value = value.value
    if isinstance(value, float | np.floating) and float(value).is_integer():
        return str(int(value))
    if isinstance(value, Iterable) and not isinstance(value, str):
        raise ValueError(f"{quote(value)} is not a single value")
    text = str(value).strip()
    text.encode()  # raises for a lone surrogate, which could be neither stored nor printed
    return text


def parse_number(value: object) -> float:
    """Convert text or a Python number to a float within ±MAX_MAGNITUDE, or raise ValueError."""
    try:
        if isinstance(value, bool | np.bool_) or (isinstance(value, str) and "_" in value):
            raise ValueError
        number = float(value)  # type: ignore[arg-type]
    except TypeError, ValueError, OverflowError:
        raise ValueError(f"{quote(value)} is not a number") from None
    if not -MAX_MAGNITUDE <= number <= MAX_MAGNITUDE:
        raise ValueError(f"{quote(value)} is not a finite number within ±{MAX_MAGNITUDE:g}")
    return number


class AttributeType(Plugin):
    """Parses user input into values. Each distinct value is stored once, and cases hold its code.

    Example:
        >>> class Postcode(cbrkit.AttributeType):
        ...     def parse(self, given):
        ...         return str(given).replace(" ", "").upper()
        >>> Postcode().read("sw1a 1aa")
        'SW1A1AA'
    """

    kind: ClassVar[str] = "type"
    built_ins: ClassVar[Mapping[str, str]] = {
        "number": "cbrkit.cases.types.scalars:Number",
        "integer": "cbrkit.cases.types.scalars:Integer",
        "category": "cbrkit.cases.types.scalars:Category",
        "boolean": "cbrkit.cases.types.scalars:Boolean",
        "ordinal": "cbrkit.cases.types.scalars:Ordinal",
        "string": "cbrkit.cases.types.base:String",
        "text": "cbrkit.cases.types.base:Text",
        "date": "cbrkit.cases.types.temporal:Date",
        "datetime": "cbrkit.cases.types.temporal:DateTime",
        "time": "cbrkit.cases.types.temporal:Time",
        "duration": "cbrkit.cases.types.temporal:Duration",
        "set": "cbrkit.cases.types.collections:Set",
        "sequence": "cbrkit.cases.types.collections:Series",
        "interval": "cbrkit.cases.types.collections:Interval",
        "place": "cbrkit.cases.types.collections:Place",
        "vector": "cbrkit.cases.types.collections:Vector",
        "graph": "cbrkit.cases.types.graphs:Graph",
        "any": "cbrkit.cases.types.base:JsonValue",
    }
    default_measure: ClassVar[str] = "equality"
    python_type: ClassVar[Any] = Any
    """The type of a value's JSON form, for generated schemas."""

    def parse(self, given: object) -> Value:
        """Parse an input that is not missing. It must accept its own results.

        Args:
            given: Text or a Python object.

        Returns:
            The value.

        Raises:
            ValueError: `given` is invalid. The message states what is allowed.
        """
        raise NotImplementedError

    def key(self, value: Value) -> Hashable:
        """Return the key of a parsed `value`. Values with equal keys are the same value."""
        return value if isinstance(value, Hashable) else json.dumps(self.plain(value), sort_keys=True)

    @property
    def comparison_type(self) -> AttributeType:
        """The type whose `key` decides whether two values match, for a type that stores them in finer detail."""
        return self

    def plain(self, value: Value) -> Any:
        """Return a parsed `value` as a JSON value that `parse` accepts."""
        return value if type(value) is str else to_jsonable_python(value)

    def check_beside(self, value: Value, stored: Value) -> None:
        """Check that a new value is compatible with the stored values.

        Args:
            value: The new value.
            stored: One of the stored values.

        Raises:
            ValueError: The two values cannot be compared.
        """

    def declared(self) -> Sequence[Value]:
        """Return the values that are known before any case is read. Their codes start at 0."""
        return ()

    def read(self, given: object) -> Value:
        """Parse an input that may be missing.

        Args:
            given: Text or a Python object. An enum member is replaced by its value.

        Returns:
            The value, or None if `given` is missing.

        Raises:
            ValueError: `given` is invalid.
        """
        if type(given) is str:
            return self.parse(given) if given.strip() else None
        value = given.value if isinstance(given, enum.Enum) else given
        return None if is_missing(value) else self.parse(value)


class Quantity(AttributeType):
    """A type whose values map to real numbers. Cases hold the number instead of a code.

    Example:
        >>> class Percent(Quantity):
        ...     def to_number(self, given):
        ...         return float(str(given).removesuffix("%"))
        ...
        ...     def from_number(self, number):
        ...         return f"{number:g}%"
        >>> Percent().to_cell("12.5%")
        12.5
    """

    default_measure: ClassVar[str] = "linear"

    range: tuple[Any, Any] | None = Field(None, description="The lowest and the highest value allowed.")

    def to_number(self, given: object) -> float:
        """Convert an input to its number, without checking the limits.

        Args:
            given: Text or a Python object.

        Returns:
            The number.

        Raises:
            ValueError: `given` is invalid. The message states what is allowed.
        """
        raise NotImplementedError

    def from_number(self, number: float) -> Value:
        """Return the value nearest to `number`."""
        raise NotImplementedError

    def gap(self, given: object) -> float:
        """Parse a difference between two values.

        Args:
            given: The difference, as written in an option such as `max`.

        Returns:
            The difference in the unit of `to_number`.

        Raises:
            ValueError: `given` is invalid.
        """
        return parse_number(given)

    def admits(self, numbers: Floats) -> Bools:
        """Return the mask of the `numbers` that are valid cells. The others are passed to `to_cell`."""
        low, high = self.limits() or (-MAX_MAGNITUDE, MAX_MAGNITUDE)
        return (numbers >= low) & (numbers <= high)

    def limits(self) -> tuple[float, float] | None:
        """Return the lowest and the highest number allowed, or None if no limit is declared."""
        return self.span()

    def span(self) -> tuple[float, float] | None:
        """Return the declared `range` as numbers, or None if there is none."""
        if self.range is None:
            return None
        return self.to_number(self.range[0]), self.to_number(self.range[1])

    @cached_property
    def _effective_limits(self) -> tuple[float, float]:
        return self.limits() or (-MAX_MAGNITUDE, MAX_MAGNITUDE)

    @model_validator(mode="after")
    def _check_range(self) -> Self:
        if (span := self.span()) and not span[0] <= span[1]:
            raise ValueError(f"range is {quote(self.range)}; write [low, high]")
        if (limits := self.limits()) and not limits[0] <= limits[1]:
            raise ValueError(f"no value is within {self._describe_limits()}")
        return self

    def _describe_limits(self) -> str:
        return f"the range {self.range[0]} to {self.range[1]}" if self.range else ""

    def to_cell(self, given: object) -> float:
        """Convert an input to the number to store.

        Args:
            given: Text or a Python object.

        Returns:
            The number, or NaN if `given` is missing or is a marker such as "n/a".

        Raises:
            ValueError: `given` is invalid or outside the limits.
        """
        if is_missing(given) or (isinstance(given, str) and fold(given) in MISSING_MARKERS):
            return math.nan
        number = self.to_number(given)
        low, high = self._effective_limits
        if not low <= number <= high and self.limits():
            raise ValueError(f"{quote(given)} is outside {self._describe_limits()}")
        return number

    def parse(self, given: object) -> Value:
        number = self.to_cell(given)
        return None if math.isnan(number) else self.from_number(number)


def compute_text_key(text: str, case_sensitive: bool, ignore_accents: bool) -> str:
    """Return the key of a label or a string. With `case_sensitive` alone, only identical texts are equal."""
    if not case_sensitive:
        return fold_text(text, ignore_accents)
    return normalize_cased_text(text, ignore_accents) if ignore_accents else text


class String(AttributeType):
    """A short text, such as a name or a code, compared by its spelling.

    Example:
        >>> String().read(" Kitten ")
        'Kitten'
    """

    name: ClassVar[str] = "string"
    examples: ClassVar[Examples] = ({"samples": ["kitten", "sitting", "Mitten", "café"]},)
    default_measure: ClassVar[str] = "levenshtein"
    python_type: ClassVar[type] = str

    case_sensitive: bool = Field(False, description="Whether `Red` and `red` differ.")
    ignore_accents: bool = Field(False, description="Whether `café` and `cafe` are equal.")

    def parse(self, given: object) -> str:
        return to_text(given)

    def key(self, value: str) -> str:
        return compute_text_key(value, self.case_sensitive, self.ignore_accents)


class Text(String):
    """Natural-language text, compared by its words.

    Example:
        >>> Text().read("The pump leaks. ")
        'The pump leaks.'
    """

    name: ClassVar[str] = "text"
    examples: ClassVar[Examples] = ({"samples": ["the pump leaks", "pump is loud", "no power", "Leaks oil, loud"]},)
    default_measure: ClassVar[str] = "tfidf"

    def key(self, value: str) -> str:
        return value  # preserves each case's letter case; the measures normalize it


class JsonValue(AttributeType):
    """Any JSON value, stored unchanged. It is the type of an `info` column that declares none."""

    name: ClassVar[str] = "any"

    def parse(self, given: object) -> Value:
        if isinstance(given, str):
            return to_text(given)
        return to_jsonable_python(given, inf_nan_mode="null", fallback=_convert_numpy_value)

    def key(self, value: object) -> Hashable:
        return value if isinstance(value, str) else (json.dumps(value, sort_keys=True),)


def _convert_numpy_value(value: object) -> object:
    if not isinstance(value, np.generic | np.ndarray):
        raise ValueError(f"{quote(value)} cannot be stored as JSON")
    return value.tolist()
