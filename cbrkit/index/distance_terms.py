"""A term describes to the kernels how one attribute is compared. This module has its layout and exact distance."""

import math

import numpy as np

from cbrkit.core import Floats, Ints, Objects
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.index.lookup_tables import VALUE_COUNT
from cbrkit.index.sets.bounds import SetInputs, Term, compute_set_similarity, prefetch_sets
from cbrkit.index.simd import Scalar, prefetch
from cbrkit.similarity import formulas
from cbrkit.similarity.kernels.distances import (
    accumulate_distance,
    compute_ramp_distance,
    compute_range,
    finalize_distance,
)

ABSOLUTE_GAP = 0  # symmetric, never capped, never missing
RAMP = 1  # the gap, with a slope for each side, capped at 1
EQUAL = 2
LOOKUP = 3  # a lookup row with the distance to each stored code
CURVE = 4  # a lower bound, from a table over the gap
RADIAL = 5  # a lower bound, from a table over the distance between points
ITEM_SET = 6  # a set, compared by its items
UNBOUNDED = 7  # no lower bound but 0

TERM_DTYPE = np.dtype(
    [
        *[(name, np.int64) for name in ("kind", "slot", "column", "dim", "width", "table", "method")],
        *[(name, np.int64) for name in ("has_item_table", "is_exact")],
        *[(name, np.float64) for name in ("per_unit", "low", "high", "up", "down", "missing", "centre", "extent")],
    ]
)
"""`slot` is the attribute's column of cells, `column` its first query coordinate, and `dim` its first tree dimension.

For a set, `table` is its index among the tree's set attributes, and `method`, `up` and `down` are its scoring rule.
"""

# A lookup row has this header, then the distance to each code. A bound step is a code and the minimum distance of all
# codes up to it (falling) or from it on (rising). The header has MAX_BOUND_STEPS entries for each direction.
MAX_BOUND_STEPS = 8
MIN_DISTANCE, RISING_STEP_COUNT, FALLING_STEP_COUNT = range(VALUE_COUNT + 1, VALUE_COUNT + 4)
FIRST_BOUND_STEP = FALLING_STEP_COUNT + 1
LOOKUP_HEADER_SIZE = FIRST_BOUND_STEP + 4 * MAX_BOUND_STEPS

# A curve table has a bin for each float32 in [2^-40, 2^40] whose low 16 bits are 0, so a bin is under 0.8% wide.
DROPPED_BITS = 16
MIN_CURVE_GAP = 2.0**-40
MAX_CURVE_GAP = 2.0**40
FIRST_CURVE_BIN, LAST_CURVE_BIN = (
    np.array([MIN_CURVE_GAP, MAX_CURVE_GAP], np.float32).view(np.int32) >> DROPPED_BITS
).tolist()
CURVE_BIN_COUNT = LAST_CURVE_BIN - FIRST_CURVE_BIN + 1

PREFETCH_DISTANCE = 16  # in points, whose rows are scattered in memory


def compute_curve_bin_edges() -> Floats:
    """Return the lower edge of each bin of a curve table."""
    edges = (
        (np.arange(FIRST_CURVE_BIN, LAST_CURVE_BIN + 1, dtype=np.int32) << DROPPED_BITS).view(np.float32).astype(float)
    )
    edges[0] = 0
    return edges


@compile_inline
def compute_inverse_unit(term: Term, query_value: float) -> Scalar:
    """Return the distance per unit of gap."""
    if term.per_unit > 0:
        return term.per_unit
    value_range = compute_range(term.low, term.high, query_value)
    return 1 / value_range if value_range > formulas.MIN_RANGE else 0.0


@compile_inline
def compute_max_distance(terms: Objects, queries: Floats, factors: Floats, query_index: int, power: float) -> Scalar:
    """Return the aggregate distance if every local distance is 1: the divisor that normalizes to [0, 1]."""
    total = 0.0
    row = query_index if len(factors) > 1 else 0
    for term_index in range(len(terms)):
        if not math.isnan(queries[query_index, terms[term_index].column]):
            total = accumulate_distance(total, factors[row, terms[term_index].slot], power)
    return finalize_distance(total, power)


@compile_kernel
def compute_exact_distances(
    terms: Objects,
    absolute_gap_count: int,
    tables: Floats,
    queries: Floats,
    factors: Floats,
    sets: SetInputs,
    power: float,
    cells: Floats,
    first_rows: Ints,
    starts: Ints,
    points: Ints,
    distances: Floats,
) -> None:
    """Compute the float64 distance of each query's points into `distances`.

    `factors` has the roots of the weights: a row per query, or one row for all. An inexact term contributes 0 unless
    the case's value is missing. `distances` ends with two scratch entries per term.
    """
    point_count = starts[len(starts) - 1]
    width = cells.shape[1]
    prefetch_index = 0
    scratch_start = np.uint64(len(distances) - 2 * len(terms))
    for query_index in range(len(starts) - 1):
        for term_index in range(np.uint64(len(terms))):
            query_value = queries[query_index, terms[term_index].column]
            factor = factors[query_index if len(factors) > 1 else 0, terms[term_index].slot]
            has_value = not math.isnan(query_value)
            scratch_index = scratch_start + term_index + term_index
            distances[scratch_index] = query_value if has_value else 0.0
            distances[scratch_index + np.uint64(1)] = (
                factor * compute_inverse_unit(terms[term_index], query_value) if has_value else 0.0
            )
        max_distance = compute_max_distance(terms, queries, factors, query_index, power)
        for entry in range(np.uint64(starts[query_index]), np.uint64(starts[query_index + 1])):
            while prefetch_index < formulas.elementwise_min(np.int64(entry) + PREFETCH_DISTANCE, point_count):
                later_index = formulas.elementwise_min(prefetch_index + 2 * PREFETCH_DISTANCE, point_count - 1)
                later_point = points[np.uint64(later_index)]
                prefetch(first_rows, later_point)
                prefetch_sets(sets, later_point, points[np.uint64(prefetch_index)])
                start = first_rows[np.uint32(points[np.uint64(prefetch_index)])] * width
                prefetch(cells, start)
                prefetch(cells, start + width - 1)
                prefetch_index += 1
            row = np.uint32(first_rows[np.uint32(points[entry])])
            total = 0.0
            for term_index in range(np.uint64(absolute_gap_count)):
                scratch_index = scratch_start + term_index + term_index
                gap = cells[row, np.uint64(terms[term_index].slot)] - distances[scratch_index]
                total = accumulate_distance(total, abs(gap) * distances[scratch_index + np.uint64(1)], power)
            for term_index in range(np.uint64(absolute_gap_count), np.uint64(len(terms))):
                term = terms[term_index]
                cell = cells[row, np.uint64(terms[term_index].slot)]
                query_value = queries[query_index, term.column]
                factor = factors[query_index if len(factors) > 1 else 0, term.slot]
                if math.isnan(query_value):
                    continue
                if math.isnan(cell):
                    local_distance = factor * term.missing
                elif term.kind == RAMP:
                    gap = (cell - query_value) * distances[scratch_start + term_index + term_index + np.uint64(1)]
                    local_distance = compute_ramp_distance(gap * term.up, -gap * term.down, factor)
                elif term.kind == EQUAL:
                    local_distance = factor * (cell != query_value)
                elif not term.is_exact:
                    continue
                elif term.kind == LOOKUP:
                    local_distance = factor * tables[np.int64(query_value + cell) + LOOKUP_HEADER_SIZE]
                else:
                    similarity = compute_set_similarity(sets, term, tables, int(query_value), points[entry], 0.0)
                    local_distance = factor * (1 - similarity)
                total = accumulate_distance(total, local_distance, power)
            distances[entry] = formulas.elementwise_min(finalize_distance(total, power) / max_distance, 1.0)
