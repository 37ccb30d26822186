"""The editing methods that need no competence model: ENN, RENN, CNN and ICF."""

import math
from collections.abc import Callable
from typing import NamedTuple, Self

import numpy as np

from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit.core.progress import track_progress
from cbrkit.cycle import Cycle
from cbrkit.cycle.batch import BatchSolver
from cbrkit.learning.maintenance.editing_context import EditingContext

CNN_MAX_BATCH_SIZE = 4096
CNN_MAX_ADDITIONS = 64  # per batch
ICF_MAX_BATCH_NEIGHBOURS = 2**21
ICF_MAX_PAIRS = 2**24  # per round; beyond it, local sets are truncated to their nearest cases
ICF_MIN_TRUNCATED_SIZE = 256


class RemovalRound(NamedTuple):
    indices: Ints
    describe_reason: Callable[[int], str]
    """Takes a position in `indices`. Reasons are formatted only on demand."""


class Removal:
    """The cases that an editing method removes, and the reason for each."""

    def __init__(self, context: EditingContext) -> None:
        self.is_removed: Bools = np.zeros(len(context), bool)
        self.rounds: list[RemovalRound] = []

    def add(self, indices: Ints, describe_reason: Callable[[int], str]) -> Self:
        """Mark the cases at `indices` as removed. `describe_reason` takes a position in `indices`."""
        self.is_removed[indices] = True
        self.rounds.append(RemovalRound(indices, describe_reason))
        return self


def enn(context: EditingContext) -> Removal:
    """Wilson's edited nearest neighbour: remove, all at once, the cases that their neighbours misclassify."""
    removal = Removal(context)
    _remove_misclassified(context, removal, context.all_indices, context.leave_one_out_predictions)
    return removal


def renn(context: EditingContext) -> Removal:
    """Repeated ENN, until no case is misclassified."""
    removal = enn(context)
    has_changed = bool(removal.is_removed.any())
    while has_changed and len(remaining := context.all_indices[~removal.is_removed]):
        y_pred = context.predict_labels(context.build_cycle_without(removal.is_removed), remaining, leave_out=True)
        has_changed = _remove_misclassified(context, removal, remaining, y_pred)
    return removal


def _remove_misclassified(context: EditingContext, removal: Removal, indices: Ints, y_pred: Floats) -> bool:
    """Remove the cases with a wrong prediction, and return whether there were any. An abstention is not wrong."""
    is_wrong = (y_pred != context.y_true[indices]).any(axis=1) & ~np.isnan(y_pred[:, 0])
    wrong_indices = indices[is_wrong]
    wrong_predictions = y_pred[is_wrong]

    def describe_reason(position: int) -> str:
        true_label = context.format_label(context.y_true[wrong_indices[position]])
        return f"its neighbours vote {context.format_label(wrong_predictions[position])}, not {true_label}"

    removal.add(wrong_indices, describe_reason)
    return bool(len(wrong_indices))


def cnn(context: EditingContext) -> Removal:
    """Hart's condensed nearest neighbour: retain each case that the retained ones misclassify, until none is added."""
    order = context.arrival_order
    is_retained = np.zeros(len(context), bool)
    is_retained[order[0]] = True
    cycle = context.cycle.with_cases(context.create_subset(context.rows[is_retained], context.cases.spans))
    has_changed = True
    while has_changed:
        has_changed = False
        pending = order[~is_retained[order]]
        batch_size = 1
        with track_progress("Condensing", len(pending)) as advance:
            while len(pending):
                processed_count, additions = _find_cnn_additions(context, cycle, pending[:batch_size])
                if len(additions):
                    cells = context.cases.table.cells[context.rows[additions]]
                    cycle = cycle.with_cases(
                        cycle.cases.apply_changes([], cells, context.sequence_numbers[additions].tolist())
                    )
                    is_retained[additions] = True
                    has_changed = True
                pending = pending[processed_count:]
                batch_size = min(2 * processed_count + 32, CNN_MAX_BATCH_SIZE)
                advance(processed_count)
    # Removing cases can narrow the ranges, and the engine with those ranges must solve the removed cases too.
    while len(removed := context.all_indices[~is_retained]):
        y_pred = context.predict_labels(context.build_cycle_without(~is_retained), removed, leave_out=False)
        is_wrong = (y_pred != context.y_true[removed]).any(axis=1)
        if not is_wrong.any():
            break
        is_retained[removed[is_wrong]] = True
    return Removal(context).add(removed, lambda _: "the cases that are kept solve it")


def _find_cnn_additions(context: EditingContext, cycle: Cycle, indices: Ints) -> tuple[int, Ints]:
    """Solve a batch, and return the length of its valid prefix and the misclassified cases in that prefix.

    The prefix ends before the first case for which an earlier addition would have been a voter.
    """
    request = context.request
    queries = context.cases.table.take(context.rows[indices])
    radii = np.empty(len(indices))
    solver = BatchSolver(cycle, queries, request, None, {})
    for rows, candidates in solver.iter_solved_chunks():
        radii[rows] = candidates.distance_at(request.k + request.look_ahead)
    errors = np.flatnonzero((context.extract_labels(solver.solved) != context.y_true[indices]).any(axis=1))
    prefix_length = int(errors[CNN_MAX_ADDITIONS]) if len(errors) > CNN_MAX_ADDITIONS else len(indices)
    later_queries, earlier_errors = np.nonzero(np.arange(prefix_length)[:, None] > errors[:CNN_MAX_ADDITIONS])
    if len(later_queries):
        added_rows = context.rows[indices[errors[earlier_errors]]]
        distances = context.cycle.search.metric_for(request).distances(queries, later_queries, added_rows)
        affected_queries = later_queries[distances <= reach(radii[later_queries])]
        prefix_length = int(affected_queries.min(initial=prefix_length))
    return prefix_length, indices[errors[errors < prefix_length]]


def icf(context: EditingContext) -> Removal:
    """Brighton and Mellish's iterative case filtering: after ENN, remove cases whose reachability exceeds coverage."""
    removal = enn(context)
    while True:
        reachability, coverage = _count_local_sets(context, ~removal.is_removed)
        indices = np.flatnonzero(reachability > coverage)
        if not len(indices):
            return removal
        removal.add(indices, _create_icf_reason_formatter(reachability[indices], coverage[indices]))


def _create_icf_reason_formatter(reachability: Ints, coverage: Ints) -> Callable[[int], str]:
    return lambda index: f"{reachability[index]:,} other cases can solve it, and it can solve only {coverage[index]:,}"


def _count_local_sets(context: EditingContext, is_retained: Bools) -> tuple[Ints, Ints]:
    """Return the size of each case's local set, and the number of local sets that contain the case.

    A local set has the other cases that are nearer than the nearest enemy. With well-separated classes it is a whole
    class, so in a large case base it is truncated.
    """
    reachability, coverage = np.zeros((2, len(context)), np.int64)
    radii = context.compute_nearest_enemy_distances(is_retained)
    search = context.create_search(is_retained)
    pending = context.all_indices[is_retained & np.isfinite(radii)]
    max_k = min(max(ICF_MAX_PAIRS // len(context), ICF_MIN_TRUNCATED_SIZE), len(search.cases))
    k = 16
    with track_progress("Filtering", len(pending)) as advance:
        while len(pending):
            incomplete_batches = []
            for batch in np.array_split(pending, math.ceil(len(pending) * k / ICF_MAX_BATCH_NEIGHBOURS)):
                neighbours, distances = context.find_neighbours(search, batch, k)
                is_member = reach(distances) < radii[batch, None]
                is_complete = ~is_member[:, -1] | (k >= max_k)
                is_member &= (neighbours != batch[:, None]) & is_complete[:, None]
                reachability[batch] = is_member.sum(axis=1)
                coverage += np.bincount(neighbours[is_member], minlength=len(context))
                incomplete_batches.append(batch[~is_complete])
                advance(int(is_complete.sum()))
            pending = np.concatenate(incomplete_batches)
            k = min(4 * k, max_k)
    return reachability, coverage
