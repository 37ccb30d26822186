"""Aliases and constructors for the NumPy arrays that packages exchange."""

from collections.abc import Collection
from typing import Any

import numpy as np
from numpy.typing import NDArray

# The aliases only document the dtype, because NumPy's stubs lose it in most operations.
Floats = NDArray[Any]
Ints = NDArray[Any]
Bools = NDArray[Any]
Objects = NDArray[Any]


def objects(values: Collection[object]) -> Objects:
    """Create a one-dimensional object array, even if the values are sequences.

    Args:
        values: The elements.

    Returns:
        An array of dtype `object` with one element per value.

    Example:
        >>> objects([(1, 2), (3, 4)]).shape
        (2,)
    """
    return np.fromiter(values, dtype=object, count=len(values))


def ensure_capacity(array: Objects, row_count: int) -> Objects:
    """Return `array` if it has at least `row_count` rows, else a larger copy whose new rows are uninitialized."""
    if len(array) >= row_count:
        return array
    resized = np.empty((row_count + row_count // 2, *array.shape[1:]), array.dtype)
    resized[: len(array)] = array
    return resized
