"""Parses a table of cases that will join an existing case base. An invalid row does not affect the others."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Table
from cbrkit.core import DataError, fold, quote
from cbrkit.io.parsing.ambiguous_numbers import find_ambiguous_rows
from cbrkit.io.parsing.error_reports import create_row_errors, format_error, format_error_report, sort_errors
from cbrkit.io.parsing.ids import MAX_REPORTED_ERRORS, list_raw_ids
from cbrkit.io.parsing.tables import encode_case_sheets
from cbrkit.io.reader import Reading
from cbrkit.io.sheet import Sheet


@dataclass
class CaseRows:
    """The result of `parse_case_rows`."""

    table: Table
    """The rows, with their own vocabularies. An invalid cell is missing."""
    ids: list[str]
    """Each row's id, or an empty string if it has none."""
    errors: dict[int, str]
    """The message of each invalid row, with its location, by row index."""
    sheets: Sequence[Sheet]
    sheet_attributes: Sequence[Sequence[Attribute]]
    """For each sheet, the attributes for which it has a column."""

    def add_error(self, row: int, reason: str) -> None:
        """Record why `row` is invalid, unless it already has an error."""
        index, sheet_row = self._locate_row(row)
        self.errors.setdefault(row, f"{self.sheets[index].where(sheet_row)}: {reason}")

    def get_given_attributes(self, row: int) -> Sequence[Attribute]:
        return self.sheet_attributes[self._locate_row(row)[0]]

    def raise_errors(self) -> None:
        """Raise a DataError that lists the first few invalid rows, if there are any."""
        lines = [self.errors[row] for row in sorted(self.errors)[:MAX_REPORTED_ERRORS]]
        if len(self.errors) > len(lines):
            lines.append(f"... and {len(self.errors) - len(lines):,} more rows, {len(self.errors):,} in all")
        if lines:
            raise DataError("\n".join(lines))

    def _locate_row(self, row: int) -> tuple[int, int]:
        """Return the index of a row's sheet, and its index in that sheet."""
        index = 0
        while row >= self.sheets[index].rows:
            row -= self.sheets[index].rows
            index += 1
        return index, row


def parse_case_rows(
    sheets: Sequence[Sheet], cases: CaseBase, reading: Reading, required: Sequence[Attribute], id_column: str
) -> CaseRows:
    """Parse sheets without changing the vocabularies of `cases`.

    Args:
        sheets: The tables, whose rows are concatenated.
        cases: The case base that the rows will join.
        reading: The read options.
        required: The attributes for which a table must have a column.
        id_column: The name of the column of ids, which may be absent.

    Raises:
        DataError: A required column is absent, or a column has too many errors to be validated completely.
    """
    schema = cases.schema
    sheets = [sheet for sheet in sheets if sheet.rows]
    table = Table(schema, np.empty((sum(sheet.rows for sheet in sheets), len(schema.attributes))))
    for vocabulary, stored_vocabulary in zip(table.vocabularies, cases.table.vocabularies, strict=True):
        vocabulary.unit = stored_vocabulary.unit
    encoders, columns_by_sheet = encode_case_sheets(sheets, table, reading, required, cases)
    if any(encoder.has_truncated_errors for encoder in encoders):
        raise DataError(format_error_report(encoders))
    rows = CaseRows(table, [], {}, sheets, [list(columns) for columns in columns_by_sheet])
    for sheet, encoder, columns in zip(sheets, encoders, columns_by_sheet, strict=True):
        for attribute, column in columns.items():
            reasons = find_ambiguous_rows(column, encoder.output[:, attribute.slot], attribute, cases, reading)
            encoder.errors += create_row_errors(reasons, attribute.name)
        start_row = len(rows.ids)
        for errors in sort_errors(encoder.errors, schema):
            for index, row in enumerate(errors.rows.tolist()):
                rows.errors.setdefault(start_row + row, format_error(sheet, errors, index))
        if id_column and fold(id_column) in map(fold, sheet.columns):
            ids, messages = list_raw_ids(sheet, id_column)
            rows.ids += ids
            for row, message in messages.items():
                rows.add_error(start_row + row, f"the id in the column {quote(id_column)}: {message}")
        else:
            rows.ids += [""] * sheet.rows
    return rows
