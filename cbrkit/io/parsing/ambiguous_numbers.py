"""Rejects text such as 60.000 if the cases' range makes a thousands separator plausible."""

import re
from collections.abc import Iterable

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Integer, Number
from cbrkit.cases.derived.number_or_date import NumberOrDate, convert_to_numbers
from cbrkit.core import DataError, Error, Floats, QueryError, quote
from cbrkit.io.arrays import RawColumn, factorize_column, is_arrow, is_arrow_text, take_rows, to_list
from cbrkit.io.parsing.number_formats import find_decimal_marks
from cbrkit.io.reader import Reading, format_option

GROUP_FACTOR = 1000
_GROUPED_NUMBER_PATTERN = re.compile(r"\s*[-+]?[1-9]\d{0,2}\.\d{3}\s*")


def get_plausible_range(attribute: Attribute, cases: CaseBase) -> tuple[float, float]:
    """Return the cases' range with a margin. It is empty if no case has a value."""
    if isinstance(attribute.type, NumberOrDate):
        numbers = convert_to_numbers(cases.column(attribute))
        low, high = np.nanmin(numbers, initial=np.inf), np.nanmax(numbers, initial=-np.inf)
    else:
        low, high = cases.spans[:, attribute.slot].tolist()
    return low - abs(low) / 2, high + abs(high)


def is_number_text(text: str, attribute: Attribute) -> bool:
    """Return whether `attribute` parses `text` as a number, as opposed to a date or a label."""
    if isinstance(attribute.type, NumberOrDate):
        return bool(find_decimal_marks(text.strip()))
    return isinstance(attribute.type, Number | Integer)


def describe_ambiguous_number(text: str) -> str:
    """Return the error message for a number with one mark that is followed by three digits."""
    number = text.strip().replace(",", ".")
    return f"{quote(text)} is ambiguous; write {number.replace('.', '')}, or {number}0 for the decimal"


def is_ambiguous_number(value: object, attribute: Attribute, cases: CaseBase, reading: Reading) -> bool:
    """Return whether `value` is text whose point would be parsed as a decimal mark, but may separate thousands."""
    if not isinstance(value, str) or reading.decimal == "." or not _GROUPED_NUMBER_PATTERN.fullmatch(value):
        return False
    if not is_number_text(value, attribute):
        return False
    low, high = get_plausible_range(attribute, cases)
    return low <= float(value.replace(".", "")) <= high


def validate_number_texts(
    values: Iterable[tuple[Attribute, object]], cases: CaseBase, reading: Reading, error_type: type[Error] = QueryError
) -> None:
    """Raise `error_type` if one of the unparsed values is an ambiguous number."""
    for attribute, value in values:
        if is_ambiguous_number(value, attribute, cases, reading):
            raise error_type(f"{attribute.name}: {describe_ambiguous_number(str(value))}")


def validate_record_numbers(records: Iterable[object], cases: CaseBase, reading: Reading) -> None:
    """Raise DataError if a record has an ambiguous number. The caller's parser reports any other invalid input."""
    schema = cases.schema
    for record in records:
        if record is None:
            continue
        try:
            for name, value in record.items() if type(record) is dict and schema.is_flat else schema.flatten(record):
                if type(value) is str and "." in value and (attribute := schema.get(name)):
                    validate_number_texts([(attribute, value)], cases, reading, DataError)
        except ValueError:
            continue


def find_ambiguous_rows(
    column: RawColumn, numbers: Floats, attribute: Attribute, cases: CaseBase, reading: Reading
) -> dict[int, str]:
    """Return the error message of each ambiguous cell, by row. `numbers` has the parsed cells of `column`.

    No cell is ambiguous if another, such as 12.5 or 0.125, shows that the column has decimal points.
    """
    if reading.decimal or not isinstance(attribute.type, Number | Integer):
        return {}
    if not (
        is_arrow_text(column) if is_arrow(column) else not isinstance(column, np.ndarray) or column.dtype.kind in "OUT"
    ):
        return {}
    low, high = get_plausible_range(attribute, cases)
    if max(-low, high) < GROUP_FACTOR:
        return {}
    magnitudes, scaled = np.abs(numbers), np.round(numbers * GROUP_FACTOR)
    rows = np.flatnonzero((magnitudes >= 1) & (magnitudes < GROUP_FACTOR) & (scaled >= low) & (scaled <= high))
    errors = {
        row: f"{describe_ambiguous_number(cell)}, or set {format_option('decimal', repr('.'))}"
        for row, cell in zip(rows.tolist(), to_list(take_rows(column, rows)), strict=True)
        if isinstance(cell, str) and _GROUPED_NUMBER_PATTERN.fullmatch(cell)
    }
    if errors:
        values, _ = factorize_column(column, allow_unused=False)
        if any(isinstance(value, str) and len(find_decimal_marks(value.strip())) == 1 for value in values):
            return {}
    return errors
