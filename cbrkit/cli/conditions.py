"""Parses the arguments of `--where` into a filter."""

import json
import re
from collections.abc import Sequence
from typing import Any

from cbrkit.cases import Schema
from cbrkit.cases.types.collections import Collection
from cbrkit.core import QueryError, quote

OPERATOR_BY_SYMBOL = {
    "<=": "le",
    ">=": "ge",
    "!=": "ne",
    "!~": "not_contains",
    "==": "eq",
    "<": "lt",
    ">": "gt",
    "=": "eq",
    "~": "contains",
}
_SYMBOLS = "|".join(OPERATOR_BY_SYMBOL)
_COMPARISON_PATTERN = re.compile(rf"(.+?)\s*({_SYMBOLS})(.*)", re.DOTALL)
_MISSING_PATTERN = re.compile(r"\s*(not\s+)?missing\((.+)\)\s*")
_SECOND_COMPARISON_PATTERN = re.compile(rf"(?:\s(?:or|and)\s|[&|])\s*([^&|]+?)\s*(?:{_SYMBOLS})", re.IGNORECASE)
_REFERENCE_PATTERN = re.compile(r"\b(case|query)[.\[]")
_QUERY_OPERAND_PATTERN = re.compile(r"\bquery(?:\.(\w+(?:\.\w+)*)|\[['\"](.+?)['\"]\])")


def parse_conditions(arguments: Sequence[str], schema: Schema) -> list[Any]:
    """Return a list of filters that must all hold.

    Repeated NAME=VALUE arguments on a single-valued attribute, which cannot all hold, are alternatives.

    >>> parse_conditions(["area<=90", "band=low", "Band=high"], engine.schema)
    [{'area': {'le': '90'}}, {'band': {'in': ['low', 'high']}}]
    """
    filters: list[Any] = []
    allowed_values: dict[str, list[str]] = {}
    for argument in arguments:
        comparison = _COMPARISON_PATTERN.fullmatch(argument)
        attribute = schema.get(comparison[1]) if comparison else None
        if not comparison or (
            attribute is None and (argument.lstrip()[0] in "{[" or _REFERENCE_PATTERN.search(argument))
        ):
            filters.append(_parse_other_syntax(argument, schema))
            continue
        name, symbol, value = comparison.groups()
        operator = OPERATOR_BY_SYMBOL[symbol]
        if any(map(schema.get, _SECOND_COMPARISON_PATTERN.findall(value))):
            raise QueryError(
                f"--where: {quote(argument)} has several comparisons; repeat --where, "
                "or write an expression such as \"case.a == 'x' or case.b < 5\""
            )
        if attribute and any(schema.get(path or key) for path, key in _QUERY_OPERAND_PATTERN.findall(value)):
            filters.append(_build_expression(f"case[{attribute.name!r}]", symbol, value))
        elif attribute is None or operator != "eq" or isinstance(attribute.type, Collection):
            filters.append({name: {operator: value}})
        elif attribute.name in allowed_values:
            allowed_values[attribute.name].append(value)
        else:
            filters.append({attribute.name: {"in": allowed_values.setdefault(attribute.name, [value])}})
    return filters


def _parse_other_syntax(argument: str, schema: Schema) -> object:
    """Parse `missing(NAME)`, JSON or an expression."""
    match = _MISSING_PATTERN.fullmatch(argument)
    if match and (schema.get(match[2]) or not _REFERENCE_PATTERN.search(argument)):
        return {match[2]: {"missing": not match[1]}}
    if argument.lstrip().startswith(("{", "[")):
        try:
            return json.loads(argument)
        except (json.JSONDecodeError, RecursionError) as error:
            raise QueryError(f"--where: {quote(argument)} is not valid JSON: {error}") from None
    if _REFERENCE_PATTERN.search(argument):
        return argument
    raise QueryError(
        f"--where: got {quote(argument)}; write a name, one of {' '.join(OPERATOR_BY_SYMBOL)} and a value; "
        "or missing(NAME); or an expression over case.NAME and query.NAME"
    )


def _build_expression(reference: str, symbol: str, operand: str) -> str:
    if symbol.endswith("~"):
        return f"{operand} {'in' if symbol == '~' else 'not in'} {reference}"
    return f"{reference} {'==' if symbol == '=' else symbol} {operand}"
