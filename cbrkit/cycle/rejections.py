"""Keeps a solution that was rejected for a problem from being proposed for it again."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Filter, Query, Table
from cbrkit.cases.blanks import are_cells_equal
from cbrkit.cases.filters import Pairs
from cbrkit.cases.preferences import get_preferences
from cbrkit.core import ZERO, Bools, Ints
from cbrkit.retain.fingerprints import (
    Solution,
    canonicalize_value,
    collect_stored_values,
    compute_fingerprint,
    list_stored_fingerprints,
)
from cbrkit.retain.outcomes import parse_stored_values
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import Proposal

REJECTED_TOPIC = "cbrkit.rejected"  # problem fingerprint -> solution fingerprint -> that solution


def get_rejected_solutions(cases: CaseBase, query: Query) -> list[Solution]:
    """Return the solutions that were rejected for exactly this problem."""
    if get_preferences(query):
        return []
    return [
        parse_stored_values(cases.schema, solution)
        for key in list_stored_fingerprints(cases, REJECTED_TOPIC, compute_fingerprint(cases.schema, query))
        for solution in cases.notes.get(REJECTED_TOPIC, key, {}).values()
    ]


def find_rows_with_rejections(cases: CaseBase, queries: Table) -> Ints:
    """Return a superset of the query rows that have a rejection, narrowed one column at a time."""
    rows = np.arange(len(queries))
    values_by_slot = collect_stored_values(cases, REJECTED_TOPIC)
    for attribute in sorted(queries.schema.problem, key=lambda attribute: not attribute.numeric):
        rejected_values = values_by_slot[attribute.slot]
        column = queries.column(attribute, rows)
        if attribute.numeric:
            is_match = np.fromiter(map(rejected_values.__contains__, column.cells.tolist()), bool)
            if None in rejected_values:
                is_match |= np.isnan(column.cells)
            rows = rows[is_match]
        elif len(rows):
            distinct, inverse = column.distinct()
            values = [None if value is None else canonicalize_value(attribute, value) for value in distinct.values()]
            rows = rows[np.array([value in rejected_values for value in values])[inverse]]
    return rows


def get_supporting_rows(proposal: Proposal, neighbours: Neighbours) -> Ints:
    """Return the rows of the voters that have the proposal's labels, or of all voters if none has them."""
    has_voted = np.ones(len(neighbours), bool) if proposal.support is None else proposal.support > ZERO
    agrees, table = has_voted.copy(), neighbours.cases.table.blank(0)
    for attribute in table.schema.solution:
        if proposal.solution is not None and not attribute.numeric:
            cell = table.encode(attribute, proposal.solution[attribute.name])
            agrees &= are_cells_equal(neighbours.cells(attribute), cell)
    return neighbours.rows[agrees if agrees.any() else has_voted]


def restricts_solution(where: Filter, attribute: Attribute) -> bool:
    """Return whether `where` may rule out some values of a solution attribute, which must then not be proposed."""
    return isinstance(where, ExclusionFilter) or attribute in where.list_attributes("case")


@dataclass(frozen=True)
class ExclusionFilter(Filter):
    """The filter `inner`, which also excludes `rows` and the cases that have one of `solutions`."""

    solutions: tuple[tuple[float, ...], ...] = ()
    """The encoded values of each solution. NaN is a blank."""
    rows: frozenset[int] = frozenset()
    inner: Filter | None = None

    @classmethod
    def from_solutions(cls, where: Filter | None, solutions: Sequence[Solution], cases: CaseBase) -> Self:
        """Return `where` without the cases that have one of `solutions`."""
        table, attributes = cases.table.blank(0), cases.schema.solution
        encoded_solutions = tuple(
            tuple(table.encode(attribute, solution.get(attribute.name)) for attribute in attributes)
            for solution in solutions
            if any(solution.get(attribute.name) is not None for attribute in attributes)
        )
        if isinstance(where, ExclusionFilter):
            return cls(where.conditions, where.solutions + encoded_solutions, where.rows, where.inner)
        return cls(where.conditions if where else (), encoded_solutions, inner=where)

    def evaluate(self, pairs: Pairs) -> Bools:
        mask, table = super().evaluate(pairs), pairs.cases
        for solution in self.solutions:
            has_solution = np.ones(len(mask), bool)
            for attribute, cell in zip(table.schema.solution, solution, strict=True):
                has_solution &= are_cells_equal(table.cells[pairs.rows, attribute.slot], cell)
            mask &= ~has_solution
        if self.rows:
            rows = np.arange(len(table))[pairs.rows] if isinstance(pairs.rows, slice) else pairs.rows
            mask &= ~np.isin(rows, list(self.rows))
        return mask
