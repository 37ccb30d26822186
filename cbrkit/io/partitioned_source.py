"""Divides the source cases by partition key."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import cache, cached_property
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from cbrkit.cases import Attribute, CaseBase, IdRegistry, Schema, Table
from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.cases.partition import Partitioning
from cbrkit.cases.types.base import is_missing
from cbrkit.core import DataError, Ints, fold, quote
from cbrkit.io.arrays import ArrowArray, Cell, factorize_column, take_rows, to_arrow_strings
from cbrkit.io.canonical_columns import build_canonical_columns
from cbrkit.io.parsing.columns import ColumnEncoder
from cbrkit.io.parsing.error_reports import create_row_errors, format_error_report
from cbrkit.io.parsing.ids import read_ids
from cbrkit.io.parsing.tables import AttributeColumns, encode_case_sheets, match_columns
from cbrkit.io.reader import Reading
from cbrkit.io.sheet import Sheet


class _Dictionary(NamedTuple):
    """A column as its distinct inputs, and each row's index among them. A missing value has the index -1."""

    values: Sequence[Cell]
    indices: Ints


class PartitionedSource:
    """All source rows, validated at once. A partition's case base is built on demand, with its own vocabularies.

    Numbers and dates are parsed for a whole file, whose format a few rows may not determine. Labels are parsed again
    from the cells as they were written, because the first spelling of a label depends on the partition.

    Raises:
        DataError: A cell is invalid, a row has no key, or an id is repeated within a partition.
    """

    def __init__(self, sheets: Sequence[Sheet], schema: Schema, reading: Reading, *, needs_row_keys: bool) -> None:
        assert schema.partitioning is not None
        self.table = Table(schema, np.empty((sum(sheet.rows for sheet in sheets), len(schema.attributes))))
        """The rows of all partitions."""
        encoders, columns_by_sheet = encode_case_sheets(sheets, self.table, reading, schema.attributes)
        self.rows_by_key = self._group_rows(schema.partitioning, encoders)
        """The ascending rows of each partition."""
        if any(len(errors.rows) for encoder in encoders for errors in encoder.errors):
            raise DataError(format_error_report(encoders))
        self.has_repeated_ids = False
        """Whether several partitions have a row with the same id."""
        self.source_ids = self._read_ids(sheets, schema.id) if schema.id else None
        self.canonical_columns = build_canonical_columns(sheets) if needs_row_keys else None
        self._read_canonical_column = cache(self._combine_canonical_column)
        self._dictionaries = {
            attribute.slot: self._create_dictionary(attribute, encoders, columns_by_sheet)
            for attribute in schema.coded_attributes
        }

    def _group_rows(self, partitioning: Partitioning, encoders: Sequence[ColumnEncoder]) -> dict[str, Ints]:
        distinct, inverse = self.table.column(partitioning.attribute).distinct()
        rows_by_key, messages = group_rows_by_key(partitioning, distinct.values().tolist(), inverse)
        start_row = 0
        for encoder in encoders:
            rows = range(start_row, start_row + encoder.sheet.rows)
            if not any(len(errors.rows) for errors in encoder.errors):
                sheet_messages = {row - start_row: message for row, message in messages.items() if row in rows}
                encoder.errors += create_row_errors(sheet_messages, partitioning.attribute.name)
            start_row = rows.stop
        return rows_by_key

    def _read_ids(self, sheets: Sequence[Sheet], column_name: str) -> ArrowArray:
        """An id must be unique only within its partition."""
        with suppress(DataError):
            return read_ids(sheets, column_name)
        self.has_repeated_ids = True
        id_sheets = [
            replace(
                sheet,
                columns={name: column for name, column in sheet.columns.items() if fold(name) == fold(column_name)}
                or sheet.columns,
            )
            for sheet in sheets
        ]
        offsets, ids = np.cumsum([0, *(sheet.rows for sheet in sheets)]), np.empty(len(self.table), object)
        for rows in self.rows_by_key.values():
            groups = zip(id_sheets, np.split(rows, rows.searchsorted(offsets[1:-1])), offsets, strict=False)
            own_sheets = [select_sheet_rows(sheet, group - offset) for sheet, group, offset in groups if len(group)]
            ids[rows] = read_ids(own_sheets, column_name).to_pylist()
        return to_arrow_strings(ids.tolist())

    def _create_dictionary(
        self, attribute: Attribute, encoders: Sequence[ColumnEncoder], columns_by_sheet: Sequence[AttributeColumns]
    ) -> _Dictionary:
        cells = self.table.cells[:, attribute.slot]
        if attribute.role in self.table.schema.models:  # its validators have run, and its labels are verbatim
            return _Dictionary(self.table.vocabularies[attribute.slot].values, np.nan_to_num(cells, nan=-1).astype(int))
        values: list[Cell] = []
        parts = [np.empty(0, int)]
        for encoder, columns in zip(encoders, columns_by_sheet, strict=True):
            sheet_values, inverse = factorize_column(columns.get(attribute, [None] * encoder.sheet.rows))
            parts.append(inverse.astype(int) % max(len(sheet_values), 1) + len(values))
            values += [dict(value) if isinstance(value, BaseModel) else value for value in sheet_values]
        indices = np.concatenate(parts)
        is_derived = np.array([*map(is_missing, values)], bool)[indices] & ~np.isnan(cells)
        indices[is_derived] = cells[is_derived].astype(int) + len(values)
        values += self.table.vocabularies[attribute.slot].values if is_derived.any() else []
        return _Dictionary(values, np.where(np.isnan(cells), -1, indices))

    def build_cases(self, schema: Schema, key: str) -> CaseBase:
        """Return the cases of one partition, whose schema is `schema`. Without `id`, they are numbered from 1."""
        rows = self._get_rows(key)
        table = Table(schema, self.table.cells[rows])
        for attribute in schema.attributes:
            vocabulary, cells = table.vocabularies[attribute.slot], table.cells[:, attribute.slot]
            vocabulary.unit = self.table.vocabularies[attribute.slot].unit
            if not attribute.numeric:
                values, indices = self._dictionaries[attribute.slot]
                row_indices = indices[rows].tolist()
                codes = {
                    index: np.nan if index < 0 else table.encode(attribute, values[index], add=True)
                    for index in dict.fromkeys(row_indices)
                }
                cells[:] = list(map(codes.__getitem__, row_indices))
            elif vocabulary.verbatim_values:
                for cell in dict.fromkeys(cells[~np.isnan(cells)].tolist()):
                    table.encode(attribute, self.table.decode(attribute, cell), add=True)
        source_ids = None if self.source_ids is None else self.source_ids.take(to_arrow_numbers(rows))
        return CaseBase.from_table(table, IdRegistry(len(rows), source_ids))

    def select_canonical_columns(self, key: str) -> Mapping[str, ArrowArray] | None:
        """Return the content by which a persistent store identifies the rows of one partition."""
        if self.canonical_columns is None:
            return None
        return _SelectedColumns(self, self._get_rows(key))

    @cached_property
    def keys_by_id(self) -> dict[str, list[str]]:
        """The partitions that have a row with each id."""
        ids, keys_by_id = self.source_ids.to_pylist() if self.source_ids else [], dict[str, list[str]]()
        for key, rows in self.rows_by_key.items() if ids else ():
            for row in rows.tolist():
                keys_by_id.setdefault(ids[row], []).append(key)
        return keys_by_id

    def _get_rows(self, key: str) -> Ints:
        return self.rows_by_key.get(key, np.empty(0, np.int64))

    def _combine_canonical_column(self, name: str) -> ArrowArray:
        assert self.canonical_columns is not None
        return self.canonical_columns[name].combine_chunks()


class _SelectedColumns(Mapping[str, ArrowArray]):
    def __init__(self, source: PartitionedSource, rows: Ints) -> None:
        self._names = list(source.canonical_columns or ())
        self._read_column = source._read_canonical_column
        self._rows = rows

    def __iter__(self) -> Iterator[str]:
        return iter(self._names)

    def __len__(self) -> int:
        return len(self._names)

    def __getitem__(self, name: str) -> ArrowArray:
        return self._read_column(name).take(to_arrow_numbers(self._rows))


def group_rows_by_key(
    partitioning: Partitioning, values: Sequence[Cell], indices: Ints
) -> tuple[dict[str, Ints], dict[int, str]]:
    """Return the ascending rows of each key, and the message of each row with an invalid one.

    Args:
        partitioning: Parses the keys.
        values: The distinct values of the key column.
        indices: Each row's index in `values`.
    """
    indices = indices.astype(np.int64) % max(len(values), 1)
    groups = np.split(np.argsort(indices, kind="stable"), np.cumsum(np.bincount(indices, minlength=len(values)))[:-1])
    rows_by_key: dict[str, Ints] = {}
    messages: dict[int, str] = {}
    for value, rows in zip(values, groups, strict=False):
        try:
            if len(rows):
                key = partitioning.parse_key(value)
                rows_by_key[key] = np.union1d(rows_by_key[key], rows) if key in rows_by_key else rows
        except ValueError as error:
            messages |= dict.fromkeys(rows.tolist(), str(error))
    return rows_by_key, messages


def group_sheet_rows(sheet: Sheet, schema: Schema, reading: Reading) -> tuple[dict[str, Ints], dict[int, str]]:
    """Return the result of `group_rows_by_key` for an unparsed sheet, or raise DataError if it has no key column."""
    partitioning = schema.partitioning
    assert partitioning is not None
    encoder = ColumnEncoder(sheet, Table(schema, np.empty((0, 0))), 0, reading, is_case_table=True)
    column = match_columns(encoder, [partitioning.attribute]).get(partitioning.attribute)
    if column is None and sheet.rows:
        raise DataError(
            f"{sheet.origin} has no column {quote(partitioning.attribute.name)}, which `partition_by` names"
        )
    return group_rows_by_key(partitioning, *factorize_column([] if column is None else column))


def select_partition_rows(sheet: Sheet, schema: Schema, reading: Reading) -> Sheet:
    """Return the rows of the partition that has `schema`."""
    rows_by_key, _ = group_sheet_rows(sheet, schema, reading)
    return select_sheet_rows(sheet, rows_by_key.get(schema.partition_key or "", np.empty(0, np.int64)))


def select_sheet_rows(sheet: Sheet, rows: Ints) -> Sheet:
    """Return a sheet of the ascending `rows`, whose messages still name the original rows."""
    row_list = rows.tolist()
    return replace(
        sheet,
        columns={name: take_rows(column, rows) for name, column in sheet.columns.items()},
        rows=len(rows),
        row_name=lambda row: sheet.row_name(row_list[row]),
        faults={index: sheet.faults[row] for index, row in enumerate(row_list) if row in sheet.faults},
        records=[sheet.records[row] for row in row_list] if sheet.records else (),
    )
