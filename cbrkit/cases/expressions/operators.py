"""The operators of the expression language. They work on columns, in which any value may be unknown."""

import operator
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial, reduce
from itertools import count
from typing import Any, Literal, NamedTuple

import numpy as np

from cbrkit.cases.derived.number_or_date import NumberOrDate, convert_to_numbers
from cbrkit.cases.places import to_unit_vectors
from cbrkit.cases.table import Column
from cbrkit.cases.types.base import AttributeType, Quantity, to_text
from cbrkit.cases.types.collections import Place, Series, Set
from cbrkit.cases.types.scalars import Boolean, Category, Ordinal
from cbrkit.cases.types.temporal import SECONDS_PER_DAY, Date, DateTime, Duration
from cbrkit.core import Floats, fold_text, quote

type ValueKind = Literal["number", "condition", "value"]
type BinaryOperator = Callable[[ColumnValue, ColumnValue], ColumnValue]

UNTYPED_COLUMN_HINT = "an `info` column without a type; declare one, as in info: {sold: date}"


class ColumnValue(NamedTuple):
    """The value of a subexpression in each row. A constant has one row."""

    kind: ValueKind
    cells: Floats
    """By kind: numbers, booleans as 1 or 0, or indices into `values`. NaN is unknown."""
    values: Sequence[Any] = ()
    type: AttributeType | None = None
    """The type of the source attribute, which parses the string literals that it is combined with."""
    literal_text: str | None = None
    """The text of a numeric literal, for comparison with a category."""

    @classmethod
    def from_column(cls, column: Column) -> ColumnValue:
        attribute = column.attribute
        if attribute.numeric:
            return cls("number", column.cells, (), attribute.type)
        if isinstance(attribute.type, NumberOrDate):
            return cls("number", convert_to_numbers(column), (), Date())  # a date allows all that a number does
        if isinstance(attribute.type, Boolean):
            return cls("condition", column.cells, (), attribute.type)
        table = column.table
        if table.unseen_values and (column.cells < 0).any():
            return _factorize_cells(column.cells, lambda cell: table.decode(attribute, cell), attribute.type)
        return cls("value", column.cells, table.vocabularies[attribute.slot].values, attribute.type)

    @classmethod
    def from_literal(cls, value: object) -> ColumnValue:
        if isinstance(value, str):
            return cls("value", np.zeros(1), [value])
        if isinstance(value, bool):
            return cls("condition", np.array([float(value)]))
        if isinstance(value, int | float):
            return cls("number", np.array([float(value)]), literal_text=str(value))
        raise ValueError(f"{quote(value)} is not a number, a text or a boolean; test for none with missing(...)")

    @property
    def is_string_literal(self) -> bool:
        return self.kind == "value" and self.type is None

    def require_kind(self, kind: ValueKind) -> Floats:
        """Return `cells`, or raise a ValueError if the value has another kind."""
        if self.kind == kind:
            return self.cells
        type_name = self.type.name if self.type else self.kind
        actual = quote(self.values[0]) if self.is_string_literal else f"a {type_name}"
        if type_name == "any":
            raise ValueError(f"a {kind} is needed in place of {UNTYPED_COLUMN_HINT}")
        raise ValueError(f"a {kind} is needed in place of {actual}")

    def coerce_literal(self, target_type: AttributeType | None) -> ColumnValue:
        """Parse a literal as `target_type`, which validates it. Any other value is returned unchanged."""
        if self.literal_text and isinstance(target_type, Category):
            return ColumnValue.from_literal(self.literal_text).coerce_literal(target_type)
        if target_type is None or not self.is_string_literal:
            return self
        if isinstance(target_type, Quantity):
            return ColumnValue("number", map_values(target_type.to_number, self), (), target_type)
        if isinstance(target_type, Boolean):
            return ColumnValue("condition", map_values(target_type.parse, self), (), target_type)
        return ColumnValue("value", self.cells, [target_type.parse(text) for text in self.values], target_type)

    def factorize_values(self) -> ColumnValue:
        """Return the column with kind "value", and only the values that occur in it."""
        if self.kind == "value":
            return _factorize_cells(self.cells, lambda cell: self.values[int(cell)], self.type)
        return _factorize_cells(self.cells, float if self.kind == "number" else bool, self.type)


def _factorize_cells(
    cells: Floats, decode_cell: Callable[[float], object], value_type: AttributeType | None
) -> ColumnValue:
    distinct, inverse = np.unique(cells, return_inverse=True)
    values = [decode_cell(cell) for cell in distinct[~np.isnan(distinct)].tolist()]
    return ColumnValue("value", np.where(np.isnan(cells), np.nan, inverse), values, value_type)


def map_values(function: Callable[..., float], first: ColumnValue, second: ColumnValue | None = None) -> Floats:
    """Return the result of `function` for each row. It is called once for each distinct value, or pair of values."""
    stride = 1 if second is None else max(len(second.values), 1)
    codes = first.cells if second is None else first.cells * stride + second.cells
    distinct, inverse = np.unique(codes, return_inverse=True)
    results = np.full(len(distinct), np.nan)
    for index, code in enumerate(distinct[~np.isnan(distinct)].tolist()):
        first_index, second_index = divmod(int(code), stride)
        if second is None:
            results[index] = function(first.values[first_index])
        else:
            results[index] = function(first.values[first_index], second.values[second_index])
    return results[inverse]


def _propagate_unknown(result: Floats, *operands: Floats) -> Floats:
    """Return `result` with NaN in the rows where an operand is not finite."""
    return np.asarray(result + sum(operand * 0 for operand in operands))


def create_arithmetic_operator(function: Callable[..., Floats]) -> Callable[..., ColumnValue]:
    """Wrap a function of arrays. A result that is not finite, as after a division by 0, is unknown."""

    def apply_operator(*arguments: ColumnValue) -> ColumnValue:
        operands = [argument.require_kind("number") for argument in arguments]
        result = function(*operands)
        return ColumnValue("number", _propagate_unknown(result, result, *operands))

    return apply_operator


def create_additive_operator(sign: int) -> BinaryOperator:
    """Create `+` or `-`. After a date or a time, the right operand may be a duration such as '30d'."""

    def apply_operator(left: ColumnValue, right: ColumnValue) -> ColumnValue:
        _check_time_units(left, right)
        if right.is_string_literal and isinstance(left.type, Quantity):
            right = ColumnValue("number", map_values(left.type.gap, right))
        elif isinstance(left.type, Date) and isinstance(right.type, Duration):
            right = ColumnValue("number", right.cells / SECONDS_PER_DAY)
        result = left.require_kind("number") + sign * right.require_kind("number")
        is_difference = right.type is not None and right.type == left.type and left.type.name != "duration"
        return ColumnValue("number", _propagate_unknown(result, result), (), None if is_difference else left.type)

    return apply_operator


def create_comparison_operator(predicate: Callable[..., Any], *, is_ordering: bool) -> BinaryOperator:
    def apply_operator(left: ColumnValue, right: ColumnValue) -> ColumnValue:
        left, right = left.coerce_literal(right.type), right.coerce_literal(left.type)
        _check_time_units(left, right)
        if left.kind != "value":
            result = predicate(left.cells, right.require_kind(left.kind))
            return ColumnValue("condition", _propagate_unknown(result, left.cells, right.cells))
        left.require_kind(right.kind)
        value_type = left.type or Category()
        if is_ordering and value_type.name == "any":
            raise ValueError(f"there is no order on {UNTYPED_COLUMN_HINT}")
        if is_ordering and not (isinstance(value_type, Ordinal) and value_type == right.type):
            raise ValueError(f"a {value_type.name} has no order; numbers, dates and values of one ordinal have")
        if right.type:
            python_types = {value_type.python_type, right.type.python_type}
            if len(python_types) > 1 and Any not in python_types:
                raise ValueError(f"a {value_type.name} cannot be compared with a {right.type.name}")
        if isinstance(value_type, Ordinal) and is_ordering:
            ranks = [map_values(value_type.values.index, operand) for operand in (left, right)]
        else:  # numbering the keys costs a call for each distinct value, not for each pair of values
            get_key, numbers = get_key_function(value_type), defaultdict[Hashable, int](count().__next__)
            ranks = [map_values(lambda value: numbers[get_key(value)], operand) for operand in (left, right)]
        return ColumnValue("condition", _propagate_unknown(predicate(*ranks), *ranks))

    return apply_operator


def _check_time_units(left: ColumnValue, right: ColumnValue) -> None:
    """A date counts days and a datetime counts seconds."""
    if {type(left.type), type(right.type)} == {Date, DateTime}:
        raise ValueError("a date cannot be combined with a datetime; give both attributes the same type")


def get_key_function(value_type: AttributeType) -> Callable[[Any], Hashable]:
    if value_type.name == "any":  # untyped info is compared as text
        return lambda value: fold_text(str(value) if isinstance(value, list | dict) else to_text(value))
    return lambda value: value_type.comparison_type.key(str(value) if value_type.python_type is str else value)


evaluate_equality = create_comparison_operator(operator.eq, is_ordering=False)


def evaluate_not(operand: ColumnValue) -> ColumnValue:
    return ColumnValue("condition", 1 - operand.require_kind("condition"))


def combine_conditions(operands: Sequence[ColumnValue], *, dominant_value: bool) -> ColumnValue:
    """Evaluate `and` (False dominates) or `or` (True dominates) in three-valued logic."""
    conditions = [operand.require_kind("condition") for operand in operands]
    is_dominated = reduce(np.logical_or, [condition == dominant_value for condition in conditions])
    return ColumnValue("condition", np.where(is_dominated, dominant_value, reduce(np.minimum, conditions)))


def evaluate_membership(item: ColumnValue, container: ColumnValue | list[ColumnValue]) -> ColumnValue:
    if isinstance(container, list):
        matches = [evaluate_equality(item, element) for element in container]
        return combine_conditions([ColumnValue.from_literal(False), *matches], dominant_value=True)
    if isinstance(container.type, Set | Series):
        item = item.coerce_literal(container.type.of).factorize_values()
        key = get_key_function(container.type.of)
        return ColumnValue("condition", map_values(lambda value, items: key(value) in map(key, items), item, container))
    if container.type is None or container.type.python_type is not str or container.kind != "value":
        raise ValueError("`in` needs a list such as ['a', 'b'], a set, a sequence or a text on its right")
    item.require_kind("value")
    normalize = partial(fold_text, ignore_accents=getattr(container.type, "ignore_accents", False))
    return ColumnValue(
        "condition", map_values(lambda part, text: normalize(str(part)) in normalize(text), item, container)
    )


def evaluate_conditional(condition: ColumnValue, if_true: ColumnValue, if_false: ColumnValue) -> ColumnValue:
    condition_cells = condition.require_kind("condition")
    if_true, if_false = if_true.coerce_literal(if_false.type), if_false.coerce_literal(if_true.type)
    if_false.require_kind(if_true.kind)
    if if_true.kind == "value" and if_true.type:
        if_true, if_false = if_true.factorize_values(), if_false.factorize_values()
    cells = np.where(condition_cells == 1, if_true.cells, if_false.cells + len(if_true.values))
    values = [*if_true.values, *if_false.values]
    return ColumnValue(if_true.kind, _propagate_unknown(cells, condition_cells), values, if_true.type)


def evaluate_overlaps(left: ColumnValue, right: ColumnValue) -> ColumnValue:
    if not (isinstance(left.type, Set | Series) and isinstance(right.type, Set | Series)):
        raise ValueError("overlaps takes two sets or sequences")
    key = get_key_function(left.type.of)
    return ColumnValue("condition", map_values(lambda a, b: not set(map(key, a)).isdisjoint(map(key, b)), left, right))


def to_place_vectors(operand: ColumnValue) -> Floats:
    """Return the unit vector of each row of a place, or of a literal such as '52.52, 13.40'."""
    operand = operand.coerce_literal(Place())
    if not isinstance(operand.type, Place):
        raise ValueError("distance takes two places: attributes of the type place, or text such as '52.52, 13.40'")
    operand = operand.factorize_values()
    vectors = np.vstack([to_unit_vectors(operand.values), np.full(3, np.nan)])
    return np.asarray(vectors[np.nan_to_num(operand.cells, nan=-1).astype(np.intp)])


def evaluate_length(operand: ColumnValue) -> ColumnValue:
    operand.require_kind("value")
    if not (operand.type is None or operand.type.python_type is str or isinstance(operand.type, Set | Series)):
        raise ValueError("len takes a set, a sequence or a text")
    return ColumnValue("number", map_values(len, operand))


def evaluate_missing(operand: ColumnValue) -> ColumnValue:
    return ColumnValue("condition", np.isnan(operand.cells).astype(float))
