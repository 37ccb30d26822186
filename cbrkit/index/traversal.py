"""Depth-first tree search, one query at a time, visiting the child with the lowest bound first."""

from collections.abc import Callable
from functools import cache

import numpy as np

from cbrkit.core import Floats, Ints, Objects
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.core.sorting import MAX_RANK_SORT_SIZE, sort_by_distance
from cbrkit.index.bounds import (
    PARAMETER_COUNT,
    PLANE_COUNT,
    add_exact_set_costs,
    add_rounding_margin,
    compute_lower_bounds,
    prepare_query_parameters,
    prepare_set_queries,
)
from cbrkit.index.distance_terms import compute_exact_distances
from cbrkit.index.filter_masks import FilterInputs, get_enclosed_points, get_overlapping_children
from cbrkit.index.sets.bounds import SetInputs
from cbrkit.index.simd import (
    ALL_LANES,
    LANES,
    Scalar,
    argmin_lane,
    broadcast,
    compare_le,
    count_set_bits,
    extract_lane,
    load_lanes,
    prefetch,
    select_lanes,
    store_lanes,
)
from cbrkit.index.top_k import MIN_MERGE_HITS, compact_candidates, get_eligible_mask, merge_costs, push_candidates
from cbrkit.similarity.formulas import elementwise_min
from cbrkit.similarity.kernels.distances import finalize_distance

type TreeArrays = tuple[Floats, Floats, Ints, Ints, int, int]
"""The leaves, boxes, first children, first rows, height and buffer start. A plain tuple dispatches fastest."""


def compute_scratch_size(term_count: int, height: int) -> int:
    """Return the float32 scratch size of a traversal, excluding k entries for the top k and one per candidate."""
    return 4 * MAX_RANK_SORT_SIZE + (4 + LANES) * height + term_count * PARAMETER_COUNT + LANES


@compile_inline
def compute_pruning_threshold(best_costs: Floats, k: int, margins: tuple[float, float, int], power: float) -> Scalar:
    """Return the highest cost that may still be among the k lowest."""
    radius_factor, absolute_error, term_count = margins
    if not k:
        return np.float32(np.inf)
    radius = radius_factor * finalize_distance(best_costs[k - 1], power)
    return add_rounding_margin(radius, absolute_error, term_count, power)


@cache
def compile_traversal(power: float) -> Callable[..., tuple[int, int, int]]:
    """Return the kernel for one aggregate. A constant `power` removes a branch from the innermost loops."""

    def traverse_tree(
        tree: TreeArrays,
        case_counts: Ints,
        point_deleted_at: Ints,
        deletion_count: int,
        child_masks: Ints,
        end: int,
        terms: Objects,
        absolute_gap_count: int,
        curve_tables: Floats,
        tables: Floats,
        queries: Floats,
        factors: Floats,
        max_distances: Floats,
        sets: SetInputs,
        filters: FilterInputs | None,
        k: int,
        radius_factor: float,
        scratch: Floats,
        starts: Ints,
        points: Ints,
        search_radii: Floats,
        cells: Floats,
        distances: Floats,
    ) -> tuple[int, int, int]:
        """List the points that may be among each query's k nearest; with k = 0, all within its maximum distance.

        `child_masks` marks each node's children that contain an eligible case. The points in [buffer_start, end) are
        outside the tree. A query's search radius, within which every point is listed, is `radius_factor` times the
        k-th lowest bound. Unless `distances` is empty, it receives the exact distances on `cells`, and the points
        are sorted by them. With `filters`, only the points within each query's bounds count.

        Return the number of queries that fitted into `points`, their number of points, and the number of leaves and
        nodes visited.
        """
        leaves, boxes, first_children, first_rows, height, buffer_start = tree
        offset = 4 * MAX_RANK_SORT_SIZE + 4 * height
        top_k_size = (k // LANES + 1) * LANES
        sort_scratch = scratch[: 4 * MAX_RANK_SORT_SIZE].view(np.float64).reshape((2, MAX_RANK_SORT_SIZE))
        # The stack has an entry per level: the node's first child, the mask of its unvisited children, their bounds.
        path = scratch[4 * MAX_RANK_SORT_SIZE : offset].view(np.int64).reshape((height, 2))
        bounds = scratch[offset:]
        offset += height * LANES
        parameters = scratch[offset : offset + len(terms) * PARAMETER_COUNT].reshape((len(terms), PARAMETER_COUNT))
        best_costs = scratch[offset + parameters.size :][:top_k_size]
        candidates = (points, scratch[offset + parameters.size + top_k_size :])
        leaf_size = leaves.shape[1] * LANES
        capacity = len(points) - LANES
        visit_count = 0
        completed_count = len(queries)
        term_state = (parameters, terms, absolute_gap_count, power)
        top_k = (best_costs, 0, k)
        starts[0] = 0
        for query_index in range(len(queries)):
            query_inputs = (tables, queries, query_index, curve_tables)
            absolute_error = prepare_query_parameters(parameters, terms, queries, factors, query_index, power)
            prepare_set_queries(parameters, terms, query_inputs, sets)
            max_distance = max_distances[query_index if len(max_distances) > 1 else 0]
            limit = max_cost = add_rounding_margin(max_distance, absolute_error, len(terms), power)
            for offset in range(0, len(best_costs), LANES):
                store_lanes(best_costs, offset, broadcast(np.inf))
            margins = radius_factor, absolute_error, len(terms)
            start = candidate_end = starts[query_index]
            level = -1
            node = 0 if height else -1
            next_buffered_point = buffer_start
            while True:  # each iteration descends, backtracks or scans one leaf
                if node >= 0:
                    level += 1
                    visit_count += 1
                    offset = node * leaf_size * PLANE_COUNT
                    leaf = first_children[node] if level + 1 == height else -1
                    child_mask = child_masks[node]
                    if filters is not None:
                        child_mask &= get_overlapping_children(filters, node, query_index)
                    bound, _, _ = compute_lower_bounds(
                        boxes, offset, PLANE_COUNT, term_state, limit, query_inputs, sets, leaf, child_mask
                    )
                    store_lanes(bounds, level * LANES, bound)
                    path[level, 0] = first_children[node]
                    path[level, 1] = child_mask
                    node = -1
                lane_mask = ALL_LANES
                if level >= 0:
                    bound = load_lanes(bounds, level * LANES)
                    pending_mask = path[level, 1] & compare_le(bound, limit)
                    if not pending_mask:
                        level -= 1
                        continue
                    child = argmin_lane(pending_mask, bound)
                    path[level, 1] = pending_mask ^ (1 << child)
                    leaf = path[level, 0] + child
                    if level + 1 < height:
                        node = leaf
                        continue
                elif next_buffered_point < end:
                    leaf = next_buffered_point // LANES
                    lane_mask = (1 << elementwise_min(end - next_buffered_point, LANES)) - 1
                    next_buffered_point += LANES
                else:
                    break
                visit_count += 1
                if filters is not None:
                    lane_mask &= get_enclosed_points(filters, leaf, query_index)
                    if not lane_mask:
                        continue
                prefetch(case_counts, leaf * LANES)
                prefetch(case_counts, leaf * LANES + LANES - 1)
                if sets is not None:
                    lane_mask &= get_eligible_mask(leaf, case_counts, point_deleted_at, deletion_count)
                cost, inexact_mask, cost_without_sets = compute_lower_bounds(
                    leaves, leaf * leaf_size, 1, term_state, limit, query_inputs, sets, leaf, lane_mask
                )
                hit_mask = compare_le(cost, limit) & lane_mask
                if hit_mask:
                    if candidate_end > capacity:
                        candidate_end = compact_candidates(candidates, start, candidate_end, start, limit)
                        if candidate_end + (candidate_end - start) // 2 > capacity:
                            completed_count = query_index
                            break
                    hit_mask &= get_eligible_mask(leaf, case_counts, point_deleted_at, deletion_count)
                    inexact_mask &= hit_mask
                    hit_mask ^= inexact_mask
                    is_merged = k > 0 and count_set_bits(hit_mask) >= MIN_MERGE_HITS
                    if is_merged:
                        merge_costs(select_lanes(hit_mask, cost, np.inf), top_k)
                        hit_mask &= compare_le(cost, compute_pruning_threshold(best_costs, k, margins, power))
                    candidate_end = push_candidates(
                        cost, hit_mask, is_merged, leaf, case_counts, top_k, candidates, candidate_end
                    )
                    limit = elementwise_min(compute_pruning_threshold(best_costs, k, margins, power), max_cost)
                    if sets is not None:  # lowest bound first, because each point may lower the limit
                        while inexact_mask := inexact_mask & compare_le(cost, limit):
                            child = argmin_lane(inexact_mask, cost)
                            inexact_mask ^= 1 << child
                            point = leaf * LANES + child
                            base_cost = extract_lane(cost_without_sets, child)
                            exact_cost = add_exact_set_costs(
                                base_cost, leaves, point, term_state, limit, query_inputs, sets
                            )
                            if exact_cost <= limit:
                                costs = broadcast(exact_cost)
                                candidate_end = push_candidates(
                                    costs, 1 << child, False, leaf, case_counts, top_k, candidates, candidate_end
                                )
                                threshold = compute_pruning_threshold(best_costs, k, margins, power)
                                limit = elementwise_min(threshold, max_cost)
            if completed_count == query_index:
                break
            starts[query_index + 1] = compact_candidates(candidates, start, candidate_end, start, limit)
            search_radii[query_index] = (
                radius_factor * finalize_distance(np.float64(best_costs[k - 1]), power) if limit < max_cost else np.inf
            )
        if len(distances):
            compute_exact_distances(
                terms,
                absolute_gap_count,
                tables,
                queries,
                factors,
                sets,
                power,
                cells,
                first_rows,
                starts[: completed_count + 1],
                points,
                distances,
            )
            sort_by_distance(starts[: completed_count + 1], points, distances, sort_scratch)
        return completed_count, starts[completed_count], visit_count

    traverse_tree.__qualname__ = f"traverse_tree_{power}"  # a separate cache file for each power
    return compile_kernel(traverse_tree)
