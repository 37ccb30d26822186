"""Tests the nodes and the leaves of a tree against the bounds of a relative filter.

The first dimensions belong to the ranges, one each, and the others to the balls, three each.
"""

import numpy as np

from cbrkit.core import Floats
from cbrkit.core.jit import compile_inline
from cbrkit.index.bounds import HIGH, LOW, PLANE_COUNT
from cbrkit.index.simd import ALL_LANES, LANES, broadcast, compare_le, load_lanes
from cbrkit.similarity.formulas import elementwise_max

type FilterInputs = tuple[Floats, Floats, Floats, int]
"""The (leaves, dimensions, lanes) coordinates, the nodes' boxes, the (queries, dimensions, 2) limits, and the number
of ranges. A NaN limit admits no point. A low limit of -inf or an infinite radius admits missing values too."""

LOW_LIMIT, HIGH_LIMIT = range(2)  # the limits of a range's dimension
CENTRE, SQUARED_RADIUS = range(2)  # those of a ball's


@compile_inline
def get_overlapping_children(filters: FilterInputs, node: int, query_index: int) -> int:
    """Return the mask of the children of `node` whose box overlaps the query's bounds."""
    _, boxes, limits, range_count = filters
    dimension_count = limits.shape[1]
    mask = ALL_LANES
    for dim in range(range_count):
        if limits[query_index, dim, LOW_LIMIT] != -np.inf:
            offset = (node * dimension_count + dim) * PLANE_COUNT * LANES
            mask &= compare_le(load_lanes(boxes, offset + LOW * LANES), limits[query_index, dim, HIGH_LIMIT])
            mask &= compare_le(limits[query_index, dim, LOW_LIMIT], load_lanes(boxes, offset + HIGH * LANES))
    for first_dim in range(range_count, dimension_count, 3):
        if limits[query_index, first_dim, SQUARED_RADIUS] != np.inf:
            total = broadcast(0.0)
            for dim in range(first_dim, first_dim + 3):
                offset = (node * dimension_count + dim) * PLANE_COUNT * LANES
                below = load_lanes(boxes, offset + LOW * LANES) - limits[query_index, dim, CENTRE]
                above = limits[query_index, dim, CENTRE] - load_lanes(boxes, offset + HIGH * LANES)
                gap = elementwise_max(elementwise_max(below, above), 0.0)
                total = total + gap * gap
            mask &= compare_le(total, limits[query_index, first_dim, SQUARED_RADIUS])
    return mask  # type: ignore[no-any-return]


@compile_inline
def get_enclosed_points(filters: FilterInputs, leaf: int, query_index: int) -> int:
    """Return the mask of the points of `leaf` within the query's bounds."""
    leaves, _, limits, range_count = filters
    dimension_count = limits.shape[1]
    mask = ALL_LANES
    for dim in range(range_count):
        if limits[query_index, dim, LOW_LIMIT] != -np.inf:
            values = load_lanes(leaves, (leaf * dimension_count + dim) * LANES)
            mask &= compare_le(values, limits[query_index, dim, HIGH_LIMIT])
            mask &= compare_le(limits[query_index, dim, LOW_LIMIT], values)
    for dim in range(range_count, dimension_count, 3):
        if limits[query_index, dim, SQUARED_RADIUS] != np.inf:
            offset = (leaf * dimension_count + dim) * LANES
            x = load_lanes(leaves, offset) - limits[query_index, dim, CENTRE]
            y = load_lanes(leaves, offset + LANES) - limits[query_index, dim + 1, CENTRE]
            z = load_lanes(leaves, offset + 2 * LANES) - limits[query_index, dim + 2, CENTRE]
            mask &= compare_le(x * x + y * y + z * z, limits[query_index, dim, SQUARED_RADIUS])
    return mask  # type: ignore[no-any-return]
