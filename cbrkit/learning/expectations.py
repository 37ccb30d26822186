"""Verification of the expectations that a config lists under `expect:`."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import CaseBase, Filter, Query
from cbrkit.cases.filters import list_filter_inputs
from cbrkit.cases.model_inputs import parse_query
from cbrkit.config.expectations import Expectation
from cbrkit.core import Error, QueryError, quote, reach
from cbrkit.cycle import Cycle
from cbrkit.retrieve import Request


@dataclass(frozen=True)
class Verdict:
    """The result of checking one expectation."""

    expectation: Expectation
    failures: Sequence[str]
    """A message for each assertion that failed."""

    @classmethod
    def of(cls, expectation: Expectation, cycle_for: Callable[[str | None], Cycle]) -> Verdict:
        """Check an expectation. An invalid one is reported as a failure, so that the others still run.

        Args:
            expectation: The query and its assertions.
            cycle_for: Returns the cycle of a profile name, or of the default profile for None.

        Returns:
            The verdict.

        Example:
            >>> expectation = Expectation(query={"area": 60}, solution={"band": "high"})
            >>> Verdict.of(expectation, engine.context.get_cycle).failures
            ["band is 'low', not 'high'"]
        """
        try:
            return cls(expectation, find_failures(expectation, cycle_for(expectation.profile)))
        except Error as error:
            return cls(expectation, [str(error)])

    @property
    def holds(self) -> bool:
        """Whether every assertion passed."""
        return not self.failures

    def __str__(self) -> str:
        return f"{self.expectation.title}: {'; '.join(self.failures) or 'holds'}"


def find_failures(expectation: Expectation, cycle: Cycle) -> list[str]:
    """Return a message for each assertion of `expectation` that fails."""
    where = Filter.read(expectation.where, cycle.cases.table).extend(cycle.where) if expectation.where else cycle.where
    query = parse_query(cycle.cases.table, expectation.query, list_filter_inputs(where))
    if where:
        where.check_query(query.table)
    failures: list[str] = []
    if expectation.solution or expectation.abstains:
        request = cycle.build_request(solving=True)._replace(where=where)
        failures += _find_solution_failures(expectation, cycle, query, request)
    if expectation.nearest:
        matches = cycle.retrieve_matches(query, cycle.build_request(solving=False)._replace(where=where))
        if not matches or matches[0].case.id != expectation.nearest:
            nearest_id = quote(matches[0].case.id) if matches else "none"
            failures.append(f"the nearest case is {nearest_id}, not {quote(expectation.nearest)}")
    if expectation.order:
        failures += _find_order_failures(expectation.order, cycle, query)
    return failures


def _find_solution_failures(expectation: Expectation, cycle: Cycle, query: Query, request: Request) -> list[str]:
    proposal = cycle.solve(query, request).proposal
    solution = proposal.solution
    if solution is None:
        return [] if expectation.abstains else [f"there is no solution: {proposal.reason}"]
    if not expectation.solution:
        return [f"the solution is {quote(dict(solution))}, where none was expected"]
    table = cycle.cases.table
    solution_table = table.blank(1)
    failures = []
    for name, expected in table.schema.flatten(expectation.solution):
        try:
            attribute = table.schema.find(name, table.schema.solution)
        except ValueError as error:
            raise QueryError(f"solution: {error}") from None
        cell = solution_table.encode(attribute, solution[attribute.name])
        # A computed mean equals the literal in the config only up to rounding.
        solution_table.cells[0, attribute.slot] = float(f"{cell:.13g}") if attribute.type.python_type is float else cell
        if not Filter.read({name: expected}, table).passes(solution_table)[0]:
            failures.append(f"{attribute.name} is {quote(solution[attribute.name])}, not {quote(expected)}")
    return failures


def _find_order_failures(ids: Sequence[str], cycle: Cycle, query: Query) -> Iterator[str]:
    rows = np.array([_get_row(cycle.cases, case_id) for case_id in ids])
    distances = cycle.search.metric.distances(query.table, np.zeros(len(rows), np.intp), rows)
    for index in np.flatnonzero(reach(distances[:-1]) >= distances[1:]).tolist():
        yield (
            f"case {quote(ids[index])} (similarity {1 - distances[index]:.4g}) does not rank above "
            f"{quote(ids[index + 1])} ({1 - distances[index + 1]:.4g})"
        )


def _get_row(cases: CaseBase, case_id: str) -> int:
    row = cases.row_of(case_id)
    if row is None:
        raise QueryError(f"no case has the id {quote(case_id)}")
    return row
