"""Vectorized parsing of numeric and temporal columns whose values need no normalization."""

import datetime
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from cbrkit.cases import Integer, Number, Quantity
from cbrkit.cases.types.base import MISSING_MARKERS
from cbrkit.cases.types.temporal import EPOCH, Date, DateTime, Duration
from cbrkit.core import Floats
from cbrkit.io.arrays import (
    ArrowArray,
    ArrowType,
    Cell,
    RawColumn,
    decode_arrow,
    get_chunks,
    is_arrow,
    is_arrow_text,
    to_arrow_strings,
    to_list,
    to_numpy_numbers,
)
from cbrkit.io.parsing.number_formats import SAMPLE_SIZE, list_unambiguous_marks
from cbrkit.io.reader import Reading

MIN_ARROW_TEXTS = 256  # fewer texts are parsed faster without Arrow
_DTYPE_BY_ARROW_TYPE = {"double": "f8", "float": "f4"} | {
    f"{sign}int{bits}": f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
}
_TICKS_PER_SECOND = {"s": 1, "ms": 10**3, "us": 10**6, "ns": 10**9}


class LazyColumn:
    """A column that is converted block by block, as it is sliced."""

    def __init__(self, column: RawColumn, convert: Callable[[RawColumn], Floats], *, is_integer: bool = False) -> None:
        self._column = column
        self._convert = convert
        self.dtype = np.dtype(np.int64 if is_integer else np.float64)

    def __getitem__(self, rows: slice) -> Floats:
        return self._convert(self._column[rows])


type EncodedColumn = Floats | LazyColumn


def parse_numeric_column(
    column: RawColumn, quantity: Quantity, reading: Reading, is_point_ambiguous: Callable[[], bool]
) -> EncodedColumn | None:
    """Return the unvalidated numbers, with NaN where missing; or None if the column needs value-by-value parsing."""
    if isinstance(quantity, Date | DateTime | Duration):
        has_custom_format = reading.dates and "%" in reading.dates
        return None if has_custom_format else _parse_temporal_column(column, quantity)
    if quantity.python_type not in (int, float):
        return None
    if isinstance(column, np.ndarray) and column.dtype.kind in "iuf":
        return column if column.ndim == 1 else None
    accepts_text = type(quantity) in (Number, Integer) and not reading.units
    if not is_arrow(column):
        return _parse_python_values(to_list(column), accepts_text and reading.decimal != ",", is_point_ambiguous)
    if (dtype := _DTYPE_BY_ARROW_TYPE.get(str(column.type))) is not None:
        chunks = get_chunks(column)
        if len(chunks) == 1 and not column.null_count:
            return to_numpy_numbers(chunks[0], dtype)
        return LazyColumn(column, lambda block: to_numpy_numbers(block, dtype), is_integer="int" in dtype)
    if accepts_text and is_arrow_text(column):
        return _parse_arrow_text(decode_arrow(column), reading, is_point_ambiguous)
    return None


def _parse_python_values(
    values: list[Cell], accepts_text: bool, is_point_ambiguous: Callable[[], bool]
) -> Floats | None:
    value_types = set(map(type, values)) - {type(None)}
    try:
        if value_types <= {int, float, np.float64, np.int64}:
            return np.array(values, np.float64)
        if value_types == {str} and accepts_text:
            texts = values if all(values) else [value or "nan" for value in values]
            joined = "".join(texts)
            if "_" not in joined and not ("." in joined and is_point_ambiguous()):  # `float` accepts 1_000
                return np.fromiter(map(float, texts), np.float64, len(texts))
    except ValueError, OverflowError:
        pass
    return None


def _parse_arrow_text(
    column: ArrowArray, reading: Reading, is_point_ambiguous: Callable[[], bool]
) -> EncodedColumn | None:
    import pyarrow as pa
    import pyarrow.compute as pc

    marks = list_unambiguous_marks(to_list(column[:SAMPLE_SIZE]))
    has_decimal_commas = reading.decimal == "," or (not reading.decimal and marks.count(",") > 1)
    may_group_with_points = has_decimal_commas or (not reading.decimal and "." not in marks and is_point_ambiguous())
    if may_group_with_points and pc.any(pc.match_substring(column, ".")).as_py():
        return None
    numbers = _try_cast_text(pc.replace_substring(column, ",", ".") if has_decimal_commas else column, pa.float64())
    return None if numbers is None else LazyColumn(numbers, lambda block: to_numpy_numbers(block, "f8"))


def _try_cast_text(column: ArrowArray, arrow_type: ArrowType) -> ArrowArray | None:
    """Cast text to `arrow_type`, with missing-value markers as null. Return None if any other cell fails."""
    import pyarrow as pa
    import pyarrow.compute as pc

    def cast_chunk(chunk: ArrowArray) -> ArrowArray:
        with suppress(pa.ArrowInvalid):
            chunk[:SAMPLE_SIZE].cast(arrow_type)  # fails early: a failing cast is slow, and visits every cell
            return chunk.cast(arrow_type)
        trimmed = pc.utf8_trim_whitespace(chunk)
        is_marker = pc.is_in(pc.ascii_lower(trimmed), to_arrow_strings(["", *MISSING_MARKERS]).cast(chunk.type))
        return pc.if_else(is_marker, pa.nulls(1, chunk.type)[0], trimmed).cast(arrow_type)

    try:
        return pa.chunked_array(list(map(cast_chunk, get_chunks(column))), arrow_type)
    except pa.ArrowInvalid:
        return None


def _parse_temporal_column(column: RawColumn, quantity: Date | DateTime | Duration) -> EncodedColumn | None:
    has_local_zone = isinstance(quantity, DateTime) and quantity.zone not in (None, "UTC")
    if isinstance(column, list) or (isinstance(column, np.ndarray) and column.dtype.kind == "O"):
        cell_types = {*map(type, column)}
        if cell_types == {datetime.date} and isinstance(quantity, Date):
            ordinals: Floats = np.fromiter(map(datetime.date.toordinal, column), float, len(column))
            return ordinals - EPOCH.toordinal()
        if cell_types != {str} or len(column) < MIN_ARROW_TEXTS or not "".join(column).isascii():
            return None
        column = to_arrow_strings(to_list(column))
    if isinstance(column, np.ndarray):
        expected_kind = "m" if isinstance(quantity, Duration) else "M"
        if column.dtype.kind != expected_kind or column.ndim != 1 or has_local_zone:
            return None
        unit = np.timedelta64(quantity.unit_seconds, "s")
        zero = np.zeros((), f"{expected_kind}8[us]")
        return LazyColumn(column, lambda block: (block.astype(zero.dtype) - zero) / unit)
    return _parse_arrow_temporal_column(column, quantity, has_local_zone) if is_arrow(column) else None


def _parse_arrow_temporal_column(
    column: ArrowArray, quantity: Date | DateTime | Duration, has_local_zone: bool
) -> EncodedColumn | None:
    import pyarrow as pa

    is_duration = isinstance(quantity, Duration)
    if is_arrow_text(column) and not is_duration:
        texts = decode_arrow(column)
        column = _try_cast_text(texts, pa.timestamp("us"))
        if column is None and isinstance(quantity, DateTime):
            column = _try_cast_text(texts, pa.timestamp("us", "UTC"))
        if column is None:
            return None
    elif pa.types.is_date(column.type):
        column = column.cast(pa.timestamp("s"))
    is_expected_type = pa.types.is_duration if is_duration else pa.types.is_timestamp
    if not is_expected_type(column.type):
        return None
    needs_zone_conversion = isinstance(quantity, Date) if getattr(column.type, "tz", None) else has_local_zone
    if needs_zone_conversion:
        return None
    if column.type.unit == "ns":
        column = column.cast(pa.duration("us") if is_duration else pa.timestamp("us"), safe=False)
    ticks_per_unit = _TICKS_PER_SECOND[column.type.unit] * quantity.unit_seconds
    return LazyColumn(column, lambda block: to_numpy_numbers(block, "i8") / ticks_per_unit)
