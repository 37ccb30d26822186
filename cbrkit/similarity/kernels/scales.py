"""The scales on which a gap is computed. Each is a non-decreasing function that preserves NaN."""

from collections.abc import Callable

import numpy as np

from cbrkit.core import Floats

type Scale = Callable[[Floats], Floats]

LOG_OF_ZERO = -800.0  # below the logarithm of any positive float


def apply_log_scale(numbers: Floats) -> Floats:
    """Return the logarithm, extended so that zero and the negative numbers are far below all positive numbers."""
    with np.errstate(divide="ignore"):
        log_magnitudes = np.log(np.abs(numbers))
    return np.where(numbers > 0, log_magnitudes, np.where(numbers == 0, LOG_OF_ZERO, 2 * LOG_OF_ZERO - log_magnitudes))


def apply_log1p_scale(numbers: Floats) -> Floats:
    return np.asarray(np.sign(numbers) * np.log1p(np.abs(numbers)))


def create_rank_scale(knots: Floats) -> Scale:
    """Return the scale that spaces the sorted `knots` evenly over [0, 1]. Equal knots share their mean rank.

    >>> create_rank_scale(np.array([1, 10, 10, 100, 1000]))(np.array([0, 10, 550, np.nan]))
    array([0.   , 0.375, 0.875,   nan])
    """
    values, counts = np.unique(knots[~np.isnan(knots)], return_counts=True)
    if len(values) < 2:
        return lambda numbers: numbers * 0.0
    positions = (np.cumsum(counts) - (counts + 1) / 2) / (counts.sum() - 1)
    return lambda numbers: np.interp(numbers, values, positions)


def create_knot_scale(knots: Floats) -> Scale:
    """Return the rank scale of `knots`, continued past its ends so that values outside them remain distinct.

    The continuation starts with the mean slope and is logarithmic, so an outlier stretches the span only a little.

    >>> create_knot_scale(np.array([0, 2, 10]))(np.array([-10, 2, 10, 20])).round(2)
    array([-0.69,  0.5 ,  1.  ,  1.69])
    """
    rank_scale = create_rank_scale(knots)
    low, high = knots[0], knots[-1]
    if low == high:
        return rank_scale
    return lambda numbers: (
        rank_scale(numbers) + apply_log1p_scale((numbers - np.clip(numbers, low, high)) / (high - low))
    )
