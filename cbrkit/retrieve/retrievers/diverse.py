"""The retriever that trades similarity for diversity."""

from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Table
from cbrkit.core import Bools, Floats, Ints, QueryError, reach
from cbrkit.retrieve.neighbours import Neighbours
from cbrkit.retrieve.retriever import Retriever
from cbrkit.similarity import Metric
from cbrkit.similarity.metric import BLOCK_CELLS

MAX_K = 1000  # the cost is quadratic in k


class Diverse(Retriever):
    """Bounded greedy selection: near cases that differ from each other.

    From the `bound` × k nearest cases it selects the nearest, then repeatedly the one with the largest product of
    its similarity to the query and its mean distance from those selected. Two cases are compared on every attribute of
    the problem that both have, whether or not the query has it.
    """

    name: ClassVar[str] = "diverse"

    bound: int = Field(4, ge=1, le=1000, description="How many of the nearest cases to consider, as a multiple of k.")

    def pool_size(self, k: int) -> int:
        if k > MAX_K:
            raise QueryError(f"k is {k:,}; {self.label} chooses at most {MAX_K:,} cases")
        return self.bound * k

    def choose_many(self, metric: Metric, queries: Table, pool: Neighbours, k: int) -> Bools:
        pool_sizes = np.diff(pool.starts)
        is_selected = pool_sizes[pool.owners] <= k
        active_queries = np.flatnonzero(pool_sizes > k)
        if not len(active_queries):
            return np.asarray(is_selected)
        last_selected = pool.starts[:-1].copy()
        is_selected[last_selected[active_queries]] = True
        distance_sums = np.zeros(len(pool))
        for _ in range(k - 1):
            remaining = np.flatnonzero(~is_selected)
            query_indices = pool.owners[remaining]
            last_rows = pool.rows[last_selected[query_indices]]
            distance_sums[remaining] += _compute_symmetric_distances(metric, pool.rows[remaining], last_rows)
            qualities = (1 - pool.distances[remaining]) * distance_sums[remaining]
            max_qualities = np.zeros(len(pool_sizes))
            np.maximum.at(max_qualities, query_indices, qualities)
            tied = remaining[reach(qualities) >= max_qualities[query_indices]]
            last_selected[active_queries] = tied[np.searchsorted(pool.owners[tied], active_queries)]  # the nearest
            is_selected[last_selected[active_queries]] = True
        return np.asarray(is_selected)


def _compute_symmetric_distances(metric: Metric, left_rows: Ints, right_rows: Ints) -> Floats:
    """Return the mean distance of both directions for each pair of rows, since a measure may be asymmetric."""
    table = metric.cases.table
    distances = np.zeros(len(left_rows))
    block_size = max(BLOCK_CELLS // len(table.schema.problem), 1)
    for start in range(0, len(left_rows), block_size):
        block = slice(start, start + block_size)
        left_cells = table.cells[left_rows[block]]
        right_cells = table.cells[right_rows[block]]
        is_missing = np.isnan(left_cells) | np.isnan(right_cells)
        for query_cells, case_rows in (left_cells, right_rows[block]), (right_cells, left_rows[block]):
            query_cells[is_missing] = np.nan
            queries = Table(table.schema, query_cells, table.vocabularies)
            local_distances, weights = metric.local(queries, np.arange(len(case_rows)), case_rows)
            is_compared = weights.any(axis=1)
            totals = metric.similarity.aggregate.total(local_distances[is_compared], weights[is_compared])
            distances[block][is_compared] += totals / 2
    return distances
