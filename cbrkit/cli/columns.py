"""Builds and prints column-oriented tables, which may arrive in several parts."""

import io
import sys
from collections.abc import Iterable, Iterator
from typing import Any

from cbrkit.cases import Attribute, Column, Table
from cbrkit.cli.arguments import Format
from cbrkit.cli.console import Row, escape_control_characters, print_table
from cbrkit.core import Ints, Objects, fold
from cbrkit.engine.evidence import rename_conflicts, to_json_values
from cbrkit.io import write_csv
from cbrkit.io.arrays import to_list

type Columns = dict[str, Any]
"""Equally long lists, NumPy arrays or Arrow arrays, by column name."""

CHUNK_ROW_COUNT = 2**15


def decode_columns(table: Table, attributes: Iterable[Attribute], rows: Ints | slice = slice(None)) -> Columns:
    """Return columns of JSON values. Each distinct value is converted once."""
    return {attribute.name: decode_column(table.column(attribute, rows)) for attribute in attributes}


def decode_column(column: Column) -> Objects:
    return column.cells if column.attribute.type.python_type is float else to_json_values(column)


def join_columns(leading: Columns, user_columns: Columns, trailing: Columns) -> Columns:
    """Concatenate columns. A leading or trailing name that collides with a user's gets an underscore prefix."""
    return rename_conflicts(leading, user_columns) | user_columns | rename_conflicts(trailing, user_columns)


def count_rows(columns: Columns) -> int:
    return max(map(len, columns.values()))


def iter_aligned_chunks(parts: Iterable[Columns]) -> Iterator[Columns]:
    """Yield chunks that all have the first part's columns, because the files of a directory may have different ones."""
    header: list[str] = []
    for part in parts:
        header = header or list(part)
        row_count = count_rows(part)
        if list(part) != header:
            cells_by_name = {fold(name): cells for name, cells in part.items()}
            missing_cells = [None] * row_count
            part = {name: cells_by_name.get(fold(name), missing_cells) for name in header}
        for start in range(0, row_count or 1, CHUNK_ROW_COUNT):
            yield {name: cells[start : start + CHUNK_ROW_COUNT] for name, cells in part.items()}


def print_columns(parts: Iterable[Columns], format: Format) -> None:
    """Print the parts as one table. CSV is streamed; aligned text needs all rows first."""
    chunks = iter_aligned_chunks(parts)
    if format is Format.table:
        _print_aligned_text(chunks)
    else:
        _stream_csv(chunks)


def _print_aligned_text(chunks: Iterable[Columns]) -> None:
    header: list[str] = []
    rows: list[Row] = []
    for chunk in chunks:
        header = list(chunk)
        for row in zip(*map(to_list, chunk.values()), strict=True):
            rows.append([cell if cell == cell else None for cell in row])  # NaN is a missing value
    print_table(header, rows)


def _stream_csv(chunks: Iterable[Columns]) -> None:
    printed_header = ""
    for chunk in chunks:
        text = _format_csv(chunk).removeprefix(printed_header)
        sys.stdout.write(escape_control_characters(text) if sys.stdout.isatty() else text)
        printed_header = printed_header or _format_csv(dict.fromkeys(chunk, ()))


def _format_csv(columns: Columns) -> str:
    buffer = io.StringIO()
    write_csv(columns, buffer)
    return buffer.getvalue()
