"""Finds the header in the rows of a CSV file or a spreadsheet, and builds a sheet from the rows below it."""

import re
from collections.abc import Sequence
from statistics import median_low
from typing import NamedTuple

from cbrkit.core import DataError, quote
from cbrkit.io.arrays import Cell
from cbrkit.io.parsing import orange
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

SAMPLE_ROW_COUNT = 60
_NUMERIC_TEXT = re.compile(r"[-+]?\d[\d.,:/ -]*")


class Row(NamedTuple):
    number: int
    """As a spreadsheet shows it, counting from 1."""
    cells: Sequence[Cell]


def is_blank(cell: object) -> bool:
    return cell is None or (isinstance(cell, str) and not cell.strip())


def is_numeric_cell(cell: object) -> bool:
    """Return whether a cell has a number, a date or a time, rather than words."""
    return not isinstance(cell, str) or bool(_NUMERIC_TEXT.fullmatch(cell.strip()))


def _get_trimmed_length(cells: Sequence[object]) -> int:
    """Return the number of cells without the trailing blank ones."""
    length = len(cells)
    while length and is_blank(cells[length - 1]):
        length -= 1
    return length


def _get_non_blank_cells(row: Row) -> list[object]:
    return [cell for cell in row.cells if not is_blank(cell)]


def find_header(rows: Sequence[Row], reading: Reading, origin: str) -> int:
    """Return the index of the header among non-blank rows. Title rows above it have far fewer values."""
    if not rows:
        raise DataError(f"{origin} is empty; it needs a header with the columns' names")
    if reading.header_row is not None:
        for index, row in enumerate(rows):
            if row.number == reading.header_row:
                return index
        option = format_option("header_row", "...")
        raise DataError(f"{origin}: row {reading.header_row} is empty, so {option} is wrong")
    if count_orange_rows(rows):
        return 0
    values_by_row = [_get_non_blank_cells(row) for row in rows[:SAMPLE_ROW_COUNT]]
    lower_half = slice(len(values_by_row) // 2, len(values_by_row))
    median_value_count = median_low(map(len, values_by_row[lower_half]))
    median_field_count = median_low(len(row.cells) for row in rows[lower_half])
    for index, values in enumerate(values_by_row):
        cells = rows[index].cells
        is_short = len(values) < median_value_count and (
            len(values) <= max(2, median_value_count // 2) or len(cells) < median_field_count
        )
        has_unnamed_index = _get_trimmed_length(cells) == len(values) + 1 >= median_value_count and is_blank(cells[0])
        if has_unnamed_index or not (is_short or _is_separated_title(rows[index : index + 3])):
            is_widest = len(values) >= max(map(len, values_by_row[: index + 1]))
            is_mostly_text = 2 * sum(map(is_numeric_cell, values)) < len(values)
            return index if is_widest and is_mostly_text else 0
    return 0


def count_orange_rows(rows: Sequence[Row]) -> int:
    """Return how many of the non-blank rows after the header `rows[0]` are Orange's types and flags: 0, 1 or 2."""
    if len(rows) < 2 or rows[1].number != rows[0].number + 1:
        return 0
    has_flags = len(rows) > 2 and rows[2].number == rows[1].number + 1
    # Without flags, a blank row follows the types. A table that ends after two rows has neither.
    is_header = len(rows) > 2 and orange.is_orange_header(rows[1].cells, rows[2].cells if has_flags else ())
    return 1 + has_flags if is_header else 0


def _is_separated_title(rows: Sequence[Row]) -> bool:
    """Return whether the first of three rows precedes a blank row, and the others resemble a header and a case."""
    if len(rows) < 3 or rows[1].number == rows[0].number + 1 or rows[2].number > rows[1].number + 1:
        return False
    names = _get_non_blank_cells(rows[1])
    values = _get_non_blank_cells(rows[2])
    return len(names) >= len(values) and not any(map(is_numeric_cell, names)) and any(map(is_numeric_cell, values))


def parse_column_names(header: Sequence[object]) -> list[str]:
    """Return the stripped names, with a generated name for each unnamed column."""
    cells = header[: _get_trimmed_length(header)]
    names = (f"{cell:.15g}" if isinstance(cell, float) else str(cell or "") for cell in cells)
    return [" ".join(name.splitlines()).strip() or f"column {number}" for number, name in enumerate(names, 1)]


def estimate_field_count(rows: Sequence[Row], column_count: int) -> int:
    """Return the usual number of fields in a row, which exceeds `column_count` if rows have trailing delimiters."""
    lengths = [
        len(row.cells) if _get_trimmed_length(row.cells) <= column_count else column_count
        for row in rows[:SAMPLE_ROW_COUNT]
    ]
    return max(column_count, median_low(lengths or [column_count]))


def build_sheet(rows: Sequence[Row], reading: Reading, origin: str, delimiter: str | None = None) -> Sheet:
    """Build a sheet from non-blank rows. With a `delimiter`, each row must have as many fields as the header."""
    header_index = find_header(rows, reading, origin)
    header = rows[header_index]
    names = parse_column_names(header.cells)
    column_count = len(names)
    orange_row_count = count_orange_rows(rows[header_index : header_index + 3])
    body = rows[header_index + 1 + max(reading.skip_first, orange_row_count) : max(len(rows) - reading.skip_last, 0)]
    grid = [row.cells for row in body]
    if orange_row_count:
        grid = [["" if cell in orange.MISSING_MARKERS else cell for cell in cells] for cells in grid]
    errors = {}
    if delimiter is not None:
        field_count = estimate_field_count(body, column_count)
        if field_count != column_count or set(map(len, grid)) - {column_count}:
            for index, cells in enumerate(grid):
                if not _has_valid_length(cells, column_count, field_count):
                    errors[index] = _describe_length_error(cells, header, column_count, delimiter)
                    grid[index] = [""] * column_count
    columns = [list(column) for column, _ in zip(zip(*grid, strict=False), names, strict=False)]
    row_numbers = [row.number for row in body]
    return Sheet.of_columns(
        origin,
        names,
        columns or [[] for _ in names],
        len(body),
        row_name=lambda row: f"row {row_numbers[row]}",
        faults=errors,
        from_grid=True,
        delimiter=delimiter,
    )


def _has_valid_length(cells: Sequence[str], column_count: int, field_count: int) -> bool:
    if len(cells) == field_count:
        return _get_trimmed_length(cells) <= column_count
    # Where other rows have a trailing delimiter, a blank last cell means that this row lacks a field.
    return len(cells) == column_count == _get_trimmed_length(cells)


def _describe_length_error(cells: Sequence[str], header: Row, column_count: int, delimiter: str) -> str:
    noun = "field" if len(cells) == 1 else "fields"
    message = (
        f"it has {len(cells)} {noun}, but the header in row {header.number} has {column_count}: "
        f"{quote(delimiter.join(cells))}"
    )
    if len(cells) > column_count:
        message += f"; put quotes round a value that has {quote(delimiter)} in it"
    if column_count == 1 and delimiter == ",":
        message += f", or set {format_option('delimiter', repr(';'))}"
    return message
