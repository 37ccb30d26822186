"""The terms that compare a set of attributes on one tree, and the encoding of queries for those terms."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.cases.set_items import RaggedArray
from cbrkit.core import Floats, Ints, Objects
from cbrkit.index.axes.base import Axis, GapAxis, RadialAxis
from cbrkit.index.axes.set_axis import SetAxis
from cbrkit.index.axes.table_axis import TableAxis
from cbrkit.index.distance_terms import ABSOLUTE_GAP, CURVE, ITEM_SET, LOOKUP, RAMP, TERM_DTYPE, compute_curve_bin_edges
from cbrkit.index.lookup_tables import LookupCache
from cbrkit.index.traversal import compile_traversal, compute_scratch_size
from cbrkit.index.tree import BoundingBoxTree

MAX_LOOKUP_CELLS = 3 * 2**20  # per chunk of queries; the allocator reuses blocks of this size
MIN_BRUTE_FORCE_DIMENSIONS = 8
CURVE_RADIUS_FACTOR = 1.008  # slightly more than the relative width of a curve bin
NO_TABLES = np.empty(0)
NO_ITEM_LISTS = RaggedArray(np.zeros(1, np.int64), np.empty(0, np.int64))


def get_kernel_power(power: float) -> float:
    """Return the largest of 1, 2 and infinity that is at most `power`. Its power mean is a lower bound."""
    if power in (1, 2, math.inf):
        return power
    return 1.0 if power < 2 else 2.0


@dataclass(eq=False, slots=True)
class EncodedQueries:
    """Queries as the kernels read them. `factors` and `max_distances` have a row per query, or one row for all."""

    tables: Floats
    queries: Floats
    factors: Floats
    max_distances: Floats
    item_lists: RaggedArray = NO_ITEM_LISTS
    filter_limits: Floats | None = None
    """The bounds of a relative filter, as `FilterTree.encode_bounds` returns them."""

    def take_rows(self, rows: Ints | slice) -> EncodedQueries:
        factors = self.factors[rows] if len(self.factors) > 1 else self.factors
        max_distances = self.max_distances[rows] if len(self.max_distances) > 1 else self.max_distances
        limits = None if self.filter_limits is None else self.filter_limits[rows]
        return EncodedQueries(self.tables, self.queries[rows], factors, max_distances, self.item_lists, limits)


class QueryPlan:
    """How the kernels compare `axes` on `tree`. Later revisions reuse it while `is_valid_for` holds."""

    def __init__(
        self, axes: Sequence[Axis], tree: BoundingBoxTree, cases: CaseBase, power: float, lookup_cache: LookupCache
    ) -> None:
        self.axes = axes
        self.tree = tree
        self.slots = tuple(axis.slot for axis in axes)
        self.power = get_kernel_power(power)
        self._missing_dimensions = tree.missing_dimensions
        self._spans = cases.spans
        self._lookup_cache = lookup_cache
        axis_kinds = [(axis, axis.get_term_kind(cases)) for axis in axes]
        self._encoded_axes = [
            (axis, kind) for axis, kind in axis_kinds if not axis.has_cell_coordinates or kind == LOOKUP
        ]
        self._table_axes = [(axis, kind) for axis, kind in axis_kinds if isinstance(axis, TableAxis)]
        self.set_index = tree.set_index if any(kind == ITEM_SET for _, kind in axis_kinds) else None

        self.inexact_axes = [axis for axis, kind in axis_kinds if not axis.is_exact(kind)]
        """The axes for which the kernels compute only a lower bound."""
        self.is_exact = self.power == power and not self.inexact_axes
        """Whether the kernels compute the exact distance."""
        self.is_partial = len(axes) < len(tree.axes)
        """Whether the tree also indexes other attributes."""
        self._sole_radial_axis = None  # if set, the kernels rank by the Euclidean distance between points
        if len(axes) == 1 and isinstance(axes[0], RadialAxis) and not tree.missing_dimensions:
            self._sole_radial_axis = axes[0]
        self.has_kernel_distances = self.power == power and not self._sole_radial_axis
        """Whether the kernels compute the exact distance over the axes that are not in `inexact_axes`."""
        has_only_curves = {type(axis) for axis in self.inexact_axes} <= {GapAxis, RadialAxis}
        has_tight_bounds = self.has_kernel_distances and self.inexact_axes and has_only_curves
        self.radius_factor = CURVE_RADIUS_FACTOR if has_tight_bounds else 1.0
        """The search radius as a multiple of the k-th lowest bound."""

        self._column_count = cases.table.cells.shape[1]
        self._exact_curve_tables: Floats = np.empty(0)
        terms = np.concatenate([self._add_terms(axis, kind, cases) for axis, kind in axis_kinds])
        self.terms = terms[np.argsort(terms["kind"], kind="stable")]
        self.curve_tables = self._exact_curve_tables.astype(np.float32)
        self.absolute_gap_count = int((terms["kind"] == ABSOLUTE_GAP).sum())
        self.traverse_tree = compile_traversal(self.power)
        self.scratch_size = compute_scratch_size(len(terms), tree.height)
        is_dense = self.absolute_gap_count == len(terms) == len(tree.centre)
        self.supports_brute_force = self.power == 2 and is_dense and len(terms) >= MIN_BRUTE_FORCE_DIMENSIONS
        self.min_brute_force_k = math.inf
        """The lowest k for which the tree was observed to prune almost nothing."""

    def is_valid_for(self, cases: CaseBase) -> bool:
        if self.tree.missing_dimensions is not self._missing_dimensions or cases.spans is not self._spans:
            return False
        return not self._table_axes or all(axis.get_term_kind(cases) == kind for axis, kind in self._table_axes)

    def split_queries(self, cases: CaseBase, queries: Table) -> Iterable[tuple[int, int]]:
        """Return the (start, stop) of chunks of `queries` whose encoding fits in MAX_LOOKUP_CELLS."""
        sizes = sum(axis.estimate_lookup_size(cases, queries) for axis in self.axes) + self._column_count // 8 + 1
        if isinstance(sizes, int):
            return pairwise([*range(0, len(queries), MAX_LOOKUP_CELLS // sizes + 1), len(queries)])
        starts = np.flatnonzero(np.diff(np.cumsum(sizes) // MAX_LOOKUP_CELLS, prepend=-1))
        return pairwise([*starts.tolist(), len(queries)])

    def encode_queries(self, queries: Table, factors: Floats, max_distances: Floats, cases: CaseBase) -> EncodedQueries:
        if not self._encoded_axes:
            return EncodedQueries(NO_TABLES, queries.cells, factors, max_distances)
        buffer = self._lookup_cache.get_buffer()
        item_lists = NO_ITEM_LISTS
        next_column = queries.cells.shape[1]
        encoded = np.empty((len(queries), self._column_count))
        encoded[:, :next_column] = queries.cells
        for axis, kind in self._encoded_axes:
            column = queries.column(axis.criterion.attribute)
            if isinstance(axis, RadialAxis):
                dimensions = self.tree.dimensions[axis.slot]
                points = axis.compute_coordinates(column)[:, : len(dimensions)] - self.tree.centre[dimensions]
                points = np.clip(points / self.tree.extent[dimensions.start], -1e12, 1e12)
                encoded[:, next_column : next_column + len(dimensions)] = points
                next_column += len(dimensions)
            elif isinstance(axis, SetAxis):
                has_value = ~np.isnan(column.cells)
                axis_lists, list_indices = axis.encode_queries(column.take(has_value), buffer)
                encoded[has_value, axis.slot] = len(item_lists.starts) - 1 + list_indices
                item_lists = axis_lists if item_lists is NO_ITEM_LISTS else item_lists.concatenate_with(axis_lists)
            elif not isinstance(axis, TableAxis):
                encoded[:, axis.slot] = axis.compute_coordinates(column)[:, 0]
            elif kind == LOOKUP:
                encoded[:, axis.slot] = axis.encode_queries(column, cases, buffer)
        return EncodedQueries(buffer.cells, encoded, factors, max_distances, item_lists)

    def to_search_radii(self, distances: Floats) -> Floats:
        """Return the radii, in the kernels' units, that include every case within `distances`."""
        if not self._sole_radial_axis:
            return distances
        edges = np.append(compute_curve_bin_edges(), np.inf) / math.sqrt(len(self.terms))
        bins = np.searchsorted(self._exact_curve_tables, distances * (1 + 1e-6) + 1e-9, side="right")
        return np.asarray(edges[bins])

    def to_min_distances(self, search_radii: Floats) -> Floats:
        """Return the minimum distance of a case outside each of the kernels' `search_radii`."""
        if not self._sole_radial_axis:
            return search_radii * (1 + 1e-7) + 2e-12
        radii = np.minimum(search_radii, 1e12) * (math.sqrt(len(self.terms)) * self.tree.extent[0])
        return np.where(np.isinf(search_radii), np.inf, self._sole_radial_axis.compute_distances(radii) - 1e-12)

    def _add_terms(self, axis: Axis, kind: int, cases: CaseBase) -> Objects:
        """Return the terms of `axis`, after adding its curve table and its query columns to the plan."""
        dimensions = self.tree.dimensions[axis.slot]
        if kind == ABSOLUTE_GAP and dimensions.start in self._missing_dimensions:
            kind = RAMP
        term = dict.fromkeys(TERM_DTYPE.names or (), 0.0) | {
            "kind": kind,
            "slot": axis.slot,
            "column": axis.slot,
            "dim": dimensions.start,
            "width": len(dimensions),
            "table": len(self._exact_curve_tables),
            "is_exact": axis.is_exact(kind),
            "per_unit": 1,
            "up": 1,
            "down": 1,
            "missing": 1 - axis.criterion.missing,
            "centre": self.tree.centre[dimensions.start],
            "extent": self.tree.extent[dimensions.start],
        }
        if isinstance(axis, GapAxis):
            gap = axis.comparer
            term["low"], term["high"] = axis.compute_range(cases)
            term["per_unit"] = 1 / max(gap.unit, 1e-300) if gap.unit else 0
            if kind == CURVE:
                self._exact_curve_tables = np.concatenate([self._exact_curve_tables, axis.curve_table])
            else:
                term |= {"up": gap.up, "down": gap.down}
        elif isinstance(axis, RadialAxis):
            self._exact_curve_tables = np.concatenate([self._exact_curve_tables, axis.get_curve_table(term["extent"])])
            term |= {"column": self._column_count, "centre": 0, "extent": 1}
            self._column_count += len(dimensions)
        elif isinstance(axis, SetAxis) and self.tree.set_index:
            term["method"], term["up"], term["down"] = axis.comparer.rule
            term["table"] = self.tree.set_index.set_index_by_slot[axis.slot]
            term["has_item_table"] = bool(axis.comparer.compute_item_matrix)
        terms = np.array([tuple(term.values())], TERM_DTYPE)
        if self._sole_radial_axis:
            self.power = 2.0
            terms = terms.repeat(len(dimensions))
            terms["kind"] = ABSOLUTE_GAP
            terms["dim"] = dimensions
            terms["column"] += np.arange(len(dimensions))
        return terms
