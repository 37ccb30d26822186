"""Exact search under a filter that depends on the query.

The filter's bounds prune a `FilterTree`. The filter itself is then evaluated on the nearest cases within the bounds,
and a query with too few that pass is repeated with a larger k, and finally answered by a scan.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from cbrkit.cases import Table
from cbrkit.cases.filters import Filter, Pairs
from cbrkit.cases.filters.bounds import QueryBounds, compute_query_bounds
from cbrkit.core import Bools, Ints, Lock
from cbrkit.index.filter_layout import FilterLayout
from cbrkit.index.filter_tree import FilterTree
from cbrkit.index.manager import IndexManager
from cbrkit.index.plan_cache import ComparedAttributes
from cbrkit.index.query_plan import EncodedQueries
from cbrkit.retrieve.batch_search import LARGE_BATCH_SIZE, BatchSearch
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.request import Form, Request
from cbrkit.similarity import Metric

MAX_DIRECT_SCAN_PAIRS = 2**12  # fewer (query, case) pairs are scanned faster than they are searched
SCANS_PER_BUILD = 8  # building a tree costs about as much as scanning for this many queries
SCAN_BLOCK_PAIRS = 2**16
RETRY_K_FACTOR = 8
MIN_CASES_PER_RETRIEVED_CASE = 16  # if a retry would retrieve more, a scan is faster
MAX_CACHED_INDEXES = 4


class RelativeIndexes:
    """The indexes for relative filters on one revision. An index of an earlier revision is advanced on first use."""

    def __init__(self, metric: Metric, previous: RelativeIndexes | None = None) -> None:
        self._metric = metric
        self._indexes: dict[tuple[FilterLayout, int], IndexManager] = dict(previous._indexes) if previous else {}
        """By layout and cell size, the most recently used last."""
        self._scanned_query_count: int = previous._scanned_query_count if previous else 0
        self._lock = Lock()

    def select_index(self, layout: FilterLayout, bounds: QueryBounds, query_count: int) -> IndexManager | None:
        """Return the index for some queries, or None while scanning has cost less than building one would."""
        cases = self._metric.cases
        with self._lock:
            key = next((key for key in reversed(self._indexes) if key[0] == layout), None)
            if key is None:
                self._scanned_query_count += query_count
                if self._scanned_query_count <= SCANS_PER_BUILD:
                    return None
                self._scanned_query_count = 0
            if key is None or query_count >= LARGE_BATCH_SIZE:
                layout = layout.fit_sizes(bounds, query_count, cases)
                key = layout, layout.cell_size
            index = self._indexes.get(key)
            if index is None or index.metric is not self._metric:
                index = IndexManager(self._metric, index, layout)
            others = [item for item in self._indexes.items() if item[0] != key]
            self._indexes = dict(
                [*others, (key, index)][-MAX_CACHED_INDEXES:]
            )  # replaced, for readers without the lock
            return index


class _BoundedSearch(BatchSearch):
    """Searches among the cases within each query's `bounds`."""

    bounds: QueryBounds
    allows_brute_force = False

    def _encode_queries(self, rows: slice | Ints) -> EncodedQueries:
        encoded, tree = super()._encode_queries(rows), self.view.tree
        assert isinstance(tree, FilterTree)
        return replace(encoded, filter_limits=tree.encode_bounds(self.bounds.take_rows(rows), len(encoded.queries)))


@dataclass
class RelativeSearch:
    """One search for a table of queries."""

    metric: Metric
    request: Request
    where: Filter
    compared: ComparedAttributes
    queries: Table
    left_out: Ints | None

    def iter_candidates(self, indexes: RelativeIndexes) -> Iterator[Candidates]:
        positions = np.arange(len(self.queries))
        if len(positions) * len(self.metric.cases) <= MAX_DIRECT_SCAN_PAIRS:
            yield from self._scan_cases(positions)
            return
        relative_part = self.where.relative_part
        bounds = compute_query_bounds(relative_part.conditions, self.queries)
        layout = FilterLayout.from_bounds(relative_part.list_attributes("case"), bounds)
        index = indexes.select_index(layout, bounds, len(positions))
        k = self.request.k
        while index is not None and len(positions):
            unresolved = [positions[:0]]
            for candidates in self._search_index(index, bounds, positions, k):
                passing, is_resolved = self._apply_filter(candidates)
                if is_resolved.any():
                    yield passing.only(is_resolved)
                unresolved.append(candidates.positions[~is_resolved])
            positions = np.sort(np.concatenate(unresolved))
            k *= RETRY_K_FACTOR
            if k * MIN_CASES_PER_RETRIEVED_CASE > len(self.metric.cases):
                break
        if len(positions):
            yield from self._scan_cases(positions)

    def _search_index(self, index: IndexManager, bounds: QueryBounds, positions: Ints, k: int) -> Iterator[Candidates]:
        slots, factors = self.compared
        search = _BoundedSearch(
            index,
            self.metric,
            self.request._replace(k=k, where=self.where.constant_part),
            ComparedAttributes(slots, factors[positions] if len(factors) > 1 else factors),
            self.queries if len(positions) == len(self.queries) else self.queries.take(positions),
            None if self.left_out is None else self.left_out[positions],
        )
        search.bounds = bounds.take_rows(positions)
        for candidates in search.iter_candidates():
            candidates.positions = positions[candidates.positions]
            yield candidates

    def _apply_filter(self, candidates: Candidates) -> tuple[Candidates, Bools]:
        """Return the candidates that pass, and the mask of the queries for which they include the k nearest."""
        cases, groups = self.metric.cases, candidates.duplicate_groups
        rows = groups.arrays.first_rows[candidates.points]
        query_indices = np.repeat(candidates.positions, np.diff(candidates.starts))
        is_passing = self.where.relative_part.evaluate(Pairs(cases.table, rows, self.queries, query_indices))
        if candidates.request.k == self.request.k and is_passing.all():
            candidates.request = self.request
            return candidates, np.ones(len(candidates), bool)
        starts = np.append(0, np.cumsum(is_passing))[candidates.starts]
        scored_points = starts, candidates.points[is_passing], candidates.distances[is_passing]
        passing = Candidates(cases, self.request, candidates.positions, scored_points, groups, candidates.left_out)
        look_ahead = self.request.look_ahead
        is_resolved = np.diff(starts) == np.diff(candidates.starts)
        if (has_failure := ~is_resolved).any():
            searched_distances = candidates.only(has_failure).distance_at(candidates.request.k + look_ahead)
            is_resolved[has_failure] = (
                passing.only(has_failure).distance_at(self.request.k + look_ahead) <= searched_distances
            )
        return passing, is_resolved

    def _scan_cases(self, positions: Ints) -> Iterator[Candidates]:
        """Evaluate the filter on every case, and compute the distances of those that pass."""
        cases, constant_part = self.metric.cases, self.where.constant_part
        is_eligible = constant_part.select_live_rows(cases) if constant_part else cases.live
        case_rows = np.flatnonzero(is_eligible if self.request.form == Form.NEAREST else is_eligible & cases.solved())
        block_size = max(SCAN_BLOCK_PAIRS // max(len(case_rows), 1), 1)
        for start in range(0, len(positions), block_size):
            block = positions[start : start + block_size]
            rows, query_indices = np.tile(case_rows, len(block)), np.repeat(block, len(case_rows))
            pairs = Pairs(cases.table, rows, self.queries, block if len(block) == 1 else query_indices)
            is_passing = self.where.relative_part.evaluate(pairs)
            if self.left_out is not None:
                is_passing &= rows != self.left_out[query_indices]
            rows, query_indices = rows[is_passing], query_indices[is_passing]
            starts = np.append(query_indices.searchsorted(block), len(rows))
            distances = self.metric.distances(self.queries, query_indices, rows)
            yield Candidates.of(cases, self.request, block, starts, rows, distances)
