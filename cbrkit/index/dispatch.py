"""Allocates the kernels' memory for a chunk of queries, calls them, and wraps their results."""

from dataclasses import dataclass

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.sorting import MAX_RANK_SORT_SIZE, sort_by_distance
from cbrkit.index.bounds import PARAMETER_COUNT
from cbrkit.index.brute_force import STATE_SIZE, TILE_SIZE, scan_all_points
from cbrkit.index.distance_terms import compute_exact_distances
from cbrkit.index.filter_tree import FilterTree
from cbrkit.index.query_plan import EncodedQueries, QueryPlan
from cbrkit.index.simd import LANES, align_to_cache_line
from cbrkit.index.tree_view import TreeView

MAX_CANDIDATE_POINTS = 2**18  # per chunk, unless a single query has more


@dataclass(eq=False, slots=True)
class PrunedCandidates:
    """The points that remain after pruning, for the first `len(search_radii)` queries of a chunk."""

    starts: Ints
    points: Ints
    search_radii: Floats
    visit_count: int
    distances: Floats
    """Each query's distances over the exact terms, sorted. Empty unless the plan `has_kernel_distances`."""


def estimate_capacity(query_count: int, k: int, points_per_query: int = 0) -> int:
    """Return the number of candidate points to allocate for a tree search."""
    return min(query_count * max(points_per_query, k + k // 2 + 8), MAX_CANDIDATE_POINTS) + 8 * k + 1024


def run_tree_search(
    plan: QueryPlan, view: TreeView, case_counts: Ints, encoded: EncodedQueries, k: int, capacity: int
) -> PrunedCandidates:
    """Search for as many queries as have their points fit in `capacity`, and for at least one."""
    tree = view.tree
    query_count = len(encoded.queries)
    starts = np.empty(query_count + 1, np.int64)
    search_radii = np.empty(query_count)
    points = np.empty(capacity, np.int32)
    distances = np.empty(capacity + 2 * len(plan.terms) if plan.has_kernel_distances else 0)
    filters = None
    if encoded.filter_limits is not None:
        assert isinstance(tree, FilterTree)
        filters = tree.create_kernel_inputs(encoded.filter_limits)
    completed_count, point_count, visit_count = plan.traverse_tree(
        (tree.leaves, tree.boxes, tree.first_children, tree.first_rows, tree.height, tree.buffer_start),
        case_counts,
        tree.point_deleted_at,
        view.point_deletion_count,
        view.child_masks,
        view.point_count,
        plan.terms,
        plan.absolute_gap_count,
        plan.curve_tables,
        encoded.tables,
        encoded.queries,
        encoded.factors,
        encoded.max_distances,
        plan.set_index.create_kernel_inputs(encoded.item_lists) if plan.set_index else None,
        filters,
        k,
        plan.radius_factor,
        np.empty(plan.scratch_size + k + capacity, np.float32),
        starts,
        points,
        search_radii,
        tree.storage.cells if tree.scored_cells is None else tree.scored_cells,
        distances,
    )
    if completed_count < query_count:
        if not completed_count:
            return run_tree_search(plan, view, case_counts, encoded, k, 8 * capacity)
        starts = starts[: completed_count + 1]
        search_radii = search_radii[:completed_count]
    return PrunedCandidates(starts, points[:point_count], search_radii, visit_count, distances[:point_count])


def run_brute_force(
    plan: QueryPlan, view: TreeView, case_counts: Ints, encoded: EncodedQueries, k: int
) -> PrunedCandidates:
    """Scan all points for all queries. A query with a NaN search radius had too many, and needs a tree search."""
    tree = view.tree
    query_count = len(encoded.queries)
    capacity = query_count * (3 * k + 5 * LANES)
    starts = np.empty(query_count + 1, np.int64)
    search_radii = np.empty(query_count)
    points = np.empty(capacity, np.int32)
    scan_all_points(
        tree.leaves,
        tree.max_coordinate,
        case_counts,
        tree.point_deleted_at,
        view.point_deletion_count,
        view.point_count,
        plan.terms,
        encoded.queries,
        encoded.factors,
        encoded.max_distances,
        k,
        _allocate_scan_scratch(query_count, len(plan.terms), k),
        starts,
        (points, np.empty(capacity, np.float32)),
        search_radii,
    )
    points = points[: starts[-1]]
    if not plan.has_kernel_distances:
        return PrunedCandidates(starts, points, search_radii, 0, np.empty(0))
    distances = np.empty(len(points) + 2 * len(plan.terms))
    compute_exact_distances(
        plan.terms,
        plan.absolute_gap_count,
        encoded.tables,
        encoded.queries,
        encoded.factors,
        None,
        plan.power,
        tree.storage.cells if tree.scored_cells is None else tree.scored_cells,
        tree.first_rows,
        starts,
        points,
        distances,
    )
    sort_by_distance(starts, points, distances, np.empty((2, MAX_RANK_SORT_SIZE)))
    return PrunedCandidates(starts, points, search_radii, 0, distances[: len(points)])


def _allocate_scan_scratch(query_count: int, dimension_count: int, k: int) -> tuple[Floats, ...]:
    tile_count = -(-query_count // TILE_SIZE)
    pair_count = (dimension_count + 1) // 2
    parameters = np.empty((dimension_count, PARAMETER_COUNT), np.float32)
    slopes = np.zeros(dimension_count + 1, np.float32)
    int16_queries = np.zeros((tile_count, pair_count, TILE_SIZE, 2), np.int16)
    packed_queries = int16_queries.view(np.float32).reshape(int16_queries.shape[:3])
    units = np.zeros(tile_count * TILE_SIZE, np.float32)
    state = np.empty((query_count, STATE_SIZE))
    limits = np.full(tile_count * TILE_SIZE, np.nan, np.float32)
    best_costs = np.full(query_count * -(-k // LANES) * LANES, np.inf, np.float32)
    ends = np.empty(query_count, np.int64)
    packed_leaf = align_to_cache_line(np.empty((pair_count + 1) * LANES, np.float32))
    costs = np.empty(TILE_SIZE * LANES, np.float32)
    return parameters, slopes, int16_queries, packed_queries, units, state, limits, best_costs, ends, packed_leaf, costs
