"""The conditions on attributes that have a declared type."""

import datetime as dt
import math
import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.filters.clauses import ORDERING_OPERATORS, Condition, select_by_value
from cbrkit.cases.filters.decimals import restore_decimals
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Column
from cbrkit.cases.types.base import (
    MAX_EXACT_INTEGER,
    AttributeType,
    Quantity,
    Value,
    compute_text_key,
    parse_number,
    to_text,
)
from cbrkit.cases.types.collections import Collection, split_items
from cbrkit.cases.types.scalars import Number, Ordinal
from cbrkit.cases.types.temporal import Date, DateTime
from cbrkit.core import Bools, Floats, QueryError

_DATE_ONLY_PATTERN = re.compile(r"\d{4}([-/.]\d\d?[-/.]\d\d?|\d{4})")


class Extent(NamedTuple):
    """The closed interval of cells that equal an operand: one number, or all moments of a day."""

    low: float
    high: float


def compare_with_extents(numbers: Floats, operator_name: str, extents: Sequence[Extent]) -> Bools:
    """Apply "in" or an ordering operator."""
    if operator_name in ORDERING_OPERATORS:
        bound = extents[0].high if operator_name in ("le", "gt") else extents[0].low
        return np.asarray(ORDERING_OPERATORS[operator_name](numbers, bound))
    mask = np.isin(numbers, [low for low, high in extents if low == high])
    for low, high in extents:
        if low < high:
            mask |= (numbers >= low) & (numbers <= high)
    return mask


def parse_moment_extent(value: object, datetime_type: DateTime) -> Extent:
    """Return the extent of a moment, or of the whole day in the type's time zone if `value` has no time of day."""
    low = datetime_type.to_number(value)
    if not _DATE_ONLY_PATTERN.fullmatch(str(value).strip()):
        return Extent(low, low)
    try:
        next_day = datetime_type.to_number(Date().parse(value) + dt.timedelta(days=1))
    except ValueError, OverflowError:  # the last day of the calendar
        next_day = math.inf
    return Extent(low, math.nextafter(next_day, -math.inf))


def get_comparable_cells(column: Column) -> Floats:
    """Return the cells of `column`, with float32 numbers as their decimal values."""
    return restore_decimals(column.cells) if isinstance(column.attribute.type, Number) else column.cells


class OrderedCondition(Condition):
    """A condition on a quantity or an ordinal."""

    operands: tuple[Extent, ...]

    def compare_column(self, column: Column, operator_name: str) -> Bools:
        for value in self.values if column.attribute.type.python_type is float else ():
            if _is_large_integer(value) and (column.cells == parse_number(value)).any():
                raise QueryError(
                    f"where: {self.attribute.name}: the type number rounds integers as large as {value}; "
                    "declare the attribute as a category, or list it under `info` without a type"
                )
        return compare_with_extents(get_comparable_cells(column), operator_name, self.operands)


class LabelCondition(Condition):
    """A test for equality with values that are stored as codes. The operands are their keys."""

    def compare_column(self, column: Column, operator_name: str) -> Bools:
        if column.table.unseen_values:
            keys = set(self.operands)
            return select_by_value(column, lambda value: self.attribute.type.comparison_type.key(value) in keys)
        vocabulary = column.table.vocabularies[self.slot]
        return np.isin(column.cells, [code for key in self.operands for code in vocabulary.find_matching_codes(key)])


class SubstringCondition(Condition):
    """`contains` on text. The operands are normalized substrings, all of which must occur."""

    operands: tuple[str, ...]

    def compare_column(self, column: Column, operator_name: str) -> Bools:
        def has_substrings(value: Value) -> bool:
            return all(map(_normalize_text(value, self.attribute.type).__contains__, self.operands))

        return select_by_value(column, has_substrings)


class CollectionOperand(NamedTuple):
    """An item, which stands for its descendants in a taxonomy too, or a whole collection."""

    item_keys: frozenset[Hashable]
    collection_key: Hashable = None


class CollectionCondition(Condition):
    """A condition on a set or a sequence: "in" needs a match for any operand, and "contains" for all."""

    operands: tuple[CollectionOperand, ...]

    def compare_column(self, column: Column, operator_name: str) -> Bools:
        collection_type = self.attribute.type.comparison_type
        assert isinstance(collection_type, Collection)
        combine_results = all if operator_name == "contains" else any

        def is_match(value: Value) -> bool:
            return combine_results(
                not item_keys.isdisjoint(map(collection_type.of.key, value))
                if item_keys
                else collection_key == collection_type.key(value)
                for item_keys, collection_key in self.operands
            )

        return select_by_value(column, is_match)


def create_typed_condition(
    attribute: Attribute, operator_name: str, values: tuple[object, ...], schema: Schema
) -> Condition:
    """Parse the operands of a comparison, or raise a ValueError."""
    attribute_type = attribute.type.comparison_type
    is_contains = operator_name.endswith("contains")
    operands: tuple[Hashable, ...]
    if operator_name in ORDERING_OPERATORS and not isinstance(attribute_type, Quantity | Ordinal):
        raise ValueError(f"{operator_name} needs values with an order, such as numbers, dates or ordinals")
    if isinstance(attribute_type, Collection):
        operands = tuple(
            operand for value in values for operand in _parse_collection_operands(attribute, value, is_contains, schema)
        )
        return CollectionCondition(attribute, operator_name, operands, values)
    if is_contains:
        if attribute_type.python_type is not str or attribute.numeric:
            raise ValueError(f"contains needs a text, a category, a set or a sequence, not a {attribute_type.name}")
        operands = tuple(_normalize_text(to_text(value), attribute_type) for value in values)
        return SubstringCondition(attribute, operator_name, operands, values)
    is_concept = attribute.name in schema.taxonomies and operator_name not in ORDERING_OPERATORS
    if isinstance(attribute_type, Quantity | Ordinal):
        members = values
        if is_concept:
            members = tuple(item for value in values for item in expand_concept(attribute, value, schema))
        operands = tuple(_parse_extent(member, attribute_type) for member in members)
        return OrderedCondition(attribute, operator_name, operands, values)
    operands = tuple(attribute_type.key(item) for value in values for item in expand_concept(attribute, value, schema))
    return LabelCondition(attribute, operator_name, operands, values)


def expand_concept(attribute: Attribute, value: object, schema: Schema) -> list[Value]:
    """Parse a value or an item, and add its descendants if the attribute has a taxonomy."""
    value_type = attribute.type.of if isinstance(attribute.type, Collection) else attribute.type
    list_subtree = schema.taxonomies.get(attribute.name)
    members = []
    for concept in list_subtree(value) if list_subtree else ():
        with suppress(ValueError):  # an inner concept need not be a valid value of the type
            members.append(value_type.read(concept))
    return members or [value_type.read(value)]


def _parse_extent(value: object, attribute_type: Quantity | Ordinal) -> Extent:
    if isinstance(attribute_type, DateTime):
        return parse_moment_extent(value, attribute_type)
    if isinstance(attribute_type, Ordinal):
        number = float(attribute_type.values.index(attribute_type.read(value)))
    elif attribute_type.python_type is int:  # an integer attribute may be compared with a fraction
        number = parse_number(value)
    else:
        number = attribute_type.to_number(value)
    if isinstance(attribute_type, Number) and not number.is_integer():
        number = restore_decimals(np.array([number])).item()
    return Extent(number, number)


def _parse_collection_operands(
    attribute: Attribute, value: object, is_contains: bool, schema: Schema
) -> Iterator[CollectionOperand]:
    collection_type = attribute.type.comparison_type
    assert isinstance(collection_type, Collection)
    items = split_items(value, collection_type.separator)
    is_bracketed = isinstance(value, str) and value.lstrip().startswith(("[", "{"))
    is_item = len(items) == 1 and not is_bracketed and (isinstance(value, str) or not isinstance(value, Iterable))
    if not (is_contains or is_item):
        yield CollectionOperand(frozenset(), collection_type.key(attribute.read(value)))
        return
    for item in items:
        yield CollectionOperand(frozenset(map(collection_type.of.key, expand_concept(attribute, item, schema))))


def _normalize_text(text: str, attribute_type: AttributeType) -> str:
    options = (getattr(attribute_type, name, False) for name in ("case_sensitive", "ignore_accents"))
    return compute_text_key(text, *options)


def _is_large_integer(value: object) -> bool:
    is_integer = isinstance(value, int | np.integer) or (isinstance(value, str) and value.strip(" +-").isdecimal())
    return is_integer and abs(parse_number(value)) > MAX_EXACT_INTEGER
