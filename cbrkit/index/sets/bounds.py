"""Upper bounds on set similarities. Boxes bound sets poorly, so these come from a bitmap of items and points.

A query has lookups: groups of bitmap rows, each with a weight. A point's overlap is the total weight of the groups
in which it has an item. If items are compared by equality, each query item is one lookup, and the overlap is the
size of the intersection. Otherwise each query item looks up its nearest items, weighted by their similarity above
the baseline that bounds all the others. Bit-sliced addition computes the overlaps of all points under a node at
once.
"""

import math
from typing import Any

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_inline
from cbrkit.index.lookup_tables import VALUE_COUNT
from cbrkit.index.simd import (
    ALL_LANES,
    LANES,
    Lanes,
    Scalar,
    broadcast,
    broadcast_bits,
    compare_eq,
    compare_le,
    compare_nonzero,
    enumerate_lanes,
    extract_lane,
    load_lanes,
    permute_lanes,
    prefetch,
    select_lanes,
    store_lanes,
)
from cbrkit.similarity.formulas import elementwise_max, elementwise_min
from cbrkit.similarity.kernels.set_similarity import (
    BEST_PAIR,
    BEST_PARTNER,
    ONE_TO_ONE,
    WORST_PAIR,
    combine_item_scores,
    score_empty_sets,
    score_with_equality,
    score_with_table,
)

type Term = Any
"""A record of `TERM_DTYPE`, as a kernel sees it."""
type BitmapLayout = Any
"""A record of `LAYOUT_DTYPE`, as a kernel sees it."""
type SetInputs = Any
"""The result of `SetBitmapIndex.create_kernel_inputs`, or None without set terms. Numba compiles each separately."""

SIZE_CLASS_COUNT = 6
LAYOUT_DTYPE = np.dtype(
    [
        *[(name, np.int64) for name in ("item_count", "dedicated_row_count", "first_row")],
        *[(name, np.int64) for name in ("class_count", "first_class_row", "max_repeats")],
        *[(name, np.float32, SIZE_CLASS_COUNT) for name in ("lows", "highs")],
    ]
)
"""The bitmap rows of one attribute: those of its items from `first_row`, of its size classes from `first_class_row`.

The first `dedicated_row_count` items, a power of two, have a row each, and the rest share as many rows again.
`max_repeats` is the highest number of occurrences of one item in one value.
"""

# The header of a query item's row of similarities.
MAX_NEAREST_ITEMS = 12
BASELINE, NEAREST_ITEM_COUNT, FIRST_NEAREST_ITEM = range(VALUE_COUNT + 1, VALUE_COUNT + 4)
ITEM_HEADER_SIZE = FIRST_NEAREST_ITEM + MAX_NEAREST_ITEMS

# The layout of a set query. For each size class: the upper bound for each overlap, the largest of those bounds, and
# whether the next class has the same bounds. Then the query's size, its number of lookups, the similarity that a
# weight of 1 represents, the maximum overlap, and the sum and the maximum of its items' baselines.
CLASS_MAX_BOUND = SIZE_CLASS_COUNT * LANES
EQUALS_NEXT_CLASS = SIZE_CLASS_COUNT * (LANES + 1)
QUERY_SIZE, LOOKUP_COUNT, WEIGHT_UNIT, MAX_OVERLAP, BASELINE_SUM, MAX_BASELINE, SET_QUERY_SIZE = range(
    EQUALS_NEXT_CLASS + SIZE_CLASS_COUNT, EQUALS_NEXT_CLASS + SIZE_CLASS_COUNT + 7
)
# The layout of a lookup: a bitmap row, the weight of the group that ends with it (else 0), the mask of the matches
# that carry over to the next row's group, and a mask that is set if several items share the row.
ROW, WEIGHT, CARRY_MASK, SHARED_MASK, LOOKUP_SIZE = range(5)
MAX_ITEM_WEIGHT = 8
MAX_TOTAL_WEIGHT = 28  # of a perfect match; the five-bit overlap counter saturates at 31
SATURATED_OVERLAP = 1e9


@compile_inline
def get_bitmap_row(layout: BitmapLayout, item: int) -> int:
    shared_row = layout.dedicated_row_count + (item & (layout.dedicated_row_count - 1))
    row: int = layout.first_row + elementwise_min(item, shared_row)
    return row


@compile_inline
def _get_list_slice(starts: Ints, list_index: int) -> slice:
    return slice(starts[np.uint64(list_index)], starts[np.uint64(list_index + 1)])


@compile_inline
def prefetch_sets(sets: SetInputs, later_point: int, next_point: int) -> None:
    """Prefetch the list offsets of `later_point` and the items of `next_point`."""
    if sets is not None:
        layouts, _, starts, items, _, _, _, _ = sets
        prefetch(starts, later_point * len(layouts))
        prefetch(items, starts[np.uint64(next_point * len(layouts))])


@compile_inline
def compute_set_similarity(
    sets: SetInputs, term: Term, tables: Floats, list_index: int, point: int, min_similarity: float
) -> Scalar:
    """Return the exact similarity of a point's set to a query's, or an upper bound that is below `min_similarity`."""
    if sets is None:
        return 0.0
    layouts, _, starts, items, query_lists, _, _, scratch = sets
    query_items = query_lists[1][_get_list_slice(query_lists[0], list_index)]
    case_items = items[_get_list_slice(starts, point * len(layouts) + term.table)]
    rule = term.method, term.up, term.down
    if term.has_item_table:
        return score_with_table(rule, tables, query_items, case_items, scratch, min_similarity)
    return score_with_equality(rule, query_items, case_items)


@compile_inline
def prepare_set_query(sets: SetInputs, term: Term, tables: Floats, list_index: int) -> None:
    """Fill the lookups and the set query for one list of query items."""
    layouts, bitmaps, _, _, query_lists, set_queries, all_lookups, _ = sets
    layout = layouts[term.table]
    set_query = set_queries[term.table]
    lookups = all_lookups[term.table]
    query_items = query_lists[1][_get_list_slice(query_lists[0], list_index)]
    baseline_sum = max_baseline = gain_sum = max_gain = 0.0
    for row in query_items[: len(query_items) * term.has_item_table]:
        baseline = tables[row - ITEM_HEADER_SIZE + BASELINE]
        gain = _compute_gain(tables, row, 0)
        baseline_sum += baseline
        max_baseline = elementwise_max(max_baseline, baseline)
        gain_sum += gain
        max_gain = elementwise_max(max_gain, gain)
    if term.method == WORST_PAIR and len(query_items):
        max_baseline = _compute_max_min_similarity(tables, query_items, layout.item_count)
    unit = elementwise_max(max_gain, 1e-9) / MAX_ITEM_WEIGHT if term.has_item_table else 1.0
    lookup_count = 0
    max_overlap = 0
    while unit < max_gain and gain_sum > MAX_TOTAL_WEIGHT * unit:
        unit *= 2
    # A query item counts only its best match, but every item of the case may count.
    is_additive = term.method == WORST_PAIR or (term.method == BEST_PARTNER and term.down > 0)
    for entry in query_items:
        rank = 0
        weight = _quantize_gain(tables, entry, 0, unit) if term.has_item_table else 1
        while weight:
            item = entry
            next_weight = 0
            if term.has_item_table:
                item = int(tables[entry - ITEM_HEADER_SIZE + FIRST_NEAREST_ITEM + rank])
                next_weight = _quantize_gain(tables, entry, rank + 1, unit)
            is_indexed = 0 <= item < layout.item_count
            lookups[lookup_count, ROW] = get_bitmap_row(layout, item) * bitmaps.shape[1] if is_indexed else 0
            lookups[lookup_count, WEIGHT] = weight if is_additive else weight - next_weight
            lookups[lookup_count, CARRY_MASK] = ALL_LANES if next_weight and not is_additive else 0
            is_shared = item >= layout.dedicated_row_count and layout.item_count > 2 * layout.dedicated_row_count
            lookups[lookup_count, SHARED_MASK] = ALL_LANES if is_shared else 0
            is_used = is_indexed or term.has_item_table > 0
            max_overlap += is_used * lookups[lookup_count, WEIGHT]
            lookup_count += is_used
            rank += 1
            weight = next_weight
    set_query[QUERY_SIZE] = len(query_items)
    set_query[LOOKUP_COUNT] = lookup_count
    set_query[WEIGHT_UNIT] = unit
    set_query[MAX_OVERLAP] = max_overlap
    set_query[BASELINE_SUM] = baseline_sum
    set_query[MAX_BASELINE] = max_baseline
    overlaps = elementwise_min(
        select_lanes(1 << (LANES - 1), SATURATED_OVERLAP, enumerate_lanes(0.0)), set_query[MAX_OVERLAP]
    )
    next_class_bounds = broadcast(np.nan)
    for size_class in range(layout.class_count - 1, -1, -1):
        low = broadcast(layout.lows[size_class])
        high = broadcast(layout.highs[size_class])
        upper_bounds = _compute_upper_bounds(set_query, term, layout, overlaps, low, high)
        store_lanes(set_query, size_class * LANES, upper_bounds)
        set_query[CLASS_MAX_BOUND + size_class] = extract_lane(upper_bounds, LANES - 1)
        set_query[EQUALS_NEXT_CLASS + size_class] = compare_eq(upper_bounds, next_class_bounds) == ALL_LANES
        next_class_bounds = upper_bounds


@compile_inline
def _compute_max_min_similarity(tables: Floats, rows: Ints, item_count: int) -> float:
    """Return the maximum over stored items of the minimum similarity to the query's items."""
    best = 0.0
    for item in range(item_count):
        worst = 1.0
        for row in rows:
            worst = elementwise_min(worst, tables[np.uint64(row + item)])
        best = elementwise_max(best, worst)
    return best


@compile_inline
def _compute_gain(tables: Floats, row: int, rank: int) -> float:
    """Return the similarity above the baseline of the nearest item with this `rank`."""
    header = row - ITEM_HEADER_SIZE
    if not rank < tables[header + NEAREST_ITEM_COUNT]:
        return 0.0
    gain: float = tables[row + int(tables[header + FIRST_NEAREST_ITEM + rank])] - tables[header + BASELINE]
    return gain


@compile_inline
def _quantize_gain(tables: Floats, row: int, rank: int, unit: float) -> int:
    return math.ceil(_compute_gain(tables, row, rank) / unit - 1e-9)


@compile_inline
def _compute_upper_bounds(
    set_query: Floats, term: Term, layout: BitmapLayout, overlap: Lanes, low: Lanes, high: Lanes
) -> Lanes:
    """Return the highest similarity of a set with at most this `overlap` and a size in [low, high]."""
    rule = (term.method, term.up, term.down)
    query_size = set_query[QUERY_SIZE]
    gain = overlap * set_query[WEIGHT_UNIT]
    size = elementwise_max(low, 1.0)
    if query_size == 0:
        upper_bounds = broadcast(score_empty_sets(rule, 0.0, 1.0))
    elif term.method == BEST_PAIR:
        upper_bounds = elementwise_min(gain + set_query[MAX_BASELINE], 1.0)
    elif term.method == WORST_PAIR:
        upper_bounds = elementwise_min(
            (gain * np.float32(layout.max_repeats) / size + set_query[BASELINE_SUM]) / query_size,
            set_query[MAX_BASELINE],
        )
    else:
        case_size = high if term.method == ONE_TO_ONE else size
        case_score_sum = elementwise_min(
            gain * np.float32(layout.max_repeats) + case_size * set_query[MAX_BASELINE], case_size
        )
        upper_bounds = combine_item_scores(
            rule, query_size, size, elementwise_min(gain + set_query[BASELINE_SUM], query_size), case_score_sum
        )
    return select_lanes(
        compare_le(low, 0.0), elementwise_max(upper_bounds, score_empty_sets(rule, query_size, 0.0)), upper_bounds
    )


@compile_inline
def compute_leaf_upper_bounds(sets: SetInputs, term: Term, leaf: int, sizes: Lanes) -> tuple[Lanes, int]:
    """Return an upper bound on the similarity of each set in `leaf`, and the mask of the bounds that are inexact."""
    layouts, bitmaps, starts, items, _, set_queries, all_lookups, _ = sets
    set_query = set_queries[term.table]
    lookups = all_lookups[term.table]
    words = bitmaps.reshape(bitmaps.size)
    if leaf >= bitmaps.shape[1] - LANES:  # in the append buffer
        return broadcast(1.0), ALL_LANES
    if term.has_item_table:  # some of the leaf's sets will need exact scores
        first_list = leaf * LANES * len(layouts)
        for cache_line in range(8):
            prefetch(starts, first_list + 4 * cache_line)
            prefetch(items, starts[np.uint64(first_list)] + 16 * cache_line)
    overlap = broadcast(0.0)
    match_mask = 0
    inexact_mask = ALL_LANES if term.has_item_table or not set_query[QUERY_SIZE] else 0
    for lookup_index in range(np.uint64(set_query[LOOKUP_COUNT])):
        match_mask |= int(words[np.uint64(lookups[lookup_index, ROW] + leaf)])
        if lookups[lookup_index, WEIGHT]:
            overlap = overlap + select_lanes(match_mask, np.float32(lookups[lookup_index, WEIGHT]), 0.0)
            inexact_mask |= match_mask & lookups[lookup_index, SHARED_MASK]
            match_mask &= lookups[lookup_index, CARRY_MASK]
    return _compute_upper_bounds(set_query, term, layouts[term.table], overlap, sizes, sizes), inexact_mask


@compile_inline
def _add_bit_slice(digit: Lanes, match_mask: Lanes, bit: int, carry: Lanes) -> tuple[Lanes, Lanes]:
    """A full adder: add `match_mask` to `digit` if the lowest bit of `bit` is set. Return the sum and the carry."""
    addend = match_mask & broadcast_bits(-(bit & 1))
    return digit ^ addend ^ carry, (digit & addend) | (carry & (digit ^ addend))


@compile_inline
def _narrow_to_maximum(point_mask: Lanes, overlap: Lanes, digit: Lanes, digit_value: int) -> tuple[Lanes, Lanes]:
    """In each leaf where a point of `point_mask` has `digit` set, keep only such points and add `digit_value`."""
    is_unset = select_lanes(compare_nonzero(point_mask & digit), 0.0, broadcast_bits(-1))
    return point_mask & (digit | is_unset), overlap | (broadcast_bits(digit_value) & (is_unset ^ broadcast_bits(-1)))


@compile_inline
def compute_box_upper_bounds(
    sets: SetInputs, term: Term, leaf: int, low: Lanes, high: Lanes, min_similarity: float
) -> Lanes:
    """Return an upper bound on the similarity under each child of a node, ignoring sets below `min_similarity`.

    `leaf` is the node's first leaf, or -1 if its children are nodes.
    """
    layouts, _, _, _, _, set_queries, _, _ = sets
    set_query = set_queries[term.table]
    if leaf < 0:
        return _compute_upper_bounds(set_query, term, layouts[term.table], broadcast(set_query[MAX_OVERLAP]), low, high)
    # With constant flags, the compiler removes the counter bits and carries that are always 0.
    if term.has_item_table:
        return _bound_by_overlap(sets, term, leaf, min_similarity, True, True)
    if set_query[MAX_OVERLAP] >= 8:
        return _bound_by_overlap(sets, term, leaf, min_similarity, False, True)
    return _bound_by_overlap(sets, term, leaf, min_similarity, False, False)


@compile_inline
def _bound_by_overlap(
    sets: SetInputs, term: Term, leaf: int, min_similarity: float, is_weighted: bool, has_high_bits: bool
) -> Lanes:
    """Bound each leaf by its largest overlap per size class. A lane is a leaf, and its 32 bits are the points."""
    layouts, bitmaps, _, _, _, set_queries, all_lookups, _ = sets
    layout = layouts[term.table]
    set_query = set_queries[term.table]
    lookups = all_lookups[term.table]
    zeros = broadcast(0.0)
    ones = twos = fours = eights = sixteens = overflow = match_mask = point_mask = max_bounds = zeros
    for lookup_index in range(np.uint64(set_query[LOOKUP_COUNT])):
        match_mask = match_mask | load_lanes(bitmaps, lookups[lookup_index, ROW] + leaf)
        if weight := lookups[lookup_index, WEIGHT] if is_weighted else 1:
            ones, carry = _add_bit_slice(ones, match_mask, weight, zeros)
            twos, carry = _add_bit_slice(twos, match_mask, weight >> 1, carry)
            fours, carry = _add_bit_slice(fours, match_mask, weight >> 2, carry)
            eights, carry = _add_bit_slice(eights, match_mask, weight >> 3, carry if has_high_bits else zeros)
            overflow = overflow | (sixteens & carry)
            sixteens = sixteens ^ carry
            match_mask = match_mask & broadcast_bits(lookups[lookup_index, CARRY_MASK]) if is_weighted else zeros
    ones = ones | overflow
    twos = twos | overflow
    fours = fours | overflow
    eights = eights | overflow
    sixteens = sixteens | overflow
    for unsigned_class in range(np.uint64(layout.class_count)):
        size_class = np.int64(unsigned_class)
        if set_query[CLASS_MAX_BOUND + size_class] < min_similarity:
            continue
        point_mask = point_mask | load_lanes(bitmaps, (layout.first_class_row + size_class) * bitmaps.shape[1] + leaf)
        if set_query[EQUALS_NEXT_CLASS + size_class]:
            continue
        point_mask, overlap = _narrow_to_maximum(point_mask, zeros, sixteens, 16)
        point_mask, overlap = _narrow_to_maximum(point_mask, overlap, eights, 8)
        point_mask, overlap = _narrow_to_maximum(point_mask, overlap, fours, 4)
        point_mask, overlap = _narrow_to_maximum(point_mask, overlap, twos, 2)
        _, overlap = _narrow_to_maximum(point_mask, overlap, ones, 1)
        upper_bounds = permute_lanes(load_lanes(set_query, size_class * LANES), overlap)
        max_bounds = elementwise_max(max_bounds, select_lanes(compare_nonzero(point_mask), upper_bounds, 0.0))
        point_mask = zeros
    return max_bounds
