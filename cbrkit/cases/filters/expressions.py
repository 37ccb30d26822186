"""Parses a filter that is written as an expression.

`and`, `or`, `not` and comparisons with constants become the same clauses as in a mapping, so both forms agree.
"""

import ast
import keyword
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.expressions.evaluator import AttributeReference, Scope
from cbrkit.cases.expressions.operators import ColumnValue, map_values
from cbrkit.cases.expressions.parser import Expression
from cbrkit.cases.filters.clauses import AllOf, AnyOf, Clause, Not, Pairs
from cbrkit.cases.filters.conditions import parse_constraint
from cbrkit.cases.filters.typed import expand_concept, get_comparable_cells
from cbrkit.cases.schema import Schema
from cbrkit.cases.table import Column
from cbrkit.cases.types.collections import Collection
from cbrkit.core import Bools, QueryError, quote

NAMESPACES = ("case", "query")
_OPERATOR_NAMES = {ast.Eq: "eq", ast.Lt: "lt", ast.LtE: "le", ast.Gt: "gt", ast.GtE: "ge"}
_MIRRORED_OPERATORS = {"eq": "eq", "lt": "gt", "le": "ge", "gt": "lt", "ge": "le"}
_POSITIVE_OPERATORS: dict[type, ast.cmpop] = {ast.NotEq: ast.Eq(), ast.NotIn: ast.In()}


class FilterExpression(Expression):
    """An expression in which `query` has every attribute, so that it can be compared with any of a case."""

    def get_namespace_attributes(self, namespace: str) -> Sequence[Attribute]:
        return self._schema.attributes

    def __getstate__(self) -> dict[str, object]:
        """Omit the schema, which only parsing needs, from the requests to a cluster."""
        return vars(self) | {"_schema": None}


class _UncheckedExpression(FilterExpression):
    """A whole filter, whose comparisons are checked one by one: a `Condition` accepts more than an operator does."""

    def check_types(self) -> None:
        pass


@dataclass(frozen=True)
class ExpressionClause(Clause):
    """An expression that must be true. It fails where its value is unknown."""

    text: str
    expression: Expression = field(compare=False)

    def evaluate(self, pairs: Pairs) -> Bools:
        return np.asarray(self.expression.evaluate_cells(create_scope(pairs), pairs.cases, pairs.pair_count) == 1)

    def list_attributes(self, namespace: str) -> list[Attribute]:
        return [reference.attribute for reference in self.expression.references if reference.namespace == namespace]

    def __str__(self) -> str:
        return self.text


class DescendantClause(ExpressionClause):
    """`case.x == query.y` where x has a taxonomy: the query's concept stands for its descendants too."""

    def evaluate(self, pairs: Pairs) -> Bools:
        (attribute,), (query_attribute,) = map(self.list_attributes, NAMESPACES)
        get_column, get_key = create_scope(pairs), attribute.type.key
        concepts = ColumnValue.from_column(get_column("query", query_attribute)).factorize_values()
        subtrees = [
            set(map(get_key, expand_concept(attribute, value, pairs.cases.schema))) for value in concepts.values
        ]
        values = ColumnValue.from_column(get_column("case", attribute))
        results = map_values(lambda value, keys: get_key(value) in keys, values, concepts._replace(values=subtrees))
        return np.asarray(results == 1)


def list_guarded_attributes(clause: Clause) -> list[Attribute]:
    """Return the attributes for which `clause` tests `missing(query.NAME)`."""
    trees = (leaf.expression.tree for leaf in clause.iter_leaves() if isinstance(leaf, ExpressionClause))
    attributes = []
    for node in (node for tree in trees for node in ast.walk(tree)):
        match node:
            case ast.Call(ast.Name("missing"), [argument]) if attribute := get_referenced_attribute(argument, "query"):
                attributes.append(attribute)
    return attributes


def create_scope(pairs: Pairs) -> Scope:
    """Return the scope in which an expression reads the columns of `pairs`."""

    def get_column(namespace: str, attribute: Attribute) -> Column:
        if namespace == "case":
            column = pairs.cases.column(attribute, pairs.rows)
        elif pairs.queries is None:
            raise QueryError(f"where: query.{attribute.name} cannot be used here, because there is no query")
        else:
            column = pairs.queries.column(attribute, pairs.query_indices)
        return Column(column.table, attribute, get_comparable_cells(column))

    return get_column


def parse_expression(text: str, schema: Schema) -> Iterator[Clause]:
    """Yield the clauses of `text` that must all hold, or raise a ValueError."""
    expression = _UncheckedExpression(text, schema, NAMESPACES)
    if not expression.references:
        raise ValueError(f"{quote(text)} reads no attribute; write one as case.NAME or query.NAME")
    clause = _convert_node(expression.tree, schema)
    yield from clause.conditions if isinstance(clause, AllOf) else [clause]


def _convert_node(node: ast.expr, schema: Schema) -> Clause:
    match node:
        case ast.BoolOp(ast.Or(), values):
            return AnyOf(tuple(_convert_node(value, schema) for value in values))
        case ast.BoolOp(ast.And(), values):
            clauses = [_convert_node(value, schema) for value in values]
            parts = (clause.conditions if isinstance(clause, AllOf) else [clause] for clause in clauses)
            return AllOf(tuple(clause for part in parts for clause in part))
        case ast.UnaryOp(ast.Not(), operand):
            return Not(_convert_node(operand, schema))
        case ast.Compare(left, [_, _, *_] as operators, comparators):
            operands = zip(operators, pairwise([left, *comparators]), strict=True)
            return AllOf(tuple(_convert_node(ast.Compare(a, [op], [b]), schema) for op, (a, b) in operands))
        case ast.Compare(left, [operator], [right]) if type(operator) in _POSITIVE_OPERATORS:
            return Not(_convert_node(ast.Compare(left, [_POSITIVE_OPERATORS[type(operator)]], [right]), schema))
    if constraint := _find_constraint(node):
        return parse_constraint(*constraint, schema)[0]
    expression = FilterExpression(ast.unparse(_restore_references(node)), schema, NAMESPACES)
    clause_type = DescendantClause if _compares_concepts(node, schema) else ExpressionClause
    return clause_type(expression.text, expression)


def _restore_references(node: Any) -> Any:
    """Return a copy of a resolved tree that `ast.unparse` accepts."""
    if isinstance(node, AttributeReference):
        namespace, name = ast.Name(node.namespace), node.attribute.name
        is_identifier = name.isascii() and name.isidentifier() and not keyword.iskeyword(name)
        return ast.Attribute(namespace, name) if is_identifier else ast.Subscript(namespace, ast.Constant(name))
    if isinstance(node, list):
        return list(map(_restore_references, node))
    if isinstance(node, ast.AST):
        return type(node)(**{name: _restore_references(value) for name, value in ast.iter_fields(node)})
    return node


def _find_constraint(node: ast.expr) -> tuple[Attribute, dict[str, object]] | None:
    """Return the mapping form of a comparison of a case's attribute with constants, or None for any other node."""
    match node:
        case ast.Call(ast.Name("missing"), [argument]) if attribute := get_referenced_attribute(argument, "case"):
            return attribute, {"missing": True}
        case ast.Compare(left, [operator], [right]):
            is_mirrored = get_referenced_attribute(left, "case") is None
            reference, constant = (right, left) if is_mirrored else (left, right)
            try:
                operand = ast.literal_eval(constant)
            except ValueError:
                return None
            if (attribute := get_referenced_attribute(reference, "case")) is None:
                return None
            if name := _OPERATOR_NAMES.get(type(operator)):
                return attribute, {_MIRRORED_OPERATORS[name] if is_mirrored else name: operand}
            return attribute, {"contains" if is_mirrored else "in": operand}
    return None


def _compares_concepts(node: ast.expr, schema: Schema) -> bool:
    match node:
        case ast.Compare(left, [ast.Eq()], [right]):
            for case_node, query_node in (left, right), (right, left):
                attribute = get_referenced_attribute(case_node, "case")
                if attribute and attribute.name in schema.taxonomies and get_referenced_attribute(query_node, "query"):
                    return not attribute.numeric and not isinstance(attribute.type, Collection)
    return False


def get_referenced_attribute(node: ast.AST, namespace: str) -> Attribute | None:
    """Return the attribute if `node` is a reference in `namespace`, else None."""
    return node.attribute if isinstance(node, AttributeReference) and node.namespace == namespace else None
