"""Splits the neighbours of many queries into batches of bounded size."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from cbrkit.core import Ints
from cbrkit.retrieve import Neighbours


class NeighbourBatch(NamedTuple):
    queries: slice
    neighbours: Neighbours


def iter_batches(neighbours: Neighbours, max_neighbours: int) -> Iterator[NeighbourBatch]:
    """Yield runs of queries with at most `max_neighbours` neighbours in total, and at least one query each."""
    starts = neighbours.starts
    query_count = len(starts) - 1
    start = 0
    while start < query_count:
        stop = max(int(np.searchsorted(starts, starts[start] + max_neighbours, side="right")) - 1, start + 1)
        queries = slice(start, stop)
        if stop - start == query_count:
            yield NeighbourBatch(queries, neighbours)
        else:
            entries = slice(starts[start], starts[stop])
            batch_starts = starts[start : stop + 1] - starts[start]
            yield NeighbourBatch(queries, select_neighbours(neighbours, entries, batch_starts, queries))
        start = stop


def select_neighbours(
    neighbours: Neighbours, entries: Ints | slice, starts: Ints, queries: slice = slice(None)
) -> Neighbours:
    """Return the `entries` of `neighbours`. `starts` assigns them to the selected `queries`."""
    return replace(
        neighbours,
        starts=starts,
        rows=neighbours.rows[entries],
        distances=neighbours.distances[entries],
        shares=neighbours.shares[entries],
        beyond=neighbours.beyond[queries],
        means={slot: values[entries] for slot, values in neighbours.means.items()},
    )
