"""The nodes of a parsed filter, and the Boolean operators that combine them."""

import operator
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.table import Column, Table
from cbrkit.cases.types.base import Value
from cbrkit.core import Bools, Ints

type Where = str | Mapping[str, Any] | Sequence[Where]
"""A filter as a user writes it: an expression, a mapping from attribute to constraint, or a list of these."""

ORDERING_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "lt": operator.lt,
    "le": operator.le,
    "ge": operator.ge,
    "gt": operator.gt,
}
NEGATED_OPERATORS = {"not_in": "in", "not_contains": "contains", "not_missing": "missing"}
MAX_OPERAND_WIDTH = 60
_OPERATOR_LABELS = {"lt": "<", "le": "<=", "ge": ">=", "gt": ">", "in": "=", "not_in": "other than"}


class Pairs(NamedTuple):
    """The (query, case) pairs on which a clause is evaluated."""

    cases: Table
    rows: Ints | slice = slice(None)
    queries: Table | None = None
    """None if the clause reads no attribute of the query."""
    query_indices: Ints | slice = slice(None)
    """The query of each of the `rows`, or one query for all of them."""

    @property
    def pair_count(self) -> int:
        return len(range(len(self.cases))[self.rows]) if isinstance(self.rows, slice) else len(self.rows)


class Clause:
    """A predicate on (query, case) pairs. It is hashable, and equal clauses select the same cases."""

    def evaluate(self, pairs: Pairs) -> Bools:
        """Return the mask of the `pairs` that satisfy the clause."""
        raise NotImplementedError

    def iter_leaves(self) -> Iterator[Clause]:
        """Yield the clauses that are not combinations of others."""
        yield self

    def list_attributes(self, namespace: str) -> list[Attribute]:
        """Return the attributes that the clause reads of the "case" or of the "query", possibly with repeats."""
        return [attribute for leaf in self.iter_leaves() for attribute in leaf.list_attributes(namespace)]


@dataclass(frozen=True)
class Condition(Clause):
    """A comparison of one attribute of a case with constants.

    Example:
        >>> from cbrkit.cases import Filter
        >>> (condition,) = Filter.read({"area": {"ge": 55}}, engine.cases.table).conditions
        >>> condition.attribute.name, condition.operator, condition.values
        ('area', 'ge', (55,))
    """

    attribute: Attribute = field(compare=False)
    operator: str
    """One of "lt", "le", "ge", "gt", "in", "contains" and "missing", or one of the last three with "not_"."""
    operands: tuple[Hashable, ...]
    """The parsed operands, in the form that the subclass compares."""
    values: tuple[object, ...] = field(compare=False)
    """The operands as they were given."""
    slot: int = field(init=False)
    """Identifies the attribute in comparisons, which then hold for the copies of a schema on a cluster."""

    def __post_init__(self) -> None:
        object.__setattr__(self, "slot", self.attribute.slot)

    def evaluate(self, pairs: Pairs) -> Bools:
        column = pairs.cases.column(self.attribute, pairs.rows)
        positive_operator = NEGATED_OPERATORS.get(self.operator, self.operator)
        is_missing = positive_operator == "missing"
        mask = self.find_missing(column) if is_missing else self.compare_column(column, positive_operator)
        return ~mask if self.operator in NEGATED_OPERATORS else mask

    def list_attributes(self, namespace: str) -> list[Attribute]:
        return [self.attribute] if namespace == "case" else []

    def find_missing(self, column: Column) -> Bools:
        """Return the mask of the rows of `column` that have no value."""
        return np.isnan(column.cells)

    def compare_column(self, column: Column, operator_name: str) -> Bools:
        """Return the mask of the rows of `column` that satisfy `operator_name`, which is not a negation."""
        raise NotImplementedError

    def __str__(self) -> str:
        if self.operator.endswith("missing"):
            return f"{self.attribute.name} is {self.operator.replace('_', ' ')}"
        text = ", ".join(map(_format_operand, self.values))
        text = text if len(text) <= MAX_OPERAND_WIDTH else f"{text[:MAX_OPERAND_WIDTH]}…"
        if len(self.values) == 1 and self.operator in _OPERATOR_LABELS:
            return f"{self.attribute.name} {_OPERATOR_LABELS[self.operator]} {text}"
        return f"{self.attribute.name} {self.operator.replace('_', ' ')} {text}"


@dataclass(frozen=True)
class AllOf(Clause):
    """The conjunction of `conditions`."""

    conditions: tuple[Clause, ...]

    def evaluate(self, pairs: Pairs) -> Bools:
        mask = np.ones(pairs.pair_count, bool)
        for condition in self.conditions:
            mask &= condition.evaluate(pairs)
        return mask

    def iter_leaves(self) -> Iterator[Clause]:
        for condition in self.conditions:
            yield from condition.iter_leaves()

    def __str__(self) -> str:
        return " and ".join(map(str, self.conditions))


@dataclass(frozen=True)
class AnyOf(Clause):
    """The disjunction of `alternatives`."""

    alternatives: tuple[Clause, ...]

    def evaluate(self, pairs: Pairs) -> Bools:
        mask = np.zeros(pairs.pair_count, bool)
        for alternative in self.alternatives:
            mask |= alternative.evaluate(pairs)
        return mask

    def iter_leaves(self) -> Iterator[Clause]:
        for alternative in self.alternatives:
            yield from alternative.iter_leaves()

    def __str__(self) -> str:
        return f"({' or '.join(map(str, self.alternatives))})"


@dataclass(frozen=True)
class Not(Clause):
    """The complement of `operand`."""

    operand: Clause

    def evaluate(self, pairs: Pairs) -> Bools:
        return ~self.operand.evaluate(pairs)

    def iter_leaves(self) -> Iterator[Clause]:
        return self.operand.iter_leaves()

    def __str__(self) -> str:
        return f"not ({self.operand})"


def _format_operand(value: object) -> str:
    return f"{value:,.15g}" if isinstance(value, float) else str(value)


def select_by_value(column: Column, predicate: Callable[[Value], bool]) -> Bools:
    """Return the mask of the rows whose value satisfies `predicate`, which is called once per distinct value."""
    distinct, inverse = column.distinct()
    values = (column.table.decode(column.attribute, cell) for cell in distinct.cells.tolist())
    return np.fromiter((value is not None and predicate(value) for value in values), bool, len(distinct))[inverse]
