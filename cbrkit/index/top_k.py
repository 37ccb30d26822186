"""The running result of a search: the candidate points, and the k lowest costs."""

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_inline
from cbrkit.index.simd import (
    LANES,
    Lanes,
    bitonic_merge,
    bitonic_sort,
    compare_int_ge,
    compare_nonzero,
    count_trailing_zeros,
    extract_lane,
    load_lanes,
    reverse_lanes,
    shift_lanes,
    store_lanes,
)
from cbrkit.similarity.formulas import elementwise_max, elementwise_min

MIN_MERGE_HITS = 10  # per leaf; fewer hits are inserted one by one

type TopK = tuple[Floats, int, int]
"""An array, the offset at which it has the k lowest costs in ascending order, and k."""
type CandidateBuffer = tuple[Ints, Floats]
"""The candidate points and their costs."""


@compile_inline
def get_eligible_mask(leaf: int, case_counts: Ints, point_deleted_at: Ints, deletion_count: int) -> int:
    """Return the mask of the points of `leaf` that have an eligible case; see `TreeView`."""
    mask: int = compare_nonzero(load_lanes(case_counts, leaf * LANES))
    if deletion_count:
        mask &= compare_int_ge(load_lanes(point_deleted_at, leaf * LANES), deletion_count)
    return mask


@compile_inline
def merge_costs(cost: Lanes, top_k: TopK) -> None:
    """Merge all the costs of a leaf into `top_k`."""
    incoming = bitonic_sort(cost)
    best_costs, start, k = top_k
    for offset in range(start, start + k, LANES):
        block = load_lanes(best_costs, offset)
        descending = reverse_lanes(incoming)
        store_lanes(best_costs, offset, bitonic_merge(elementwise_min(block, descending)))
        incoming = bitonic_merge(elementwise_max(block, descending))


@compile_inline
def push_candidates(
    cost: Lanes,
    hit_mask: int,
    is_merged: bool,
    leaf: int,
    case_counts: Ints,
    top_k: TopK,
    candidates: CandidateBuffer,
    candidate_count: int,
) -> int:
    """Append a leaf's hits to `candidates`, and return the new candidate count.

    Each hit's cost is inserted into `top_k` once per case, less the one insertion that `merge_costs` made if
    `is_merged`.
    """
    points, candidate_costs = candidates
    best_costs, start, k = top_k
    last_offset = start + ((k - 1) & -LANES)
    while hit_mask:
        lane_index = count_trailing_zeros(hit_mask)
        hit_mask &= hit_mask - 1
        point = leaf * LANES + lane_index
        value = extract_lane(cost, lane_index)
        points[np.uint64(candidate_count)] = point
        candidate_costs[np.uint64(candidate_count)] = value
        candidate_count += 1
        count = np.int64(case_counts[np.uint64(point)])
        for _ in range(count - is_merged if k else 0):
            if count > 1 and not value < best_costs[np.uint64(start + k - 1)]:
                break
            offset = last_offset
            block = load_lanes(best_costs, last_offset)
            while offset > start:
                previous_block = load_lanes(best_costs, offset - LANES)
                shifted = elementwise_max(shift_lanes(previous_block, block), value)
                store_lanes(best_costs, offset, elementwise_min(block, shifted))
                offset -= LANES
                block = previous_block
                if offset > start + 4 * LANES and extract_lane(previous_block, LANES - 1) <= value:
                    break
            else:
                shifted = elementwise_max(shift_lanes(-np.inf, block), value)
                store_lanes(best_costs, start, elementwise_min(block, shifted))
    return candidate_count


@compile_inline
def compact_candidates(candidates: CandidateBuffer, start: int, stop: int, destination: int, limit: float) -> int:
    """Move the candidates in [start, stop) whose cost is within `limit` to `destination`, and return their new end."""
    points, candidate_costs = candidates
    for index in range(np.uint64(start), np.uint64(stop)):
        cost = candidate_costs[index]
        points[np.uint64(destination)] = points[index]
        candidate_costs[np.uint64(destination)] = cost
        destination += cost <= limit
    return destination
