"""The CSV reader. Python's parser defines the result; Arrow's parser reads a large file if it is well-formed."""

import csv
import re
from dataclasses import replace
from pathlib import Path
from typing import ClassVar

from cbrkit.io import limits
from cbrkit.io.arrays import RawColumn, to_arrow_strings, to_list
from cbrkit.io.formats.csv_arrow import try_parse_with_arrow
from cbrkit.io.formats.csv_text import parse_csv_text
from cbrkit.io.reader import Reader, Reading
from cbrkit.io.sheet import Sheet
from cbrkit.io.writing import FORMULA_PATTERN

MIN_ARROW_BYTES = 256 * 1024  # below this, importing Arrow takes longer than it saves


class CsvReader(Reader):
    """Text with a header, separated by commas, semicolons, tabs or bars."""

    name: ClassVar[str] = "csv"

    def read(self, path: Path, reading: Reading) -> Sheet:
        data = path.read_bytes()
        origin = str(path)
        csv.field_size_limit(max(csv.field_size_limit(), limits.MAX_CELL_LENGTH))
        is_large = len(data) >= MIN_ARROW_BYTES
        sheet = (
            try_parse_with_arrow(data, reading, origin)
            if is_large and (reading.encoding or b"\0" not in data)
            else None
        )
        if sheet is None:
            sheet = parse_csv_text(_remove_padding(reading.decode(data, origin)), reading, origin)
            if is_large:
                sheet = _convert_to_arrow(sheet)
        return _unescape_formulas(sheet) if b"'" in data else sheet


def _remove_padding(text: str) -> str:
    """Remove the NUL characters with which fixed-width exports pad a field."""
    return re.sub(r'\x00++(?![^\t;,|"\r\n])', "", text) if "\0" in text else text


def _convert_to_arrow(sheet: Sheet) -> Sheet:
    """Convert the columns to those that Arrow's parser returns, which are parsed much faster than lists."""
    import pyarrow as pa
    import pyarrow.compute as pc

    null = pa.nulls(1, pa.large_string())[0]
    columns = {}
    for name, cells in sheet.columns.items():
        texts = to_arrow_strings(cells)
        columns[name] = pc.if_else(pc.binary_length(texts).cast(pa.bool_()), texts, null)
    return replace(sheet, columns=columns)


def _unescape_formulas(sheet: Sheet) -> Sheet:
    """Remove the `'` that prevents a spreadsheet from evaluating text as a formula."""
    columns = {
        _unescape_cell(name): list(map(_unescape_cell, to_list(column))) if _may_have_escapes(column) else column
        for name, column in sheet.columns.items()
    }
    return replace(sheet, columns=columns) if len(columns) == len(sheet.columns) else sheet


def _unescape_cell(cell: str) -> str:
    return cell[1:] if cell and cell[0] == "'" and FORMULA_PATTERN.match(cell) else cell


def _may_have_escapes(column: RawColumn) -> bool:
    if isinstance(column, list):
        return True
    import pyarrow.compute as pc

    return bool(pc.any(pc.starts_with(column, "'")).as_py())
