"""The splits that honour the `group` and the `time` of the config's `evaluation`."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.config import EvaluationSettings
from cbrkit.core import Floats, Ints
from cbrkit.learning.evaluation.hold_out import HoldOutKeys, validate_keys
from cbrkit.learning.evaluation.probabilities import PROBABILITY_METRICS
from cbrkit.learning.evaluation.splits import (
    NO_FOLD,
    EvaluationSplit,
    Refit,
    assign_folds,
    get_solved_rows,
    sample_rows,
    select_training_cases,
)
from cbrkit.learning.evaluation.time_splits import MAX_BLOCK_COUNT, TimeSplitter

SAMPLE_BLOCK_COUNT = 10


@dataclass(frozen=True)
class Splitter:
    """Cross-validates by folds, which keep each group together; or forward in time; or both."""

    cases: CaseBase
    settings: EvaluationSettings
    create_refit: Callable[[], Refit]
    """Called once per fold. With `time`, its result is called on growing training sets."""
    fold_count: int
    seed: int = 0
    eligible_rows: Ints | None = None
    """If set, `iter_sample_splits` takes its queries from these rows alone."""

    @cached_property
    def keys(self) -> HoldOutKeys:
        """The keys of the rows of `cases.table`."""
        return HoldOutKeys.from_cases(self.cases, self.settings)

    @cached_property
    def answerable_rows(self) -> Ints:
        """The solved rows that have an eligible case. It raises DataError if `settings` leaves none."""
        rows = get_solved_rows(self.cases)
        if self.settings.group is None and self.settings.time is None:
            return rows
        validate_keys(self.keys, rows, self.settings)
        return self.keys.select_answerable(rows)

    @cached_property
    def used_fold_count(self) -> int:
        """`fold_count`, or the number of groups if that is smaller."""
        return min(self.fold_count, self.keys.count_groups(get_solved_rows(self.cases)))

    def iter_splits(self, rows: Ints) -> Iterator[EvaluationSplit]:
        """Yield the splits whose queries are the cases in `rows`."""
        return self._iter_splits(
            self.cases.table, self._fold_by_row, self.keys.times, rows, MAX_BLOCK_COUNT, is_frozen=False
        )

    def iter_sample_splits(self, max_queries: int, *, is_frozen: bool = False) -> Iterator[EvaluationSplit]:
        """Yield few splits with at most `max_queries` cases. With `time`, these are from the later half.

        With `is_frozen`, no split contains one of its queries, so the caller may fit other plugins to its cases.
        """
        rows = self.answerable_rows
        if self.eligible_rows is not None and not len(rows := rows[np.isin(rows, self.eligible_rows)]):
            return iter(())
        if (times := self.keys.times) is not None:
            rows = rows[times[rows] >= np.quantile(times[rows], 0.5, method="lower")]
        sampled_fold_count = math.ceil(max_queries * self.used_fold_count / len(rows))
        rows = sample_rows(rows[self._fold_by_row[rows] < sampled_fold_count], max_queries, self.seed)
        return self._iter_splits(
            self.cases.table, self._fold_by_row, times, rows, SAMPLE_BLOCK_COUNT, is_frozen=is_frozen
        )

    def iter_test_splits(
        self, queries: Table, times: Floats | None, rows: Ints, twin_rows: Ints
    ) -> Iterator[EvaluationSplit]:
        """Yield the splits of `rows` of a test table. Each is in the fold of its case in `twin_rows`, unless -1."""
        folds = np.where(twin_rows >= 0, self._fold_by_row[twin_rows], NO_FOLD)
        return self._iter_splits(queries, folds, times, rows, MAX_BLOCK_COUNT, is_frozen=True)

    def _iter_splits(
        self, queries: Table, folds: Ints, times: Floats | None, rows: Ints, block_count: int, *, is_frozen: bool
    ) -> Iterator[EvaluationSplit]:
        is_frozen |= self.settings.metric in PROBABILITY_METRICS  # a calibration is fitted to the cases
        used_folds = np.unique(folds[rows]).tolist()
        for fold in used_folds:
            fold_rows = rows[folds[rows] == fold]
            is_training = self.cases.live & ((self._fold_by_row != fold) | (fold == NO_FOLD))
            if times is None:
                cycle = self.create_refit()(select_training_cases(self.cases, is_training))
                yield EvaluationSplit(cycle, queries.take(fold_rows), fold_rows)
            else:
                fold_block_count = math.ceil(block_count / len(used_folds))
                splitter = TimeSplitter(self.cases, self.keys, self.create_refit, fold_block_count)
                yield from splitter.iter_splits(queries, times, fold_rows, is_training, is_frozen=is_frozen)

    @cached_property
    def _fold_by_row(self) -> Ints:
        if self.keys.times is not None and self.keys.groups is None:
            return np.full(len(self.cases.table), NO_FOLD)
        return assign_folds(self.cases, self.used_fold_count, self.seed, self.keys.groups)
