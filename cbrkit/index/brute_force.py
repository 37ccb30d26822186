"""A brute-force scan of a query batch as a matrix product, for high-dimensional data where boxes prune little.

The cost |x - q|² is |x|² - 2·x·q + |q|². Each x and q is scaled to QUANTIZED_LENGTH and multiplied as int16, which
has twice the throughput of float32. The error of x·q is at most `_compute_relative_error` times |x|·|q|, so this
cost has its own margin and is never reported as a distance.
"""

import math

import numpy as np

from cbrkit.core import Floats, Ints, Objects
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.index.bounds import EPSILON, OFFSET, SLOPE, add_rounding_margin, prepare_query_parameters
from cbrkit.index.simd import (
    LANES,
    Lanes,
    Scalar,
    broadcast,
    compare_le,
    convert_int_to_float,
    count_set_bits,
    has_cpu_feature,
    load_lanes,
    multiply_add_int16,
    pack_int16_pairs,
    select_lanes,
    sqrt_lanes,
    store_lanes,
)
from cbrkit.index.top_k import (
    MIN_MERGE_HITS,
    CandidateBuffer,
    compact_candidates,
    get_eligible_mask,
    merge_costs,
    push_candidates,
)
from cbrkit.similarity.formulas import elementwise_max, elementwise_min

TILE_SIZE = 6 if has_cpu_feature("+avx512f") else 2  # queries per load of a leaf, limited by the registers
QUANTIZED_LENGTH = 32000.0
ABSOLUTE_ERROR, SQUARED_NORM, QUANTIZATION_ERROR, MAX_DISTANCE, STATE_SIZE = range(5)  # per query


@compile_inline
def _compute_relative_error(dim_count: int) -> float:
    """Bound the quantization error of half a unit per coordinate of both vectors, plus the float32 rounding of sums."""
    return 1.1 * math.sqrt(dim_count) / QUANTIZED_LENGTH + (2 * dim_count + 16) * EPSILON


@compile_inline
def _compute_cost_limit(state: Floats, query_index: int, kth_cost: float, term_count: int) -> Scalar:
    """Return the pruning threshold for `kth_cost`. Both exclude the query's squared norm."""
    error = state[query_index, QUANTIZATION_ERROR]
    growth = 1 + 2 * _compute_relative_error(term_count)
    distance = elementwise_min(
        math.sqrt(elementwise_max((kth_cost + state[query_index, SQUARED_NORM] + error) * growth, 0.0)),
        state[query_index, MAX_DISTANCE],
    )
    cost = add_rounding_margin(distance, state[query_index, ABSOLUTE_ERROR], term_count, 2.0)
    return (cost + error) * growth - state[query_index, SQUARED_NORM]


@compile_inline
def _dequantize_costs(sums: Lanes, scaling: tuple[Lanes, Lanes, Floats], query_index: Scalar) -> Lanes:
    norms, scale, units = scaling
    return norms + convert_int_to_float(sums) * scale * units[query_index]


@compile_kernel
def scan_all_points(
    leaves: Floats,
    max_coordinate: float,
    case_counts: Ints,
    point_deleted_at: Ints,
    deletion_count: int,
    end: int,
    terms: Objects,
    queries: Floats,
    factors: Floats,
    max_distances: Floats,
    k: int,
    scratch: tuple[Floats, ...],
    starts: Ints,
    candidates: CandidateBuffer,
    search_radii: Floats,
) -> None:
    """List candidates as the tree traversal does, for ABSOLUTE_GAP terms on every dimension under the power 2.

    No coordinate may exceed ±`max_coordinate`. A query that overflows its part of `candidates` gets no points and a
    search radius of NaN.
    """
    (
        parameters,
        slopes,
        int16_queries,
        packed_queries,
        units,
        state,
        limits,
        best_costs,
        candidate_ends,
        packed_leaf,
        tile_costs,
    ) = scratch
    dim_count = len(terms)
    capacity = len(candidates[0]) // len(queries)
    top_k_size = len(best_costs) // len(queries)
    for query_index in range(len(queries)):
        state[query_index, ABSOLUTE_ERROR] = prepare_query_parameters(
            parameters, terms, queries, factors, query_index, 2.0
        )
        for dim in range(dim_count):
            slopes[dim] = elementwise_max(slopes[dim], parameters[dim, SLOPE])
    for query_index in range(len(queries)):
        prepare_query_parameters(parameters, terms, queries, factors, query_index, 2.0)
        norm = slope_error = 0.0  # queries share the norms under the largest slopes, which adds an error
        for dim in range(dim_count):
            slope = np.float64(parameters[dim, SLOPE])
            offset = np.float64(parameters[dim, OFFSET])
            max_slope = slopes[dim]
            norm += offset * offset
            slope_error += (max_slope - slope) * (max_slope + slope) * max_coordinate * max_coordinate
        units[query_index] = unit = math.sqrt(elementwise_max(norm, 1e-30)) / QUANTIZED_LENGTH
        for dim in range(dim_count):
            quantized = (
                parameters[dim, OFFSET] * parameters[dim, SLOPE] / (slopes[dim] * unit) if slopes[dim] > 0 else 0.0
            )
            int16_queries[query_index // TILE_SIZE, dim // 2, query_index % TILE_SIZE, dim % 2] = math.floor(
                quantized + 0.5
            )
        # |x| is at most |q| plus their distance; `_compute_cost_limit` covers the distance's part of the error.
        state[query_index, SQUARED_NORM] = norm
        state[query_index, QUANTIZATION_ERROR] = (
            _compute_relative_error(dim_count) * 4 * (norm + slope_error) + slope_error
        )
        state[query_index, MAX_DISTANCE] = max_distances[query_index if len(max_distances) > 1 else 0]
        limits[query_index] = _compute_cost_limit(state, query_index, np.inf, dim_count)
        candidate_ends[query_index] = query_index * capacity

    leaf_count = (end + LANES - 1) // LANES
    for iteration in range(leaf_count):
        leaf = iteration * 2654435761 % leaf_count  # a prime stride: tree order would cause many top-k updates
        leaf_start = leaf * dim_count * LANES
        used_mask = (1 << elementwise_min(end - leaf * LANES, LANES)) - 1
        eligible_mask = get_eligible_mask(leaf, case_counts, point_deleted_at, deletion_count) & used_mask
        if not eligible_mask:
            continue
        norms = broadcast(0.0)
        for dim in range(dim_count):
            x = load_lanes(leaves, leaf_start + dim * LANES) * slopes[dim]
            norms = norms + x * x
        length = sqrt_lanes(elementwise_max(norms, 1e-30))
        inverse_unit = QUANTIZED_LENGTH / length
        scale = length * (-2 / QUANTIZED_LENGTH)
        for dim in range(0, dim_count, 2):  # `slopes` is padded with a 0, and unused lanes are uninitialized
            next_dim = elementwise_min(dim + 1, dim_count - 1)
            low = load_lanes(leaves, leaf_start + dim * LANES) * slopes[dim] * inverse_unit
            high = load_lanes(leaves, leaf_start + next_dim * LANES) * slopes[dim + 1] * inverse_unit
            pairs = pack_int16_pairs(select_lanes(eligible_mask, low, 0.0), select_lanes(eligible_mask, high, 0.0))
            store_lanes(packed_leaf, dim // 2 * LANES, pairs)
        for tile in range(np.uint64(len(packed_queries))):
            a = b = c = d = e = f = broadcast(0.0)  # a register accumulator for each query of the tile
            for pair in range(np.uint64(packed_queries.shape[1])):
                x = load_lanes(packed_leaf, np.int64(pair) * LANES)
                a = multiply_add_int16(a, x, packed_queries[tile, pair, 0])
                b = multiply_add_int16(b, x, packed_queries[tile, pair, 1])
                if TILE_SIZE > 2:
                    c = multiply_add_int16(c, x, packed_queries[tile, pair, 2])
                    d = multiply_add_int16(d, x, packed_queries[tile, pair, 3])
                    e = multiply_add_int16(e, x, packed_queries[tile, pair, 4])
                    f = multiply_add_int16(f, x, packed_queries[tile, pair, 5])
            first_query = np.int64(tile) * TILE_SIZE
            scaling = (norms, scale, units)
            a = _dequantize_costs(a, scaling, first_query)
            b = _dequantize_costs(b, scaling, first_query + 1)
            hit_mask = compare_le(a, limits[first_query]) | compare_le(b, limits[first_query + 1])
            if TILE_SIZE > 2:
                c = _dequantize_costs(c, scaling, first_query + 2)
                d = _dequantize_costs(d, scaling, first_query + 3)
                e = _dequantize_costs(e, scaling, first_query + 4)
                f = _dequantize_costs(f, scaling, first_query + 5)
                hit_mask |= compare_le(c, limits[first_query + 2]) | compare_le(d, limits[first_query + 3])
                hit_mask |= compare_le(e, limits[first_query + 4]) | compare_le(f, limits[first_query + 5])
            if not hit_mask & eligible_mask:
                continue
            for tile_index, cost in enumerate((a, b, c, d, e, f)):
                if tile_index < TILE_SIZE:
                    store_lanes(tile_costs, tile_index * LANES, cost)
            for query_index in range(first_query, elementwise_min(first_query + TILE_SIZE, len(queries))):
                cost = load_lanes(tile_costs, (query_index - first_query) * LANES)
                hit_mask = compare_le(cost, limits[query_index]) & eligible_mask
                if not hit_mask:
                    continue
                if candidate_ends[query_index] + LANES > (query_index + 1) * capacity:
                    start = query_index * capacity
                    stop = candidate_ends[query_index]
                    candidate_ends[query_index] = compact_candidates(
                        candidates, start, stop, start, limits[query_index]
                    )
                    if candidate_ends[query_index] + 2 * LANES > (query_index + 1) * capacity:
                        limits[query_index] = np.nan
                        continue
                top_k = (best_costs, query_index * top_k_size, k)
                kth_index = query_index * top_k_size + k - 1
                is_merged = count_set_bits(hit_mask) >= MIN_MERGE_HITS
                if is_merged:
                    merge_costs(select_lanes(hit_mask, cost, np.inf), top_k)
                    limit = _compute_cost_limit(state, query_index, best_costs[kth_index], dim_count)
                    hit_mask &= compare_le(cost, limit)
                candidate_ends[query_index] = push_candidates(
                    cost, hit_mask, is_merged, leaf, case_counts, top_k, candidates, candidate_ends[query_index]
                )
                limits[query_index] = _compute_cost_limit(state, query_index, best_costs[kth_index], dim_count)

    starts[0] = 0
    for query_index in range(len(queries)):
        starts[query_index + 1] = compact_candidates(
            candidates, query_index * capacity, candidate_ends[query_index], starts[query_index], limits[query_index]
        )
        kth_distance = math.sqrt(
            elementwise_max(best_costs[query_index * top_k_size + k - 1] + state[query_index, SQUARED_NORM], 0.0)
        )
        if math.isnan(limits[query_index]):
            search_radii[query_index] = np.nan
        else:
            search_radii[query_index] = kth_distance if kth_distance < state[query_index, MAX_DISTANCE] else np.inf
