"""Policies that decide whether to retain the new case."""

import math
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Case, CaseBase, Schema, Table
from cbrkit.core import Bools, Examples, Floats, Ints, quote, reach
from cbrkit.retain.attempt import Attempt
from cbrkit.retain.policy import Decision, Policy


class Always(Policy):
    """Retains every solved case."""

    name: ClassVar[str] = "always"

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        return Decision(add=[case], reason="every solved case is kept")


class Never(Policy):
    """Leaves the case base unchanged."""

    name: ClassVar[str] = "never"

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        return Decision(reason="the retention policy is `never`")


class OnError(Policy):
    """Retains a case only if the engine predicts it incorrectly or abstains (IB2)."""

    name: ClassVar[str] = "on_error"
    examples: ClassVar[Examples] = ({}, {"relative_tolerance": 0.05})

    tolerance: float = Field(0, ge=0, description="A number is correct if its absolute error is at most this.")
    relative_tolerance: float = Field(
        0, ge=0, description="It is also correct if its error is at most this fraction of the true value."
    )

    def check(self, schema: Schema) -> None:
        if not schema.solution:
            raise ValueError("`on_error` needs a `solution` to judge answers by")

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        if answer.is_right(self.tolerance, self.relative_tolerance):
            return Decision(reason="the engine already gets it right")
        if answer.solution is None:
            return Decision([case], reason="the engine had no answer")
        return Decision([case], reason=f"the engine would have answered {quote(dict(answer.proposal.solution))}")


class IfNovel(Policy):
    """Retains a case only if no stored problem is very similar to it."""

    name: ClassVar[str] = "if_novel"

    below: float = Field(0.95, gt=0, le=1, description="The nearest case's similarity must be below this.")

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        matches = answer.nearest()
        if not matches:
            return Decision([case], reason="it is the first case")
        nearest = matches[0]
        description = f"the nearest case, {quote(nearest.case.id)}, has similarity {nearest.similarity:.4g}"
        if nearest.distance > reach(1 - self.below):
            return Decision([case], reason=f"it is novel: {description}")
        return Decision(reason=f"it is not novel: {description}")


class NoDuplicates(Policy):
    """Retains a case unless one with the same problem and the same solution is stored."""

    name: ClassVar[str] = "no_duplicates"
    examples: ClassVar[Examples] = ({}, {"replace": True})

    replace: bool = Field(False, description="Forget the cases that have the same problem and another solution.")

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        rows = _find_rows_with_equal_problem(answer.truth, cases)
        is_duplicate = answer.agrees(rows)
        outdated_ids = cases.ids_of(rows[~is_duplicate]).tolist() if self.replace else []
        suffix = f"; it replaces {len(outdated_ids)} with another solution" if outdated_ids else ""
        if is_duplicate.any():
            duplicate_id = cases.get_id(int(rows[is_duplicate][0]))
            return Decision((), outdated_ids, f"it duplicates case {quote(duplicate_id)}{suffix}")
        return Decision([case], outdated_ids, f"no stored case is the same{suffix}")


def _find_rows_with_equal_problem(new_case: Table, cases: CaseBase) -> Ints:
    """Compare values instead of retrieving, because a measure need not rank equal values first."""
    cells, new_cells = cases.table.cells, new_case.cells[0].tolist()
    # Only the first column is scanned in full, and numeric columns are the most selective.
    attributes = sorted(cases.schema.problem, key=lambda attribute: not attribute.numeric)
    first_column, *other_columns = (attribute.slot for attribute in attributes)
    rows = np.flatnonzero(_compare_cells(cells[:, first_column], new_cells[first_column]))
    for column in other_columns:
        rows = rows[_compare_cells(cells[rows, column], new_cells[column])]
    return rows[cases.is_live(rows)]


def _compare_cells(cells: Floats, value: float) -> Bools:
    return np.asarray(np.isnan(cells) if math.isnan(value) else cells == value)
