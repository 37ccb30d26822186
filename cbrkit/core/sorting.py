"""Sorting routines for compiled kernels."""

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel

MAX_RANK_SORT_SIZE = 160  # up to this size, a rank sort is faster, because it has no unpredictable branches


@compile_inline
def sort_range(keys: Floats, items: Ints, start: int, stop: int) -> None:
    """Shell sort keys[start:stop] in place, and permute `items` in the same way."""
    gap = 1
    while gap * 6 < stop - start:
        gap = gap * 9 // 4 + 2
    while True:
        for index in range(start + gap, stop):
            key = keys[index]
            item = items[index]
            while index - gap >= start and keys[index - gap] > key:
                keys[index] = keys[index - gap]
                items[index] = items[index - gap]
                index -= gap
            keys[index] = key
            items[index] = item
        if gap == 1:
            break
        gap = (gap - 2) * 4 // 9 + 1 if gap > 4 else 1


@compile_kernel
def sort_by_distance(starts: Ints, points: Ints, distances: Floats, scratch: Floats) -> None:
    """Sort each query's points by distance. `scratch` has the shape (2, MAX_RANK_SORT_SIZE)."""
    for query_index in range(len(starts) - 1):
        start = np.uint64(starts[query_index])
        count = np.uint64(starts[query_index + 1] - starts[query_index])
        if count > MAX_RANK_SORT_SIZE:
            sort_range(distances, points, starts[query_index], starts[query_index + 1])
            continue
        for i in range(count):
            scratch[0, i] = distances[start + i]
            scratch[1, i] = points[start + i]
            points[start + i] = -1
        for i in range(count):
            distance = scratch[0, i]
            rank = 0
            for j in range(count):
                rank += scratch[0, j] < distance
            index = start + np.uint64(rank)
            while points[index] >= 0:
                index += np.uint64(1)
            distances[index] = distance
            points[index] = scratch[1, i]
