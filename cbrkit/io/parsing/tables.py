"""Parses sheets by the schema. All cases and all tables of queries enter the engine here."""

import difflib
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Integer, Number, Schema, Table
from cbrkit.cases.case_base import EXTRA_ROW_CAPACITY
from cbrkit.cases.ids import IdRegistry
from cbrkit.cases.types.base import is_missing
from cbrkit.core import DataError, fold, quote
from cbrkit.core.errors import format_list
from cbrkit.io.arrays import ArrowArray, RawColumn, to_list
from cbrkit.io.formats.documents import parse_json
from cbrkit.io.parsing.ambiguous_numbers import find_ambiguous_rows
from cbrkit.io.parsing.columns import ColumnEncoder, ColumnErrors
from cbrkit.io.parsing.derived_columns import add_inputs, derive_columns, list_absent_attributes
from cbrkit.io.parsing.error_cells import resolve_error_cells
from cbrkit.io.parsing.error_reports import create_row_errors, format_error, format_error_report, sort_errors
from cbrkit.io.parsing.ids import MAX_REPORTED_ERRORS, read_ids
from cbrkit.io.parsing.model_rows import apply_models
from cbrkit.io.parsing.non_data_rows import find_repeated_headers, find_summary_rows
from cbrkit.io.parsing.partition_keys import apply_partition_key
from cbrkit.io.parsing.units import find_percent_errors, find_unit_errors
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

type AttributeColumns = Mapping[Attribute, RawColumn]


@dataclass
class ParsedTable:
    """The result of `parse_queries`."""

    table: Table
    """The encoded rows. An invalid cell is missing."""
    errors: dict[int, str] = field(default_factory=dict)
    """The error message of each invalid row, by row index."""
    notices: list[str] = field(default_factory=list)
    """Warnings about absent columns."""
    ids: ArrowArray | None = None
    """The id of each row, if solutions were parsed and the table has a valid id column."""


def parse_cases(sheets: Sequence[Sheet], schema: Schema, reading: Reading) -> CaseBase:
    """Parse sheets as cases.

    Args:
        sheets: The tables, whose rows are concatenated.
        schema: The attributes.
        reading: The read options.

    Returns:
        A case base with a case for each row.

    Raises:
        DataError: A column is absent, or a cell, a row or an id is invalid.

    Example:
        >>> sheet = Sheet.of_records("flats", [{"area": "40", "band": "low"}])
        >>> len(parse_cases([sheet], engine.schema, Reading()))
        1
    """
    return CaseBase.from_table(*parse_case_table(sheets, schema, reading))


def parse_case_table(sheets: Sequence[Sheet], schema: Schema, reading: Reading) -> tuple[Table, IdRegistry]:
    """Validate and encode cases without creating a case base, which would load compiled kernels."""
    row_count = sum(sheet.rows for sheet in sheets)
    # Unused capacity costs no physical memory, and lets the first learned cases be added without a copy.
    table = Table(schema, np.empty((row_count + row_count // 8 + EXTRA_ROW_CAPACITY, len(schema.attributes))))
    encoders, _ = encode_case_sheets(sheets, table, reading, schema.attributes)
    if any(len(errors.rows) for encoder in encoders for errors in encoder.errors):
        raise DataError(format_error_report(encoders))
    return table, IdRegistry(row_count, read_ids(sheets, schema.id) if schema.id else None)


def encode_case_sheets(
    sheets: Sequence[Sheet],
    table: Table,
    reading: Reading,
    required: Sequence[Attribute],
    cases: CaseBase | None = None,
) -> tuple[list[ColumnEncoder], list[AttributeColumns]]:
    """Fill `table`, and return each sheet's encoder, which has its errors, and its columns.

    Args:
        sheets: The tables, whose rows are concatenated.
        table: The output, with at least as many rows.
        reading: The read options.
        required: The attributes for which a table must have a column.
        cases: The case base that the rows will join, unless they are its source.
    """
    schema = table.schema
    encoders = []
    start_row = 0
    for sheet in sheets:
        if sheet.rows or sheet.from_grid:
            encoders.append(ColumnEncoder(sheet, table, start_row, reading, is_case_table=True))
        start_row += sheet.rows
    columns_by_sheet = [match_columns(encoder, schema.attributes) for encoder in encoders]
    _validate_required_columns(encoders, columns_by_sheet, schema, required)
    for encoder, columns in zip(encoders, columns_by_sheet, strict=True):
        _write_sheet(encoder, columns, cases, can_skip_rows=cases is None and len(encoders) == 1)
        _derive_attributes(encoder, schema.attributes)
        if encoder.sheet.from_records and not encoder.errors:
            encoder.errors += create_row_errors(dict(_find_unrelated_records(encoder)))
    return encoders, columns_by_sheet


def parse_queries(
    sheets: Sequence[Sheet],
    cases: CaseBase,
    reading: Reading,
    *,
    with_solution: bool = False,
    filter_inputs: Sequence[Attribute] = (),
) -> ParsedTable:
    """Parse sheets as queries. An invalid row gets an error message and does not affect the others.

    Args:
        sheets: The tables, whose rows are concatenated.
        cases: The case base whose schema and codes are used.
        reading: The read options.
        with_solution: Whether to parse the solution, info and id columns too.
        filter_inputs: Further attributes to parse, which a filter reads of the query.

    Returns:
        The encoded rows, with their errors and warnings.

    Raises:
        DataError: Two columns name the same attribute.

    Example:
        >>> sheet = Sheet.of_records("queries", [{"area": 60}, {"area": "large"}])
        >>> list(parse_queries([sheet], engine.cases, Reading()).errors)
        [1]
    """
    schema = cases.schema
    cells = np.empty((sum(sheet.rows for sheet in sheets), len(schema.attributes)))
    parsed = ParsedTable(Table(schema, cells, cases.table.vocabularies))
    attributes = schema.attributes if with_solution else add_inputs(schema, (*schema.problem, *filter_inputs))
    compared_attributes = add_inputs(schema, schema.problem + schema.solution if with_solution else schema.problem)
    if with_solution and schema.id:
        with suppress(DataError):
            parsed.ids = read_ids(sheets, schema.id)
    start_row = 0
    for sheet in sheets:
        encoder = ColumnEncoder(sheet, parsed.table, start_row, reading, is_case_table=False)
        columns = match_columns(encoder, attributes)
        _write_sheet(encoder, columns, cases)
        _derive_attributes(encoder, attributes)
        for attribute, column in columns.items():
            reasons = find_ambiguous_rows(column, encoder.output[:, attribute.slot], attribute, cases, reading)
            encoder.errors += create_row_errors(reasons, attribute.name)
        if len(columns) < len(attributes) and sheet.rows:
            parsed.notices += [
                f"{sheet.origin} has no column {_format_absent_column(attribute, sheet, schema)}, so it is not compared"
                for attribute in list_absent_attributes(schema, compared_attributes, columns)
            ]
        for errors in sort_errors(encoder.errors, schema):
            for index, row in enumerate(errors.rows.tolist()):
                parsed.errors.setdefault(start_row + row, format_error(sheet, errors, index))
        start_row += sheet.rows
    return parsed


def _write_sheet(
    encoder: ColumnEncoder, columns: AttributeColumns, cases: CaseBase | None = None, *, can_skip_rows: bool = False
) -> None:
    """Encode `columns`, and record the errors of cells and rows that would parse, but to a wrong value."""
    sheet, reading = encoder.sheet, encoder.reading
    columns = dict(columns)
    numeric_attributes = [attribute for attribute in columns if isinstance(attribute.type, Number | Integer)]
    if sheet.from_grid:
        schema = encoder.table.schema
        used_attributes = add_inputs(schema, schema.problem + schema.solution)
        for attribute in columns:
            if attribute in used_attributes:
                columns[attribute], messages = resolve_error_cells(columns[attribute], reading.missing)
                encoder.errors += create_row_errors(messages, attribute.name)
    for attribute in numeric_attributes:
        if sheet.from_grid and sheet.delimiter is None:
            case_range = cases.spans[:, attribute.slot].tolist() if cases else None
            messages = find_percent_errors(columns[attribute], reading, case_range)
            encoder.errors += create_row_errors(messages, attribute.name)
        if len(reading.units) > 1:
            vocabulary = encoder.table.vocabularies[attribute.slot]
            unit, messages = find_unit_errors(columns[attribute], reading.units, vocabulary.unit)
            encoder.errors += create_row_errors(messages, attribute.name)
            if encoder.is_case_table:
                vocabulary.unit = unit
    encoder.write_columns(columns)
    if sheet.from_grid and reading.odd_rows == "refuse":
        numbers = {attribute.name: encoder.output[:, attribute.slot] for attribute in numeric_attributes}
        encoder.errors += create_row_errors(dict(find_summary_rows(sheet, numbers, reading if can_skip_rows else None)))
    apply_models(encoder, columns)


def _derive_attributes(encoder: ColumnEncoder, attributes: Sequence[Attribute]) -> None:
    table = encoder.table
    rows = Table(table.schema, encoder.output, table.vocabularies, table.unseen_values)
    for attribute, messages in derive_columns(rows, attributes, add=encoder.is_case_table).items():
        encoder.errors += create_row_errors(messages, attribute.name)


def match_columns(encoder: ColumnEncoder, attributes: Sequence[Attribute]) -> AttributeColumns:
    """Return the columns of `attributes`, with nested objects flattened, and record the errors of entire rows."""
    sheet = encoder.sheet
    schema = encoder.table.schema
    encoder.errors += create_row_errors(sheet.faults)
    if sheet.from_grid:
        encoder.errors += create_row_errors(dict(find_repeated_headers(sheet)))
    columns: dict[Attribute, RawColumn] = {}
    unknown_columns: dict[str, RawColumn] = {}
    queue = list(sheet.columns.items())
    for name, column in queue:
        if attribute := schema.by_name.get(name) or schema.get(name):
            if attribute in columns:
                column = _merge_columns(columns[attribute], column, name, sheet)
            columns[attribute] = column
        elif schema.nested_objects and fold(name) in schema.nested_objects:
            nested_sheet = Sheet.of_records(name, map(_parse_nested_record, to_list(column)))
            encoder.errors += create_row_errors(nested_sheet.faults, name)
            queue += [(f"{name}.{key}", cells) for key, cells in nested_sheet.columns.items()]
        else:
            unknown_columns[name] = column
    apply_partition_key(encoder, columns)
    if sheet.from_records and unknown_columns:
        encoder.errors += _find_misspelled_keys(unknown_columns, columns, attributes, schema)
    return {attribute: columns[attribute] for attribute in attributes if attribute in columns}


def _merge_columns(first: RawColumn, second: RawColumn, name: str, sheet: Sheet) -> list[object]:
    """Merge two columns of one attribute: some records may nest a key that others write as a dotted name."""
    pairs = list(zip(to_list(first), to_list(second), strict=True))
    if not sheet.from_records or any(left is not None and right is not None for left, right in pairs):
        raise DataError(f"{sheet.origin}: the column {quote(name)} is there twice")
    return [right if left is None else left for left, right in pairs]


def _parse_nested_record(cell: object) -> object:
    if isinstance(cell, str) and cell.lstrip().startswith("{"):
        with suppress(ValueError):
            return parse_json(cell)
    return {} if is_missing(cell) else cell


def _is_misspelling(name: str, expected_name: str) -> bool:
    """Return whether `name` resembles `expected_name`. Names with different numbers, such as x1 and x2, do not."""
    actual, expected = (re.sub(r"[\W_]", "", fold(text[:100])) for text in (name, expected_name))
    if re.findall(r"\d+", actual) != re.findall(r"\d+", expected):
        return False
    return sorted(actual) == sorted(expected) or difflib.SequenceMatcher(None, actual, expected).ratio() >= 0.8


def _find_misspelled_keys(
    unknown_columns: Mapping[str, RawColumn], columns: AttributeColumns, attributes: Sequence[Attribute], schema: Schema
) -> Iterator[ColumnErrors]:
    """Report keys that resemble an attribute's name and occur only in records that lack the attribute."""
    unknown_columns = {name: cells for name, cells in unknown_columns.items() if fold(name) != fold(schema.id or "")}
    incomplete_attributes = [
        attribute
        for attribute in (attributes if unknown_columns else ())
        if attribute not in columns or any(cell is None for cell in columns[attribute])
    ]
    if not incomplete_attributes:
        return
    for name, cells in unknown_columns.items():
        rows = [row for row, cell in enumerate(cells) if cell is not None]
        for attribute in incomplete_attributes:
            column = columns.get(attribute)
            is_absent = column is None or all(column[row] is None for row in rows)
            if is_absent and _is_misspelling(name, attribute.name):
                reason = f"unknown attribute {quote(name)}; did you mean {quote(attribute.name)}?"
                yield from create_row_errors(dict.fromkeys(rows, reason))
                break


def _find_unrelated_records(encoder: ColumnEncoder) -> Iterator[tuple[int, str]]:
    """Yield the index and error message of each record without attributes, such as a config in a case directory."""
    schema = encoder.table.schema
    ignored_keys = {"file", fold(schema.id or ""), *schema.nested_objects}
    for row in np.flatnonzero(np.isnan(encoder.output).all(axis=1)).tolist():
        record = encoder.sheet.row(row)
        keys = [key for key, cell in record.items() if cell is not None and fold(key) not in ignored_keys]
        if keys and not any(map(schema.get, keys)):
            yield row, f"it has none of the attributes, only {format_list(map(quote, keys))}"


def _format_absent_column(attribute: Attribute, sheet: Sheet, schema: Schema) -> str:
    """Quote the attribute's name, and suggest a column of `sheet` that resembles it."""
    for name in sheet.columns:
        if not schema.get(name) and _is_misspelling(name, attribute.name):
            return f"{quote(attribute.name)} (did you mean {quote(name)}?)"
    return quote(attribute.name)


def _is_omissible(attribute: Attribute, sheet: Sheet, schema: Schema) -> bool:
    """Return whether a model has a default for the attribute, and no column of `sheet` misspells its name."""
    model = schema.bound_models.get(attribute.role)
    if model is None or attribute.name not in model.omissible_names:
        return False
    return not any(not schema.get(name) and _is_misspelling(name, attribute.name) for name in sheet.columns)


def _validate_required_columns(
    encoders: Sequence[ColumnEncoder],
    columns_by_sheet: Sequence[AttributeColumns],
    schema: Schema,
    required: Sequence[Attribute],
) -> None:
    """Require every column of a table. Records may omit attributes, but not the entire problem."""
    lines = []
    for encoder, columns in zip(encoders, columns_by_sheet, strict=True):
        sheet = encoder.sheet
        if sheet.from_records:
            has_problem = not columns.keys().isdisjoint(add_inputs(schema, schema.problem))
            absent = [] if has_problem else list_absent_attributes(schema, add_inputs(schema, schema.problem), columns)
        else:
            absent = list_absent_attributes(schema, add_inputs(schema, required), columns)
            absent = [attribute for attribute in absent if not (columns and _is_omissible(attribute, sheet, schema))]
        if absent and (len(sheet.faults) < sheet.rows or sheet.from_grid):
            names = format_list(_format_absent_column(attribute, sheet, schema) for attribute in absent)
            lines.append(f"{sheet.origin} has no column {names}. It has: {format_list(map(quote, sheet.columns))}")
            if sheet.from_grid and not columns:
                hint = f"If the columns' names are in another row, set {format_option('header_row', 'N')}"
                if sheet.delimiter:
                    hint += f"; if they are not split, {format_option('delimiter', '...')}"
                lines.append(hint)
    if lines:
        raise DataError("\n".join(lines[: 2 * MAX_REPORTED_ERRORS]))
