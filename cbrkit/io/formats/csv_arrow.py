"""Parses a large, well-formed CSV file with Arrow, to the same result as Python's parser."""

import io
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from itertools import islice, pairwise
from pathlib import Path

import numpy as np

from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.core import Ints
from cbrkit.core.threads import get_thread_count, run_in_threads
from cbrkit.io.arrays import ArrowArray, ArrowBuffer, ArrowTable, find_true_rows, take_rows, to_list
from cbrkit.io.formats.csv_text import (
    SAMPLE_BYTES,
    detect_delimiter,
    has_merged_rows,
    iterate_rows,
    parse_csv_text,
    sample_rows,
    validate_quotes,
)
from cbrkit.io.parsing.headers import count_orange_rows, estimate_field_count, find_header, parse_column_names
from cbrkit.io.reader import Reading
from cbrkit.io.sheet import Sheet


def try_parse_with_arrow(data: bytes, reading: Reading, origin: str) -> Sheet | None:
    """Return None for an irregular file, which Python's parser then reads or reports."""
    import pyarrow as pa

    utf8 = (reading.decode(data, origin).encode() if reading.encoding else data).removeprefix(b"\xef\xbb\xbf")
    raw_sample = utf8[:SAMPLE_BYTES].decode(errors="replace")
    sample, delimiter = detect_delimiter(raw_sample, reading)
    rows = sample_rows(sample, delimiter)[:-1]  # the last row may be truncated
    if len(rows) < 2 or "\0" in sample[:4] or not delimiter.isascii():
        return None
    if reading.header_row and reading.header_row not in (row.number for row in rows):
        return None

    header_index = find_header(rows, reading, origin)
    if count_orange_rows(rows[header_index:]):
        return None
    stream = io.StringIO(sample, newline="")
    next(islice(iterate_rows(stream, delimiter), header_index, None))  # advances the stream past the header
    preamble = raw_sample[: len(raw_sample) - len(sample) + stream.tell()]
    if "\ufffd" in preamble:
        return None
    validate_quotes(preamble, delimiter, reading, origin)
    header = rows[header_index]
    names = parse_column_names(header.cells)

    body_offset = len(preamble.encode())
    body = pa.py_buffer(utf8).slice(body_offset)
    has_quotes = utf8.find(b'"', body_offset) >= 0
    has_multiline_fields = has_quotes and not _has_well_formed_lines(utf8, body_offset, delimiter)
    if has_multiline_fields and not _is_well_formed(body, delimiter):
        return None
    tail = utf8[max(body_offset, len(utf8) - SAMPLE_BYTES) :]
    footer_size = 0 if has_multiline_fields else _measure_footer(tail, reading.skip_last, delimiter)
    footer_row_count = reading.skip_last if footer_size else 0

    field_count = estimate_field_count(rows[header_index + 1 :], len(names))
    table = _parse_body(body[: len(body) - footer_size], field_count, delimiter, has_multiline_fields)
    if table is None:
        return None
    if any(column.null_count < len(column) for column in table.columns[len(names) :]):
        return None
    if has_multiline_fields and reading.odd_rows == "refuse" and _has_any_merged_rows(table, delimiter):
        return None
    table = _remove_blank_rows(table)

    body_row_count = len(table) + footer_row_count
    get_row_namer = cache(partial(_create_row_namer, Path(origin), reading, header.number, body_row_count))
    table = table[reading.skip_first : max(body_row_count - reading.skip_last, 0)]
    return Sheet.of_columns(
        origin,
        names,
        table.columns[: len(names)],
        len(table),
        row_name=lambda row: get_row_namer()(row),
        from_grid=True,
        delimiter=delimiter,
    )


def _measure_footer(tail: bytes, row_count: int, delimiter: str) -> int:
    """Return the size in bytes of the last `row_count` rows, which may have any width; 0 if `tail` has too few."""
    if not row_count:
        return 0
    size = 0
    for line in reversed(tail.splitlines(keepends=True)[1:]):
        size += len(line)
        row_count -= len(list(iterate_rows([line.decode(errors="replace")], delimiter)))
        if not row_count:
            return size
    return 0


def _parse_body(body: ArrowBuffer, field_count: int, delimiter: str, has_multiline_fields: bool) -> ArrowTable | None:
    """Return a table of text, or None if a non-blank row does not have `field_count` fields."""
    import pyarrow as pa
    from pyarrow import csv as arrow_csv

    column_types = dict.fromkeys(map(str, range(field_count)), pa.string())
    # A Python callback limits Arrow to one thread, so only the second attempt has one.
    for row_handler in (None, lambda row: "error" if row.text.replace(delimiter, "").strip() else "skip"):
        with suppress(pa.ArrowException, UnicodeError):
            if row_handler:
                str(body, "utf-8")  # Arrow would print a traceback for a row that it cannot decode
            return arrow_csv.read_csv(
                pa.BufferReader(body),
                arrow_csv.ReadOptions(column_names=list(column_types), use_threads=row_handler is None),
                arrow_csv.ParseOptions(
                    delimiter=delimiter, newlines_in_values=has_multiline_fields, invalid_row_handler=row_handler
                ),
                arrow_csv.ConvertOptions(column_types=column_types, null_values=[""], strings_can_be_null=True),
            )
    return None


def _has_well_formed_lines(data: bytes, offset: int, delimiter: str) -> bool:
    """Return whether the data is well-formed and has no quoted line break, which threads can check independently."""
    import pyarrow as pa

    chunk_size = len(data) // get_thread_count() + 1
    line_starts = (data.find(b"\n", position) + 1 for position in range(offset + chunk_size, len(data), chunk_size))
    boundaries = [offset, *filter(None, line_starts), len(data)]
    chunks = [pa.py_buffer(data)[start:stop] for start, stop in pairwise(boundaries)]
    return all(run_in_threads(lambda chunk: _is_well_formed(chunk, delimiter, forbidden_in_quotes=r"\r\n"), chunks))


def _is_well_formed(body: ArrowBuffer, delimiter: str, forbidden_in_quotes: str = "") -> bool:
    """Return whether each field is either completely quoted or does not start with a quote."""
    import pyarrow as pa
    import pyarrow.compute as pc

    if delimiter == " ":
        return False
    terminators = rf"\x{ord(delimiter):02x}\r\n"
    field = rf'(?:"(?:[^"{forbidden_in_quotes}]|"")*"| *(?:[^ "{terminators}][^{terminators}]*)?)'
    offsets = pa.py_buffer(np.array([0, len(body)], np.int64))
    array = pa.Array.from_buffers(pa.large_binary(), 1, [None, offsets, body])
    return bool(pc.match_substring_regex(array, rf"\A{field}(?:[{terminators}]{field})*\z")[0].as_py())


def _has_any_merged_rows(table: ArrowTable, delimiter: str) -> bool:
    import pyarrow.compute as pc

    return any(
        has_merged_rows(cell, delimiter, table.num_columns)
        for column in table.columns
        for cell in to_list(column.filter(pc.match_substring_regex(column, r"[\r\n]")))
    )


def _remove_blank_rows(table: ArrowTable) -> ArrowTable:
    blank_rows = _find_blank_cells(table.column(0))
    for column in table.columns[1:]:
        if len(blank_rows):
            blank_rows = blank_rows[_find_blank_cells(take_rows(column, blank_rows))]
    return table.take(to_arrow_numbers(np.delete(np.arange(len(table)), blank_rows))) if len(blank_rows) else table


def _find_blank_cells(column: ArrowArray) -> Ints:
    import pyarrow.compute as pc

    return find_true_rows(pc.or_kleene(column.is_null(), pc.utf8_is_space(column)))


def _create_row_namer(path: Path, reading: Reading, header_number: int, body_row_count: int) -> Callable[[int], str]:
    """Read the file again for its row numbers. Only error messages need them, and Arrow skips blank lines."""
    text = reading.decode(path.read_bytes(), path)
    has_one_line_per_row = text.rstrip().count("\n") + 1 == header_number + body_row_count
    if has_one_line_per_row and text.count("\r") in (0, text.count("\r\n")):
        return lambda row: f"row {header_number + reading.skip_first + row + 1}"
    return parse_csv_text(text, reading, str(path)).row_name
