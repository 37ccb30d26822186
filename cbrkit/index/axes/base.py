"""The axis interface, and the axes for equality, gaps and distances between points."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from cbrkit.cases import CaseBase, Column, Table
from cbrkit.core import DataError, Floats, Ints
from cbrkit.index.distance_terms import ABSOLUTE_GAP, CURVE, EQUAL, LOOKUP, RADIAL, RAMP, compute_curve_bin_edges
from cbrkit.index.lookup_tables import LookupCache
from cbrkit.similarity import Comparer, Criterion, Gap, Radial
from cbrkit.similarity.comparers import to_distances

MAX_CODE_COUNT = 2**24  # float32 represents integers exactly up to this value


class Axis[ComparerType: Comparer = Any]:
    """Maps an attribute to tree coordinates and a distance term. This base class compares by equality."""

    is_categorical = True
    """Whether the coordinates are codes, whose gaps have no meaning."""
    has_cell_coordinates = True
    """Whether the coordinates are the cells themselves."""
    is_scored_on_cells = True
    """Whether the exact distance reads the cells rather than the coordinates."""

    def __init__(self, criterion: Criterion, comparer: ComparerType) -> None:
        self.criterion = criterion
        self.comparer = comparer
        self.slot = criterion.attribute.slot

    def compute_coordinates(self, column: Column) -> Floats:
        """Return a (rows, dimensions) array, with NaN for missing values."""
        return column.cells[:, None]

    def is_compatible_with(self, other: Axis) -> bool:
        """Return whether a tree built with `other` has the coordinates of this axis."""
        return other is self or (self.has_cell_coordinates and other.has_cell_coordinates)

    def get_term_kind(self, cases: CaseBase) -> int:
        if len(cases.table.vocabularies[self.slot]) > MAX_CODE_COUNT:
            raise DataError(f"{self.criterion.attribute.name} has over {MAX_CODE_COUNT:,} distinct values to compare")
        return EQUAL

    def is_exact(self, kind: int) -> bool:
        """Return whether the kernels compute the exact distance of this `kind` of term, not only a lower bound."""
        return kind <= LOOKUP

    def estimate_slope(self, cases: CaseBase, lookup_cache: LookupCache) -> float:
        """Estimate the distance per unit of the coordinates. It affects only the choice of splits."""
        return np.inf

    def estimate_lookup_size(self, cases: CaseBase, queries: Table) -> int | Ints:
        """Estimate the number of lookup cells that each query needs."""
        return 0


class GapAxis(Axis[Gap]):
    """A quantity whose distance is a function of the gap between two values."""

    is_categorical = False

    def __init__(self, criterion: Criterion, comparer: Gap) -> None:
        super().__init__(criterion, comparer)
        self.has_cell_coordinates = self.is_scored_on_cells = comparer.scale is None

    def compute_coordinates(self, column: Column) -> Floats:
        return np.asarray(self.criterion.run(self.comparer.scaled, column.cells))[:, None]

    def compute_range(self, cases: CaseBase) -> Floats:
        """Return the lowest and the highest coordinate."""
        return np.asarray(self.criterion.run(self.comparer.ends, cases.spans[:, self.slot]))

    def get_term_kind(self, cases: CaseBase) -> int:
        gap = self.comparer
        if gap.shape is not None:
            return CURVE
        return ABSOLUTE_GAP if gap.unit is None and gap.up == gap.down == 1 else RAMP

    def estimate_slope(self, cases: CaseBase, lookup_cache: LookupCache) -> float:
        gap = self.comparer
        unit = gap.unit or np.ptp(self.compute_range(cases))
        return float(max(gap.up, gap.down) / max(unit, 1e-200))

    @cached_property
    def curve_table(self) -> Floats:
        """The minimum distance from each bin outwards: first for cases above the query, then for those below."""
        gap = self.comparer
        assert gap.shape is not None
        edges = compute_curve_bin_edges()
        sides = []
        for slope in (gap.up, -gap.down):
            turning_points = np.array([turn / slope for turn in gap.turns if turn * slope > 0])
            distances = _evaluate_curve(self.criterion, gap.shape, np.concatenate([edges, turning_points]) * slope)
            turning_bins = np.searchsorted(edges, turning_points, side="right") - 1
            np.minimum.at(distances, turning_bins, distances[len(edges) :].copy())
            sides.append(np.minimum.accumulate(distances[len(edges) - 1 :: -1])[::-1])
        above, below = sides
        above[0] = below[0] = min(above[0], below[0])
        return np.concatenate(sides)


class RadialAxis(Axis[Radial]):
    """A value that maps to a point, and whose distance is a function of the Euclidean distance between points."""

    is_categorical = False
    has_cell_coordinates = False
    _cached_curve: tuple[float, Floats] = np.nan, np.empty(0)

    def compute_coordinates(self, column: Column) -> Floats:
        has_value = ~np.isnan(column.cells)
        if not has_value.any():
            return np.full((len(column), 1), np.nan)
        present_points: Floats = self.criterion.run(self.comparer.locate, column.take(has_value))
        if has_value.all():
            return present_points
        points = np.full((len(column), present_points.shape[1]), np.nan)
        points[has_value] = present_points
        return points

    def get_term_kind(self, cases: CaseBase) -> int:
        return RADIAL

    def get_curve_table(self, extent: float) -> Floats:
        """Return the distance at the lower edge of each bin, with radii in units of `extent`."""
        cached_extent, curve_table = self._cached_curve
        if cached_extent != extent:
            curve_table = self.compute_distances(compute_curve_bin_edges() * extent)
            self._cached_curve = extent, curve_table
        return curve_table

    def compute_distances(self, radii: Floats) -> Floats:
        return _evaluate_curve(self.criterion, self.comparer.shape, radii)

    def estimate_slope(self, cases: CaseBase, lookup_cache: LookupCache) -> float:
        radii = compute_curve_bin_edges()[1:]
        distances = self.compute_distances(radii)
        index = int(np.searchsorted(distances, distances[-1] / 4))
        return float(distances[index] / radii[index])


def _evaluate_curve(criterion: Criterion, shape: Callable[[Floats], Floats], gaps: Floats) -> Floats:
    with np.errstate(all="ignore"):  # the bins extend far beyond any real gap
        return criterion.run(lambda: to_distances(shape(gaps), gaps.shape))
