"""A parsed `where` option."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.case_base import CaseBase
from cbrkit.cases.filters.clauses import AllOf, Clause, Condition, Pairs
from cbrkit.cases.filters.expressions import list_guarded_attributes
from cbrkit.cases.filters.parser import parse_clauses
from cbrkit.cases.table import Table
from cbrkit.core import Bools, QueryError


@dataclass(frozen=True)
class Filter(AllOf):
    """A conjunction of conditions on a case. A missing value fails a comparison, and so passes its negation.

    A relative filter also reads the query. No case passes for a query that lacks a value of a condition, unless that
    condition tests `missing(query.NAME)`.

    Example:
        >>> table = engine.cases.table
        >>> Filter.read({"area": {"ge": 55}, "band": "low"}, table).passes(table).tolist()
        [False, True, True, False, False, False]
    """

    @classmethod
    def read(cls, where: object, table: Table) -> Filter:
        """Parse a `where` option.

        Args:
            where: A mapping from attribute name to a value or to `{operator: operand}`, an expression, or a list
                of these.
            table: A table with the schema of the cases.

        Returns:
            The filter.

        Raises:
            QueryError: An attribute, an operator or an operand is invalid.
        """
        try:
            return cls(tuple(parse_clauses(where, table.schema)))
        except ValueError as error:
            raise QueryError(f"where: {error}") from None

    def extend(self, other: Filter | None) -> Filter:
        """Return the filter whose cases also pass `other`."""
        return replace(self, conditions=tuple(dict.fromkeys((*self.conditions, *other.conditions)))) if other else self

    def iter_conditions(self) -> Iterator[Condition]:
        """Yield every comparison with constants, at any depth."""
        return (leaf for leaf in self.iter_leaves() if isinstance(leaf, Condition))

    @cached_property
    def query_attributes(self) -> tuple[Attribute, ...]:
        """The attributes that the filter reads of the query. It is relative if there are any."""
        return tuple(dict.fromkeys(self.list_attributes("query")))

    @cached_property
    def relative_part(self) -> Filter:
        """The conditions that read the query."""
        return Filter(tuple(condition for condition in self.conditions if condition.list_attributes("query")))

    @cached_property
    def constant_part(self) -> Filter | None:
        """The filter without `relative_part`, or None if nothing is left."""
        conditions = tuple(condition for condition in self.conditions if not condition.list_attributes("query"))
        return replace(self, conditions=conditions) if conditions or type(self) is not Filter else None

    @cached_property
    def _required_attributes(self) -> dict[Attribute, Clause]:
        """The attributes that a query must have, each with a condition that needs it."""
        return {
            attribute: condition
            for condition in self.conditions
            for attribute in condition.list_attributes("query")
            if attribute not in list_guarded_attributes(condition)
        }

    def find_incomplete_queries(self, queries: Table) -> dict[int, str]:
        """Return an error message for each row of `queries` that lacks a value that the filter needs."""
        messages: dict[int, str] = {}
        for attribute, condition in self._required_attributes.items():
            message = f"where: the query has no {attribute.name}, which `{condition}` needs"
            messages |= dict.fromkeys(np.flatnonzero(np.isnan(queries.cells[:, attribute.slot])).tolist(), message)
        return messages

    def check_query(self, query: Table) -> None:
        """Raise a QueryError if `query`, a table of one row, lacks a value that the filter needs."""
        for message in self.find_incomplete_queries(query).values():
            raise QueryError(message)

    def check_solvable(self) -> None:
        """Raise a QueryError if the filter reads the query's solution, which is unknown while solving."""
        for attribute in self.query_attributes:
            if attribute.role == "solution":
                raise QueryError(
                    f"where: query.{attribute.name} is part of the solution, so only `retrieve` and "
                    "`retrieve_similar` can filter by it"
                )

    def drop_unanswered(self, query: Table) -> Filter:
        """Return the filter without the conditions that need a value that `query`, a table of one row, lacks."""
        conditions = (clause for clause in self.conditions if not Filter((clause,)).find_incomplete_queries(query))
        return replace(self, conditions=tuple(conditions))

    def evaluate(self, pairs: Pairs) -> Bools:
        """Return the mask of the (query, case) `pairs` that satisfy every condition."""
        mask = super().evaluate(pairs)
        if pairs.queries is not None:
            for attribute in self._required_attributes:
                mask &= ~np.isnan(pairs.queries.cells[pairs.query_indices, attribute.slot])
        return mask

    def passes(self, table: Table, query: Table | None = None) -> Bools:
        """Evaluate the filter on every row of a table.

        Args:
            table: The cases.
            query: One query, as a table of one row.

        Returns:
            The mask of the rows that satisfy every condition.

        Raises:
            QueryError: The filter is relative and `query` is None, or a value cannot be compared.
        """
        return self.evaluate(Pairs(table, queries=query))

    def select_live_rows(self, cases: CaseBase, query: Table | None = None) -> Bools:
        """Return the result of `passes` for `cases.table`, with False for a deleted row, which is not evaluated."""
        if len(cases) == len(cases.table):
            return self.passes(cases.table, query)
        mask = np.zeros(len(cases.table), bool)
        mask[cases.rows] = self.evaluate(Pairs(cases.table, cases.rows, query))
        return mask


def list_filter_inputs(where: Filter | None) -> tuple[Attribute, ...]:
    """Return the attributes that must be parsed from a query for `where`, besides those of the problem."""
    return where.query_attributes if where else ()
