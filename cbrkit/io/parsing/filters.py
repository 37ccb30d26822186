"""Normalizes the operands of a filter that a user enters as text."""

from contextlib import suppress
from decimal import Decimal
from typing import Any

from cbrkit.cases import Attribute, AttributeType, CaseBase, DateTime
from cbrkit.cases.filters import ORDERING_OPERATORS
from cbrkit.cases.filters.parser import is_boolean_operator
from cbrkit.cases.types.base import JsonValue
from cbrkit.core import QueryError, fold
from cbrkit.io.arrays import Cell
from cbrkit.io.parsing.columns import normalize_values
from cbrkit.io.parsing.dates import parse_date_parts
from cbrkit.io.parsing.normalized_values import NormalizedValues
from cbrkit.io.parsing.number_formats import find_decimal_marks, normalize_numbers
from cbrkit.io.parsing.user_input import normalize_text
from cbrkit.io.reader import Reading


def normalize_where(where: Any, cases: CaseBase, reading: Reading) -> Any:
    """Normalize the numbers and dates in a filter. The engine reports any other invalid part."""
    if isinstance(where, list):
        return [normalize_where(item, cases, reading) for item in where]
    if not isinstance(where, dict):
        return where
    normalized = dict(where)
    for name, constraint in where.items():
        if is_boolean_operator(name, constraint, cases.schema):
            normalized[name] = normalize_where(constraint, cases, reading)
        elif attribute := cases.schema.get(name):
            normalized[name] = _normalize_operand(constraint, "eq", attribute, cases, reading)
        elif isinstance(constraint, dict) and fold(str(name)) in cases.schema.nested_objects:
            fields = normalize_where({f"{name}.{key}": value for key, value in constraint.items()}, cases, reading)
            normalized[name] = dict(zip(constraint, fields.values(), strict=True))
    return normalized


def normalize_untyped_values(values: list[Cell], value_type: AttributeType, reading: Reading) -> NormalizedValues:
    """Apply the read options to the values of an untyped column that a filter compares as `value_type`."""
    return normalize_values(values, value_type, reading, lambda: False)


def _normalize_operand(operand: object, operator: str, attribute: Attribute, cases: CaseBase, reading: Reading) -> Cell:
    if isinstance(operand, dict):
        return {key: _normalize_operand(value, key, attribute, cases, reading) for key, value in operand.items()}
    if isinstance(operand, list):
        return [_normalize_operand(item, operator, attribute, cases, reading) for item in operand]
    if not isinstance(operand, str) or operator in ("missing", "contains", "not_contains"):
        return operand
    if isinstance(attribute.type, JsonValue):
        return _normalize_untyped_operand(operand.strip(), operator, attribute, cases, reading)
    return normalize_text(operand, attribute, cases, reading) if attribute.numeric else operand


def _normalize_untyped_operand(
    text: str, operator: str, attribute: Attribute, cases: CaseBase, reading: Reading
) -> Cell:
    is_ordering = operator in ORDERING_OPERATORS
    if not is_ordering:
        has_leading_zero = text.startswith("0") and text[1:2].isdigit()
        if has_leading_zero or cases.table.vocabularies[attribute.slot].find_code(text) is not None:
            return text  # a code, such as a postcode or a version
    if is_number := bool(find_decimal_marks(text)):
        (value,), errors = normalize_numbers([text], reading, lambda: False)
    elif parse_date_parts(text):
        (value,), errors = normalize_untyped_values([text], DateTime(), reading)
    else:
        return text
    if errors and is_ordering:
        raise QueryError(f"where: {attribute.name}: {errors[0]}")
    if is_number and not errors:
        with suppress(ArithmeticError):
            return Decimal(value)
    return value
