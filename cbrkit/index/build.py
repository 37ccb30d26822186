"""The kernels that build a tree: they group duplicate rows, and partition the points into compact leaves."""

import math

import numpy as np

from cbrkit.core import Bools, Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.index.simd import LANES, Scalar, prefetch
from cbrkit.similarity.formulas import elementwise_max, elementwise_min

SPLIT_SAMPLE_SIZE = 48  # points sampled to choose a split
MAX_ALIGNED_SPLIT_SIZE = 16 * LANES  # smaller ranges split at a multiple of LANES, which fills the leaves
SOURCE, CENTRE, EXTENT, IS_MEASURED = range(4)  # the rows of `transform`, which has a column per dimension
MISSING_SORT_KEY = -2.0  # below all normalized coordinates


@compile_kernel
def group_duplicates(
    cell_bits: Ints, slots: Ints, is_solved: Bools, rows: Ints, hash_table: Ints, next_rows: Ints, group_sizes: Ints
) -> None:
    """Link the rows that are equal in `slots`, in the order of `rows`. Each group's size is stored at its first row.

    `hash_table` is filled with -1 and its size is a power of two. An entry is a row, with further hash bits in the
    unused high bits, which avoids most comparisons with colliding rows.
    """
    for row in rows:
        row_hash = np.uint64(0)
        for j in range(len(slots)):
            row_hash = (row_hash ^ np.uint64(cell_bits[row, slots[j]])) * np.uint64(0x9E3779B97F4A7C15)
            row_hash ^= row_hash >> np.uint64(32)
        next_rows[row] = row_hash * np.uint64(0x9E3779B97F4A7C15) >> np.uint64(33)
    row_mask = 1
    bucket_mask = len(hash_table) - 1
    while row_mask < len(next_rows):
        row_mask = 2 * row_mask + 1
    for position in range(len(rows) - 1, -1, -1):
        prefetch(hash_table, next_rows[rows[elementwise_max(position - 16, 0)]] & bucket_mask)
        row = rows[position]
        duplicate = -1
        bucket = next_rows[row] & bucket_mask
        tag = next_rows[row] * 0x9E3779B1 & 0x7FFFFFFF & ~row_mask
        while hash_table[bucket] >= 0:
            other_row = hash_table[bucket] & row_mask
            if hash_table[bucket] - other_row == tag:
                is_duplicate = is_solved[other_row] == is_solved[row]
                for j in range(len(slots)):
                    is_duplicate &= cell_bits[other_row, slots[j]] == cell_bits[row, slots[j]]
                if is_duplicate:
                    duplicate = other_row
                    break
            bucket = (bucket + 1) & bucket_mask
        next_rows[row] = duplicate
        group_sizes[row] = 1
        hash_table[bucket] = tag | row
        if duplicate >= 0:
            group_sizes[row] = group_sizes[duplicate] + 1
            group_sizes[duplicate] = 0


@compile_kernel
def map_rows_to_points(first_rows: Ints, next_rows: Ints, point_by_row: Ints) -> None:
    """Fill `point_by_row` with the point of each row's duplicate group."""
    for point in range(len(first_rows)):
        row = first_rows[point]
        while row >= 0:
            point_by_row[row] = point
            row = next_rows[row]


@compile_kernel
def append_points(
    values: Floats,
    transform: Floats,
    cells: Floats,
    solution_start: int,
    solution_stop: int,
    leaves: Floats,
    first_rows: Ints,
    start_row: int,
    point_offset: int,
) -> tuple[float, bool, int]:
    """Write the points of new rows, from `start_row` on, into the append buffer.

    Return the largest absolute coordinate that is not a code, whether any is missing, and the last row without a
    solution (or -1).
    """
    max_coordinate = 0.0
    has_missing = False
    last_unsolved_row = -1
    for index in range(len(values)):
        point = start_row + index + point_offset
        first_rows[point] = start_row + index
        for dim in range(transform.shape[1]):
            value = (values[index, int(transform[SOURCE, dim])] - transform[CENTRE, dim]) / transform[EXTENT, dim]
            leaves[point // LANES, dim, point % LANES] = value
            max_coordinate = elementwise_max(abs(value) * transform[IS_MEASURED, dim], max_coordinate)
            has_missing |= math.isnan(value)
        for slot in range(solution_start, solution_stop):
            last_unsolved_row = start_row + index if math.isnan(cells[index, slot]) else last_unsolved_row
    return max_coordinate, has_missing, last_unsolved_row


@compile_inline
def _get_sort_key(points: Floats, index: int, dim: int) -> Scalar:
    return elementwise_max(points[np.uint64(index), np.uint64(dim)], np.float32(MISSING_SORT_KEY))


@compile_inline
def _partition_points(points: Floats, rows: Ints, start: int, stop: int, dim: int, pivot: float) -> int:
    """Move the points at or below `pivot` to the front, and return the index of the first other point."""
    while True:
        while start < stop and _get_sort_key(points, start, dim) <= pivot:
            start += 1
        while start < stop and _get_sort_key(points, stop - 1, dim) > pivot:
            stop -= 1
        if start >= stop:
            return start
        left = np.uint64(start)
        right = np.uint64(stop - 1)
        rows[left], rows[right] = rows[right], rows[left]
        for j in range(np.uint64(points.shape[1])):
            points[left, j], points[right, j] = points[right, j], points[left, j]


@compile_inline
def _choose_pivot(points: Floats, start: int, stop: int, step: int, dim: int) -> float:
    """Return a pivot with sampled points on both sides, or NaN if they are all equal."""
    total = 0.0
    count = 0
    low = np.inf
    high = -np.inf
    for index in range(start, stop, step):
        key = np.float64(_get_sort_key(points, index, dim))
        total = total + key
        count += 1
        low = elementwise_min(low, key)
        high = elementwise_max(high, key)
    if low == high:
        return np.nan
    return total / count if low <= total / count < high else low


@compile_kernel
def split_points(points: Floats, rows: Ints, slopes: Floats, caps: Floats, spread: Floats, splits: Ints) -> int:
    """Reorder `points` and `rows` by recursively splitting ranges at the mean of their widest dimension.

    A gap in a dimension counts as min(gap · slope, cap). On entry splits[0] is the full range as (start, _, stop);
    on return `splits` has (start, middle, stop) for each split. Return the number of splits.
    """
    split_count = 0
    range_count = 1
    while split_count < range_count:
        start = splits[split_count, 0] + 0
        stop = splits[split_count, 2] + 0
        step = elementwise_max((stop - start) // SPLIT_SAMPLE_SIZE, 1)
        half = (stop - start) // 2
        for j in range(len(spread)):
            spread[j] = 0
        for index in range(start, stop - half, elementwise_max(step // 2, 1)):
            for j in range(len(spread)):
                gap = elementwise_min(
                    abs(_get_sort_key(points, index, j) - _get_sort_key(points, index + half, j)) * slopes[j], caps[j]
                )
                spread[j] += gap * gap
        dim = 0
        for j in range(len(spread)):
            dim = j if spread[j] > spread[dim] else dim

        low = start
        high = stop
        middle = start + (half + LANES - 1) // LANES * LANES
        while True:  # partition once, then repeat until the boundary is at `middle`
            pivot = _choose_pivot(points, low, high, elementwise_max((high - low) // SPLIT_SAMPLE_SIZE, 1), dim)
            if math.isnan(pivot):
                pivot = _choose_pivot(points, low, high, 1, dim)
            if math.isnan(pivot):
                break
            boundary = _partition_points(points, rows, low, high, dim, pivot)
            if high - low == stop - start:
                is_categorical = slopes[dim] > 1e20
                if stop - start > MAX_ALIGNED_SPLIT_SIZE or (is_categorical and stop - start > 2 * LANES):
                    middle = boundary
                    break
                leaf_count = (boundary - start + LANES // 2) // LANES
                middle = start + LANES * elementwise_min(elementwise_max(leaf_count, 1), (stop - start - 1) // LANES)
            if boundary == middle:
                break
            low, high = (boundary, high) if boundary < middle else (low, boundary)

        splits[split_count, 1] = middle
        split_count += 1
        for low, high in ((start, middle), (middle, stop)):
            if high - low > LANES:
                splits[range_count, 0] = low
                splits[range_count, 2] = high
                range_count += 1
    return split_count
