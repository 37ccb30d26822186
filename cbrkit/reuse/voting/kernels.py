"""The compiled loops of the vote. Query i has the neighbours from `starts[i]` to `starts[i + 1]`."""

import math

import numpy as np

from cbrkit.core import ZERO, Floats, Ints, tolerance
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.core.sorting import sort_range

UNIFORM, DISTANCE, SIMILARITY, TRIANGULAR = range(4)
MIN_TRIANGULAR_WEIGHT = 1e-9  # a neighbour as distant as the (k + 1)-th case still votes

add_tolerance = compile_inline(tolerance.reach)


@compile_inline
def compute_weight(
    distance: float, nearest_distance: float, next_distance: float, weighting: int, power: float
) -> float:
    """Return one neighbour's unnormalised weight. `next_distance` is that of the (k + 1)-th case."""
    if weighting == DISTANCE:
        if nearest_distance <= ZERO:
            return 1.0 if distance <= ZERO else 0.0
        ratio = nearest_distance / distance  # at most 1, so no power overflows
        return ratio if power == 1 else math.pow(ratio, power)
    if weighting == SIMILARITY:
        return max(1 - distance, 0.0)
    if weighting == TRIANGULAR:
        bandwidth = min(next_distance, 1.0)
        return MIN_TRIANGULAR_WEIGHT + (0.0 if bandwidth <= add_tolerance(distance) else bandwidth - distance)
    return 1.0


@compile_kernel
def compute_weights(
    starts: Ints,
    distances: Floats,
    shares: Floats,
    next_distances: Floats,
    weighting: int,
    power: float,
    support: Floats,
) -> None:
    """Write each neighbour's weight, normalised per query, to `support`. A neighbour with a share of 0 is ignored."""
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        total = 0.0
        nearest_distance = -1.0
        for entry in range(start, stop):
            if nearest_distance < 0 and shares[entry] != 0:
                nearest_distance = distances[entry]
            weight = 0.0
            if nearest_distance >= 0:
                next_distance = next_distances[query] if weighting == TRIANGULAR else math.inf
                weight = compute_weight(distances[entry], nearest_distance, next_distance, weighting, power)
            support[entry] = weight * shares[entry]
            total += support[entry]
        if total > 0:
            for entry in range(start, stop):
                support[entry] /= total


@compile_kernel
def compute_weighted_mode(
    starts: Ints,
    labels: Floats,
    support: Floats,
    score_offsets: Floats,
    label_totals: Floats,
    results: Ints,
    winner_support: Floats,
) -> None:
    """Find each query's first neighbour whose label has the largest score.

    Row 0 of `results` receives that neighbour's index, and row 1 whether another label ties. `winner_support` receives
    `support`, zeroed for the other labels. `score_offsets` is empty, or has for each neighbour the amount to add to
    its label's score. `label_totals` is scratch space with a zero for each label.
    """
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        max_score = 0.0
        winner = -1
        is_tied = False
        for entry in range(start, stop):
            label_totals[np.int64(labels[entry])] += support[entry]
        for entry in range(start, stop):  # `winner_support` holds the scores until the last loop
            offset = score_offsets[entry] if len(score_offsets) else 0.0
            winner_support[entry] = max(label_totals[np.int64(labels[entry])] + offset, 0.0)
            max_score = max(max_score, winner_support[entry] if support[entry] > 0 else 0.0)
        for entry in range(start, stop):
            if support[entry] > 0 and add_tolerance(winner_support[entry]) >= max_score:
                winner = entry if winner < 0 else winner
                is_tied |= labels[entry] != labels[winner]
        winner = start if winner < 0 else winner
        results[0, query] = winner
        results[1, query] = is_tied
        for entry in range(start, stop):
            label_totals[np.int64(labels[entry])] = 0
            winner_support[entry] = support[entry] if labels[entry] == labels[winner] else 0.0


@compile_kernel
def accumulate_weighted_sums(starts: Ints, rows: Floats, support: Floats, sums: Floats) -> None:
    """Add the weighted sum of each query's `rows` to its row of `sums`."""
    for query in range(len(starts) - 1):
        for entry in range(starts[query], starts[query + 1]):
            for column in range(rows.shape[1]):
                sums[query, column] += support[entry] * rows[entry, column]


@compile_kernel
def compute_weighted_median(starts: Ints, values: Floats, support: Floats, medians: Floats) -> None:
    """Write each query's weighted median, or the midpoint of an even split. Sorts `values` and `support` in place."""
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        sort_range(values, support, start, stop)
        half_weight = cumulative_weight = 0.0
        lower_median = np.nan
        for entry in range(start, stop):
            half_weight += support[entry] / 2
        medians[query] = np.nan
        for entry in range(start, stop):
            cumulative_weight += support[entry]
            if support[entry] > 0 and add_tolerance(cumulative_weight) >= half_weight:
                lower_median = values[entry] if math.isnan(lower_median) else lower_median
                medians[query] = lower_median + (values[entry] - lower_median) / 2
                if cumulative_weight > add_tolerance(half_weight):
                    break


@compile_kernel
def compute_weighted_mean(starts: Ints, values: Floats, support: Floats, means: Floats, deviations: Floats) -> None:
    """Write each query's weighted mean and standard deviation. The deviation ignores negative weights.

    Both are NaN if the blank (NaN) values have most of the weight. Otherwise the blanks are ignored.
    """
    for query in range(len(starts) - 1):
        start, stop = starts[query], starts[query + 1]
        total_weight = blank_weight = weighted_sum = squared_error = positive_weight = 0.0
        origin = np.nan  # the first value, so that the mean of equal values is exact
        for entry in range(start, stop):
            if math.isnan(values[entry]):
                blank_weight += support[entry]
            elif support[entry] != 0:
                origin = values[entry] if math.isnan(origin) else origin
                total_weight += support[entry]
                weighted_sum += support[entry] * (values[entry] - origin)
        is_blank = blank_weight > add_tolerance(total_weight)
        means[query] = mean = np.nan if is_blank else origin + weighted_sum / total_weight
        for entry in range(start, stop):
            if support[entry] > 0 and not math.isnan(values[entry]):
                positive_weight += support[entry]
                squared_error += support[entry] * (values[entry] - mean) * (values[entry] - mean)
        deviations[query] = math.sqrt(squared_error / positive_weight)


@compile_kernel
def vote_single_query(
    starts: Ints,
    rows: Ints,
    distances: Floats,
    shares: Floats,
    next_distances: Floats,
    weighting: int,
    power: float,
    cells: Floats,
    slot: int,
    label_count: int,
    buffer: Floats,
) -> tuple[float, float]:
    """Run the kernels above for one query and one attribute, in one call from Python.

    `buffer` has `3 * len(rows) + label_count + 2` zeros. On return it starts with the neighbours' weights, followed by
    their cells. The result is the mode and a tie flag or, if `label_count` is 0, the mean and the standard deviation.
    """
    count = len(rows)
    support = buffer[:count]
    values = buffer[count : 2 * count]
    output = buffer[-2:]
    for entry in range(count):
        values[entry] = cells[rows[entry], slot]
    compute_weights(starts, distances, shares, next_distances, weighting, power, support)
    if not label_count:
        compute_weighted_mean(starts, values, support, output[:1], output[1:])
        return output[0], output[1]
    results = output.view(np.int64).reshape((2, 1))
    winner_support = buffer[2 * count : 3 * count]
    compute_weighted_mode(starts, values, support, buffer[:0], buffer[3 * count :], results, winner_support)
    return values[results[0, 0]], float(results[1, 0])
