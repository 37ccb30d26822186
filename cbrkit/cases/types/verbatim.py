"""The variants of the built-in types for the fields of an application model, whose values must come back equal."""

import datetime as dt
from collections.abc import Hashable, Iterable
from decimal import Decimal, InvalidOperation
from functools import cached_property
from typing import Self

from cbrkit.cases.types.base import AttributeType, String, Text, Value, to_text
from cbrkit.cases.types.collections import Collection
from cbrkit.cases.types.scalars import Category, Number
from cbrkit.cases.types.temporal import DateTime, parse_datetime


class VerbatimTextMixin(AttributeType):
    """Preserves letter case, surrounding white space and the empty string. Comparison ignores them as usual."""

    @cached_property
    def comparison_type(self) -> AttributeType:
        return _convert_type(self, _BASE_CLASSES[type(self)])

    def read(self, given: object) -> Value:
        return self.parse(given) if type(given) is str else super().read(given)

    def parse(self, given: object) -> str:
        text = to_text(given)
        return given if type(given) is str else text

    def key(self, value: str) -> str:
        return value


class VerbatimCategory(VerbatimTextMixin, Category):
    """One of a number of labels."""


class VerbatimString(VerbatimTextMixin, String):
    """A short text, such as a name or a code, compared by its spelling."""


class VerbatimText(VerbatimTextMixin, Text):
    """Natural-language text, compared by its words."""


class LongDecimal(float):
    """The float nearest to a decimal that has more digits than a float can represent."""

    decimal: Decimal

    def __new__(cls, decimal: Decimal) -> Self:
        number = super().__new__(cls, decimal)
        number.decimal = decimal
        return number


class VerbatimNumber(Number):
    """A real number."""

    def parse(self, given: object) -> Value:
        number = super().parse(given)
        if number is None or not isinstance(given, Decimal | int | str):
            return given if isinstance(given, LongDecimal) else number
        try:
            decimal = Decimal(given)
        except InvalidOperation:
            return number
        return number if decimal == Decimal(repr(number)) else LongDecimal(decimal)

    def plain(self, value: float) -> float | str:
        return str(value.decimal) if isinstance(value, LongDecimal) else value


class VerbatimDateTime(DateTime):
    """A moment, written 2024-01-31 14:30, with or without an offset such as +01:00."""

    def parse(self, given: object) -> Value:
        if super().parse(given) is None:
            return None
        moment = parse_datetime(given, "date and time", "2024-01-31 14:30")
        offset = moment.utcoffset()
        return moment if offset is None else moment.replace(tzinfo=dt.timezone(offset))  # as the store returns it


class VerbatimValues:
    """The values of one numeric attribute that its type cannot reconstruct from their cells."""

    def __init__(self, attribute_type: VerbatimNumber | VerbatimDateTime) -> None:
        self._type = attribute_type
        self._values_by_cell: dict[float, Value] = {}
        self._has_plain_values = False

    def add_value(self, cell: float, value: Value) -> None:
        """Register the parsed `value` of a case."""
        if is_same_value(value, self._type.from_number(cell)):
            self._has_plain_values = True
            self._values_by_cell.pop(cell, None)
        else:
            self._values_by_cell[cell] = value

    def select_cells(self, cells: Iterable[float]) -> VerbatimValues:
        """Return a copy that has only the values of `cells`."""
        selection = VerbatimValues(self._type)
        selection._values_by_cell = {cell: self._values_by_cell[cell] for cell in cells if cell in self._values_by_cell}
        selection._has_plain_values = self._has_plain_values
        return selection

    def get_value(self, cell: float) -> Value:
        """Return the value for `cell`. A computed datetime has an offset if those of all cases have one."""
        if cell in self._values_by_cell:
            return self._values_by_cell[cell]
        value = self._type.from_number(cell)
        if isinstance(value, dt.datetime) and self._values_by_cell and not self._has_plain_values:
            return value.replace(tzinfo=next(iter(self._values_by_cell.values())).tzinfo and dt.UTC)
        return value


def is_same_value(first: Value, second: Value) -> bool:
    """Return whether two parsed values of a verbatim numeric type are equal in the application's model."""
    first_value: Hashable = getattr(first, "decimal", first)
    return bool(first_value == getattr(second, "decimal", second)) and type(first) is type(second)


_VERBATIM_CLASSES: dict[type[AttributeType], type[AttributeType]] = {
    Category: VerbatimCategory,
    String: VerbatimString,
    Text: VerbatimText,
    Number: VerbatimNumber,
    DateTime: VerbatimDateTime,
}
_BASE_CLASSES = {verbatim_class: base_class for base_class, verbatim_class in _VERBATIM_CLASSES.items()}


def to_verbatim_type(attribute_type: AttributeType, python_type: object) -> AttributeType:
    """Return the variant of `attribute_type` that preserves values, or collection items, of `python_type`."""
    if isinstance(attribute_type, Collection):
        return attribute_type.with_item_type(to_verbatim_type(attribute_type.of, python_type))
    verbatim_class = _VERBATIM_CLASSES.get(type(attribute_type))
    if verbatim_class is None or attribute_type.declared() or getattr(attribute_type, "zone", None):
        return attribute_type
    required_type = {VerbatimNumber: Decimal, VerbatimDateTime: dt.datetime}.get(verbatim_class, python_type)
    return _convert_type(attribute_type, verbatim_class) if python_type is required_type else attribute_type


def _convert_type(attribute_type: AttributeType, type_class: type[AttributeType]) -> AttributeType:
    return type_class(**{name: getattr(attribute_type, name) for name in attribute_type.model_fields_set})
