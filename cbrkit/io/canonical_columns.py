"""Style-independent column content, by which a store identifies a row after its file is saved in another style."""

import datetime
import json
import re
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.cases.types.base import MISSING_MARKERS, is_missing
from cbrkit.core import fold
from cbrkit.io.arrays import (
    ArrowArray,
    Cell,
    RawColumn,
    decode_arrow,
    factorize_column,
    get_chunks,
    is_arrow,
    is_arrow_text,
    to_arrow_strings,
    to_list,
)
from cbrkit.io.parsing.dates import normalize_dates, parse_date_parts
from cbrkit.io.parsing.error_cells import UNCALCULATED_FORMULA
from cbrkit.io.parsing.number_formats import (
    SAMPLE_SIZE,
    find_decimal_marks,
    is_decimal_point_ambiguous,
    normalize_numbers,
)
from cbrkit.io.reader import Reading
from cbrkit.io.sheet import Sheet

_TIMESTAMP = re.compile(r"(\d{4})[-/.](\d\d?)[-/.](\d\d?)(?:[T ](\d\d?):(\d\d)(?::(\d\d)(?:\.0+)?)?)?")


def build_canonical_columns(sheets: Sequence[Sheet]) -> Mapping[str, ArrowArray]:
    """Return every column as Arrow text or numbers, independently of the schema and of the file's style.

    Args:
        sheets: The tables, whose rows are concatenated.

    Returns:
        The columns by folded name. Each is computed when it is accessed.

    Example:
        >>> sheet = Sheet.of_records("cars", [{"Sold": "31.01.2024"}])
        >>> build_canonical_columns([sheet])["sold"].to_pylist()
        ['2024-01-31']
    """
    return CanonicalColumns(sheets)


class CanonicalColumns(Mapping[str, ArrowArray]):
    """Maps a folded name to an Arrow column, which is computed on access."""

    def __init__(self, sheets: Sequence[Sheet]) -> None:
        self._sheets = sheets
        # Copies, because the caller may modify its arrays later.
        self._columns_by_sheet = [
            {fold(name): column if is_arrow(column) else column.copy() for name, column in sheet.columns.items()}
            for sheet in sheets
        ]
        self._names = dict.fromkeys(name for columns in self._columns_by_sheet for name in columns)

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __contains__(self, name: object) -> bool:
        return name in self._names

    def __getitem__(self, name: str) -> ArrowArray:
        import pyarrow as pa

        if name not in self._names:
            raise KeyError(name)
        arrays = [
            _canonicalize_column(columns[name] if name in columns else [None] * sheet.rows, sheet)
            for sheet, columns in zip(self._sheets, self._columns_by_sheet, strict=True)
        ]
        common_type = arrays[0].type if len({array.type for array in arrays}) == 1 else pa.large_string()
        chunks = [chunk for array in arrays for chunk in get_chunks(array.cast(common_type))]
        return pa.chunked_array(chunks, common_type)


def _canonicalize_column(column: RawColumn, sheet: Sheet) -> ArrowArray:
    import pyarrow as pa
    import pyarrow.compute as pc

    is_vector = isinstance(column, np.ndarray) and column.ndim == 1
    if is_vector and (column.dtype.kind in "iu" or column.dtype == np.float64):
        column = to_arrow_numbers(column)
    if is_arrow(column):
        column = decode_arrow(column)
        if pa.types.is_integer(column.type):
            return column
        if pa.types.is_float64(column.type):
            return pc.if_else(pc.is_nan(column), pa.nulls(1, column.type)[0], column)
    if is_arrow_text(column) and (canonical_column := _try_canonicalize_in_arrow(column, sheet)) is not None:
        return canonical_column
    values, inverse = factorize_column(column)
    texts = to_arrow_strings(list(map(_to_canonical_text, _normalize_values(values, sheet))))
    return texts.take(to_arrow_numbers(inverse % max(len(values), 1)))


def _try_canonicalize_in_arrow(column: ArrowArray, sheet: Sheet) -> ArrowArray | None:
    """Handle a column of free text, or of plain numbers and missing values. Return None for any other."""
    import pyarrow as pa
    import pyarrow.compute as pc

    sample = _strip_texts(to_list(column[:SAMPLE_SIZE]))
    if not sample:
        return None
    if not all(find_decimal_marks(text) or fold(text) in MISSING_MARKERS or _is_date(text) for text in sample):
        is_date_or_boolean = pc.match_substring_regex(column, r"(?i)^[^!-~]*(\d{4}[-/.]|(true|false)[^!-~]*$)")
        return None if pc.any(is_date_or_boolean).as_py() else column
    is_number = pc.match_substring_regex(column, r"^-?\d+(\.\d+)?([eE][-+]?\d+)?$")
    if is_decimal_point_ambiguous(sheet) or not pc.any(is_number).as_py():
        return None
    non_numbers = to_list(column.filter(pc.invert(is_number)).unique()[:SAMPLE_SIZE])
    if len(non_numbers) == SAMPLE_SIZE:
        return None
    if not all(is_missing(cell) or fold(cell) in MISSING_MARKERS for cell in non_numbers):
        return None
    return pc.if_else(is_number, column, pa.nulls(1, column.type)[0]) if non_numbers else column


def _strip_texts(values: Sequence[object]) -> list[str]:
    """Return the values that are non-blank strings, stripped."""
    return [text for value in values if isinstance(value, str) and (text := value.strip())]


def _is_date(text: str) -> bool:
    return bool(parse_date_parts(text) or _TIMESTAMP.match(text))


def _normalize_values(values: list[Cell], sheet: Sheet) -> list[Cell]:
    """Normalize a column that has only numbers or only dates."""
    cleaned_values = [None if isinstance(value, str) and fold(value) in MISSING_MARKERS else value for value in values]
    if all(is_missing(value) for value in cleaned_values):
        return values
    texts = _strip_texts(cleaned_values)
    if all(map(find_decimal_marks, texts)):
        reading = Reading.model_construct()
        return normalize_numbers(cleaned_values, reading, lambda: is_decimal_point_ambiguous(sheet)).values
    if all(map(_is_date, texts)):
        return normalize_dates(cleaned_values, Reading.model_construct()).values
    return values


def _to_canonical_text(value: object) -> str:
    if is_missing(value) or value is UNCALCULATED_FORMULA:
        return ""
    if isinstance(value, np.ndarray | Mapping | list | tuple | set | frozenset):
        return json.dumps(value, default=_to_json_value, ensure_ascii=False, skipkeys=True)
    text = value.isoformat() if isinstance(value, datetime.date) else str(value).strip()
    if timestamp := _TIMESTAMP.fullmatch(text):
        components = (int(group or 0) for group in timestamp.groups())
        return "{:04}-{:02}-{:02} {:02}:{:02}:{:02}".format(*components).removesuffix(" 00:00:00")
    return text.lower() if text.lower() in ("true", "false") else text


def _to_json_value(value: object) -> object:
    if isinstance(value, set | frozenset):
        return sorted(map(str, value))
    return value.tolist() if isinstance(value, np.ndarray | np.generic) else str(value)
