"""The conditions on `info` columns without a type. The operand decides whether numbers, dates or text are compared."""

import json
import math
import re
from collections.abc import Sequence
from contextlib import suppress
from decimal import Decimal
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.filters.clauses import ORDERING_OPERATORS, Condition, select_by_value
from cbrkit.cases.filters.decimals import restore_decimals
from cbrkit.cases.filters.typed import Extent, compare_with_extents, parse_moment_extent
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Column
from cbrkit.cases.types.base import MAX_EXACT_INTEGER, Quantity, Value, parse_number, to_text
from cbrkit.cases.types.scalars import Number
from cbrkit.cases.types.temporal import DateTime
from cbrkit.cases.vocabulary import Vocabulary
from cbrkit.core import Bools, Floats, Ints, QueryError, fold_text, quote

_NUMBER_TYPE = Number()
_DATETIME_TYPE = DateTime()
_UTC_OFFSET_PATTERN = re.compile(r"(:\d\d(?:\.\d+)?) ?(?:Z|UTC|[+-]\d\d(?::?\d\d)?)$", re.IGNORECASE)


class UntypedOperand(NamedTuple):
    """The interpretations of an operand. Each is None if it does not apply."""

    text: str
    number: Decimal | None
    moment: Extent | None
    has_utc_offset: bool


class UntypedCondition(Condition):
    """A condition on an untyped column. A value that is a list is tested for membership, like a set."""

    operands: tuple[UntypedOperand, ...]

    def compare_column(self, column: Column, operator_name: str) -> Bools:
        if operator_name == "contains":
            return select_by_value(column, lambda value: all(_contains(value, operand) for operand in self.operands))
        is_present = ~np.isnan(column.cells)
        values, codes = _get_parsed_values(column.take(is_present))
        mask = np.zeros(len(column), bool)
        if operator_name == "in":
            mask[is_present] = self._find_equal_values(values, codes)
        else:
            mask[is_present] = self._compare_order(values, codes, operator_name)
        return mask

    def _find_equal_values(self, values: _ParsedValues, codes: Ints) -> Bools:
        is_equal = np.isin(codes, values.find_codes_by_text([operand.text for operand in self.operands]))
        if numbers := [operand.number for operand in self.operands if operand.number is not None]:
            is_equal |= self._compare_numbers(values, codes, "in", numbers)
        for operand in self.operands:
            if operand.moment:
                moments = values.convert_values(_DATETIME_TYPE, operand.has_utc_offset)
                self._require_converted(values, moments, codes, "a date", is_text_allowed=True)
                is_equal |= compare_with_extents(moments.numbers[codes], "in", [operand.moment])
        return is_equal

    def _compare_order(self, values: _ParsedValues, codes: Ints, operator_name: str) -> Bools:
        (operand,) = self.operands
        if operand.number is not None:
            return self._compare_numbers(values, codes, operator_name, [operand.number])
        assert operand.moment
        moments = values.convert_values(_DATETIME_TYPE, operand.has_utc_offset)
        self._require_converted(values, moments, codes, "a date", is_text_allowed=False)
        return compare_with_extents(moments.numbers[codes], operator_name, [operand.moment])

    def _compare_numbers(
        self, values: _ParsedValues, codes: Ints, operator_name: str, operands: list[Decimal]
    ) -> Bools:
        converted = values.convert_values(_NUMBER_TYPE)
        self._require_converted(values, converted, codes, "a number", is_text_allowed=operator_name == "in")
        numbers = converted.numbers[codes]
        rounded = restore_decimals(np.array(operands, np.float64)).tolist()
        mask = compare_with_extents(numbers, operator_name, [Extent(number, number) for number in rounded])
        # Beyond 2**53, integers that are equal as floats may differ.
        if large_operands := [number for number in rounded if abs(number) > MAX_EXACT_INTEGER]:
            compare = ORDERING_OPERATORS.get(operator_name)
            for index in np.flatnonzero(np.isin(numbers, large_operands)).tolist():
                number = Decimal(str(converted.normalized[codes[index]]))
                mask[index] = compare(number, operands[0]) if compare else number in operands
        return mask

    def _require_converted(
        self, values: _ParsedValues, converted: _Conversion, codes: Ints, description: str, *, is_text_allowed: bool
    ) -> None:
        """Raise a QueryError for an ambiguous value and, unless `is_text_allowed`, for one that did not convert."""
        invalid_codes = converted.ambiguous_codes if is_text_allowed else list(converted.errors)
        if invalid_codes and (is_invalid := np.isin(codes, invalid_codes)).any():
            code = int(codes[is_invalid.argmax()])
            reason = converted.errors[code] or f"a case has {quote(values.values[code])}, which is not {description}"
            raise QueryError(f"where: {self.attribute.name}: {reason}")


def create_untyped_condition(attribute: Attribute, operator_name: str, values: tuple[object, ...]) -> Condition:
    """Parse the operands of a comparison, or raise a ValueError."""
    operands = tuple(_parse_operand(value, operator_name) for value in values)
    return UntypedCondition(attribute, operator_name, operands, values)


def _parse_operand(value: object, operator_name: str) -> UntypedOperand:
    is_ordering = operator_name in ORDERING_OPERATORS
    text = to_text(value)
    if operator_name.endswith("contains"):
        return UntypedOperand(fold_text(text), None, None, False)
    with suppress(ValueError):
        parse_number(value)
        is_number = is_ordering or not isinstance(value, str)  # as text, "01" and "1" are distinct codes
        return UntypedOperand(fold_text(text), Decimal(text) if is_number else None, None, False)
    with suppress(ValueError):
        moment = parse_moment_extent(value, _DATETIME_TYPE)
        return UntypedOperand(fold_text(text), None, moment, bool(_UTC_OFFSET_PATTERN.search(text)))
    if is_ordering:
        raise ValueError(
            f"{operator_name} got {quote(value)}; a column without a type is ordered by numbers, or by dates such as "
            "2024-01-31. For another order, declare its type, such as time or ordinal"
        )
    return UntypedOperand(fold_text(text), None, None, False)


def _format_text(value: Value) -> str:
    return fold_text(json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else to_text(value))


def _contains(value: Value, operand: UntypedOperand) -> bool:
    if isinstance(value, list):
        return operand.text in map(_format_text, value)
    return operand.text in _format_text(value)


class _Conversion(NamedTuple):
    """The values of a column as numbers or as moments, by code."""

    normalized: list[Value]
    numbers: Floats
    """NaN for a missing-value marker, and for a value that did not convert."""
    errors: dict[int, str]
    """By code, why a value did not convert; empty text if it is not of the type at all."""
    ambiguous_codes: list[int]


class _ParsedValues:
    """A cache of the interpretations of the values of one vocabulary, which only grows."""

    def __init__(self, values: list[Value], schema: Schema) -> None:
        self.values = values
        self._normalize_values = schema.normalize_values
        self._codes_by_text: dict[str, list[int]] = {}
        self._indexed_count = 0
        self._conversions: dict[tuple[str, bool], _Conversion] = {}

    def find_codes_by_text(self, texts: Sequence[str]) -> list[int]:
        """Return the codes of the values that equal one of the folded `texts`, or are lists that contain one."""
        value_count = len(self.values)
        for code in range(self._indexed_count, value_count):
            value = self.values[code]
            for item in value if isinstance(value, list) else [value]:
                self._codes_by_text.setdefault(_format_text(item), []).append(code)
        self._indexed_count = value_count
        return [code for text in texts for code in self._codes_by_text.get(text, ())]

    def convert_values(self, quantity: Quantity, is_utc: bool = False) -> _Conversion:
        """Parse the values as a column of type `quantity`. Unless `is_utc`, a moment keeps its local time."""
        key = quantity.name, is_utc
        previous = self._conversions.get(key) or _Conversion([], np.empty(0), {}, [])
        start, values = len(previous.numbers), self.values[:]
        if start == len(values):
            return previous
        normalized, reasons = self._normalize_values(values[start:], quantity)
        if start and (reasons or previous.errors or normalized != values[start:]):
            # The decimal mark and the order of day and month depend on the whole column.
            start, previous = 0, _Conversion([], np.empty(0), {}, [])
            normalized, reasons = self._normalize_values(values, quantity)
        numbers = np.full(len(normalized), math.nan)
        errors = {start + index: reason for index, reason in reasons.items()}
        for index, value in enumerate(normalized):
            if isinstance(value, str) and quantity is _DATETIME_TYPE and not is_utc:
                value = _UTC_OFFSET_PATTERN.sub(r"\1", value)
            try:
                numbers[index] = math.nan if index in reasons else quantity.to_cell(value)
            except ValueError:
                errors[start + index] = ""
        numbers = np.append(previous.numbers, restore_decimals(numbers) if quantity is _NUMBER_TYPE else numbers)
        ambiguous_codes = [code for code, reason in errors.items() if "ambiguous" in reason]
        conversion = _Conversion(previous.normalized + normalized, numbers, errors, ambiguous_codes)
        self._conversions[key] = conversion
        return conversion


_parsed_values_cache: WeakKeyDictionary[Vocabulary, _ParsedValues] = WeakKeyDictionary()


def _get_parsed_values(column: Column) -> tuple[_ParsedValues, Ints]:
    """Return the values of a column without missing cells, and the index of each row's value."""
    if column.table.unseen_values:
        distinct, inverse = column.distinct()
        return _ParsedValues(distinct.values().tolist(), column.table.schema), inverse
    vocabulary = column.table.vocabularies[column.attribute.slot]
    if vocabulary not in _parsed_values_cache:
        _parsed_values_cache[vocabulary] = _ParsedValues(vocabulary.values, column.table.schema)
    return _parsed_values_cache[vocabulary], column.cells.astype(np.intp)
