"""The kernels that expand sorted points into neighbours: order, ties, and each case's share of the k ranks."""

import numpy as np

from cbrkit.core import Floats, Ints, tolerance
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.core.sorting import sort_range

NEAREST, VOTERS, POOLED = range(3)  # the values of `Form`
STARTS, ROWS, POINTS, SOURCE_INDICES = range(4)  # the rows of `int_buffer`
BEYOND, DISTANCES, SHARES, SORT_KEYS = range(4)  # the rows of `float_buffer`

add_tolerance = compile_inline(tolerance.reach)


@compile_kernel
def resolve_ties(
    starts: Ints,
    points: Ints,
    distances: Floats,
    case_counts: Ints,
    first_rows: Ints,
    next_rows: Ints,
    deleted_at: Ints,
    deletion_count: int,
    sequence_numbers: Ints,
    left_out: Ints,
    k: int,
    max_distance: float,
    form: int,
    int_buffer: Ints,
    float_buffer: Floats,
) -> tuple[int, bool]:
    """List each query's cases from its sorted points. `left_out` has a (row, point) per query, or is empty.

    `int_buffer` receives each query's start, and each case's row and point. `float_buffer` receives each query's
    next distance, and each case's distance and share. Return the number of entries (-1 if they did not fit), and
    whether any entry represents several cases.
    """
    int_buffer[STARTS, 0] = entry_count = 0
    is_pooled = False
    distance_limit = add_tolerance(max_distance)
    for query_index in range(len(starts) - 1):
        index = starts[query_index]
        stop = starts[query_index + 1]
        ranked_count = 0
        skipped_row, skipped_point = (left_out[query_index, 0], left_out[query_index, 1]) if len(left_out) else (-1, -1)
        float_buffer[BEYOND, query_index] = np.inf
        while index < stop and ranked_count <= k and distances[np.uint64(index)] <= distance_limit:
            distance = distances[np.uint64(index)]
            point = points[np.uint64(index)]
            end = index + 1
            tie_limit = min(add_tolerance(distance), distance_limit)
            free_ranks = k - ranked_count
            tie_start = entry_count
            tied_count = case_counts[np.uint32(point)] - (point == skipped_point)
            while end < stop and distances[np.uint64(end)] <= tie_limit:
                tied_count += case_counts[np.uint32(points[np.uint64(end)])] - (points[np.uint64(end)] == skipped_point)
                end += 1
            if tied_count > free_ranks:
                float_buffer[BEYOND, query_index] = distance
                if not free_ranks:
                    break
            share = free_ranks / tied_count if tied_count > free_ranks and form != NEAREST else 1.0
            for source in range(np.uint64(index), np.uint64(end)):
                point = points[source]
                group_size = case_counts[np.uint32(point)]
                count = group_size - (point == skipped_point)
                row_limit = free_ranks if form == NEAREST else 1
                remaining_count = count if form == VOTERS else min(count, row_limit)
                if entry_count + remaining_count > int_buffer.shape[1]:
                    return -1, False
                row = first_rows[np.uint32(point)]
                is_pooled = is_pooled | (form == POOLED and count > 1)
                while remaining_count > 0:
                    if (deletion_count == 0 or deleted_at[np.uint32(row)] >= deletion_count) and row != skipped_row:
                        entry = np.uint64(entry_count)
                        int_buffer[ROWS, entry] = row
                        int_buffer[POINTS, entry] = point
                        float_buffer[DISTANCES, entry] = distances[source]
                        float_buffer[SHARES, entry] = share * count if form == POOLED else share
                        entry_count += 1
                        remaining_count -= 1
                    if remaining_count:
                        row = next_rows[np.uint32(row)]
            if end - index > 1:  # order tied cases by sequence number
                sort_keys = float_buffer[SORT_KEYS]
                source_indices = int_buffer[SOURCE_INDICES]
                for tied_entry in range(tie_start, entry_count):
                    sort_keys[tied_entry] = sequence_numbers[int_buffer[ROWS, tied_entry]]
                    source_indices[tied_entry] = tied_entry
                sort_range(sort_keys, source_indices, tie_start, entry_count)
                for field in range(1, 3):  # ROWS and DISTANCES, then POINTS and SHARES
                    _permute_range(int_buffer[field], source_indices, sort_keys, tie_start, entry_count)
                    _permute_range(float_buffer[field], source_indices, sort_keys, tie_start, entry_count)
                if form == NEAREST:
                    entry_count = min(entry_count, tie_start + free_ranks)
            index = end
            ranked_count += tied_count
        int_buffer[STARTS, query_index + 1] = entry_count
    return entry_count, is_pooled


@compile_inline
def _permute_range(values: Floats, source_indices: Ints, scratch: Floats, start: int, stop: int) -> None:
    for index in range(np.uint64(start), np.uint64(stop)):
        scratch[index] = values[np.uint64(source_indices[index])]
    for index in range(np.uint64(start), np.uint64(stop)):
        values[index] = scratch[index]


@compile_kernel
def compute_group_means(
    points: Ints,
    rows: Ints,
    left_out: Ints,
    case_counts: Ints,
    first_rows: Ints,
    next_rows: Ints,
    deleted_at: Ints,
    deletion_count: int,
    cells: Floats,
    slot: int,
    sums: Floats,
    means: Floats,
) -> None:
    """Compute the mean of column `slot` over each point's eligible cases, excluding the entry's `left_out` row.

    `sums` caches each point's sum and sum of absolute values; the latter is 0 until it is computed.
    """
    for entry in range(len(points)):
        point = points[entry]
        skipped_row = left_out[entry] if len(left_out) else -1
        count = case_counts[point] - (skipped_row >= 0)
        if count == 1:
            means[entry] = cells[rows[entry], slot]
            continue
        skipped_value = cells[skipped_row, slot] if skipped_row >= 0 else 0.0
        # Subtracting a value that dominates the total would leave only rounding error, so the rest is summed again.
        must_recompute = sums[point, 1] == 0 or abs(skipped_value) > 0.999 * sums[point, 1]
        total = 0.0
        absolute_sum = 1e-300
        row = first_rows[point] if must_recompute else -1
        while row >= 0:
            if deleted_at[row] >= deletion_count and row != skipped_row:
                total = total + cells[row, slot]
                absolute_sum += abs(cells[row, slot])
            row = next_rows[row]
        if must_recompute:
            sums[point, 0] = total + skipped_value
            sums[point, 1] = absolute_sum + abs(skipped_value)
        means[entry] = (total if must_recompute else sums[point, 0] - skipped_value) / count
