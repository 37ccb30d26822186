"""The formulas of the global distance, each defined once.

They run on NumPy arrays for explanations, and the index compiles them for its bounds and its scores.
"""

from typing import Any

import numpy as np

type Numeric = Any
"""A float, a NumPy array or, inside a kernel, a SIMD vector."""

MIN_RANGE = 1e-300


def elementwise_min(a: Numeric, b: Numeric) -> Numeric:
    return np.minimum(a, b)


def elementwise_max(a: Numeric, b: Numeric) -> Numeric:
    return np.maximum(a, b)


def compute_range(low: Numeric, high: Numeric, query: Numeric) -> Numeric:
    """Return R, the range of the cases and the query. Where it is MIN_RANGE, every gap is 0."""
    return elementwise_max(elementwise_max(high, query) - elementwise_min(low, query), MIN_RANGE)


def compute_ramp_distance(above: Numeric, below: Numeric, cap: Numeric) -> Numeric:
    """Return the distance of a case, or the minimum over a bounding box, from its offsets above and below the query."""
    return elementwise_min(elementwise_max(elementwise_max(above, below), 0.0), cap)


def accumulate_distance(total: Numeric, part: Numeric, power: float) -> Numeric:
    """Add one attribute's weighted distance to `total`. `power` is 2, 1 or infinity."""
    if power == 2:
        return total + part * part
    if power == 1:
        return total + part
    return elementwise_max(total, part)


def finalize_distance(total: Numeric, power: float) -> Numeric:
    """Convert an accumulated `total` to a distance."""
    return np.sqrt(total) if power == 2 else total
