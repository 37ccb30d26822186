"""Conversion from NumPy to Arrow that avoids `pyarrow.array`, which imports pandas."""

from typing import Any

import numpy as np

from cbrkit.core import Floats

type ArrowArray = Any  # pyarrow has no type information, and is imported lazily


def to_arrow_numbers(numbers: Floats) -> ArrowArray:
    """Return a numeric array as an Arrow array without nulls, sharing its memory if possible."""
    import pyarrow as pa

    native = np.ascontiguousarray(numbers, numbers.dtype.newbyteorder("="))
    return pa.Array.from_buffers(pa.from_numpy_dtype(native.dtype), len(native), [None, pa.py_buffer(native)])
