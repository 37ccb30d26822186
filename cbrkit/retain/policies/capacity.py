"""Policies that bound the number of cases."""

from collections import deque
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import ClassVar
from weakref import WeakKeyDictionary

import numpy as np
from pydantic import Field

from cbrkit.cases import Case, CaseBase
from cbrkit.core import Examples
from cbrkit.retain.attempt import Attempt
from cbrkit.retain.policies.eviction import select_least_useful_rows
from cbrkit.retain.policy import Decision, Policy

EVICTION_QUEUE_SIZE = 4096


class _SizeLimit(Policy):
    examples: ClassVar[Examples] = ({"size": 20},)
    eviction_criterion: ClassVar[str]

    size: int = Field(ge=1, description="The maximum number of cases, including those of the files.")

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        return Decision([case])

    def make_room(self, decision: Decision, answer: Attempt, cases: CaseBase) -> Decision:
        forgotten_rows = {row for id in decision.forget if (row := cases.row_of(id)) is not None}
        remaining_count = len(cases) - len(forgotten_rows)
        excess_count = min(remaining_count + len(decision.add) - self.size, remaining_count)
        if excess_count <= 0:
            return decision if decision.reason else replace(decision, reason=f"it fits within {self.size:,} cases")
        rows = self._select_evicted_rows(excess_count, forgotten_rows, answer)
        reason = _format_reason(decision.reason, len(rows), self.eviction_criterion, self.size)
        ids = [*decision.forget, *map(cases.get_id, rows)]
        return Decision(decision.add, ids, reason, decision.notes, decision.case_notes)

    def _select_evicted_rows(self, count: int, forgotten_rows: set[int], answer: Attempt) -> list[int]:
        raise NotImplementedError


@lru_cache  # the history holds the reason of every step, so they share one string
def _format_reason(previous_reason: str, count: int, criterion: str, size: int) -> str:
    reason = f"the {count:,} {criterion} forgotten to stay within {size:,} cases"
    return f"{previous_reason}; {reason}" if previous_reason else reason


class Window(_SizeLimit):
    """Retains the latest cases. The files' cases are evicted first, in row order."""

    name: ClassVar[str] = "window"
    eviction_criterion: ClassVar[str] = "oldest"

    def _select_evicted_rows(self, count: int, forgotten_rows: set[int], answer: Attempt) -> list[int]:
        cases = answer.cases
        required_count = count + len(forgotten_rows)
        queue = _queues_by_lineage.get(cases.lineage)
        oldest_rows = queue.get_oldest_rows(cases, required_count) if queue else []
        if len(oldest_rows) < required_count:
            _queues_by_lineage[cases.lineage] = _EvictionQueue(cases, required_count + EVICTION_QUEUE_SIZE)
            oldest_rows = cases.listed[:required_count].tolist()
        return [row for row in oldest_rows if row not in forgotten_rows][:count]


class _EvictionQueue:
    """The oldest rows of a revision. It saves sorting each later revision, as long as only newer cases are added."""

    def __init__(self, cases: CaseBase, size: int) -> None:
        self._rows: deque[int] = deque(cases.listed[:size].tolist())
        self._row_count = len(cases.table)
        self._deletion_count = cases.deletion_count
        self._newest_sequence_number = int(cases.get_sequence_numbers().min(initial=0))

    def get_oldest_rows(self, cases: CaseBase, count: int) -> list[int]:
        """Return fewer than `count` rows if the queue is exhausted or does not apply to `cases`."""
        row_count = len(cases.table.cells)
        if row_count < self._row_count or cases.deletion_count < self._deletion_count:
            return []
        for row in range(self._row_count, row_count):
            if cases.get_sequence_number(row) >= self._newest_sequence_number:  # an older case, corrected or restored
                return []
        self._row_count = row_count
        self._deletion_count = cases.deletion_count
        while self._rows and not cases.is_live_row(self._rows[0]):
            self._rows.popleft()
        if count == 1 and self._rows:  # the steady state
            return [self._rows[0]]
        return list(islice(filter(cases.is_live_row, self._rows), count))


_queues_by_lineage: WeakKeyDictionary[object, _EvictionQueue] = WeakKeyDictionary()


class SizeCap(_SizeLimit):
    """Retains the most useful cases: those that other predictions depend on, and whose answers were confirmed."""

    name: ClassVar[str] = "size_cap"
    eviction_criterion: ClassVar[str] = "least useful"

    slack: float = Field(
        0.001, ge=0, lt=1, description="The extra fraction of `size` to evict, since each eviction scores every case."
    )

    def _select_evicted_rows(self, count: int, forgotten_rows: set[int], answer: Attempt) -> list[int]:
        rows = np.setdiff1d(answer.cases.rows, list(forgotten_rows)) if forgotten_rows else answer.cases.rows
        count = min(count + int(self.slack * self.size), len(rows))
        return select_least_useful_rows(answer.search, rows, count, answer.k)
