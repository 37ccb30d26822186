"""The numeric and categorical types."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from pydantic import Field, field_validator, model_validator

from cbrkit.cases.types.base import (
    MAX_EXACT_INTEGER,
    MAX_MAGNITUDE,
    AttributeType,
    Quantity,
    compute_text_key,
    parse_number,
    to_text,
)
from cbrkit.core import Bools, Examples, Floats, fold, fold_text, quote, unknown
from cbrkit.core.errors import format_list

BOUND_OPERATORS = {"ge": "at least", "gt": "above", "le": "at most", "lt": "below"}
BOOLEANS_BY_TEXT = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
}


class _BoundedQuantity(Quantity):
    """A quantity with bounds. Unlike `range`, they may be one-sided and do not fix the range that measures use."""

    ge: float | None = Field(None, description="Values below this are refused. Unlike `range`, it sets no span.")
    gt: float | None = Field(None, description="Values must be above this.")
    le: float | None = Field(None, description="Values above this are refused.")
    lt: float | None = Field(None, description="Values must be below this.")

    def limits(self) -> tuple[float, float] | None:
        if self.ge is None and self.gt is None and self.le is None and self.lt is None:
            return self.span()
        is_integer = self.python_type is int
        max_magnitude = MAX_EXACT_INTEGER if is_integer else MAX_MAGNITUDE
        low, high = self.span() or (-max_magnitude, max_magnitude)
        if self.ge is not None:
            low = max(low, self.ge)
        if self.gt is not None:
            low = max(low, math.nextafter(self.gt, math.inf))
        if self.le is not None:
            high = min(high, self.le)
        if self.lt is not None:
            high = min(high, math.nextafter(self.lt, -math.inf))
        return (math.ceil(low), math.floor(high)) if is_integer else (low, high)

    def _describe_limits(self) -> str:
        bounds = [
            f"{phrase} {bound:.15g}"
            for operator, phrase in BOUND_OPERATORS.items()
            if (bound := getattr(self, operator)) is not None
        ]
        descriptions = [super()._describe_limits()] if self.range else []
        if bounds:
            descriptions.append(f"the bounds ({', '.join(bounds)})")
        return " and ".join(descriptions)


class Number(_BoundedQuantity):
    """A real number.

    Example:
        >>> Number(ge=0).read("1.5e3")
        1500.0
    """

    name: ClassVar[str] = "number"
    python_type: ClassVar[type] = float

    def to_number(self, given: object) -> float:
        if type(given) is float and -MAX_MAGNITUDE <= given <= MAX_MAGNITUDE:
            return given
        return parse_number(given)

    def from_number(self, number: float) -> float:
        return float(number)

    def to_cell(self, given: object) -> float:
        if type(given) is float or type(given) is int:
            low, high = self._effective_limits
            if low <= given <= high:
                return float(given)
        return super().to_cell(given)


class Integer(_BoundedQuantity):
    """A whole number. As a solution, the voters' mean is rounded.

    Example:
        >>> Integer().read("3.0")
        3
    """

    name: ClassVar[str] = "integer"
    python_type: ClassVar[type] = int

    def to_number(self, given: object) -> float:
        number = parse_number(given)
        if not number.is_integer() or abs(number) > MAX_EXACT_INTEGER:
            raise ValueError(f"{quote(given)} is not a whole number within ±{MAX_EXACT_INTEGER}")
        return number

    def to_cell(self, given: object) -> float:
        if type(given) is int and abs(given) <= MAX_EXACT_INTEGER:
            low, high = self._effective_limits
            if low <= given <= high:
                return float(given)
        return super().to_cell(given)

    def from_number(self, number: float) -> int:
        return math.floor(round(number, 9) + 0.5)  # rounds half up, ignoring floating-point error

    def admits(self, numbers: Floats) -> Bools:
        is_integer: Bools = (numbers == np.floor(numbers)) & (np.abs(numbers) <= MAX_EXACT_INTEGER)
        return super().admits(numbers) & is_integer


class Category(AttributeType):
    """One of a number of labels.

    Example:
        >>> Category(values=["red", "green"]).read("RED")
        'red'
    """

    name: ClassVar[str] = "category"
    python_type: ClassVar[type] = str

    values: tuple[str, ...] | None = Field(None, min_length=1, description="The only labels allowed.")
    case_sensitive: bool = Field(False, description="Whether `Red` and `red` are different labels.")
    ignore_accents: bool = Field(False, description="Whether `café` and `cafe` are the same label.")
    new_labels: tuple[str, ...] = Field((), description="Labels that no case has yet, and that are not misspellings.")

    @field_validator("values", "new_labels", mode="before")
    @classmethod
    def _convert_to_labels(cls, values: object) -> object:
        if not isinstance(values, list | tuple):
            return values
        return [None if value is None else to_text(value) for value in values]

    @model_validator(mode="after")
    def _check_values(self) -> Self:
        if self.values and len(set(map(self.key, self.values))) < len(self.values):
            raise ValueError(f"values lists a label twice: {format_list(self.values)}")
        return self

    def parse(self, given: object) -> str:
        label = to_text(given)
        if self.values is None or label in self.values:
            return label
        for declared_label in self.values:
            if self.key(declared_label) == self.key(label):
                return declared_label
        raise ValueError(unknown("value", given, self.values))

    def key(self, value: str) -> str:
        if self._has_compatibility_variants:
            return fold(value)
        return compute_text_key(value, self.case_sensitive, self.ignore_accents)

    @cached_property
    def _has_compatibility_variants(self) -> bool:
        """Whether `values` declares labels such as `m²` and `m2`, which must then remain distinct."""
        if not self.values or self.case_sensitive or self.ignore_accents:
            return False
        return len(set(map(fold_text, self.values))) < len(set(map(fold, self.values)))

    def declared(self) -> Sequence[str]:
        return self.values or ()


class Ordinal(Category):
    """One of a number of labels that have an order.

    Example:
        >>> Ordinal(values=["low", "high"]).declared()
        ('low', 'high')
    """

    name: ClassVar[str] = "ordinal"
    examples: ClassVar[Examples] = (
        {"values": ["low", "mid", "high", "top"], "samples": ["low", "high", "mid", "top"]},
    )
    default_measure: ClassVar[str] = "linear"

    values: tuple[str, ...] = Field(min_length=1, description="The labels, lowest first.")


class Boolean(AttributeType):
    """True or false; also written yes/no, y/n, t/f, on/off or 1/0.

    Example:
        >>> Boolean().read("Yes")
        True
    """

    name: ClassVar[str] = "boolean"
    python_type: ClassVar[type] = bool

    def parse(self, given: object) -> bool:
        value = BOOLEANS_BY_TEXT.get(fold(str(given)))
        if value is None:
            raise ValueError(f"{quote(given)} is not a boolean. Allowed: true/false, yes/no, y/n, t/f, on/off, 1/0")
        return value

    def declared(self) -> Sequence[bool]:
        return (False, True)
