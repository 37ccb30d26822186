"""Derives from a relative filter, for each query, the ranges and radii outside which no case passes.

The bounds only prune a search, which then evaluates the filter itself. So they may be too wide, but never too narrow.
"""

import ast
import zlib
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.derived.number_or_date import NumberOrDate, convert_to_numbers
from cbrkit.cases.expressions.evaluator import AttributeReference, evaluate_place, evaluate_tree
from cbrkit.cases.expressions.operators import ColumnValue, get_key_function, map_values
from cbrkit.cases.filters.clauses import AllOf, AnyOf, Clause, Pairs
from cbrkit.cases.filters.expressions import ExpressionClause, create_scope, get_referenced_attribute
from cbrkit.cases.filters.typed import get_comparable_cells
from cbrkit.cases.places import to_chord_lengths
from cbrkit.cases.table import Column, Table
from cbrkit.cases.types.base import JsonValue, Quantity
from cbrkit.cases.types.scalars import Ordinal
from cbrkit.cases.types.temporal import SECONDS_PER_DAY, Date, Duration
from cbrkit.core import Floats, Ints

ROUNDING_MARGIN = 1e-14  # relative; it covers the rounding of one operation and of its inverse
_MIRRORED_OPERATORS = {ast.Lt: ast.Gt, ast.LtE: ast.GtE, ast.Gt: ast.Lt, ast.GtE: ast.LtE, ast.Eq: ast.Eq}


class Range(NamedTuple):
    """For each query, the closed interval of an attribute's `compute_range_coordinates`. NaN admits no case."""

    attribute: Attribute
    low: Floats
    high: Floats


class Ball(NamedTuple):
    """For each query, the unit vector and the Euclidean radius that enclose a place. NaN admits no case."""

    attribute: Attribute
    centres: Floats
    radii: Floats


class QueryBounds(NamedTuple):
    """The bounds of a table of queries. An attribute has at most one range."""

    ranges: list[Range]
    balls: list[Ball]

    def take_rows(self, rows: Ints | slice) -> QueryBounds:
        return QueryBounds(
            [Range(attribute, low[rows], high[rows]) for attribute, low, high in self.ranges],
            [Ball(attribute, centres[rows], radii[rows]) for attribute, centres, radii in self.balls],
        )


def compute_range_coordinates(column: Column) -> Floats:
    """Return the numbers that a `Range` bounds. Equal values have equal numbers."""
    if isinstance(column.attribute.type, NumberOrDate):
        return convert_to_numbers(column)
    if not isinstance(column.attribute.type, JsonValue):
        return get_comparable_cells(column)
    get_key = get_key_function(column.attribute.type)  # values with different codes may be equal as text
    return map_values(lambda value: zlib.crc32(str(get_key(value)).encode()), ColumnValue.from_column(column))


def compute_query_bounds(clauses: Iterable[Clause], queries: Table) -> QueryBounds:
    """Return the bounds that the conjunction of `clauses` implies."""
    ranges: dict[int, Range] = {}
    balls = []
    shape = (len(queries),)
    with np.errstate(all="ignore"):
        for bound in _BoundFinder(queries).iter_bounds(AllOf(tuple(clauses))):
            if isinstance(bound, Ball):
                centres, radii = np.broadcast_to(bound.centres, (*shape, 3)), np.broadcast_to(bound.radii, shape)
                balls.append(Ball(bound.attribute, centres, radii))
                continue
            attribute, low, high = bound
            _, old_low, old_high = ranges.get(attribute.slot) or (None, np.full(shape, -np.inf), np.full(shape, np.inf))
            ranges[attribute.slot] = Range(attribute, np.maximum(low, old_low), np.minimum(high, old_high))
    return QueryBounds([ranges[slot] for slot in sorted(ranges)], balls)


class _BoundFinder:
    def __init__(self, queries: Table) -> None:
        self._pairs = Pairs(queries, queries=queries)  # only nodes that read no case are evaluated
        self._scope = create_scope(self._pairs)

    def iter_bounds(self, clause: Clause) -> Iterator[Range | Ball]:
        if isinstance(clause, AllOf):
            for condition in clause.conditions:
                yield from self.iter_bounds(condition)
        elif isinstance(clause, AnyOf):
            yield from self._iter_guarded_bounds(clause)
        elif type(clause) is ExpressionClause and len(clause.list_attributes("case")) == 1:
            match clause.expression.tree:
                case ast.Compare(left, [operator], [right]) if type(operator) in _MIRRORED_OPERATORS:
                    if _reads_case(left):
                        yield from self._iter_comparison_bounds(left, type(operator), right)
                    else:
                        yield from self._iter_comparison_bounds(right, _MIRRORED_OPERATORS[type(operator)], left)

    def _iter_guarded_bounds(self, clause: AnyOf) -> Iterator[Range | Ball]:
        """Handle `missing(query.x) or case.x < query.x`: there is no bound where a test of the query alone holds."""
        guards = tuple(option for option in clause.alternatives if not option.list_attributes("case"))
        conditions = [option for option in clause.alternatives if option not in guards]
        if len(conditions) != 1:
            return
        is_unbounded = AnyOf(guards).evaluate(self._pairs)
        for bound in self.iter_bounds(conditions[0]):
            if isinstance(bound, Ball):
                centres = np.where(is_unbounded[:, None], 0.0, bound.centres)
                yield Ball(bound.attribute, centres, np.where(is_unbounded, np.inf, bound.radii))
            else:
                low, high = np.where(is_unbounded, -np.inf, bound.low), np.where(is_unbounded, np.inf, bound.high)
                yield Range(bound.attribute, low, high)

    def _iter_comparison_bounds(
        self, node: ast.expr, operator: type[ast.cmpop], limit_node: ast.expr
    ) -> Iterator[Range | Ball]:
        attribute = get_referenced_attribute(node, "case")
        limits = self._evaluate_limits(attribute, operator, limit_node)
        if limits is None:
            return
        low = {ast.Gt: np.nextafter(limits, np.inf), ast.GtE: limits, ast.Eq: limits}.get(operator, limits - np.inf)
        high = {ast.Lt: np.nextafter(limits, -np.inf), ast.LtE: limits, ast.Eq: limits}.get(operator, limits + np.inf)
        yield from self._invert_node(node, low, high)

    def _evaluate_limits(self, attribute: Attribute | None, operator: type[ast.cmpop], node: ast.expr) -> Floats | None:
        """Return the value of `node` as range coordinates of `attribute`, or None if it has no such form."""
        if attribute is None or attribute.numeric or isinstance(attribute.type, NumberOrDate):
            value = self._evaluate_node(node)
            return value.cells if value.kind == "number" else None
        source = get_referenced_attribute(node, "query")
        if source is None or not (operator is ast.Eq or isinstance(attribute.type, Ordinal)):
            return None
        has_own_codes = not isinstance(attribute.type, Ordinal | JsonValue)
        if source.type != attribute.type or (has_own_codes and source.slot != attribute.slot):
            return None
        return compute_range_coordinates(self._scope("query", source))

    def _invert_node(self, node: ast.expr, low: Floats, high: Floats) -> Iterator[Range | Ball]:
        """Yield the bound on the one attribute of the case in `node`, given that its value is in [low, high]."""
        match node:
            case AttributeReference():
                yield Range(node.attribute, low, high)
            case ast.UnaryOp(ast.USub(), operand):
                yield from self._invert_node(operand, -high, -low)
            case ast.Call(ast.Name("abs"), [operand]):
                yield from self._invert_node(operand, -high, high)
            case ast.Call(ast.Name("distance"), [first, second]):
                case_location, centre = (first, second) if _reads_case(first) else (second, first)
                if attribute := get_referenced_attribute(case_location, "case"):
                    yield Ball(attribute, evaluate_place(centre, self._scope), to_chord_lengths(high))
            case ast.BinOp(left, operator, right):
                is_left = _reads_case(left)
                operand, other = (left, right) if is_left else (right, left)
                values = self._evaluate_operand(operand, self._evaluate_node(other), is_left)
                if values is not None and (ends := _invert_operation(operator, is_left, values, low, high)):
                    yield from self._invert_node(operand, *ends)

    def _evaluate_operand(self, case_node: ast.expr, value: ColumnValue, is_case_left: bool) -> Floats | None:
        """Return the numbers that are combined with `case_node`, or None if their unit may be converted first."""
        attribute = get_referenced_attribute(case_node, "case")
        case_type = attribute and (Date() if isinstance(attribute.type, NumberOrDate) else attribute.type)
        if value.is_string_literal:
            return map_values(case_type.gap, value) if is_case_left and isinstance(case_type, Quantity) else None
        if is_case_left and isinstance(value.type, Duration):
            if isinstance(case_type, Date):
                return value.cells / SECONDS_PER_DAY
            return value.cells if case_type else None
        return None if isinstance(value.type, Date) and not isinstance(case_type, Date) else value.cells

    def _evaluate_node(self, node: ast.expr) -> ColumnValue:
        return evaluate_tree("", node, self._scope)


def _reads_case(node: ast.expr) -> bool:
    return any(get_referenced_attribute(child, "case") for child in ast.walk(node))


def _invert_operation(
    operator: ast.operator, is_left: bool, values: Floats, low: Floats, high: Floats
) -> tuple[Floats, Floats] | None:
    """Return the interval of x for which `x operator values`, or the reverse unless `is_left`, is in [low, high]."""
    is_unbounded, magnitudes = np.zeros(1, bool), np.zeros(1)
    match operator:
        case ast.Add():
            ends, magnitudes = (low - values, high - values), np.abs(values)
        case ast.Sub():
            ends = (low + values, high + values) if is_left else (values - high, values - low)
            magnitudes = np.abs(values)
        case ast.Mult():
            ends, is_unbounded = (low / values, high / values), values == 0
        case ast.Div() if is_left:
            ends = low * values, high * values
        case ast.Div():
            ends, is_unbounded = (values / low, values / high), (low <= 0) & (high >= 0)
        case _:
            return None
    new_low, new_high = np.minimum(*ends), np.maximum(*ends)
    new_low = new_low - ROUNDING_MARGIN * (np.abs(new_low) + magnitudes) - np.finfo(float).tiny
    new_high = new_high + ROUNDING_MARGIN * (np.abs(new_high) + magnitudes) + np.finfo(float).tiny
    return np.where(is_unbounded, -np.inf, new_low), np.where(is_unbounded, np.inf, new_high)
