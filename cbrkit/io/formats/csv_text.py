"""Parses CSV with Python's parser: detects the delimiter, validates the quotes and locates errors."""

import csv
import io
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import islice

from cbrkit.core import DataError, quote
from cbrkit.io import limits
from cbrkit.io.parsing.headers import SAMPLE_ROW_COUNT, Row, build_sheet, find_header, parse_column_names
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

SAMPLE_BYTES = 256 * 1024
DELIMITERS = "\t;,|"
_SEP_LINE = re.compile(r'"?sep=([^\r\n"])"?\1*[ ]*(?=[\r\n])', re.IGNORECASE)
_LINE_END = re.compile(r"\r\n?|\n")


def parse_csv_text(text: str, reading: Reading, origin: str) -> Sheet:
    text, delimiter = detect_delimiter(text, reading)
    if '"' in text:
        validate_quotes(text, delimiter, reading, origin)
    rows: list[Row] = []
    try:
        rows.extend(iterate_rows(io.StringIO(text, newline=""), delimiter))
    except csv.Error as error:
        reason = limits.CELL_LENGTH_ERROR if "field limit" in str(error) else error
        raise DataError(f"{origin}, row {rows[-1].number + 1 if rows else 1}: {reason}") from None
    return build_sheet(rows, reading, origin, delimiter)


def iterate_rows(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    """Yield the rows that are not blank."""
    for number, cells in enumerate(csv.reader(lines, delimiter=delimiter, skipinitialspace=True), 1):
        if cells and (cells[0].strip() or "".join(cells).strip()):
            yield Row(number, cells)


def sample_rows(text: str, delimiter: str) -> list[Row]:
    return list(islice(iterate_rows(io.StringIO(text[:SAMPLE_BYTES], newline=""), delimiter), SAMPLE_ROW_COUNT))


def detect_delimiter(text: str, reading: Reading) -> tuple[str, str]:
    """Return the text, with any `sep=` line emptied, and its delimiter."""
    if sep_line := _SEP_LINE.match(text):
        return text[sep_line.end() :], reading.delimiter or sep_line[1]
    sample = text[:SAMPLE_BYTES]
    return text, reading.delimiter or max(DELIMITERS, key=lambda delimiter: _score_delimiter(sample, delimiter))


def _score_delimiter(text: str, delimiter: str) -> float:
    """Score how many of the first rows `delimiter` splits evenly, with a penalty for unsplit rows before them."""
    lengths = [len(row.cells) for row in sample_rows(text, delimiter)]
    split_lengths = [length for length in lengths if length > 1]
    if not split_lengths or (2 * len(split_lengths) < len(lengths) and lengths[0] <= 1):
        return float(delimiter == ",")
    modal_length, modal_count = Counter(split_lengths).most_common(1)[0]
    first_split_index = lengths.index(split_lengths[0])
    return len(lengths) + len(split_lengths) + modal_count / 4 - first_split_index + 1 - 1 / modal_length


def validate_quotes(text: str, delimiter: str, reading: Reading, origin: str) -> None:
    """Require that a quote which opens a field also closes it. Otherwise the field would include the next rows."""
    terminators = re.escape(delimiter) + r"\r\n"
    padding = "" if delimiter == " " else " *"
    quoted_field = rf'(?<![^{terminators}]){padding}"([^"]*(?:""[^"]*)*)("{padding}(?![^{terminators}]))?'
    column_count = 0
    for match in re.finditer(quoted_field, text):
        content, closing_quote = match.groups()
        if closing_quote is None:
            reason = 'has a stray quote; write a quote inside a value as "", and put quotes round the whole value'
        elif reading.odd_rows == "refuse" and delimiter in content and _LINE_END.search(content):
            column_count = column_count or max((len(row.cells) for row in sample_rows(text, delimiter)), default=1)
            if not has_merged_rows(content, delimiter, column_count):
                continue
            reason = (
                "looks like several rows, run together by a stray quote. "
                f"If it is one value, set {format_option('odd_rows', 'keep')}"
            )
        else:
            continue
        location = _format_location(text, match.start(1), delimiter, origin)
        raise DataError(f"{location}: {quote(match[0][:200])} {reason}")


def has_merged_rows(cell: str, delimiter: str, column_count: int) -> bool:
    """Return whether `cell` has the delimiters of complete rows, rather than the commas of prose."""
    line_break_count = sum(bool(line.strip()) for line in _LINE_END.split(cell)[1:]) or 1
    is_prose = column_count <= 3 and not re.search(re.escape(delimiter) + r"\S", cell)
    return cell.count(delimiter) == line_break_count * (column_count - 1) and not is_prose


def _format_location(text: str, position: int, delimiter: str, origin: str) -> str:
    """Name the row and column of `position`, which is inside a quoted field."""
    try:
        rows = list(iterate_rows(io.StringIO(text[:position] + 'x"', newline=""), delimiter))
    except csv.Error:
        return origin
    names = parse_column_names(rows[find_header(rows, Reading(), origin)].cells) if len(rows) > 1 else []
    column_number = len(rows[-1].cells)
    column = quote(names[column_number - 1]) if column_number <= len(names) else column_number
    return f"{origin}, row {rows[-1].number}, column {column}"
