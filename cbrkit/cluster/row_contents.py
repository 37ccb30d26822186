"""The content by which a store identifies a row of the files, computed for a few rows of a large sheet."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import pyarrow as pa

from cbrkit.cases import IdRegistry
from cbrkit.core import Ints, fold
from cbrkit.io import Sheet, build_canonical_columns
from cbrkit.store import RowKeys

type RowContent = Mapping[str, Any]


def compute_contents(sheet: Sheet, rows: Ints) -> list[RowContent]:
    """Return the content of these rows of an Arrow sheet."""
    return [key["cells"] for key in _build_row_keys(sheet, rows).compute_keys(range(len(rows)))]


def find_rows_by_content(sheet: Sheet, contents: Sequence[RowContent]) -> list[Ints]:
    """Return, for each content, the rows of an Arrow sheet that have it. A content may be a purged row's digest."""
    rows = np.arange(sheet.rows)
    if digests := [content for content in contents if _is_digest(content)]:
        digest_rows = iter(_build_row_keys(sheet, rows).find_rows_by_digest(digests))
        other_rows = iter(find_rows_by_content(sheet, [content for content in contents if not _is_digest(content)]))
        return [next(digest_rows if _is_digest(content) else other_rows) for content in contents]
    for name, column in sheet.columns.items():  # numbers rule out most rows, which then need no conversion to text
        values = [content.get(fold(name)) for content in contents]
        if _is_plain_number(column) and set(map(type, values)) == {float}:
            rows = rows[np.isin(column.to_numpy()[rows], np.array(values))]
    if not len(rows):
        return [rows] * len(contents)
    row_keys = _build_row_keys(sheet, rows)
    return [rows[row_keys.find_rows_by_content(content)] for content in contents]


def _is_digest(content: RowContent) -> bool:
    return isinstance(content.get("columns"), list)  # a cell is never a list


def _is_plain_number(column: Any) -> bool:
    return bool(pa.types.is_integer(column.type) or column.type == pa.float64())


def _build_row_keys(sheet: Sheet, rows: Ints) -> RowKeys:
    """The meaning of a text cell may depend on the rest of its column, so text columns are converted whole."""
    number_columns = {name: column.take(rows) for name, column in sheet.columns.items() if _is_plain_number(column)}
    text_columns = {name: column for name, column in sheet.columns.items() if name not in number_columns}
    columns = dict(build_canonical_columns([Sheet(sheet.origin, number_columns, len(rows))]))
    for name, column in build_canonical_columns([replace(sheet, columns=text_columns)]).items():
        columns[name] = column.take(rows)
    return RowKeys(IdRegistry(len(rows)), None, columns)
