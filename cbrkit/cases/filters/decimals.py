"""Recovers the decimal values of float32 numbers that were converted to float64."""

import numpy as np

from cbrkit.core import Floats

FLOAT32_DIGITS = range(6, 10)  # the shortest decimal that identifies a float32 has at most 9 digits
MIN_MAGNITUDE = 1e-13  # below this, the power of ten that scales a number to 9 digits is inexact


def restore_decimals(numbers: Floats) -> Floats:
    """Replace each float32 that has more than 9 digits as a float64 with the decimal that it was rounded from.

    >>> restore_decimals(np.array([float(np.float32(1.6)), 1.6000001, 100000.125])).tolist()
    [1.6, 1.6000001, 100000.125]
    """
    with np.errstate(over="ignore"):
        indices = np.flatnonzero(numbers.astype(np.float32) == numbers)
    values = numbers[indices]
    is_fraction = (values != np.floor(values)) & (np.abs(values) >= MIN_MAGNITUDE)
    if not is_fraction.any():
        return numbers
    indices, values = indices[is_fraction], values[is_fraction]
    exponents = np.floor(np.log10(np.abs(values))) + 1
    decimals = values
    for digit_count in reversed(FLOAT32_DIGITS):
        scales = 10.0 ** np.maximum(digit_count - exponents, 0)
        rounded = np.round(values * scales) / scales
        if digit_count == FLOAT32_DIGITS[-1]:
            is_long = rounded != values
        decimals = np.where(is_long & (rounded.astype(np.float32) == values), rounded, decimals)
    restored = numbers.copy()
    restored[indices] = decimals
    return restored
