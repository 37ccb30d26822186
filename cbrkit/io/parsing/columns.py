"""Encodes the columns of one sheet into a table's cell matrix."""

import math
from collections import ChainMap
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np
from pydantic import BaseModel

from cbrkit.cases import Attribute, AttributeType, Integer, Number, Quantity, Table
from cbrkit.cases.derived.number_or_date import NumberOrDate
from cbrkit.cases.types.base import MAX_EXACT_INTEGER, JsonValue, String, Text, to_text
from cbrkit.cases.types.temporal import Date, DateTime
from cbrkit.core import Floats, Ints, fold
from cbrkit.core.threads import get_thread_count, run_in_threads
from cbrkit.io import limits
from cbrkit.io.arrays import Cell, RawColumn, factorize_column, is_arrow, take_rows
from cbrkit.io.parsing.collections import try_encode_collections
from cbrkit.io.parsing.dates import normalize_dates, parse_date_parts
from cbrkit.io.parsing.normalized_values import NormalizedValues
from cbrkit.io.parsing.number_formats import is_decimal_point_ambiguous, normalize_numbers
from cbrkit.io.parsing.numbers import EncodedColumn, LazyColumn, parse_numeric_column
from cbrkit.io.reader import Reading
from cbrkit.io.sheet import Sheet

BLOCK_CELL_COUNT = 2**16  # a block of rows stays in the CPU cache while each column is written to it
MIN_THREADED_ROWS = 50_000
MAX_DATE_SAMPLE_SIZE = 100
MIN_BULK_TEXTS = 1000
MAX_DISTINCT_ERRORS = 10_000  # after this many, the remainder of a column of cases is not validated


class ColumnErrors(NamedTuple):
    """The invalid rows of one column."""

    column: str | None
    """None for errors of entire rows."""
    rows: Ints
    get_reason: Callable[[int], str]
    """Maps an index into `rows` to the message."""


def normalize_values(
    values: list[Cell], attribute_type: AttributeType, reading: Reading, is_point_ambiguous: Callable[[], bool]
) -> NormalizedValues:
    """Apply the read options to a column's distinct values."""
    if reading.missing:
        markers = set(map(fold, reading.missing))
        values = [None if _is_marker(value, markers) else value for value in values]
    if isinstance(attribute_type, NumberOrDate):
        attribute_type = Date() if _has_dates(values, reading) else Number()
    if isinstance(attribute_type, Number | Integer):
        return normalize_numbers(values, reading, is_point_ambiguous)
    if isinstance(attribute_type, Date | DateTime):
        return normalize_dates(values, reading)
    return NormalizedValues(values, {})


def _has_dates(values: list[Cell], reading: Reading) -> bool:
    """Return whether the read options for dates apply to a column that may have either numbers or dates."""
    sample = values[:MAX_DATE_SAMPLE_SIZE]
    normalized, errors = normalize_dates(sample, reading.model_copy(update={"date_system": None}))
    return any(
        isinstance(value, str) and (parse_date_parts(value) or (index not in errors and normalized[index] != value))
        for index, value in enumerate(sample)
    )


def _is_marker(value: object, markers: set[str]) -> bool:
    if isinstance(value, str):
        return fold(value) in markers
    return isinstance(value, int | float) and fold(to_text(value)) in markers


class ColumnEncoder:
    """Writes one sheet to `output`, which is the sheet's rows of the table's cell matrix."""

    def __init__(self, sheet: Sheet, table: Table, start_row: int, reading: Reading, *, is_case_table: bool) -> None:
        self.sheet = sheet
        self.table = table
        self.reading = reading
        self.is_case_table = is_case_table
        self.output = table.cells[start_row : start_row + sheet.rows]
        self.errors: list[ColumnErrors] = []
        self.has_truncated_errors = False
        self._is_point_ambiguous: bool | None = None

    def is_point_ambiguous(self) -> bool:
        if self._is_point_ambiguous is None:
            self._is_point_ambiguous = is_decimal_point_ambiguous(self.sheet)
        return self._is_point_ambiguous

    def write_columns(self, columns: Mapping[Attribute, RawColumn]) -> None:
        """Encode and write `columns`. An invalid cell is recorded in `errors` and left missing."""
        output = self.output
        encoded_columns = self._encode_columns(columns)
        numeric_attributes = [attribute for attribute in encoded_columns if attribute.numeric]
        constrained_attributes = [
            attribute
            for attribute in numeric_attributes
            if not _is_unconstrained(attribute.type, encoded_columns[attribute])
        ]
        rejected_rows: dict[Attribute, list[Ints]] = {}
        block_size = max(BLOCK_CELL_COUNT // output.shape[1], 1024)
        for start in range(0, len(output), block_size):
            block_rows = slice(start, start + block_size)
            block = output[block_rows]
            if len(encoded_columns) < output.shape[1]:
                block.fill(np.nan)
            for attribute, encoded_column in encoded_columns.items():
                block[:, attribute.slot] = encoded_column[block_rows]
            cells = block.reshape(-1)
            has_huge_values = np.fmax.reduce(cells) > MAX_EXACT_INTEGER or np.fmin.reduce(cells) < -MAX_EXACT_INTEGER
            attributes_to_check = numeric_attributes if has_huge_values else constrained_attributes
            for attribute in attributes_to_check:
                numbers = np.ascontiguousarray(block[:, attribute.slot])
                is_valid = attribute.type.admits(numbers)  # type: ignore[attr-defined]
                if not is_valid.all() and len(invalid_rows := np.flatnonzero(~is_valid & ~np.isnan(numbers))):
                    rejected_rows.setdefault(attribute, []).append(invalid_rows + start)
        # The value-by-value path produces the error messages.
        for attribute, row_blocks in rejected_rows.items():
            rows = np.concatenate(row_blocks)
            codes = self._encode_distinct(attribute, take_rows(columns[attribute], rows), rows)
            output[rows, attribute.slot] = codes[:]

    def is_sparse_row(self, row: int) -> bool:
        """Return whether a written row has several missing values, including all of its numeric attributes."""
        is_missing = np.isnan(self.output[row])
        numeric_columns = [attribute.slot for attribute in self.table.schema.attributes if attribute.numeric]
        return bool(is_missing.sum() > 1 and is_missing[numeric_columns].all())

    def _encode_columns(self, columns: Mapping[Attribute, RawColumn]) -> dict[Attribute, EncodedColumn]:
        # Values that occur only in queries are numbered in one shared list, so queries use no threads.
        if not self.is_case_table or self.sheet.rows < MIN_THREADED_ROWS or not any(map(is_arrow, columns.values())):
            return {attribute: self._encode_column(attribute, column) for attribute, column in columns.items()}
        queue = reversed(list(columns))  # info attributes come last, and their free text takes longest

        def consume_queue(_: int) -> dict[Attribute, EncodedColumn]:
            return {attribute: self._encode_column(attribute, columns[attribute]) for attribute in queue}

        return dict(ChainMap(*run_in_threads(consume_queue, range(min(get_thread_count(), len(columns))))))

    def _encode_column(self, attribute: Attribute, column: RawColumn) -> EncodedColumn:
        if self.is_case_table and self.table.vocabularies[attribute.slot].verbatim_values:
            return self._encode_distinct(attribute, column)
        if attribute.numeric:
            assert isinstance(attribute.type, Quantity)
            numbers = parse_numeric_column(column, attribute.type, self.reading, self.is_point_ambiguous)
            if numbers is not None and not self.reading.missing:
                return numbers
            if numbers is not None and isinstance(attribute.type, Number | Integer):
                return LazyColumn(numbers, partial(_mask_missing_markers, markers=self.reading.missing))
        elif not self.is_case_table and not self.reading.missing:
            codes = self._try_look_up_spellings(attribute, column)
            if codes is not None:
                return codes
        if isinstance(column, np.ndarray) and column.ndim == 2:
            codes = self._try_encode_collections(attribute, column)
            if codes is not None:
                return codes
        return self._encode_distinct(attribute, column)

    def _try_encode_collections(self, attribute: Attribute, column: RawColumn) -> Floats | None:
        if self.reading.missing:
            return None
        return try_encode_collections(self.table, attribute, column, add=self.is_case_table)

    def _try_look_up_spellings(self, attribute: Attribute, column: RawColumn) -> Floats | None:
        """Return the codes in one pass, if every value is spelled exactly as in a case."""
        vocabulary = self.table.vocabularies[attribute.slot]
        spellings = vocabulary.spellings
        is_text_array = isinstance(column, np.ndarray) and column.dtype.kind in "OUT" and column.ndim == 1
        if not spellings or not (is_text_array or isinstance(column, list)):
            return None
        codes = map(spellings.__getitem__, column.tolist() if is_text_array else column)
        try:
            return np.frombuffer(bytes(codes), np.uint8) if len(vocabulary) <= 256 else np.fromiter(codes, np.intp)
        except KeyError, TypeError, ValueError:
            return None

    def _encode_distinct(self, attribute: Attribute, column: RawColumn, rows: Ints | None = None) -> EncodedColumn:
        """Encode each distinct value once. `rows` has the cells' row indices, if `column` is a subset."""
        values, inverse = factorize_column(column, allow_unused=not self.is_case_table)
        codes = self._try_add_unique_texts(attribute, values)
        if codes is None:
            codes = self._try_encode_collections(attribute, values)
        if codes is None:
            codes, reasons = self._encode_values(attribute, values)
            if reasons:
                is_invalid = np.zeros(len(values), bool)
                is_invalid[list(reasons)] = True
                invalid_indices = np.flatnonzero(is_invalid[inverse])
                invalid_rows = invalid_indices if rows is None else rows[invalid_indices]
                self.errors.append(
                    ColumnErrors(attribute.name, invalid_rows, lambda index: reasons[inverse[invalid_indices[index]]])
                )
        return LazyColumn(inverse, codes.take)

    def _encode_values(self, attribute: Attribute, values: list[Cell]) -> tuple[Floats, dict[int, str]]:
        """Encode value by value. Return the codes, and the error messages by index."""
        values, reasons = normalize_values(values, attribute.type, self.reading, self.is_point_ambiguous)
        codes = [math.nan] * len(values)
        for index, value in enumerate(values):
            if index in reasons:
                continue
            try:
                if isinstance(value, str) and len(value) > limits.MAX_CELL_LENGTH:
                    raise ValueError(limits.CELL_LENGTH_ERROR)
                if self.sheet.from_grid and isinstance(value, str):
                    value = value.strip() or None  # padding is layout, even for a verbatim type
                raw_value = dict(value) if isinstance(value, BaseModel) else value
                codes[index] = self.table.encode(attribute, raw_value, add=self.is_case_table)
            except (ValueError, RecursionError) as error:
                reasons[index] = str(error) if isinstance(error, ValueError) else limits.NESTING_ERROR
                if self.is_case_table and len(reasons) > MAX_DISTINCT_ERRORS:
                    self.has_truncated_errors = True
                    break
        return np.array(codes, np.float64), reasons

    def _try_add_unique_texts(self, attribute: Attribute, values: list[Cell]) -> Floats | None:
        """Fill an empty vocabulary in bulk, if parsing would leave each text unchanged and distinct."""
        type_class = type(attribute.type)
        vocabulary = self.table.vocabularies[attribute.slot]
        if not self.is_case_table or len(values) < MIN_BULK_TEXTS or self.reading.missing or len(vocabulary):
            return None
        if type_class not in (JsonValue, String, Text) or "_codes" in vars(vocabulary):
            return None
        if not set(map(type, values)) <= {str, type(None)}:
            return None
        texts = list(filter(None, values))
        joined = "\0".join(texts)
        has_surrogates = not joined.isascii() and joined.encode(errors="ignore").decode() != joined
        if has_surrogates or list(map(str.strip, texts)) != texts or max(map(len, texts)) > limits.MAX_CELL_LENGTH:
            return None
        if type_class is String and not (joined.isascii() and len(set(joined.lower().split("\0"))) == len(texts)):
            return None
        vocabulary.values.extend(texts)
        is_present = np.fromiter(map(bool, values), bool, len(values))
        return np.where(is_present, np.cumsum(is_present) - 1.0, np.nan)


def _is_unconstrained(attribute_type: AttributeType, numbers: EncodedColumn) -> bool:
    """Return whether the type accepts all `numbers` up to a magnitude of `MAX_EXACT_INTEGER`."""
    if type(attribute_type) is Number:
        return attribute_type.limits() is None
    return type(attribute_type) is Integer and numbers.dtype.kind in "iu" and attribute_type.limits() is None


def _mask_missing_markers(numbers: Floats, markers: Sequence[str]) -> Floats:
    for marker in markers:
        with suppress(ValueError):
            numbers = np.where(numbers == float(marker), np.nan, numbers)
    return numbers
