"""Chooses how a tree for a relative filter divides its splits between the filter and the similarity."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field

import numpy as np

from cbrkit.cases import Attribute, CaseBase
from cbrkit.cases.filters.bounds import QueryBounds, compute_range_coordinates
from cbrkit.cases.places import get_unit_vectors
from cbrkit.index.simd import LANES

SAMPLE_QUERY_COUNT = 24
SAMPLE_CASE_COUNT = 1024
CELL_SIZE_STEP = 4  # cell sizes are powers of this, so that similar batches share a tree
CELL_SIZE_FACTOR = 2.0  # the cell size as a multiple of the number of cases within a query's bounds
MIN_BALL_DIAMETER = 1e-6


@dataclass(frozen=True)
class FilterLayout:
    """The tree is split by the bounded attributes into cells about as large as a query's bounds, then by similarity.

    A selective filter thus gets a tree on its own attributes, and a loose one gets the ordinary tree.
    """

    slots: tuple[int, ...]
    """The attributes that the filter reads. The cases of a point are equal in them, so they pass or fail together."""
    range_slots: tuple[int, ...]
    ball_slots: tuple[int, ...]
    cell_size: int = field(default=0, compare=False)
    widths: tuple[float, ...] = field(default=(), compare=False)
    """A query's typical extent: for each range as a fraction of the cases, then for each ball as its diameter."""

    @classmethod
    def from_bounds(cls, attributes: Iterable[Attribute], bounds: QueryBounds) -> FilterLayout:
        """Return the layout without sizes, which equals every fitted layout that can serve these bounds."""
        return cls(
            tuple(sorted({attribute.slot for attribute in attributes})),
            tuple(bound.attribute.slot for bound in bounds.ranges),
            tuple(bound.attribute.slot for bound in bounds.balls),
        )

    def fit_sizes(self, bounds: QueryBounds, query_count: int, cases: CaseBase) -> FilterLayout:
        """Estimate the sizes from a sample of (query, case) pairs."""
        sample = bounds.take_rows(slice(None, None, math.ceil(query_count / SAMPLE_QUERY_COUNT)))
        rows = cases.rows[:: math.ceil(len(cases) / SAMPLE_CASE_COUNT)]
        masks, widths = [], []
        for attribute, low, high in sample.ranges:
            values = compute_range_coordinates(cases.table.column(attribute, rows))
            masks.append((values >= low[:, None]) & (values <= high[:, None]))
            widths.append(max(float(masks[-1].mean()), 1 / len(cases)))
        for attribute, centres, radii in sample.balls:
            vectors = get_unit_vectors(cases.table.column(attribute, rows))
            masks.append(2 - 2 * np.einsum("ik,jk->ij", centres, vectors) <= radii[:, None] ** 2)
            widths.append(max(2 * float(np.median(np.nan_to_num(radii, posinf=2))), MIN_BALL_DIAMETER))
        enclosed_count = len(cases) * float(np.logical_and.reduce(masks).mean())
        exponent = round(math.log(max(CELL_SIZE_FACTOR * enclosed_count / LANES, 1), CELL_SIZE_STEP))
        cell_size = LANES * CELL_SIZE_STEP**exponent
        return FilterLayout(self.slots, self.range_slots, self.ball_slots, cell_size, tuple(widths))
