"""Runs a search on the index: directly for one query, or for a batch in chunks, on threads and in bounded memory."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Table
from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit.core.threads import get_thread_count, run_in_threads
from cbrkit.index.dispatch import (
    MAX_CANDIDATE_POINTS,
    PrunedCandidates,
    estimate_capacity,
    run_brute_force,
    run_tree_search,
)
from cbrkit.index.manager import IndexManager
from cbrkit.index.plan_cache import ComparedAttributes
from cbrkit.index.query_plan import EncodedQueries, QueryPlan
from cbrkit.index.simd import LANES
from cbrkit.index.tree_view import TreeView
from cbrkit.retrieve.candidates import NO_LEFT_OUT, Candidates
from cbrkit.retrieve.request import Form, Request
from cbrkit.similarity import Metric
from cbrkit.similarity.formulas import accumulate_distance, finalize_distance

STRATEGY_SAMPLE_SIZE = 6  # queries searched to measure how well the tree prunes
LARGE_BATCH_SIZE = 48  # the minimum for that measurement, and for brute force
MIN_CHUNK_SIZE = 64
MAX_CHUNK_SIZE = 4096  # the maximum chunk size of a tree search
MAX_BRUTE_FORCE_CHUNK_SIZE = 1024
MAX_BRUTE_FORCE_CHUNK_CELLS = 2**17  # the queries of a chunk must fit in the CPU cache
VISITS_PER_POINT = 4  # the cost of scoring and sorting a point, in leaf visits
MAX_SEARCH_K = 512  # for brute force and for refinement

# Fractions of the leaves that a tree search visits.
BRUTE_FORCE_THRESHOLD = 0.15  # above this, brute force is faster
CACHED_BRUTE_FORCE_THRESHOLD = 0.6  # above this, later batches skip the measurement

SINGLE_POSITION = np.zeros(1, np.int64)
NO_DISTANCE_LIMIT = np.ones(1)


class _Chunk(NamedTuple):
    indices: Ints
    """Indices into the encoded queries."""
    is_brute_force: bool


class _ChunkResult(NamedTuple):
    completed_indices: Ints
    remaining_indices: Ints
    """The queries whose points did not fit, which need another search."""
    pruned: PrunedCandidates
    candidates: Candidates | None
    """None unless the plan is exact."""


class _DistanceCache(NamedTuple):
    keys: Ints
    """query_index << 32 | point, in ascending order."""
    distances: Floats


def search_single_query(
    index: IndexManager, plan: QueryPlan, view: TreeView, request: Request, query: Table, factors: Floats
) -> Candidates:
    """The fast path for one query with an exact plan."""
    cases = index.cases
    k = request.k + request.look_ahead
    max_distance = np.array([1.0 - request.min_similarity]) if request.min_similarity else NO_DISTANCE_LIMIT
    groups = view.get_duplicate_groups(request.form != Form.NEAREST)
    encoded = plan.encode_queries(query, factors, max_distance, cases)
    kernel_k = k if k < LANES or k < len(cases) else 0
    pruned = run_tree_search(plan, view, groups.arrays.case_counts, encoded, kernel_k, 8 * k + 7 * LANES)
    visit_count = pruned.visit_count + VISITS_PER_POINT * (len(pruned.points) - k) if plan.is_partial else 0
    index.record_search_cost(plan, view, 1, visit_count)
    return Candidates(cases, request, SINGLE_POSITION, (pruned.starts, pruned.points, pruned.distances), groups)


class BatchSearch:
    """One search for a table of queries."""

    allows_brute_force = True

    def __init__(
        self,
        index: IndexManager,
        metric: Metric,
        request: Request,
        compared: ComparedAttributes,
        queries: Table,
        left_out: Ints | None,
    ) -> None:
        self.index = index
        self.metric = metric
        self.cases = metric.cases
        self.request = request
        self.slots, self.factors = compared
        self.queries = queries
        self.left_out = left_out
        self.k = request.k + request.look_ahead + (left_out is not None)
        self.max_distance = np.array([1.0 - request.min_similarity])
        self.is_brute_force = False
        self.points_per_query = 0  # an estimate, set after a chunk overflows
        self._load_plan()

    def iter_candidates(self) -> Iterator[Candidates]:
        if len(self.queries) >= LARGE_BATCH_SIZE:
            self._select_strategy()
        for start, stop in self.plan.split_queries(self.cases, self.queries):
            positions = np.arange(start, stop)
            encoded = self._encode_queries(slice(start, stop))
            if self.plan.is_exact:
                results = self._search_chunks(positions, encoded, self.k)
                yield from (result.candidates for result in results if result.candidates is not None)
            else:
                search_k = self.k if self.plan.radius_factor > 1 else self.k + self.k // 4 + 2
                yield from self._search_and_refine(positions, encoded, search_k, None)

    def _load_plan(self) -> None:
        self.plan, self.view = self.index.get_plan(self.slots, self.request.where)
        self.groups = self.view.get_duplicate_groups(self.request.form != Form.NEAREST)
        self.case_counts = self.groups.arrays.case_counts

    def _encode_queries(self, rows: slice | Ints) -> EncodedQueries:
        factors = self.factors[rows] if len(self.factors) > 1 else self.factors
        max_radius = self.plan.to_search_radii(self.max_distance)
        return self.plan.encode_queries(self.queries.take(rows), factors, max_radius, self.cases)

    def _to_kernel_k(self, k: int) -> int:
        """Return 0 if `k` includes every case, so that the kernels maintain no top k."""
        return k if k < len(self.cases) else 0

    def _record_cost(self, pruned: PrunedCandidates, query_count: int) -> bool:
        """Record the cost of `pruned`, extrapolated to `query_count` queries. Return whether a tree was built."""
        completed_count = len(pruned.search_radii)
        excess_point_count = max(len(pruned.points) - self.k * completed_count, 0)
        visit_count = (pruned.visit_count + VISITS_PER_POINT * excess_point_count) * query_count / completed_count
        return self.index.record_search_cost(self.plan, self.view, query_count, visit_count)

    def _select_strategy(self) -> None:
        """Search for a sample of the queries, to choose between the current tree, a new tree and brute force."""
        plan, view = self.plan, self.view
        self.is_brute_force = self.request.where is None and self.k >= plan.min_brute_force_k
        may_rebuild = plan.is_partial or view.point_count > view.tree.buffer_start
        supports_brute_force = plan.supports_brute_force and self.allows_brute_force
        may_switch = supports_brute_force and not self.is_brute_force
        if not may_rebuild and not may_switch:
            return
        sample = self._encode_queries(np.arange(STRATEGY_SAMPLE_SIZE) * (len(self.queries) // STRATEGY_SAMPLE_SIZE))
        capacity = estimate_capacity(STRATEGY_SAMPLE_SIZE, self.k)
        pruned = run_tree_search(plan, view, self.case_counts, sample, self._to_kernel_k(self.k), capacity)
        if self._record_cost(pruned, len(self.queries)):
            self._load_plan()
            self._select_strategy()
            return
        visited_fraction = pruned.visit_count * LANES / len(pruned.search_radii) / (view.point_count + 1)
        is_pruning_poor = visited_fraction > BRUTE_FORCE_THRESHOLD and view.point_count > 8 * LANES
        self.is_brute_force = supports_brute_force and is_pruning_poor
        if self.is_brute_force and self.request.where is None and visited_fraction > CACHED_BRUTE_FORCE_THRESHOLD:
            plan.min_brute_force_k = self.k

    def _split_into_chunks(self, query_count: int, k: int, thread_count: int) -> list[_Chunk]:
        is_brute_force = self.is_brute_force and 0 < k <= MAX_SEARCH_K and query_count >= LARGE_BATCH_SIZE
        if is_brute_force:
            cache_limit = MAX_BRUTE_FORCE_CHUNK_CELLS // len(self.plan.terms) + LARGE_BATCH_SIZE
            max_size = min(MAX_BRUTE_FORCE_CHUNK_SIZE, cache_limit)
        else:
            max_size = min(MAX_CHUNK_SIZE, MAX_CANDIDATE_POINTS // (2 * k + 8) + 1)
        round_count = _divide_rounding_up(query_count, max_size * thread_count)
        chunks_per_round = min(thread_count, _divide_rounding_up(query_count, MIN_CHUNK_SIZE))
        size = _divide_rounding_up(query_count, round_count * chunks_per_round)
        indices = np.arange(query_count)
        return [_Chunk(indices[start : start + size], is_brute_force) for start in range(0, query_count, size)]

    def _search_chunks(self, positions: Ints, encoded: EncodedQueries, k: int) -> Iterator[_ChunkResult]:
        """Search for the queries at `positions` of the batch, with one chunk per thread at a time."""
        thread_count = get_thread_count()
        k = self._to_kernel_k(k)
        pending = self._split_into_chunks(len(positions), k, thread_count)
        while pending:
            chunks, pending = pending[:thread_count], pending[thread_count:]
            for result in run_in_threads(partial(self._search_chunk, positions, encoded, k), chunks):
                if len(result.remaining_indices):
                    pending.insert(0, _Chunk(result.remaining_indices, is_brute_force=False))
                    self.points_per_query = 2 * len(result.pruned.points) // max(len(result.completed_indices), 1)
                if len(result.completed_indices):
                    yield result

    def _search_chunk(self, positions: Ints, encoded: EncodedQueries, k: int, chunk: _Chunk) -> _ChunkResult:
        """Runs on any thread, so it calls only kernels. Plugin code stays on the caller's thread."""
        indices = chunk.indices
        is_contiguous = indices[-1] - indices[0] < len(indices)
        encoded = encoded.take_rows(slice(indices[0], indices[-1] + 1) if is_contiguous else indices)
        if chunk.is_brute_force:
            pruned = run_brute_force(self.plan, self.view, self.case_counts, encoded, k)
            is_completed = ~np.isnan(pruned.search_radii)
            pruned.starts = pruned.starts[np.append(True, is_completed)]
            pruned.search_radii = pruned.search_radii[is_completed]
            completed, remaining = indices[is_completed], indices[~is_completed]
        else:
            capacity = estimate_capacity(len(indices), k, self.points_per_query)
            pruned = run_tree_search(self.plan, self.view, self.case_counts, encoded, k, capacity)
            completed_count = len(pruned.search_radii)
            completed, remaining = indices[:completed_count], indices[completed_count:]
        if not self.plan.is_exact:
            return _ChunkResult(completed, remaining, pruned, None)
        candidates = self._create_candidates(positions[completed], pruned, pruned.distances)
        if self.request.form != Form.VOTERS:  # which may not fit in memory
            candidates.settled(self.request.form)  # caches the result, computed on this thread
        return _ChunkResult(completed, remaining, pruned, candidates)

    def _create_candidates(self, positions: Ints, pruned: PrunedCandidates, distances: Floats) -> Candidates:
        left_out = NO_LEFT_OUT
        if self.left_out is not None:
            rows = self.left_out[positions]
            left_out = np.column_stack([rows, self.view.tree.find_points(rows)]).astype(np.int64)
        scored_points = pruned.starts, pruned.points, distances
        return Candidates(self.cases, self.request, positions, scored_points, self.groups, left_out)

    def _search_and_refine(
        self, positions: Ints, encoded: EncodedQueries, search_k: int, cache: _DistanceCache | None
    ) -> Iterator[Candidates]:
        """Search with an inexact plan: compute the distances of the `search_k` points with the lowest bounds.

        Repeat with a larger `search_k` for the queries whose k-th distance is outside their search radius.
        A `search_k` of 0 selects every point within the queries' maximum distances.
        """
        for completed, _, pruned, _ in self._search_chunks(positions, encoded, search_k):
            if len(self.queries) < LARGE_BATCH_SIZE:
                self._record_cost(pruned, len(completed))
            point_counts = np.diff(pruned.starts)
            query_indices = np.repeat(positions[completed], point_counts)
            distances = self._get_distances(query_indices, pruned, cache)
            candidates = self._create_candidates(positions[completed], pruned, distances).sorted()
            kth_distances = candidates.distance_at(self.request.k + self.request.look_ahead)
            is_outside = reach(kth_distances) >= self.plan.to_min_distances(pruned.search_radii)
            is_unresolved = is_outside & np.isfinite(pruned.search_radii)
            if not is_unresolved.all():
                yield candidates.only(~is_unresolved)
            if is_unresolved.any():
                unresolved = completed[is_unresolved]
                pair_mask = np.repeat(is_unresolved, point_counts)
                keys = query_indices[pair_mask] << 32 | candidates.points[pair_mask]
                order = np.argsort(keys)
                next_cache = _DistanceCache(keys[order], candidates.distances[pair_mask][order])
                max_radii = self.plan.to_search_radii(np.minimum(kth_distances[is_unresolved], self.max_distance))
                next_encoded = replace(encoded.take_rows(unresolved), max_distances=max_radii)
                next_k = 0 if search_k >= MAX_SEARCH_K else 5 * search_k
                yield from self._search_and_refine(positions[unresolved], next_encoded, next_k, next_cache)

    def _get_distances(self, query_indices: Ints, pruned: PrunedCandidates, cache: _DistanceCache | None) -> Floats:
        """Return the distance of each (query, point) pair, calling the measures only for those not in `cache`."""
        if cache is None:
            return self._compute_distances(query_indices, pruned, slice(None))
        keys = query_indices << 32 | pruned.points
        cache_indices = np.minimum(np.searchsorted(cache.keys, keys), len(cache.keys) - 1)
        distances = cache.distances[cache_indices]
        is_miss = cache.keys[cache_indices] != keys
        distances[is_miss] = self._compute_distances(query_indices[is_miss], pruned, is_miss)
        return np.asarray(distances)

    def _compute_distances(self, query_indices: Ints, pruned: PrunedCandidates, pairs: Bools | slice) -> Floats:
        rows = self.view.tree.first_rows.take(pruned.points[pairs])
        if not self.plan.has_kernel_distances:
            return self.metric.distances(self.queries, query_indices, rows)
        power = self.plan.power
        totals = accumulate_distance(0.0, pruned.distances[pairs], power)
        for axis in self.plan.inexact_axes:
            query_cells = self.queries.cells[:, axis.slot].take(query_indices)
            case_cells = self.cases.table.cells[rows, axis.slot]
            factors = self._normalized_factors[:, axis.slot].take(query_indices)
            compared, local_distances = self.metric.compute_measure_distances(
                axis.slot, self.queries, query_cells, case_cells, factors
            )
            totals[compared] = accumulate_distance(totals[compared], factors[compared] * local_distances, power)
        return np.asarray(np.minimum(finalize_distance(totals, power), 1))

    @cached_property
    def _normalized_factors(self) -> Floats:
        """The (queries, attributes) multipliers of local distances that give a global distance in [0, 1]."""
        factors = self.factors * ~np.isnan(self.queries.cells[:, : self.factors.shape[1]])
        return np.asarray(factors / np.linalg.norm(factors, self.plan.power, axis=1, keepdims=True))


def _divide_rounding_up(dividend: int, divisor: int) -> int:
    return -(-dividend // divisor)
