"""Evaluates a validated syntax tree over columns, with simpleeval."""

import ast
import operator
from collections.abc import Callable, Mapping
from contextvars import ContextVar
from functools import reduce

import numpy as np
from simpleeval import SimpleEval

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.expressions import operators
from cbrkit.cases.expressions.operators import ColumnValue, create_arithmetic_operator, create_comparison_operator
from cbrkit.cases.places import compute_distances_km, get_unit_vectors
from cbrkit.cases.table import Column
from cbrkit.cases.types.collections import Place
from cbrkit.core import Floats

type Scope = Callable[[str, Attribute], Column]
"""Returns the column for a namespace, such as "query", and one of its attributes."""

OPERATORS: Mapping[type, Callable[..., ColumnValue]] = {
    ast.Add: operators.create_additive_operator(1),
    ast.Sub: operators.create_additive_operator(-1),
    ast.Mult: create_arithmetic_operator(np.multiply),
    ast.Div: create_arithmetic_operator(np.divide),
    ast.FloorDiv: create_arithmetic_operator(np.floor_divide),
    ast.Mod: create_arithmetic_operator(np.mod),
    ast.Pow: create_arithmetic_operator(np.power),
    ast.USub: create_arithmetic_operator(np.negative),
    ast.UAdd: create_arithmetic_operator(np.positive),
    ast.Not: operators.evaluate_not,
    ast.Eq: operators.evaluate_equality,
    ast.NotEq: lambda left, right: operators.evaluate_not(operators.evaluate_equality(left, right)),
    ast.Lt: create_comparison_operator(operator.lt, is_ordering=True),
    ast.LtE: create_comparison_operator(operator.le, is_ordering=True),
    ast.Gt: create_comparison_operator(operator.gt, is_ordering=True),
    ast.GtE: create_comparison_operator(operator.ge, is_ordering=True),
    ast.In: operators.evaluate_membership,
    ast.NotIn: lambda item, container: operators.evaluate_not(operators.evaluate_membership(item, container)),
}
# The lambdas fix the number of arguments: a ufunc would take an extra one as its output array.
FUNCTIONS: Mapping[str, Callable[..., ColumnValue]] = {
    "abs": create_arithmetic_operator(lambda x: np.abs(x)),
    "ceil": create_arithmetic_operator(lambda x: np.ceil(x)),
    "exp": create_arithmetic_operator(lambda x: np.exp(x)),
    "floor": create_arithmetic_operator(lambda x: np.floor(x)),
    "log": create_arithmetic_operator(lambda x: np.log(x)),
    "max": create_arithmetic_operator(lambda x, y, *others: reduce(np.maximum, others, np.maximum(x, y))),
    "min": create_arithmetic_operator(lambda x, y, *others: reduce(np.minimum, others, np.minimum(x, y))),
    "round": create_arithmetic_operator(lambda x, digits=0: np.floor(x * 10.0**digits + 0.5) / 10.0**digits),
    "sqrt": create_arithmetic_operator(lambda x: np.sqrt(x)),
    "distance": lambda left, right: ColumnValue("number", compute_distances_km(left, right)),
    "len": operators.evaluate_length,
    "missing": operators.evaluate_missing,
    "overlaps": operators.evaluate_overlaps,
}

_current_scope: ContextVar[Scope] = ContextVar("scope")


class AttributeReference(ast.expr):
    """A syntax node for a resolved attribute, such as `query.area`."""

    namespace: str
    attribute: Attribute


class _ColumnEvaluator(SimpleEval):  # type: ignore[misc]
    """Evaluates all rows at once, so `and`, `or` and `if` do not short-circuit."""

    def __init__(self) -> None:
        super().__init__(dict(OPERATORS), dict(FUNCTIONS), {})
        self.nodes: dict[type, Callable[..., ColumnValue | list[ColumnValue]]] = {
            AttributeReference: self._evaluate_reference,
            ast.Constant: lambda node: ColumnValue.from_literal(node.value),
            ast.BoolOp: self._evaluate_boolean_operation,
            ast.IfExp: self._evaluate_conditional,
            ast.List: lambda node: self._evaluate_nodes(*node.elts),
            ast.Compare: self._evaluate_comparison,
            ast.UnaryOp: self._eval_unaryop,
            ast.BinOp: self._eval_binop,
            ast.Call: self._evaluate_call,
        }

    def _evaluate_nodes(self, *nodes: ast.expr) -> list[ColumnValue]:
        return [self._eval(node) for node in nodes]

    def _evaluate_reference(self, node: AttributeReference) -> ColumnValue:
        get_column = _current_scope.get()
        return ColumnValue.from_column(get_column(node.namespace, node.attribute))

    def _evaluate_call(self, node: ast.Call) -> ColumnValue:
        result: ColumnValue
        match node.func:
            case ast.Name("distance"):
                result = FUNCTIONS["distance"](*(evaluate_place(child, _current_scope.get()) for child in node.args))
            case _:
                result = self._eval_call(node)
        return result

    def _evaluate_boolean_operation(self, node: ast.BoolOp) -> ColumnValue:
        operands = self._evaluate_nodes(*node.values)
        return operators.combine_conditions(operands, dominant_value=isinstance(node.op, ast.Or))

    def _evaluate_conditional(self, node: ast.IfExp) -> ColumnValue:
        return operators.evaluate_conditional(*self._evaluate_nodes(node.test, node.body, node.orelse))

    def _evaluate_comparison(self, node: ast.Compare) -> ColumnValue:
        operands = self._evaluate_nodes(node.left, *node.comparators)
        results = [OPERATORS[type(op)](operands[index], operands[index + 1]) for index, op in enumerate(node.ops)]
        return results[0] if len(results) == 1 else operators.combine_conditions(results, dominant_value=False)

    def _check_disallowed_items(self, item: object) -> None:
        """Skip simpleeval's scan of each result: it is always a ColumnValue, which can hold an entire vocabulary."""


_EVALUATOR = _ColumnEvaluator()


def evaluate_tree(text: str, tree: ast.expr, scope: Scope) -> ColumnValue:
    """Evaluate `tree`, the validated syntax tree of `text`."""
    with _current_scope.set(scope), np.errstate(all="ignore"):
        result: ColumnValue = _EVALUATOR.eval(text, tree)
    return result


def evaluate_place(node: ast.expr, scope: Scope) -> Floats:
    """Evaluate an argument of `distance` to unit vectors. Those of an attribute need no Python object per row."""
    if isinstance(node, AttributeReference) and isinstance(node.attribute.type, Place):
        return get_unit_vectors(scope(node.namespace, node.attribute))
    return operators.to_place_vectors(evaluate_tree("", node, scope))
