"""Operations that accept any kind of column: a list, or a NumPy, Arrow or pandas categorical array.

Arrow's own conversions import pandas if it is installed, which takes longer than reading most files. These do not.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.core import Floats, Ints

# pyarrow has no type information, and is imported only when a table needs it.
type ArrowArray = Any
"""A `pyarrow.Array` or `pyarrow.ChunkedArray`."""
type ArrowTable = Any
"""A `pyarrow.Table` or `pyarrow.RecordBatch`."""
type ArrowBuffer = Any
type ArrowType = Any

type RawColumn = Any
"""Unparsed cells: a list, or a NumPy, Arrow or pandas categorical array."""
type Cell = Any
"""An unparsed value, of whatever type the source supplied."""

MAX_DIRECT_CODES = 64  # integers below this can serve as their own codes


def is_arrow(column: RawColumn) -> bool:
    return hasattr(column, "null_count")


def is_arrow_text(column: RawColumn) -> bool:
    return is_arrow(column) and str(column.type) in ("string", "large_string", "string_view")


def get_chunks(column: ArrowArray) -> list[ArrowArray]:
    return column.chunks if hasattr(column, "chunks") else [column]


def iterate_text_buffers(column: ArrowArray) -> Iterator[bytes]:
    """Yield the concatenated UTF-8 of each chunk of a string column. Searching it is much faster than a kernel."""
    return (buffer.to_pybytes() for chunk in get_chunks(column) if (buffer := chunk.buffers()[2]) is not None)


def decode_arrow(column: ArrowArray) -> ArrowArray:
    """Expand dictionaries and string views, which some Arrow functions do not support."""
    import pyarrow as pa

    if pa.types.is_dictionary(column.type):
        chunks = [decode_arrow(chunk.dictionary).take(chunk.indices) for chunk in get_chunks(column)]
        return pa.chunked_array(chunks, chunks[0].type if chunks else pa.null())
    return column.cast(pa.large_string()) if pa.types.is_string_view(column.type) else column


def to_arrow_strings(texts: Sequence[str]) -> ArrowArray:
    import pyarrow as pa

    joined = "".join(texts)
    data = joined.encode(errors="replace")
    sizes = map(len, texts) if len(data) == len(joined) else (len(text.encode(errors="replace")) for text in texts)
    offsets = np.zeros(len(texts) + 1, np.int64)
    np.cumsum(np.fromiter(sizes, np.int64, len(texts)), out=offsets[1:])
    return pa.Array.from_buffers(pa.large_string(), len(texts), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def to_numpy_numbers(column: ArrowArray, dtype: DTypeLike) -> Floats:
    """Convert a column whose items have `dtype`. Nulls become NaN, and the result is a view if possible."""
    arrays = []
    for chunk in get_chunks(column):
        if len(chunk):
            start = chunk.offset
            stop = start + len(chunk)
            validity, data = chunk.buffers()
            array = np.frombuffer(data, dtype, stop)[start:]
            arrays.append(np.where(_unpack_bits(validity, start, stop), array, np.nan) if chunk.null_count else array)
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays or [np.empty(0, dtype)])


def _unpack_bits(buffer: ArrowBuffer, start: int, stop: int) -> Ints:
    packed = np.frombuffer(buffer, np.uint8)[start // 8 : (stop + 7) // 8]
    return np.unpackbits(packed, bitorder="little")[start % 8 :][: stop - start]


def find_true_rows(mask: ArrowArray) -> Ints:
    import pyarrow.compute as pc

    return to_numpy_numbers(pc.indices_nonzero(mask), np.int64) if len(mask) else np.empty(0, np.int64)


def to_list(column: RawColumn) -> list[Cell]:
    """Return the cells as Python objects. Nanoseconds are truncated to the microseconds that `datetime` supports."""
    if isinstance(column, list):
        return column
    if is_arrow(column):
        if getattr(column.type, "unit", None) == "ns":
            import pyarrow as pa

            type_name = str(column.type).partition("[")[0]
            target = pa.timestamp("us", column.type.tz) if type_name == "timestamp" else getattr(pa, type_name)("us")
            column = column.cast(target, safe=False)
        return list(column.to_pylist())
    if not isinstance(column, np.ndarray):
        return list(column)
    if column.dtype.kind in "mM" and np.datetime_data(column.dtype)[0] == "ns":
        column = column.astype(f"{column.dtype.kind}8[us]")
    if column.dtype.kind == "S":
        column = np.char.decode(column, errors="surrogateescape")
    return column.tolist() if column.ndim == 1 else list(column)


def take_rows(column: RawColumn, rows: Ints) -> RawColumn:
    if isinstance(column, list):
        return [column[row] for row in rows.tolist()]
    return decode_arrow(column).take(to_arrow_numbers(rows)) if is_arrow(column) else column[rows]


def factorize_column(column: RawColumn, *, allow_unused: bool = False) -> tuple[list[Cell], Ints]:
    """Return the distinct values, and each row's index among them.

    Text is in order of first appearance. `allow_unused` can be faster, but permits any order and values of no row.
    """
    if is_arrow(column):
        return _factorize_arrow(column)
    if hasattr(column, "categories"):
        if allow_unused:
            return [*column.categories.tolist(), None], column.codes
        inverse, values = column.factorize()
        return [*values, None], inverse
    if isinstance(column, np.ndarray) and column.ndim == 1 and len(column) and column.dtype.kind in "biufmM":
        if allow_unused and column.dtype.kind in "iu":
            maximum = int(column.max())
            if maximum < MAX_DIRECT_CODES and column.min() >= 0:
                return list(range(maximum + 1)), column.astype(np.intp, copy=False)
        values, inverse = np.unique(column, return_inverse=True)
        return to_list(values), inverse
    values = to_list(column)
    try:
        distinct_values = dict.fromkeys(values)
    except TypeError:
        return values, np.arange(len(values))
    if not set(map(type, distinct_values)) <= {str, type(None)}:
        value_types = set(map(type, values)) - {str, type(None)}
        if len(value_types) > 1 or not value_types <= {int, float, bool}:  # 1, 1.0 and True are one dict key
            return values, np.arange(len(values))
    index_by_value = dict(zip(distinct_values, range(len(distinct_values)), strict=True))
    return list(index_by_value), np.fromiter(map(index_by_value.__getitem__, values), np.intp, len(values))


def _factorize_arrow(column: ArrowArray) -> tuple[list[Cell], Ints]:
    import pyarrow as pa

    arrow_type = column.type
    if pa.types.is_dictionary(arrow_type):
        column = decode_arrow(column)
    elif pa.types.is_fixed_size_list(arrow_type):
        item_type = arrow_type.value_type
        if pa.types.is_floating(item_type) and not column.null_count:
            items = pa.chunked_array([chunk.flatten() for chunk in get_chunks(column)], item_type)
            matrix = to_numpy_numbers(items, f"f{item_type.byte_width}").reshape(len(column), arrow_type.list_size)
            return list(matrix), np.arange(len(column))
    try:
        chunks = [chunk for chunk in get_chunks(column.dictionary_encode("encode")) if len(chunk)]
    except pa.ArrowException:
        chunks = []
    if not chunks or any(chunk.indices.null_count for chunk in chunks):
        return to_list(column), np.arange(len(column))
    indices = [to_numpy_numbers(chunk.indices, np.int32) for chunk in chunks]
    return to_list(chunks[-1].dictionary), indices[0] if len(indices) == 1 else np.concatenate(indices)
