"""A test table, and the rows of it that the engine's cases would leak into."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.cases.blanks import get_solved_mask
from cbrkit.config import EvaluationSettings
from cbrkit.core import Bools, DataError, Floats, Ints
from cbrkit.core.errors import format_list
from cbrkit.io import ParsedTable
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.evaluation.overlap import NO_CASE, find_overlap


@dataclass(frozen=True)
class HoldOutTable:
    """Arrays and masks have an element per row of `parsed`."""

    parsed: ParsedTable
    cases: CaseBase
    settings: EvaluationSettings

    @cached_property
    def rows(self) -> Ints:
        """The valid rows that have a solution and, under `time`, an earlier case."""
        rows = self._solved_rows
        times, case_times = self._keys.times, self._case_keys.times
        if times is None or case_times is None or np.isnan(times).all():
            return rows
        rows = rows[times[rows] > np.fmin.reduce(case_times[self._case_rows], initial=np.inf)]
        if not len(rows):
            raise DataError(f"no row of the test table can be scored: no case has an earlier {self.settings.time}")
        return np.asarray(rows)

    @cached_property
    def time_limits(self) -> Floats | None:
        """The time before which each row's cases must lie: its own, or that of the case that it repeats."""
        if self._keys.times is None or self._case_keys.times is None:
            return None
        repeated_times = np.where(self._repeated_rows == NO_CASE, np.inf, self._case_keys.times[self._repeated_rows])
        return np.asarray(np.fmin(np.fmin(self._keys.times, repeated_times), np.inf))

    @cached_property
    def twin_rows(self) -> Ints:
        """The case that each row repeats, else a case of its group, else NO_CASE."""
        twin_rows = self._repeated_rows.copy()
        if self._keys.groups is not None and self._case_keys.groups is not None and len(self._case_rows):
            groups, first_indices = np.unique(self._case_keys.groups[self._case_rows], return_index=True)
            indices = np.minimum(np.searchsorted(groups, self._keys.groups), len(groups) - 1)
            is_shared = groups[indices] == self._keys.groups
            twin_rows[is_shared] = self._case_rows[first_indices[indices[is_shared]]]
        return twin_rows

    @cached_property
    def is_anachronistic(self) -> Bools:
        """The mask of the rows that are no later than some case."""
        if self._keys.times is None or self._case_keys.times is None:
            return np.zeros(len(self.parsed.table), bool)
        return np.asarray(self._keys.times <= np.fmax.reduce(self._case_keys.times[self._case_rows], initial=-np.inf))

    @cached_property
    def is_leaking(self) -> Bools:
        """The mask of the rows that may not be answered from all the cases."""
        return np.asarray((self.twin_rows != NO_CASE) | self.is_anachronistic)

    def list_notices(self) -> list[str]:
        """Describe the rows that are left out, and those that are not held out as given."""
        parsed, group, time = self.parsed, self.settings.group, self.settings.time
        repeated_count = np.count_nonzero(self._repeated_rows[self.rows] != NO_CASE)
        counts = {
            "rows without a solution were left out": len(parsed.table) - len(parsed.errors) - len(self._solved_rows),
            f"rows for which no case has an earlier {time} were left out": len(self._solved_rows) - len(self.rows),
            "the test table overlaps the cases; rows that were answered without their own case": repeated_count,
            f"rows that share their {group} with cases were answered without those": (
                np.count_nonzero(self.twin_rows[self.rows] != NO_CASE) - repeated_count
            ),
            f"rows that are no later than some cases were answered from those with an earlier {time}": (
                np.count_nonzero(self.is_anachronistic[self.rows])
            ),
        }
        notices = [*parsed.notices, *(f"{text}: {count}" for text, count in counts.items() if count)]
        for name, cells in ((group, self._keys.groups), (time, self._keys.times)):
            if cells is not None and np.isnan(cells).all():
                notices.append(f"the test table has no {name}, so it was assumed to be held out by that column")
        return notices + [f"{error}; the row was left out" for error in parsed.errors.values()]

    @cached_property
    def _solved_rows(self) -> Ints:
        is_valid = get_solved_mask(self.parsed.table)
        is_valid[list(self.parsed.errors)] = False
        if not is_valid.any():
            names = format_list(attribute.name for attribute in self.cases.schema.solution)
            reason = next(iter(self.parsed.errors.values()), f"none has {names}")
            raise DataError(f"no row of the test table can be scored: {reason}")
        return np.flatnonzero(is_valid)

    @cached_property
    def _case_rows(self) -> Ints:
        return np.asarray(self.cases.rows[self.cases.solved(self.cases.rows)])

    @cached_property
    def _repeated_rows(self) -> Ints:
        return find_overlap(self.cases, self._case_rows, self.parsed, self.rows)

    @cached_property
    def _key_pair(self) -> list[HoldOutKeys]:
        return HoldOutKeys.from_tables([self.cases.table, self.parsed.table], self.settings)

    @property
    def _case_keys(self) -> HoldOutKeys:
        return self._key_pair[0]

    @property
    def _keys(self) -> HoldOutKeys:
        return self._key_pair[1]
