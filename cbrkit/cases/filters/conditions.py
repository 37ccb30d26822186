"""Parses the constraint on one attribute, such as `{"ge": 5, "lt": 9}`."""

from collections.abc import Iterable, Mapping

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.filters.clauses import ORDERING_OPERATORS, Condition
from cbrkit.cases.filters.typed import create_typed_condition
from cbrkit.cases.filters.untyped import create_untyped_condition
from cbrkit.cases.schema import Schema
from cbrkit.cases.types.base import JsonValue, is_missing
from cbrkit.cases.types.scalars import Boolean
from cbrkit.core import quote, unknown

OPERATORS = ("eq", "ne", "in", "not_in", *ORDERING_OPERATORS, "contains", "not_contains", "missing")
_MEMBERSHIP_EQUIVALENTS = {"eq": "in", "ne": "not_in"}


def parse_constraint(attribute: Attribute, constraint: object, schema: Schema) -> list[Condition]:
    """Parse a value or a mapping from operator to operand, or raise a ValueError that names the attribute."""
    operands = constraint if isinstance(constraint, Mapping) else {"eq": constraint}
    try:
        if not operands:
            raise ValueError(f"give a value, or one of {', '.join(OPERATORS)}")
        return [_parse_condition(attribute, name, operand, schema) for name, operand in operands.items()]
    except ValueError as error:
        raise ValueError(f"{attribute.name}: {error}") from None


def _parse_condition(attribute: Attribute, operator_name: str, operand: object, schema: Schema) -> Condition:
    if operator_name not in OPERATORS:
        raise ValueError(unknown("operator", operator_name, OPERATORS))
    if operator_name == "missing":
        return Condition(attribute, "missing" if Boolean().parse(operand) else "not_missing", (), ())
    values: tuple[object, ...] = (operand,)
    if operator_name.endswith(("in", "contains")):
        if isinstance(operand, Iterable) and not isinstance(operand, str | bytes | Mapping):
            values = tuple(operand)
        elif operator_name.endswith("in"):
            raise ValueError(f"{operator_name} got {quote(operand)}; it takes a list")
    if any(map(is_missing, values)):
        raise ValueError("a filter needs a value; to select the cases without one, write {missing: true}")
    operator_name = _MEMBERSHIP_EQUIVALENTS.get(operator_name, operator_name)
    if isinstance(attribute.type, JsonValue):
        return create_untyped_condition(attribute, operator_name, values)
    return create_typed_condition(attribute, operator_name, values, schema)
