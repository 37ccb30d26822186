"""Lower bounds in float32 on the cost of 32 points or boxes at once, and their rounding margin.

A cost is the distance before its root is taken. Coordinates are centred, so rounding one changes a gap by at most a
few EPSILON times the gap plus the query's distance from the centre. By the triangle inequality, these errors add up
under the aggregate to a relative error and an `absolute_error` in the distance.
"""

import math

import numpy as np

from cbrkit.core import Floats, Objects
from cbrkit.core.jit import compile_inline
from cbrkit.index.distance_terms import (
    CURVE,
    CURVE_BIN_COUNT,
    DROPPED_BITS,
    EQUAL,
    FALLING_STEP_COUNT,
    FIRST_BOUND_STEP,
    FIRST_CURVE_BIN,
    ITEM_SET,
    LOOKUP,
    LOOKUP_HEADER_SIZE,
    MAX_BOUND_STEPS,
    MAX_CURVE_GAP,
    MIN_CURVE_GAP,
    MIN_DISTANCE,
    RADIAL,
    RAMP,
    RISING_STEP_COUNT,
    compute_inverse_unit,
    compute_max_distance,
)
from cbrkit.index.lookup_tables import VALUE_COUNT
from cbrkit.index.sets.bounds import (
    SetInputs,
    compute_box_upper_bounds,
    compute_leaf_upper_bounds,
    compute_set_similarity,
    prepare_set_query,
)
from cbrkit.index.simd import (
    ALL_LANES,
    LANES,
    Lanes,
    Scalar,
    abs_lanes,
    broadcast,
    compare_eq,
    compare_le,
    count_trailing_zeros,
    extract_lane,
    extract_leading_bits,
    load_lanes,
    select_lanes,
    sqrt_lanes,
)
from cbrkit.similarity.formulas import elementwise_max, elementwise_min
from cbrkit.similarity.kernels.distances import accumulate_distance, compute_ramp_distance, finalize_distance

EPSILON = 2.0**-24
MAX_SLOPE = 1e15  # a larger slope could overflow, so only the exact distance includes its term
TIE_TOLERANCE = 4e-12  # exceeds the absolute tie tolerance; the rounding margin covers the relative one

# The columns of the query parameters: a float32 row for each term.
SLOPE, OFFSET, FACTOR, MISSING, UP, DOWN, COORDINATE_ERROR, PARAMETER_COUNT = range(8)
LOW, HIGH, MISSING_BOUND, PLANE_COUNT = range(4)  # MISSING_BOUND is 0 if the box has a missing value, else infinite

type TermState = tuple[Floats, Objects, int, float]
"""The query parameters, the terms, the number of leading ABSOLUTE_GAP terms, and the aggregate's power."""
type QueryInputs = tuple[Floats, Floats, int, Floats]
"""The lookup tables, the encoded queries, the index of the current query, and the curve tables."""


@compile_inline
def prepare_query_parameters(
    parameters: Floats, terms: Objects, queries: Floats, factors: Floats, query_index: int, power: float
) -> Scalar:
    """Fill `parameters` for one query, and return the absolute error bound of its distances."""
    absolute_error = 0.0
    factor_row = query_index if len(factors) > 1 else 0
    normalizer = 1 / compute_max_distance(terms, queries, factors, query_index, power)
    for term_index in range(len(terms)):
        term = terms[term_index]
        query_value = queries[query_index, term.column]
        factor = 0.0 if math.isnan(query_value) else factors[factor_row, term.slot] * normalizer
        slope = offset = coordinate_error = 0.0
        if factor == 0:
            pass
        elif term.kind <= RAMP or term.kind == CURVE:
            scale = compute_inverse_unit(term, query_value) * (1.0 if term.kind == CURVE else factor)
            slope = scale * term.extent
            offset = scale * (query_value - term.centre)
            coordinate_error = 6 * EPSILON * abs(offset) * elementwise_max(term.up, term.down)
            if not elementwise_max(slope, abs(offset)) < MAX_SLOPE:
                slope = 0.0
                offset = 0.0
                coordinate_error = factor
            if term.kind != CURVE:
                absolute_error = accumulate_distance(absolute_error, elementwise_min(coordinate_error, factor), power)
        elif term.kind == RADIAL:
            for i in range(term.width):
                coordinate_error += queries[query_index, term.column + i] * queries[query_index, term.column + i]
            coordinate_error = 6 * EPSILON * math.sqrt(coordinate_error)
        elif term.kind == ITEM_SET:
            absolute_error = accumulate_distance(absolute_error, 16 * EPSILON * factor, power)
        else:
            offset = query_value
        parameters[term_index, SLOPE] = slope
        parameters[term_index, OFFSET] = offset
        parameters[term_index, COORDINATE_ERROR] = coordinate_error
        parameters[term_index, FACTOR] = factor
        parameters[term_index, MISSING] = factor * term.missing
        parameters[term_index, UP] = term.up
        parameters[term_index, DOWN] = term.down
    return finalize_distance(absolute_error, power)


@compile_inline
def prepare_set_queries(parameters: Floats, terms: Objects, query_inputs: QueryInputs, sets: SetInputs) -> None:
    tables, queries, query_index, _ = query_inputs
    if sets is not None:
        for term_index in range(len(terms)):
            if terms[term_index].kind == ITEM_SET and parameters[term_index, FACTOR]:
                prepare_set_query(sets, terms[term_index], tables, int(queries[query_index, terms[term_index].column]))


@compile_inline
def add_rounding_margin(distance: float, absolute_error: float, term_count: int, power: float) -> Scalar:
    """Return the highest float32 cost of a case that ties with `distance`. The margin also holds in reverse."""
    limit = (distance + 2 * absolute_error + TIE_TOLERANCE) * (1 + (4 * term_count + 64) * EPSILON)
    return np.float32(accumulate_distance(0.0, limit, power))


@compile_inline
def gather_lanes(tables: Floats, start: int, positions: Lanes, mask: int) -> Lanes:
    """Return tables[start + position] in the lanes of `mask`, and 0 in the others."""
    result = broadcast(0.0)
    while mask:
        lane_index = count_trailing_zeros(mask)
        position = np.int64(extract_lane(positions, lane_index))
        result = select_lanes(1 << lane_index, tables[np.uint64(start + position)], result)
        mask &= mask - 1
    return result


@compile_inline
def compute_code_range_bound(tables: Floats, row: int, low: Lanes, high: Lanes) -> Lanes:
    """Return a lower bound on a lookup row's distances to the codes in [low, high]."""
    bound = broadcast(tables[row + MIN_DISTANCE])
    for step in range(row + FIRST_BOUND_STEP, row + FIRST_BOUND_STEP + 2 * int(tables[row + FALLING_STEP_COUNT]), 2):
        bound = elementwise_max(bound, select_lanes(compare_le(high, tables[step]), tables[step + 1], 0.0))
    rising_start = row + FIRST_BOUND_STEP + 2 * MAX_BOUND_STEPS
    for step in range(rising_start, rising_start + 2 * int(tables[row + RISING_STEP_COUNT]), 2):
        bound = elementwise_max(bound, select_lanes(compare_le(tables[step], low), tables[step + 1], 0.0))
    return bound


@compile_inline
def _compute_min_similarity(total: float, limit: float, factor: float, power: float) -> float:
    """Return the similarity below which one more term raises the cost `total` above `limit`."""
    remaining_cost = limit * (1 + 16 * EPSILON) - (0.0 if power == math.inf else total)
    remaining_distance: float = finalize_distance(remaining_cost, power)
    return 1 - remaining_distance / factor


@compile_inline
def add_exact_set_costs(
    total: float,
    leaves: Floats,
    point: int,
    term_state: TermState,
    limit: float,
    query_inputs: QueryInputs,
    sets: SetInputs,
) -> float:
    """Add the exact costs of a point's sets to `total`. A result above `limit` may be only a lower bound."""
    parameters, terms, _, power = term_state
    tables, queries, query_index, _ = query_inputs
    for term_index in range(len(terms) - 1, -1, -1):
        term = terms[term_index]
        factor = parameters[term_index, FACTOR]
        if term.kind < ITEM_SET:
            break
        if term.kind == ITEM_SET and factor and not math.isnan(leaves[point // LANES, term.dim, point % LANES]):
            min_similarity = _compute_min_similarity(total, limit, factor, power)
            list_index = int(queries[query_index, term.column])
            similarity = compute_set_similarity(sets, term, tables, list_index, point, min_similarity)
            total = accumulate_distance(total, factor * (1 - similarity), power)
    return total


@compile_inline
def look_up_curve_bound(tables: Floats, table_start: int, gap: Lanes, side_offset: Lanes, mask: int) -> Lanes:
    """Return a curve's lower bound at `gap`, which is first reduced by its rounding error."""
    clipped_gap = elementwise_min(elementwise_max(gap * (1 - 16 * EPSILON), MIN_CURVE_GAP), MAX_CURVE_GAP)
    bins = extract_leading_bits(clipped_gap, DROPPED_BITS)
    return gather_lanes(tables, table_start - FIRST_CURVE_BIN, bins + side_offset, mask)


@compile_inline
def compute_lower_bounds(
    block: Floats,
    block_start: int,
    plane_count: int,
    term_state: TermState,
    limit: float,
    query_inputs: QueryInputs,
    sets: SetInputs,
    leaf: int,
    lane_mask: int,
) -> tuple[Lanes, int, Lanes]:
    """Return lower bounds on the costs of a leaf's points (one plane) or of a node's boxes (three planes).

    A point is a box of zero width, so one formula covers both. A cost above `limit` or outside `lane_mask` may be
    incomplete. `leaf` is the index of the leaf, or of the node's first leaf, or -1 if the node's children are nodes.

    Also return, for `add_exact_set_costs`, the mask of the lanes whose set costs are inexact, and the costs without
    sets.
    """
    parameters, terms, absolute_gap_count, power = term_state
    tables, queries, query_index, curve_tables = query_inputs
    stride = plane_count * LANES
    high_offset = HIGH * LANES if plane_count > 1 else 0
    total = broadcast(0.0)
    inexact_mask = 0
    for term_index in range(np.uint64(absolute_gap_count)):
        dim_start = block_start + terms[term_index].dim * stride
        slope = parameters[term_index, SLOPE]
        offset = parameters[term_index, OFFSET]
        gap = load_lanes(block, dim_start) * slope - offset
        if plane_count > 1:
            below = offset - load_lanes(block, dim_start + high_offset) * slope
            gap = elementwise_max(elementwise_max(gap, below), 0.0)
        total = accumulate_distance(total, gap if power == 2 else abs_lanes(gap), power)
    total_without_sets = total
    for term_index in range(np.uint64(absolute_gap_count), np.uint64(len(terms))):
        term = terms[term_index]
        factor = parameters[term_index, FACTOR]
        offset = parameters[term_index, OFFSET]
        if factor == 0 or term.kind > ITEM_SET:
            continue
        dim_start = block_start + term.dim * stride
        low = load_lanes(block, dim_start)
        high = load_lanes(block, dim_start + high_offset)
        above = low * parameters[term_index, SLOPE] - offset
        below = offset - high * parameters[term_index, SLOPE]
        if term.kind == RAMP:
            term_cost = compute_ramp_distance(
                above * parameters[term_index, UP], below * parameters[term_index, DOWN], factor
            )
        elif term.kind == EQUAL:
            term_cost = select_lanes(compare_le(low, offset) & compare_le(offset, high), 0.0, factor)
        elif term.kind == LOOKUP:
            row = int(queries[query_index, term.column])
            codes = elementwise_min(elementwise_max(low, 0.0), tables[row + VALUE_COUNT] - 1)
            single_code_mask = compare_eq(low, high)
            if compare_eq(codes, extract_lane(codes, 0)) == ALL_LANES:
                term_cost = broadcast(tables[row + LOOKUP_HEADER_SIZE + np.int64(extract_lane(codes, 0))])
            else:
                gather_mask = compare_le(total, limit) & single_code_mask
                term_cost = gather_lanes(tables, row + LOOKUP_HEADER_SIZE, codes, gather_mask)
            if plane_count > 1:
                term_cost = select_lanes(single_code_mask, term_cost, compute_code_range_bound(tables, row, low, high))
            term_cost = term_cost * factor
        elif term.kind == ITEM_SET:
            term_cost = broadcast(0.0)
            if sets is not None and compare_le(total, limit) & lane_mask:
                if plane_count > 1:
                    min_similarity = _compute_min_similarity(0.0, limit, factor, power) - 64 * EPSILON
                    upper_bounds = compute_box_upper_bounds(sets, term, leaf, low, high, min_similarity)
                else:
                    upper_bounds, term_inexact_mask = compute_leaf_upper_bounds(sets, term, leaf, low)
                    inexact_mask |= term_inexact_mask
                term_cost = elementwise_max(1.0 - upper_bounds, 0.0) * factor
        else:
            if term.kind == CURVE:
                curve_gap = elementwise_max(above, below)
                side_offset = select_lanes(compare_le(below, above), 0.0, np.float32(CURVE_BIN_COUNT))
            else:
                curve_gap = side_offset = broadcast(0.0)
                for i in range(term.width):
                    coordinate = queries[query_index, term.column + i]
                    coordinate_start = dim_start + i * stride
                    above = load_lanes(block, coordinate_start) - coordinate
                    below = coordinate - load_lanes(block, coordinate_start + high_offset)
                    gap = elementwise_max(elementwise_max(above, below), 0.0)
                    curve_gap = curve_gap + gap * gap
                curve_gap = sqrt_lanes(curve_gap) * (1 - term.width * EPSILON)
            min_gap = curve_gap - parameters[term_index, COORDINATE_ERROR]
            active_mask = compare_le(total, limit)
            term_cost = look_up_curve_bound(curve_tables, term.table, min_gap, side_offset, active_mask) * factor
        if plane_count > 1:
            missing_cost = load_lanes(block, dim_start + MISSING_BOUND * LANES) + parameters[term_index, MISSING]
            term_cost = elementwise_min(term_cost, missing_cost)
        else:
            term_cost = select_lanes(compare_eq(low, low), term_cost, parameters[term_index, MISSING])
        total = accumulate_distance(total, term_cost, power)
        if sets is not None:
            other_cost = select_lanes(compare_eq(low, low), 0.0, term_cost) if term.kind == ITEM_SET else term_cost
            total_without_sets = accumulate_distance(total_without_sets, other_cost, power)
    return total, inexact_mask, total_without_sets
