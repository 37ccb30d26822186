"""Formats the errors that occur while a sheet is parsed."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Schema
from cbrkit.core import quote
from cbrkit.io.parsing.columns import ColumnEncoder, ColumnErrors
from cbrkit.io.parsing.ids import MAX_REPORTED_ERRORS
from cbrkit.io.reader import format_option
from cbrkit.io.sheet import Sheet


class _ErrorPosition(NamedTuple):
    index_in_column: int
    row: int
    column_index: int


def create_row_errors(reasons: Mapping[int, str], column: str | None = None) -> list[ColumnErrors]:
    """Convert messages by row index to at most one `ColumnErrors`."""
    rows = sorted(reasons)
    return [ColumnErrors(column, np.array(rows), lambda index: reasons[rows[index]])] if rows else []


def sort_errors(errors: Sequence[ColumnErrors], schema: Schema) -> list[ColumnErrors]:
    """Put the errors of entire rows first, then those of the columns in schema order."""

    def get_column_index(column_errors: ColumnErrors) -> int:
        attribute = schema.by_name.get(column_errors.column or "")
        return attribute.slot if attribute else -1

    return sorted(errors, key=get_column_index)


def format_error(sheet: Sheet, errors: ColumnErrors, index: int) -> str:
    column = "" if errors.column is None else f", column {quote(errors.column)}"
    return f"{sheet.where(int(errors.rows[index]))}{column}: {errors.get_reason(index)}"


def format_error_report(encoders: Sequence[ColumnEncoder]) -> str:
    """List the first few invalid cells, including some of each invalid column, and count the invalid rows."""
    lines: list[str] = []
    invalid_row_count = 0
    reported_row_count = 0
    for encoder in encoders:
        sheet = encoder.sheet
        errors = sort_errors(encoder.errors, encoder.table.schema)
        rows = np.unique(np.concatenate([column_errors.rows for column_errors in errors] or [np.empty(0)]))
        invalid_row_count += len(rows)
        if not len(rows) or len(lines) >= MAX_REPORTED_ERRORS:
            continue
        positions = _select_errors(errors)
        lines += [format_error(sheet, errors[column_index], index) for index, _, column_index in positions]
        reported_row_count += len({position.row for position in positions})
        # With several files, skipping would also drop a row of each of the others.
        is_first_or_last_row = len(encoders) == 1 and sheet.from_grid and rows.tolist() in ([0], [sheet.rows - 1])
        if is_first_or_last_row and encoder.is_sparse_row(int(rows[0])) and "`read:" not in "".join(lines):
            key, example = ("skip_last", "totals or a note") if rows[0] else ("skip_first", "units")
            option = format_option(key, getattr(encoder.reading, key) + 1)
            lines.append(f"If this row is no case, but {example}, set {option}")
    if invalid_row_count > reported_row_count:
        qualifier = " at least" if any(encoder.has_truncated_errors for encoder in encoders) else ""
        remaining_count = invalid_row_count - reported_row_count
        lines.append(f"... and{qualifier} {remaining_count:,} more rows, {invalid_row_count:,} in all")
    return "\n".join(lines)


def _select_errors(errors: Sequence[ColumnErrors]) -> list[_ErrorPosition]:
    """Select each column's first error before any column's second, and return the selection in row order."""
    positions = sorted(
        _ErrorPosition(index, int(row), column_index)
        for column_index, column_errors in enumerate(errors)
        for index, row in enumerate(column_errors.rows[:MAX_REPORTED_ERRORS])
    )
    count = max(MAX_REPORTED_ERRORS, min(len(errors), 2 * MAX_REPORTED_ERRORS))
    return sorted(positions[:count], key=lambda position: (position.row, position.column_index))
