"""The compiled loops that build and solve each query's ordinary kriging system."""

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.reuse.reusers.pairwise_distances import DistanceInputs, compute_attribute_distances

MAX_SYSTEM_SIZE = 256  # the cost is cubic; if ties add more neighbours, each is weighted by its distance alone
MAX_WEIGHT_NORM = 6.0  # weights with a larger L1 norm would only amplify noise


@compile_inline
def _compute_covariance(distance: float, inverse_scale: float) -> float:
    """Approximate exp(-distance / scale) by a function that is also a valid covariance and needs no library call."""
    root = 1 / (1 + distance * inverse_scale / 4)
    return (root * root) * (root * root)


@compile_inline
def _compute_distance_matrix(
    inputs: DistanceInputs,
    attribute_weights: Floats,
    power: float,
    start: int,
    count: int,
    out: Floats,
    scratch: Floats,
) -> float:
    """Write the symmetrised distances between `count` neighbours to `out`, and return their mean."""
    total = 0.0
    for i in range(count):
        row = out[i]
        for j in range(count):
            row[j] = 0
        for attribute in range(len(attribute_weights)):
            weight = attribute_weights[attribute]
            if weight > 0:
                compute_attribute_distances(inputs, attribute, start + i, start, count, scratch)
                if power != 1:
                    for j in range(count):
                        scratch[j] = scratch[j] * scratch[j] if power == 2 else scratch[j] ** power
                for j in range(count):
                    row[j] += weight * scratch[j]
        if power != 1:
            for j in range(count):
                row[j] = np.sqrt(row[j]) if power == 2 else row[j] ** (1 / power)
    for i in range(count):
        out[i, i] = 0
        for j in range(i):
            out[i, j] = out[j, i] = (out[i, j] + out[j, i]) / 2
            total += 2 * out[i, j]
    return total / (count * count)


@compile_inline
def _solve_symmetric_system(system: Floats, count: int, min_pivot: float) -> None:
    """Solve by Gaussian elimination on the upper triangle.

    Columns `count` and `count + 1` are the right-hand sides. The rows with those indices receive the solutions.
    """
    for i in range(count):
        # A custom measure need not give a positive definite matrix; a minimum pivot keeps the weights bounded.
        system[i, i] = max(system[i, i], min_pivot)
        inverse_pivot = 1 / system[i, i]
        for j in range(i + 1, count):
            factor = system[i, j] * inverse_pivot
            source = system[i, j : count + 2]
            target = system[j, j : count + 2]
            for column in range(len(source)):
                target[column] -= factor * source[column]
    for i in range(count - 1, -1, -1):
        first, second = system[i, count], system[i, count + 1]
        for j in range(i + 1, count):
            first -= system[i, j] * system[count, j]
            second -= system[i, j] * system[count + 1, j]
        system[count, i] = first / system[i, i]
        system[count + 1, i] = second / system[i, i]


@compile_inline
def _solve_weights(
    distance_matrix: Floats, inverse_scale: float, smoothing: float, shares: Floats, system: Floats, weights: Floats
) -> bool:
    """Replace the covariances with the query in `weights` by kriging weights. Return whether they are stable."""
    count = len(weights)
    for i in range(count):
        source = distance_matrix[i, i:count]
        target = system[i, i:count]
        for j in range(len(source)):
            target[j] = _compute_covariance(source[j], inverse_scale)
        system[i, i] += smoothing / shares[i]
        system[i, count] = weights[i]
        system[i, count + 1] = 1.0
    _solve_symmetric_system(system, count, smoothing)
    unconstrained_sum = correction_sum = weight_norm = 0.0
    for i in range(count):
        unconstrained_sum += system[count, i]
        correction_sum += system[count + 1, i]
    for i in range(count):
        weights[i] = system[count, i] + system[count + 1, i] * (1 - unconstrained_sum) / correction_sum
        weight_norm += abs(weights[i])
    return weight_norm < MAX_WEIGHT_NORM


@compile_kernel
def solve_kriging_systems(
    inputs: DistanceInputs,
    attribute_weights: Floats,
    power: float,
    starts: Ints,
    distances: Floats,
    shares: Floats,
    smoothings: Floats,
    allow_negative: bool,
    distance_matrix: Floats,
    system: Floats,
    out: Floats,
) -> None:
    """Write a row of neighbour weights for each smoothing to `out`. `distance_matrix` and `system` are scratch."""
    for query in range(len(starts) - 1):
        start = starts[query]
        count = starts[query + 1] - start
        if count == 0:
            continue
        is_solvable = count <= MAX_SYSTEM_SIZE
        scale = 0.0
        if is_solvable:
            query_weights = attribute_weights[query]
            scale = _compute_distance_matrix(inputs, query_weights, power, start, count, distance_matrix, system[0])
        inverse_scale = 1 / max(scale if scale > 0 else distances[start + count - 1], 1e-12)
        for smoothing_index in range(len(smoothings)):
            weights = out[smoothing_index, start : start + count]
            for i in range(count):
                weights[i] = _compute_covariance(distances[start + i], inverse_scale)
            is_solved = is_solvable and _solve_weights(
                distance_matrix, inverse_scale, smoothings[smoothing_index], shares[start:], system, weights
            )
            total = 0.0
            for i in range(count):
                if not is_solved:
                    weights[i] = shares[start + i] * (_compute_covariance(distances[start + i], inverse_scale) + 1e-300)
                weights[i] = weights[i] if allow_negative else max(weights[i], 0.0)
                total += weights[i]
            for i in range(count):
                weights[i] /= total
