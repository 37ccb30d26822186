"""Reads the id column, and validates that the ids are present and unique."""

from collections.abc import Sequence

import numpy as np

from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.cases.types.base import is_missing, to_text
from cbrkit.core import DataError, fold, quote, unknown
from cbrkit.io.arrays import (
    ArrowArray,
    RawColumn,
    decode_arrow,
    get_chunks,
    is_arrow,
    is_arrow_text,
    to_arrow_strings,
    to_list,
)
from cbrkit.io.parsing.error_cells import resolve_error_cells
from cbrkit.io.sheet import Sheet

MAX_REPORTED_ERRORS = 5


def read_ids(sheets: Sequence[Sheet], name: str) -> ArrowArray:
    """Return the column `name` of all sheets as Arrow text."""
    import pyarrow as pa

    columns = [_convert_ids(_find_id_column(sheet, name)) for sheet in sheets if sheet.rows]
    if all(isinstance(column, list) for column in columns):
        texts = [text for column in columns for text in column]
        ids = to_arrow_strings(texts)
        is_valid = all(texts) and len(set(texts)) == len(texts)
    else:
        import pyarrow.compute as pc

        arrays = (
            to_arrow_strings(column) if isinstance(column, list) else column.cast(pa.large_string())
            for column in columns
        )
        ids = pa.concat_arrays([chunk for array in arrays for chunk in get_chunks(array)])
        is_valid = not ids.null_count and pc.min(pc.binary_length(ids)).as_py() > 0 and _is_unique(ids)
    if not is_valid:
        raise DataError(_describe_invalid_ids(sheets, to_list(ids), name))
    return ids


def _find_id_column(sheet: Sheet, name: str) -> RawColumn:
    matches = [column for column in sheet.columns if fold(column) == fold(name)]
    if len(matches) > 1:
        raise DataError(f"{sheet.origin}: the id column is there twice, as {quote(matches[0])} and {quote(matches[1])}")
    if not matches:
        raise DataError(f"{sheet.origin}: id: {unknown('column', name, sheet.columns)}")
    return sheet.columns[matches[0]]


def _convert_ids(column: RawColumn) -> RawColumn:
    """Return an Arrow column of text or integers, or a list of strings in which a missing id is empty."""
    if isinstance(column, np.ndarray) and column.dtype.kind in "iu" and column.ndim == 1:
        return to_arrow_numbers(column)
    if is_arrow(column):
        import pyarrow.compute as pc

        column = decode_arrow(column)
        if is_arrow_text(column):
            return pc.utf8_trim_whitespace(column)
        if str(column.type).startswith(("int", "uint")):
            return column
    values = to_list(column)
    return list(map(str.strip, values)) if set(map(type, values)) == {str} else list(map(_format_id, values))


def _format_id(value: object) -> str:
    try:
        return "" if is_missing(value) else to_text(value)
    except ValueError:
        return ""


def _is_unique(ids: ArrowArray) -> bool:
    import pyarrow.compute as pc

    # Ids are often in ascending order, which is much faster to check than uniqueness.
    lengths = pc.binary_length(ids)
    is_next_longer = pc.less(lengths[:-1], lengths[1:])
    is_next_greater = pc.and_(pc.equal(lengths[:-1], lengths[1:]), pc.less(ids[:-1], ids[1:]))
    return bool(pc.all(pc.or_(is_next_longer, is_next_greater)).as_py()) or len(ids.unique()) == len(ids)


def _describe_invalid_ids(sheets: Sequence[Sheet], ids: Sequence[str | None], name: str) -> str:
    locations = [(sheet, row) for sheet in sheets for row in range(sheet.rows)]
    first_index_by_id: dict[str | None, int] = {}
    invalid_indices = [
        index for index, id in enumerate(ids) if not id or first_index_by_id.setdefault(id, index) != index
    ]
    lines = []
    for index in invalid_indices[:MAX_REPORTED_ERRORS]:
        sheet, row = locations[index]
        if ids[index]:
            first_sheet, first_row = locations[first_index_by_id[ids[index]]]
            first_location = sheet.row_name(first_row) if first_sheet is sheet else first_sheet.where(first_row)
            reason = f"the id {quote(ids[index])} is also that of {first_location}"
        else:
            reason = "the id is empty, or no single value"
        lines.append(f"{sheet.where(row)}, column {quote(name)}: {reason}")
    error_count = len(invalid_indices)
    if error_count > MAX_REPORTED_ERRORS:
        lines.append(f"... and {error_count - MAX_REPORTED_ERRORS:,} more rows, {error_count:,} in all")
    return "\n".join(lines)


def list_raw_ids(sheet: Sheet, name: str) -> tuple[list[str], dict[int, str]]:
    """Return the column `name` as text, which is empty for a missing id, and the message of each invalid id by row."""
    column = _find_id_column(sheet, name)
    errors: dict[int, str] = {}
    if sheet.from_grid:
        column, errors = resolve_error_cells(column, ())
    ids = _convert_ids(column)
    if not isinstance(ids, list):
        ids = ids.cast("large_string").to_pylist()
    if not all(ids):
        cells = to_list(column)
        invalid_rows = (row for row, id in enumerate(ids) if not id and not is_missing(cells[row]))
        errors |= {row: f"{quote(cells[row])} is no single value" for row in invalid_rows}
        ids = [id or "" for id in ids]
    return ids, errors
