"""The sets of a tree's points, stored as lists of items and as a bitmap of items and points."""

from collections.abc import Sequence

import numpy as np

from cbrkit.cases import Table
from cbrkit.cases.set_items import RaggedArray
from cbrkit.core import Floats, Ints, Objects
from cbrkit.core.arrays import ensure_capacity
from cbrkit.core.jit import compile_kernel
from cbrkit.index.axes.set_axis import SetAxis
from cbrkit.index.sets.bounds import (
    LAYOUT_DTYPE,
    LOOKUP_SIZE,
    MAX_NEAREST_ITEMS,
    SET_QUERY_SIZE,
    SIZE_CLASS_COUNT,
    SetInputs,
    get_bitmap_row,
)
from cbrkit.index.simd import LANES
from cbrkit.similarity.kernels.set_similarity import SCRATCH_ROW_COUNT

DEDICATED_ROWS_PER_ITEM = 64  # times the mean set size: the number of items that have a bitmap row of their own


class SetBitmapIndex:
    """Word `leaf` of a bitmap row has a bit for each lane whose set has the row's item, or is in its size class.

    Row 0 is empty, and the points in the append buffer have no bits.
    The n-th set of point p is item list p · len(axes) + n.
    """

    def __init__(self, axes: Sequence[SetAxis], table: Table, first_rows: Ints) -> None:
        self.axes = axes
        self.set_index_by_slot = {axis.slot: index for index, axis in enumerate(axes)}
        self._item_lists = np.zeros(1, np.int64), np.empty(0, np.int32)  # replaced as a pair, for concurrent readers
        self._list_count = 0
        self._max_set_size = 0
        sizes = self.append_points(table, first_rows)

        self._layouts = np.zeros(len(axes), LAYOUT_DTYPE)
        row_count = 1
        for layout, axis, axis_sizes in zip(self._layouts, axes, sizes.T, strict=True):
            present_sizes = axis_sizes[axis_sizes >= 0]
            mean_size = present_sizes.sum() / max(len(present_sizes), 1)
            item_count = len(axis.comparer.item_vocabulary.items)
            dedicated_row_count = 1 << int(DEDICATED_ROWS_PER_ITEM * max(mean_size, 1)).bit_length()
            lows, highs = _compute_size_classes(present_sizes)
            layout["item_count"] = item_count
            layout["dedicated_row_count"] = dedicated_row_count
            layout["first_row"] = row_count
            layout["max_repeats"] = 1
            layout["class_count"] = len(lows)
            layout["first_class_row"] = row_count + min(item_count, 2 * dedicated_row_count)
            layout["lows"][: len(lows)] = lows
            layout["highs"][: len(lows)] = highs
            row_count = int(layout["first_class_row"]) + len(lows)
        self._bitmaps = np.zeros((row_count, len(first_rows) // LANES + LANES), np.uint32)
        _fill_bitmaps(self._layouts, sizes, *self._item_lists, self._bitmaps)

    def append_points(self, table: Table, first_rows: Ints) -> Ints:
        """Append the item lists of new points, and return their (points, axes) sizes, with -1 for a missing set."""
        cells = table.cells[first_rows[:, None], [axis.slot for axis in self.axes]]
        codes = np.where(np.isnan(cells) | (first_rows[:, None] < 0), -1, cells).astype(np.int64)
        sizes = np.full(cells.shape, -1)
        stored_sets = [axis.get_stored_sets(table) for axis in self.axes]
        for axis_sizes, axis_codes, axis_sets in zip(sizes.T, codes.T, stored_sets, strict=True):
            present_codes = axis_codes[axis_codes >= 0]
            axis_sizes[axis_codes >= 0] = axis_sets.starts[present_codes + 1] - axis_sets.starts[present_codes]

        starts, items = self._item_lists
        first_list = self._list_count
        list_count = first_list + sizes.size
        starts = ensure_capacity(starts, list_count + 1)
        starts[first_list + 1 : list_count + 1] = starts[first_list] + np.cumsum(np.maximum(sizes, 0))
        items = ensure_capacity(items, starts[list_count])
        for index, axis_sets in enumerate(stored_sets):
            _copy_items(codes[:, index].copy(), *axis_sets, starts, first_list + index, len(stored_sets), items)
        self._max_set_size = max(self._max_set_size, int(sizes.max(initial=0)))
        self._item_lists = starts, items
        self._list_count = list_count
        return sizes

    def create_kernel_inputs(self, query_lists: RaggedArray) -> SetInputs:
        """Return the `sets` argument of the kernels, with scratch memory sized for `query_lists`."""
        max_query_size = int(np.diff(query_lists.starts).max(initial=0))
        set_queries = np.empty((len(self.axes), SET_QUERY_SIZE), np.float32)
        lookups = np.empty((len(self.axes), max_query_size * MAX_NEAREST_ITEMS + 1, LOOKUP_SIZE), np.int64)
        scratch = np.empty((SCRATCH_ROW_COUNT, max(max_query_size, self._max_set_size) + 1))
        return self._layouts, self._bitmaps, *self._item_lists, tuple(query_lists), set_queries, lookups, scratch


def _compute_size_classes(sizes: Ints) -> tuple[Floats, Floats]:
    """Return the minimum and maximum size of each class: one class per size if there are few, else quantiles."""
    distinct_sizes = np.unique(sizes)
    if len(distinct_sizes) <= SIZE_CLASS_COUNT:
        return distinct_sizes, distinct_sizes
    lows = np.unique(np.quantile(sizes, np.arange(SIZE_CLASS_COUNT) / SIZE_CLASS_COUNT, method="lower"))
    return lows, np.append(lows[1:] - 1, distinct_sizes[-1:])


@compile_kernel
def _copy_items(
    codes: Ints, source_starts: Ints, source_items: Ints, starts: Ints, first_list: int, stride: int, items: Ints
) -> None:
    """Copy the items of the set codes[i] to list first_list + i · stride."""
    for index in range(len(codes)):
        start = starts[first_list + index * stride]
        for offset in range(starts[first_list + index * stride + 1] - start):
            items[start + offset] = source_items[source_starts[codes[index]] + offset]


@compile_kernel
def _fill_bitmaps(layouts: Objects, sizes: Ints, starts: Ints, items: Ints, bitmaps: Ints) -> None:
    """Set the bits of all points, and update each layout's `max_repeats`."""
    for point in range(len(sizes)):
        leaf = point // LANES
        bit = 1 << point % LANES
        for set_index in range(len(layouts)):
            layout = layouts[set_index]
            start = starts[point * len(layouts) + set_index]
            repeat_count = 0
            for index in range(start, start + sizes[point, set_index]):
                bitmaps[get_bitmap_row(layout, items[index]), leaf] |= bit
                repeat_count = repeat_count + 1 if index > start and items[index] == items[index - 1] else 1
                layout.max_repeats = max(layout.max_repeats, repeat_count)
            for size_class in range(layout.class_count):
                if layout.lows[size_class] <= sizes[point, set_index] <= layout.highs[size_class]:
                    bitmaps[layout.first_class_row + size_class, leaf] |= bit
