"""A tree over one revision of the cases, with an unsorted append buffer for the rows added since."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.core import Bools, Floats, Ints, Lock
from cbrkit.core.arrays import ensure_capacity
from cbrkit.index.axes.base import Axis
from cbrkit.index.axes.set_axis import SetAxis
from cbrkit.index.build import SOURCE, append_points, group_duplicates, map_rows_to_points, split_points
from cbrkit.index.lookup_tables import LookupCache
from cbrkit.index.sets.bitmap import SetBitmapIndex
from cbrkit.index.simd import LANES
from cbrkit.index.tree_layout import BLOCK_CELLS, build_nodes, compute_child_masks, get_leaf_starts, pack_leaves

MIN_EXTENT = 1e-100  # that of a constant column
MAX_APPENDED_COORDINATE = 1e4  # in extents; a larger one requires a rebuild
CENTRE_SAMPLE_SIZE = 255


class RebuildRequiredError(Exception):
    """A new case cannot be represented in the tree's coordinates."""


class BoundingBoxTree:
    """Point p is lane p % 32 of leaf p // 32. It represents a group of duplicate cases, linked in tie order.

    Duplicates are equal in the indexed attributes, in `filtered_slots` and in their categorical solution.
    """

    dimensions: dict[int, range]
    """The dimensions of each indexed slot."""
    centre: Floats
    extent: Floats
    """A dimension's coordinates are stored as (coordinate - centre) / extent."""
    max_coordinate: float
    """An upper bound on the absolute stored coordinates that are not codes."""
    scored_cells: Floats | None
    """A copy of the cells with coordinates in place of values, if some axis is scored on its coordinates."""
    first_rows: Ints
    """The first row of each point's group, or -1 for a leaf's padding."""
    next_rows: Ints
    """The next row in each row's group, or -1."""
    buffer_start: int
    """The first point of the append buffer."""
    point_offset: int
    """The point of an appended row, minus the row."""
    row_count: int
    """The number of storage rows that the tree and its append buffer cover."""
    last_unsolved_row: int
    """The last appended row without a solution, or -1."""
    point_deleted_at: Ints
    """For each point, the index in the deletion log of its last case. Empty until a case is deleted."""

    def __init__(
        self,
        axes: Sequence[Axis],
        weights: Sequence[float],
        cases: CaseBase,
        lookup_cache: LookupCache,
        filtered_slots: Sequence[int] = (),
    ) -> None:
        self.axes = {axis.slot: axis for axis in axes}
        self.slots = tuple(self.axes)
        self.storage = cases.storage
        self.row_count = self.initial_row_count = len(cases.table.cells)
        self.initial_deletion_count = cases.deletion_count
        self.last_unsolved_row = -1
        self.point_deleted_at = np.empty(0, np.int32)
        self._solution_start = len(cases.schema.problem)
        self._solution_stop = self._solution_start + len(cases.schema.solution)
        self._derived_axes = [axis for axis in axes if not axis.has_cell_coordinates]
        self._lock = Lock()

        is_solved = cases.solved()
        point_rows, group_sizes = self._group_duplicates(cases, is_solved, filtered_slots)
        derived = self._compute_derived_coordinates(cases.table)
        self._fit_coordinates(cases, derived, point_rows)
        self.scored_cells = None
        if not all(axis.is_scored_on_cells for axis in self._derived_axes):
            self.scored_cells = self._compute_scored_cells(cases.table.cells, derived)
        buffer, points = self._create_points(cases.table.cells, derived, point_rows)
        del derived  # lowers the peak memory of the build

        slopes = [axis.estimate_slope(cases, lookup_cache) for axis in axes]
        splits = self._split_points(points, point_rows, weights, slopes)
        leaf_starts = get_leaf_starts(splits, len(point_rows))
        self.buffer_start = len(leaf_starts) * LANES
        self.point_offset = self.buffer_start - self.initial_row_count
        self.leaves, self.first_rows = pack_leaves(buffer, points, point_rows, leaf_starts)
        self.initial_case_counts, self.initial_solved_counts = self._count_cases(group_sizes, is_solved)

        nodes = build_nodes(self.leaves[: len(leaf_starts)], leaf_starts, splits)
        self.boxes, self.first_children, self._levels, self.missing_dimensions = nodes
        self.height = len(self._levels)
        self.child_masks = self.compute_child_masks(self.initial_case_counts)
        self.set_index = None
        if set_axes := [axis for axis in axes if isinstance(axis, SetAxis)]:
            self.set_index = SetBitmapIndex(set_axes, cases.table, self.first_rows[: self.buffer_start])

    def compute_child_masks(self, case_counts: Ints) -> Ints:
        return compute_child_masks(self._levels, case_counts[: self.buffer_start])

    def find_point(self, row: int) -> int:
        return self._point_by_row.item(row) if row < self.initial_row_count else row + self.point_offset

    def find_points(self, rows: Ints) -> Ints:
        tree_points = self._point_by_row[np.minimum(rows, self.initial_row_count)]
        return np.where(rows < self.initial_row_count, tree_points, rows + self.point_offset)

    def append_rows(self, cases: CaseBase, stop: int) -> None:
        """Append the rows of a later revision up to `stop`, one point each. Earlier revisions never read them."""
        with self._lock:
            start = self.row_count
            if start >= stop:
                return
            point_stop = stop + self.point_offset
            if point_stop > len(self.leaves) * LANES:
                self.leaves = ensure_capacity(self.leaves, point_stop // LANES + 1)
                self.first_rows = ensure_capacity(self.first_rows, len(self.leaves) * LANES)
            values = cells = cases.table.cells[start:stop]
            if self._derived_axes:
                values = self._append_derived_coordinates(cases.table.take(slice(start, stop)))
            max_coordinate, has_missing, last_unsolved_row = append_points(
                values,
                self._transform,
                cells,
                self._solution_start,
                self._solution_stop,
                self.leaves,
                self.first_rows,
                start,
                self.point_offset,
            )
            self.last_unsolved_row = max(last_unsolved_row, self.last_unsolved_row)
            if max_coordinate > self.max_coordinate:
                if max_coordinate > MAX_APPENDED_COORDINATE:
                    raise RebuildRequiredError
                self.max_coordinate = max_coordinate
            if has_missing:
                is_missing = np.isnan(values[:, self._transform[SOURCE].astype(int)]).any(axis=0)
                dimensions = np.flatnonzero(is_missing).tolist()
                if not self.missing_dimensions.issuperset(dimensions):  # query plans compare this set by identity
                    self.missing_dimensions = self.missing_dimensions.union(dimensions)
            if self.set_index:
                self.set_index.append_points(cases.table, self.first_rows[start + self.point_offset : point_stop])
            self.row_count = stop

    def _group_duplicates(self, cases: CaseBase, is_solved: Bools, filtered_slots: Sequence[int]) -> tuple[Ints, Ints]:
        """Fill `next_rows`. Return each group's first row, and the group sizes indexed by first row."""
        solution_slots = [
            attribute.slot
            for attribute in cases.schema.solution
            # A group's numbers are averaged, so it must not mix blanks with values.
            if not attribute.numeric or (np.isnan(cases.table.cells[:, attribute.slot]) & is_solved).any()
        ]
        slots = np.array([*self.axes, *filtered_slots, *solution_slots])
        hash_table = np.full(1 << (len(cases) * 3 // 2 + 1).bit_length(), -1, np.int32)
        self.next_rows = np.full(self.row_count, -1, np.int32)
        group_sizes = np.zeros(self.row_count, np.int32)
        cell_bits = cases.table.cells.view(np.int64)
        group_duplicates(cell_bits, slots, is_solved, cases.rows, hash_table, self.next_rows, group_sizes)
        return np.flatnonzero(group_sizes > 0).astype(np.int32), group_sizes

    def _fit_coordinates(self, cases: CaseBase, derived: dict[int, Floats], point_rows: Ints) -> None:
        """Assign dimensions to the slots, and choose the centre (a sample's median) and the extent of each."""
        widths = [derived[slot].shape[1] if slot in derived else 1 for slot in self.axes]
        self.dimensions = {
            slot: range(stop - width, stop)
            for slot, width, stop in zip(self.axes, widths, np.cumsum(widths), strict=True)
        }
        self._slot_by_dimension = np.repeat(list(self.axes), widths)
        self.centre = np.zeros(sum(widths))
        self.extent = np.ones(sum(widths))
        self.max_coordinate = 1.0
        sample_rows = point_rows[:: max(len(point_rows) // CENTRE_SAMPLE_SIZE, 1)]
        for slot, axis in self.axes.items():
            if axis.is_categorical or not len(point_rows):
                continue
            values = derived.get(slot, cases.table.cells[:, slot, None])
            sample = np.sort(values[sample_rows], axis=0)
            centre = np.nan_to_num(sample[(~np.isnan(sample[:, 0])).sum() // 2])
            if axis.has_cell_coordinates and axis.criterion.attribute.numeric:
                values = cases.spans[:, slot, None]
            extent = np.fmax.reduce(np.abs([np.fmin.reduce(values) - centre, np.fmax.reduce(values) - centre]), None)
            self.centre[self.dimensions[slot]] = centre
            self.extent[self.dimensions[slot]] = max(extent, MIN_EXTENT) if extent < np.inf else 1

    def _create_points(self, cells: Floats, derived: dict[int, Floats], point_rows: Ints) -> tuple[Floats, Floats]:
        """Return a buffer with capacity for the leaves, and the normalized points, which are a view of its start."""
        point_count = len(point_rows)
        dimension_count = len(self.centre)
        buffer = np.empty((point_count + point_count // 4 + 8 * LANES) * dimension_count, np.float32)
        points = buffer[: point_count * dimension_count].reshape(point_count, dimension_count)
        block_size = BLOCK_CELLS // (cells.shape[1] + dimension_count) + 1
        for start in range(0, point_count, block_size):
            rows = point_rows[start : start + block_size]
            block = self._gather_coordinates(cells[rows], {slot: values[rows] for slot, values in derived.items()})
            block -= self.centre
            block /= self.extent
            points[start : start + block_size] = block
        return buffer, points

    def _compute_derived_coordinates(self, table: Table) -> dict[int, Floats]:
        """Return, by slot, the coordinates that differ from the cells."""
        return {
            axis.slot: axis.compute_coordinates(table.column(axis.criterion.attribute)) for axis in self._derived_axes
        }

    def _gather_coordinates(self, cells: Floats, derived: dict[int, Floats]) -> Floats:
        points = cells.take(self._slot_by_dimension, axis=1)
        for slot, coordinates in derived.items():
            points[:, self.dimensions[slot].start : self.dimensions[slot].stop] = coordinates
        return points

    def _compute_scored_cells(self, cells: Floats, derived: dict[int, Floats]) -> Floats:
        scored_cells = cells.copy()
        for slot, coordinates in derived.items():
            if not self.axes[slot].is_scored_on_cells:
                scored_cells[:, slot] = coordinates[:, 0]
        return scored_cells

    def _split_points(
        self, points: Floats, point_rows: Ints, weights: Sequence[float], axis_slopes: Sequence[float]
    ) -> Ints:
        """Reorder `points` and `point_rows` into leaves, and return the (start, middle, stop) of each split."""
        if len(points) <= LANES:
            return np.empty((0, 3), np.int32)
        widths = [len(dimensions) for dimensions in self.dimensions.values()]
        caps = np.repeat(weights, widths) / max(weights)
        slopes = np.repeat(axis_slopes, widths)
        slopes = np.where(np.isinf(slopes), 1e30, np.minimum(slopes * self.extent * caps, 1e15))
        splits = np.empty((len(points), 3), np.int32)
        splits[0] = 0, 0, len(points)
        spread = np.zeros(len(caps), np.float32)
        split_count = split_points(
            points, point_rows, slopes.astype(np.float32), caps.astype(np.float32), spread, splits
        )
        return splits[:split_count].copy()

    def _count_cases(self, group_sizes: Ints, is_solved: Bools) -> tuple[Ints, Ints]:
        """Return each point's number of cases and of solved cases: the same array if all cases are solved."""
        point_count = self.buffer_start
        first_rows = self.first_rows[:point_count]
        case_counts = np.ones(point_count + min(len(self.first_rows) - point_count, 16 * LANES), np.int32)
        case_counts[:point_count] = np.append(group_sizes, np.int32(0))[first_rows]
        if is_solved.all():
            return case_counts, case_counts
        solved_counts = case_counts.copy()
        solved_counts[:point_count] *= np.append(is_solved, False)[first_rows]
        return case_counts, solved_counts

    def _append_derived_coordinates(self, new_rows: Table) -> Floats:
        """Extend `scored_cells` with `new_rows`, and return their (rows, dimensions) coordinates."""
        derived = self._compute_derived_coordinates(new_rows)
        if any(coordinates.shape[1] > len(self.dimensions[slot]) for slot, coordinates in derived.items()):
            raise RebuildRequiredError
        if self.scored_cells is not None:
            stop = self.row_count + len(new_rows)
            self.scored_cells = ensure_capacity(self.scored_cells, stop)
            self.scored_cells[self.row_count : stop] = self._compute_scored_cells(new_rows.cells, derived)
        return self._gather_coordinates(new_rows.cells, derived)

    @cached_property
    def _point_by_row(self) -> Ints:
        point_by_row = np.full(self.initial_row_count + 1, -1, np.int32)
        map_rows_to_points(self.first_rows[: self.buffer_start], self.next_rows, point_by_row)
        return point_by_row

    @cached_property
    def _transform(self) -> Floats:
        """The `transform` argument of `append_points`."""
        sources = np.arange(len(self.centre)) if self._derived_axes else self._slot_by_dimension
        is_measured = [not self.axes[slot].is_categorical for slot in self._slot_by_dimension]
        return np.array([sources, self.centre, self.extent, is_measured])
