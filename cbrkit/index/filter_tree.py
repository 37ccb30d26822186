"""A tree that also has the coordinates and the bounding boxes of the attributes that a relative filter bounds."""

from collections.abc import Sequence

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.cases.filters.bounds import QueryBounds, compute_range_coordinates
from cbrkit.cases.places import get_unit_vectors
from cbrkit.core import Floats, Ints, Lock
from cbrkit.core.arrays import ensure_capacity
from cbrkit.index.axes.base import Axis
from cbrkit.index.build import split_points
from cbrkit.index.filter_layout import FilterLayout
from cbrkit.index.filter_masks import CENTRE, HIGH_LIMIT, LOW_LIMIT, SQUARED_RADIUS, FilterInputs
from cbrkit.index.lookup_tables import LookupCache
from cbrkit.index.simd import LANES
from cbrkit.index.tree import BoundingBoxTree
from cbrkit.index.tree_layout import build_nodes, get_leaf_starts, pack_leaves

FLOAT32_MARGIN = 2.0**-20  # relative to the largest coordinate; it covers the rounding of a squared distance
FLOAT64_MARGIN = 1e-12


class FilterTree(BoundingBoxTree):
    """A range's coordinate is a rank, which float32 holds exactly, so that `<` and `<=` prune differently.

    The i-th distinct value at build time has the rank 2i + 1, and an appended value between two has the even rank.
    """

    filter_leaves: Floats
    filter_boxes: Floats

    def __init__(
        self,
        axes: Sequence[Axis],
        weights: Sequence[float],
        cases: CaseBase,
        lookup_cache: LookupCache,
        layout: FilterLayout,
    ) -> None:
        self._layout = layout
        self._distinct_values: dict[int, Floats] = {}
        self._origins: dict[int, Floats] = {}
        """By slot, a vector among the places. Subtracting it preserves the precision of float32 within a region."""
        self._coordinates = self._compute_filter_coordinates(cases.table)
        self._filter_row_count = len(cases.table)
        self._filter_lock = Lock()
        super().__init__(axes, weights, cases, lookup_cache, layout.slots)
        del self._coordinates

    def encode_bounds(self, bounds: QueryBounds, query_count: int) -> Floats:
        """Return the limits of each query and dimension, as `FilterInputs` has them."""
        limits = np.empty((query_count, len(bounds.ranges) + 3 * len(bounds.balls), 2), np.float32)
        for dim, (attribute, low, high) in enumerate(bounds.ranges):
            is_unbounded = (low == -np.inf) & (high == np.inf)
            limits[:, dim, LOW_LIMIT] = np.where(is_unbounded, -np.inf, self._to_ranks(attribute.slot, low))
            limits[:, dim, HIGH_LIMIT] = self._to_ranks(attribute.slot, high)
        for index, (attribute, centres, radii) in enumerate(bounds.balls):
            first_dim = len(bounds.ranges) + 3 * index
            ball_limits = limits[:, first_dim : first_dim + 3]
            centres = centres - self._origins[attribute.slot]
            radii = radii + FLOAT32_MARGIN * (np.abs(centres).sum(axis=1) + np.abs(radii)) + FLOAT64_MARGIN
            ball_limits[:, :, CENTRE] = centres
            ball_limits[:, 0, SQUARED_RADIUS] = radii * np.abs(radii)  # a negative radius admits nothing
        return limits

    def create_kernel_inputs(self, limits: Floats) -> FilterInputs:
        return self.filter_leaves, self.filter_boxes, limits, len(self._layout.range_slots)

    def append_rows(self, cases: CaseBase, stop: int) -> None:
        with self._filter_lock:
            start = self._filter_row_count
            if start < stop:
                points = np.arange(start, stop) + self.point_offset
                leaves = ensure_capacity(self.filter_leaves, int(points[-1]) // LANES + 1)
                new_rows = cases.table.take(slice(start, stop))
                leaves[points // LANES, :, points % LANES] = self._compute_filter_coordinates(new_rows)
                self.filter_leaves, self._filter_row_count = leaves, stop
        super().append_rows(cases, stop)

    def _compute_filter_coordinates(self, table: Table) -> Floats:
        """Return the (rows, dimensions) coordinates. The first call fixes the ranks and the origins."""
        attributes = table.schema.attributes
        columns = []
        for slot in self._layout.range_slots:
            values = compute_range_coordinates(table.column(attributes[slot]))
            if slot not in self._distinct_values:
                self._distinct_values[slot] = np.append(np.unique(values[~np.isnan(values)]), np.nan)
            columns.append(self._to_ranks(slot, values))
        for slot in self._layout.ball_slots:
            vectors = get_unit_vectors(table.column(attributes[slot]))
            if slot not in self._origins:
                self._origins[slot] = np.nan_to_num(vectors[np.isnan(vectors[:, 0]).argmin()])
            columns.append(vectors - self._origins[slot])
        return np.column_stack(columns or [np.zeros(len(table))]).astype(np.float32)

    def _to_ranks(self, slot: int, values: Floats) -> Floats:
        distinct_values = self._distinct_values[slot]
        indices = distinct_values.searchsorted(values)
        return np.where(np.isnan(values), np.nan, 2 * indices + (distinct_values[indices] == values))

    def _split_points(
        self, points: Floats, point_rows: Ints, weights: Sequence[float], axis_slopes: Sequence[float]
    ) -> Ints:
        order, cell_splits = self._split_into_cells(self._coordinates[point_rows])
        points[:], point_rows[:] = points[order], point_rows[order]
        cell_starts = get_leaf_starts(cell_splits, len(points)).tolist()
        all_splits = [cell_splits]
        for start, stop in zip(cell_starts, [*cell_starts[1:], len(points)], strict=False):
            if stop - start > LANES:
                splits = super()._split_points(points[start:stop], point_rows[start:stop], weights, axis_slopes)
                all_splits.append(splits + start)
        splits = np.concatenate(all_splits)
        leaf_starts = get_leaf_starts(splits, len(points))
        self.filter_leaves, _ = pack_leaves(
            np.empty(0, np.float32), self._coordinates[point_rows], point_rows, leaf_starts
        )
        self.filter_boxes = build_nodes(self.filter_leaves[: len(leaf_starts)], leaf_starts, splits).boxes
        return splits

    def _split_into_cells(self, coordinates: Floats) -> tuple[Ints, Ints]:
        """Return the order of the points, and the splits of the ranges that exceed the layout's cell size."""
        layout, point_count = self._layout, len(coordinates)
        order = np.arange(point_count, dtype=np.int32)
        if point_count <= layout.cell_size or not layout.widths:
            return order, np.empty((0, 3), np.int32)
        range_count = len(layout.range_slots)
        rank_extents = [2 * len(self._distinct_values[slot]) for slot in layout.range_slots]
        widths = [*np.multiply(rank_extents, layout.widths[:range_count]), *np.repeat(layout.widths[range_count:], 3)]
        scaled = ((coordinates - np.fmin.reduce(coordinates)) / widths).astype(np.float32)
        slopes, caps, spread = np.repeat(np.array([[1], [np.inf], [0]], np.float32), len(widths), axis=1)
        splits = np.empty((point_count, 3), np.int32)
        splits[0] = 0, 0, point_count
        splits = splits[: split_points(scaled, order, slopes, caps, spread, splits)]
        return order, splits[splits[:, 2] - splits[:, 0] > layout.cell_size]
