"""The lazily computed prediction that a retention policy receives."""

from collections.abc import Callable, Mapping
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from cbrkit.cases import CaseBase, Query, Table
from cbrkit.cases.blanks import are_cells_equal
from cbrkit.cases.filters import Filter, list_filter_inputs
from cbrkit.core import Bools, Floats, Ints, tolerance
from cbrkit.retrieve import Matches, Request, Search


class Solver(Protocol):
    """The part of the cycle that an `Attempt` uses."""

    search: Search

    @property
    def where(self) -> Filter | None: ...

    def build_request(self, *, solving: bool) -> Request: ...
    def retrieve_matches(self, query: Query, request: Request) -> Matches: ...


def are_close(actual: Floats, expected: Floats, absolute: float = 0.0, relative: float = 0.0) -> Bools:
    """Return the mask of the values within the `absolute` or the `relative` tolerance, plus rounding error."""
    margin = np.maximum(absolute, relative * np.abs(expected)) + tolerance.RELATIVE_TOLERANCE * np.abs(expected)
    return np.asarray(np.abs(actual - expected) <= margin + tolerance.ZERO)


class Attempt:
    """The engine's prediction for a solved case, from the current cases and ignoring rejections.

    It is computed on demand. Other attributes are delegated to the `Answer`.

    Args:
        solver: The cycle of the current cases.
        values: The solved case's values, by attribute name.
        solve_query: Returns the engine's `Answer` to a query.

    Example:
        >>> def retain_errors(case, answer, cases):
        ...     return not answer.is_right()
        >>> config = {"problem": {"x": "number"}, "solution": {"y": "category"}, "retain": retain_errors}
        >>> cbrkit.load(config, cases={"x": [1, 9], "y": ["a", "a"]}).learn({"x": 2}, {"y": "a"}).retained
        False
    """

    def __init__(self, solver: Solver, values: Mapping[str, object], solve_query: Callable[[Query], object]) -> None:
        self._solver = solver
        self._values = values
        self._solve_query = solve_query
        self.search = solver.search
        """Exact search on the current cases, for custom queries."""

    @property
    def cases(self) -> CaseBase:
        """The cases before the new one is retained."""
        return self.search.cases

    @cached_property
    def truth(self) -> Table:
        """The solved case as a table of one row."""
        table = self.cases.table.blank(1)
        attributes = table.schema.attributes
        table.cells[0] = [table.encode(attribute, self._values.get(attribute.name)) for attribute in attributes]
        return table

    @cached_property
    def query(self) -> Query:
        """The solved case's problem."""
        filter_inputs = list_filter_inputs(self._solver.where)
        attributes = (*self.cases.schema.problem, *filter_inputs)
        problem = {attribute.name: self._values.get(attribute.name) for attribute in attributes}
        return self.cases.table.query(problem, filter_inputs)

    @cached_property
    def answer(self) -> Any:
        """The complete `Answer`."""
        return self._solve_query(self.query)

    @property
    def solution(self) -> Any:
        """The predicted solution, or None if the engine abstains."""
        return self.answer.solution

    @property
    def matches(self) -> Matches:
        """The neighbours that voted, nearest first."""
        matches: Matches = self.answer.matches
        return matches

    @property
    def k(self) -> int:
        """The configured number of neighbours."""
        return self._solver.build_request(solving=False).k

    def nearest(self, k: int = 1) -> Matches:
        """Retrieve the nearest cases, including those without a solution, under the config's filter.

        Args:
            k: The number of cases.

        Returns:
            The matches, nearest first.
        """
        return self._solver.retrieve_matches(self.query, Request(k, where=self._solver.where))

    def is_right(self, tolerance: float = 0.0, relative_tolerance: float = 0.0) -> bool:
        """Compare the prediction with the true solution. A number must be within either tolerance.

        Args:
            tolerance: The maximum absolute error.
            relative_tolerance: The maximum error as a fraction of the true value.

        Returns:
            Whether every solution attribute is correct; False if the engine abstains.
        """
        if self.answer.reason is not None:
            return False
        predicted_solution = self.answer.proposal.solution
        cells = self.truth.cells.copy()
        for attribute in self.truth.schema.solution:
            value = predicted_solution[attribute.name]
            true_value = self._values.get(attribute.name)
            is_label = not attribute.numeric and value is not None and true_value is not None
            # Equal labels share the true value's code: encoding an unseen label twice would give two codes.
            if not is_label or attribute.type.key(value) != attribute.type.key(true_value):
                cells[0, attribute.slot] = self.truth.encode(attribute, value)
        return bool(self._compare_solutions(cells, tolerance, relative_tolerance)[0])

    def agrees(self, rows: Ints, tolerance: float = 0.0, relative_tolerance: float = 0.0) -> Bools:
        """Compare stored solutions with the true solution.

        Args:
            rows: Row indices in `cases`.
            tolerance: The maximum absolute error.
            relative_tolerance: The maximum error as a fraction of the true value.

        Returns:
            The mask of the `rows` that have the true solution.
        """
        return self._compare_solutions(self.cases.table.cells[rows], tolerance, relative_tolerance)

    def _compare_solutions(self, cells: Floats, absolute: float, relative: float) -> Bools:
        is_equal = np.ones(len(cells), bool)
        for attribute in self.cases.schema.solution:
            actual = cells[:, attribute.slot]
            expected = self.truth.cells[0, attribute.slot]
            is_number = attribute.numeric and not np.isnan(expected)
            is_equal &= (
                are_close(actual, expected, absolute, relative) if is_number else are_cells_equal(actual, expected)
            )
        return is_equal

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or hasattr(type(self), name):
            raise AttributeError(name)
        return getattr(self.answer, name)
