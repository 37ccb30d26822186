"""Parses the `where` option into clauses."""

from collections.abc import Iterator, Mapping

from cbrkit.cases.filters.clauses import AllOf, AnyOf, Clause, Not
from cbrkit.cases.filters.conditions import parse_constraint
from cbrkit.cases.filters.expressions import parse_expression
from cbrkit.cases.schema import Schema
from cbrkit.core import quote

MAX_NESTING_DEPTH = 20


def parse_clauses(where: object, schema: Schema, depth: int = 0) -> Iterator[Clause]:
    """Yield the clauses that must all hold, or raise a ValueError."""
    if depth > MAX_NESTING_DEPTH:
        raise ValueError(f"the filter is nested more than {MAX_NESTING_DEPTH} deep")
    if isinstance(where, Clause):
        yield from where.conditions if isinstance(where, AllOf) else [where]
    elif isinstance(where, str):
        yield from parse_expression(where, schema)
    elif isinstance(where, list | tuple) and not hasattr(where, "_asdict"):
        for item in where:
            yield from parse_clauses(item, schema, depth + 1)
    else:
        for name, constraint in schema.flatten(where):
            if not is_boolean_operator(name, constraint, schema):
                yield from parse_constraint(schema.find(name), constraint, schema)
            elif name == "not":
                yield Not(_parse_operand(name, constraint, schema, depth))
            elif isinstance(constraint, list | tuple) and constraint:
                yield AnyOf(tuple(_parse_operand(name, item, schema, depth) for item in constraint))
            else:
                raise ValueError(f"any got {quote(constraint)}; it takes a list of one or more filters")


def is_boolean_operator(name: object, constraint: object, schema: Schema) -> bool:
    """Return whether a key is `any` or `not`. An attribute of that name has priority, unless filters are listed."""
    lists_filters = isinstance(constraint, list) and any(isinstance(item, Mapping) for item in constraint)
    return name in ("any", "not") and (lists_filters or schema.get(name) is None)


def _parse_operand(operator_name: str, where: object, schema: Schema, depth: int) -> Clause:
    clauses = tuple(parse_clauses(where, schema, depth + 1))
    if not clauses:
        raise ValueError(f"{operator_name} got {quote(where)}, which has no condition")
    return clauses[0] if len(clauses) == 1 else AllOf(clauses)
