"""Hold-out, leave-one-out and cross-validation splits."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from cbrkit.cases import CaseBase, Notes, Table
from cbrkit.core import Bools, DataError, Floats, Ints
from cbrkit.cycle import Cycle
from cbrkit.retrieve import Request

type Refit = Callable[[CaseBase], Cycle]
"""Builds a cycle from the training cases alone."""

NO_FOLD = -1


@dataclass(frozen=True)
class EvaluationSplit:
    """Queries with known solutions, and the cycle that must solve them."""

    cycle: Cycle
    queries: Table
    rows: Ints
    """The queries' row indices in their source."""
    is_left_out: bool = False
    """Whether the queries are the cycle's own cases, so that each must be excluded from its own retrieval."""
    case_rows: Ints | None = field(default=None, kw_only=True)
    """The rows of those cases in `cycle.cases`, if they differ from `rows`."""

    @property
    def left_out(self) -> Ints | None:
        """The case row to exclude for each query, or None."""
        if not self.is_left_out:
            return None
        return self.rows if self.case_rows is None else self.case_rows

    def request(self, **changes: Any) -> Request:
        """Return the cycle's request for `solve`, with the fields in `changes` replaced."""
        return self.cycle.build_request(solving=True)._replace(**changes)


def get_solved_rows(cases: CaseBase) -> Ints:
    """Return the live rows that have a solution, or raise DataError if there is none."""
    rows = cases.rows[cases.solved(cases.rows)]
    if not len(rows):
        raise DataError("no case has a solution, so there is nothing to measure or to learn from")
    return rows


def sample_rows(rows: Ints, max_count: int | None, seed: int = 0) -> Ints:
    """Return at most `max_count` of `rows`, in their original order."""
    if max_count is None or len(rows) <= max_count:
        return rows
    return rows[np.sort(np.random.default_rng(seed).choice(len(rows), max_count, replace=False))]


def list_supervised_plugins(cycle: Cycle) -> list[str]:
    """List the plugins that are fitted or calibrated to solutions, and would leak a left-out case into its answer.

    Args:
        cycle: The cycle whose reuser, revisers and measures are inspected.

    Returns:
        The plugins' labels.

    Example:
        >>> list_supervised_plugins(engine.context.get_cycle())
        []
    """
    plugins = list_plugins(cycle)
    leaking = (plugin for plugin in plugins if is_supervised(plugin) or getattr(plugin, "needs_confidence", False))
    return list(dict.fromkeys(plugin.label for plugin in leaking))


def is_supervised(plugin: Any) -> bool:
    """Return whether `plugin` itself is fitted to solutions."""
    return bool(getattr(plugin, "supervised", plugin.fitted))


def list_plugins(cycle: Cycle) -> list[Any]:
    """Return the plugins of `cycle` that may be fitted to the cases."""
    measures = [criterion.measure for criterion in cycle.search.metric.similarity.criteria]
    return [cycle.phases.reuser, *cycle.phases.revisers, *measures]


def create_leave_one_out_split(cycle: Cycle, rows: Ints) -> EvaluationSplit:
    return EvaluationSplit(cycle, cycle.cases.table.take(rows), rows, is_left_out=True)


def assign_folds(cases: CaseBase, fold_count: int, seed: int, groups: Floats | None = None) -> Ints:
    """Return each row's fold, or NO_FOLD if it has no solution. Folds are stratified, or keep each group together."""
    rows = get_solved_rows(cases)
    rng = np.random.default_rng(seed)
    fold_by_row = np.full(len(cases.table), NO_FOLD)
    if groups is None:
        rows = rng.permutation(rows)
        rows = rows[np.argsort(cases.table.cells[rows, cases.schema.solution[0].slot], kind="stable")]
        fold_by_row[rows] = np.arange(len(rows)) % fold_count
        return fold_by_row
    _, group_indices, group_sizes = np.unique(groups[rows], return_inverse=True, return_counts=True, equal_nan=False)
    group_count = len(group_sizes)
    permutation = rng.permutation(group_count)
    fold_sizes = [0] * fold_count
    fold_by_group = np.empty(group_count, int)
    for group_index in permutation[np.argsort(-group_sizes[permutation], kind="stable")].tolist():
        smallest_fold = fold_sizes.index(min(fold_sizes))
        fold_by_group[group_index] = smallest_fold
        fold_sizes[smallest_fold] += int(group_sizes[group_index])
    fold_by_row[rows] = fold_by_group[group_indices]
    return fold_by_row


def select_training_cases(cases: CaseBase, is_selected: Bools) -> CaseBase:
    """Copy the selected cases without their notes: a rejection stored for a test case would leak its solution."""
    training_cases = cases.subset(is_selected)
    training_cases.notes = Notes()
    return training_cases
