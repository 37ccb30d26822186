"""The composite types: sets, sequences, intervals, geographic points and vectors."""

import hashlib
import json
import re
from collections.abc import Hashable, Mapping, Sequence
from collections.abc import Set as AbstractSet
from functools import cached_property
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from pydantic import BaseModel, Field, field_validator

from cbrkit.cases.types.base import MAX_MAGNITUDE, AttributeType, Quantity, Value, parse_number
from cbrkit.cases.types.scalars import Category, Number
from cbrkit.core import Examples, Floats, fold, quote

_QUOTED_PATTERN = re.compile(r"""(['"])(.*)\1""", re.DOTALL)


def split_items(value: object, separator: str | None = None) -> Sequence[object]:
    """Return the items of a collection, or of its text: JSON, or a list separated by `;`, else `|`, else `,`.

    >>> split_items("a; b, c;"), split_items('["a", 1.50]'), split_items("[a, b]")
    (['a', 'b, c'], ['a', '1.50'], ['a', 'b'])
    """
    if type(value) is list:
        return value
    if isinstance(value, np.ndarray) and value.ndim:
        return list(value) if value.dtype.kind in "mM" else value.tolist()
    if isinstance(value, Mapping | bytes):
        raise ValueError(f"{quote(value)} is not a list")
    if not isinstance(value, str):
        return list(value) if isinstance(value, Sequence | AbstractSet) else [value]

    text = value.strip()
    is_bracketed = text[:1] + text[-1:] in ("[]", "{}", "()") and not re.search(r"[])}]\s*[;|]", text)
    if not is_bracketed:
        return _split_text(text, separator)
    try:
        return split_items(json.loads(text, parse_int=str, parse_float=str) or [])
    except json.JSONDecodeError, RecursionError:
        return [_remove_quotes(item) for item in _split_text(text[1:-1], separator)]


def _split_text(text: str, separator: str | None) -> list[str]:
    separator = separator or next((character for character in ";|" if character in text), ",")
    return [item for item in map(str.strip, text.split(separator)) if item]


def _remove_quotes(text: str) -> str:
    match = _QUOTED_PATTERN.fullmatch(text)
    return match[2] if match else text


class Collection(AttributeType):
    """Any number of items of one type."""

    python_type: ClassVar[type] = list[Any]

    of: AttributeType = Field(
        default_factory=Category, description="The items' type: a name, or `{type: name, option: ...}`."
    )
    separator: str | None = Field(
        None, min_length=1, description="The separator of the items in a text; by default `;`, else `|`, else `,`."
    )

    @field_validator("of", mode="before")
    @classmethod
    def _rename_type_key(cls, options: object) -> object:
        """Accept `type`, as in an attribute's declaration, in addition to `use`."""
        if not isinstance(options, Mapping):
            return options
        return {"use" if key == "type" else key: value for key, value in options.items()}

    @cached_property
    def comparison_type(self) -> AttributeType:
        return self.with_item_type(self.of.comparison_type)

    def with_item_type(self, item_type: AttributeType) -> Self:
        """Return this type with `item_type` as `of`."""
        if item_type is self.of:
            return self
        return type(self)(**{name: getattr(self, name) for name in self.model_fields_set} | {"of": item_type})

    def items(self, given: object) -> list[Value]:
        """Split and parse a collection.

        Args:
            given: A collection or its text.

        Returns:
            The parsed items in input order, including duplicates.

        Raises:
            ValueError: An item is invalid or missing.
        """
        items = list(map(self.of.read, split_items(given, self.separator)))
        if any(item is None for item in items):
            raise ValueError(f"{quote(given)} has a missing item")
        return items


class Set(Collection):
    """Items without order or repeats, written `[a, b]` or `a;b`. An empty list is the empty set.

    Example:
        >>> sorted(Set().read("b;a;b"))
        ['a', 'b']
    """

    name: ClassVar[str] = "set"
    examples: ClassVar[Examples] = ({"samples": ["a;b", ["b", "c", "d"], "z", '["a", "d"]']},)
    default_measure: ClassVar[str] = "jaccard"

    def parse(self, given: object) -> frozenset[Value]:
        try:
            first_item_by_key = {self.of.key(item): item for item in reversed(self.items(given))}
            return frozenset(first_item_by_key.values())
        except TypeError:
            raise ValueError(f"a set cannot hold the items of {quote(given)}; use the type sequence") from None

    def key(self, value: frozenset[Value]) -> Hashable:
        return frozenset(map(self.of.key, value))

    def plain(self, value: frozenset[Value]) -> list[object]:
        return sorted(map(self.of.plain, value), key=_get_sort_key)


def _get_sort_key(item: object) -> tuple[int, float | str]:
    """Sort numbers by value, before all other items, which are sorted as text."""
    return (0, item) if type(item) is int or type(item) is float else (1, str(item))


class Series(Collection):
    """Items in order, written `[a, b, a]` or `a;b;a`.

    Example:
        >>> Series(of="integer").read("3;1;3")
        (3, 1, 3)
    """

    name: ClassVar[str] = "sequence"
    examples: ClassVar[Examples] = ({"samples": ["a;b;a", ["b", "a"], "z", '["a", "b", "c"]']},)
    default_measure: ClassVar[str] = "edit"

    def parse(self, given: object) -> tuple[Value, ...]:
        if isinstance(given, AbstractSet):
            raise ValueError(f"{quote(given)} has no order; give a list")
        return tuple(self.items(given))

    def key(self, value: tuple[Value, ...]) -> Hashable:
        return tuple(map(self.of.key, value))

    def plain(self, value: tuple[Value, ...]) -> list[object]:
        return list(map(self.of.plain, value))


def _extract_fields(value: object, *synonyms_by_field: tuple[str, ...]) -> Sequence[object] | None:
    """Return the values that a mapping or its JSON has under the synonyms, or None if `value` may be a sequence."""
    if isinstance(value, str) and value.lstrip().startswith("{"):
        try:
            value = json.loads(value)
        except json.JSONDecodeError, RecursionError:
            return ()
    if not isinstance(value, Mapping | BaseModel):
        return () if isinstance(value, AbstractSet) else None
    fields = {fold(str(name)): item for name, item in dict(value).items()}
    return [fields[name] for synonyms in synonyms_by_field for name in synonyms if name in fields]


class Span(NamedTuple):
    """The value of an `interval` attribute. Both ends are inclusive."""

    low: Value
    high: Value


class Interval(AttributeType):
    """All values from a low to a high one, written `[10, 20]` or `10..20`. One value is an interval too.

    Example:
        >>> Interval().read("10..20")
        Span(low=10.0, high=20.0)
    """

    name: ClassVar[str] = "interval"
    examples: ClassVar[Examples] = ({"samples": ["10..20", [15, 30], "12", "[0, 100]"]},)
    default_measure: ClassVar[str] = "overlap"
    python_type: ClassVar[type] = list[Any]

    of: AttributeType = Field(default_factory=Number, description="The ends' type: a number, date, time or duration.")

    @field_validator("of")
    @classmethod
    def _check_end_type(cls, of: AttributeType) -> AttributeType:
        if not isinstance(of, Quantity):
            raise ValueError(f"the ends of an interval are numbers, dates, times or durations, not {of.label}")
        return of

    def parse(self, given: object) -> Span:
        raw_ends = _extract_fields(given, ("low", "from", "min", "start"), ("high", "to", "max", "end"))
        if raw_ends is None:
            raw_ends = _split_interval(given)
        ends = list(map(self.of.read, raw_ends))
        if len(ends) != 2 or None in ends or ends[0] > ends[1]:
            raise ValueError(f"{quote(given)} is not an interval; write [low, high] or low..high")
        return Span(*ends)

    def plain(self, value: Span) -> list[object]:
        return list(map(self.of.plain, value))


def _split_interval(value: object) -> Sequence[object]:
    if isinstance(value, str):
        if re.fullmatch(r"\s*-?\d+,\d{3}\s*", value):
            raise ValueError(f"{quote(value)} may be one number or two; write an interval as 10..20")
        texts = value.replace(" to ", "..").split("..")
        if len(texts) > 1:
            return texts
    ends = split_items(value)
    return [*ends, *ends] if len(ends) == 1 else ends


class Position(NamedTuple):
    """The value of a `place` attribute, in degrees."""

    latitude: float
    longitude: float


class Place(AttributeType):
    """A point on Earth in degrees, written `[52.52, 13.40]`, `52.52, 13.40` or `{lat: 52.52, lon: 13.40}`.

    Example:
        >>> Place().read("52.52, 13.40")
        Position(latitude=52.52, longitude=13.4)
    """

    name: ClassVar[str] = "place"
    examples: ClassVar[Examples] = (
        {"samples": ["52.52, 13.40", [48.86, 2.35], {"lat": -33.9, "lon": 151.2}, "52.5;13.5"]},
    )
    default_measure: ClassVar[str] = "great_circle"
    python_type: ClassVar[type] = list[float]

    def parse(self, given: object) -> Position:
        coordinates = _split_coordinates(given.tolist() if isinstance(given, np.ndarray) else given)
        if len(coordinates) != 2:
            raise ValueError(f"{quote(given)} is not a place; write [latitude, longitude] in degrees")
        latitude, longitude = map(parse_number, coordinates)
        if abs(latitude) > 90 or abs(longitude) > 180:
            raise ValueError(f"{quote(given)} is not a place; write the latitude (±90), then the longitude (±180)")
        return Position(latitude, longitude)

    def plain(self, value: Position) -> list[float]:
        return list(value)


def _split_coordinates(value: object) -> Sequence[object]:
    if isinstance(value, list | tuple) and len(value) == 2:
        return value
    coordinates = _extract_fields(value, ("lat", "latitude"), ("lon", "lng", "long", "longitude"))
    if coordinates is not None:
        return coordinates
    coordinates = split_items(value)
    if len(coordinates) == 1 and isinstance(coordinates[0], str) and type(value) not in (list, tuple):
        return coordinates[0].split()
    return coordinates


class Vector(AttributeType):
    """A fixed count of numbers, such as an embedding, written `[0.1, 0.7]` or `0.1;0.7`. Values are NumPy arrays.

    Example:
        >>> Vector(size=2).read("0.1;0.7")
        array([0.1, 0.7])
    """

    name: ClassVar[str] = "vector"
    examples: ClassVar[Examples] = ({"samples": ["1;0;0", [0.5, 0.5, 0], "[0, -1, 2]", [3, 0.1, 0]]},)
    default_measure: ClassVar[str] = "cosine"
    python_type: ClassVar[type] = list[float]

    size: int | None = Field(None, ge=1, description="The number of dimensions; by default, that of the first case.")

    def parse(self, given: object) -> Floats:
        numbers = re.sub(r"[\[\](),;|]", " ", given).split() if isinstance(given, str) else given
        try:
            if isinstance(numbers, np.ndarray) and numbers.dtype.kind in "cmM":  # complex, timedelta or datetime
                raise ValueError
            vector = np.array(numbers, np.float64)
        except TypeError, ValueError, OverflowError:
            raise ValueError(f"{quote(given)} is not a list of numbers") from None
        if vector.ndim != 1 or not len(vector) or not np.abs(vector).max() <= MAX_MAGNITUDE / 1e4:
            raise ValueError(f"{quote(given)} is not a list of finite numbers")
        if self.size not in (None, len(vector)):
            raise ValueError(f"the vector has {len(vector)} numbers, not {self.size}")
        vector += 0.0  # converts -0.0 to 0.0, so that equal vectors have equal bytes
        return vector

    def check_beside(self, value: Floats, stored: Floats) -> None:
        if len(value) != len(stored):
            raise ValueError(f"the vector has {len(value)} numbers, but the cases' have {len(stored)}")

    def key(self, value: Floats) -> Hashable:
        return hashlib.sha256(value.data).digest()  # using the bytes as the key would double the memory

    def plain(self, value: Floats) -> list[float]:
        numbers: list[float] = value.tolist()
        return numbers
