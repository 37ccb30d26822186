"""Normalizes numbers. A column has one decimal mark, which the options or the values must determine."""

import re
from collections.abc import Callable, Iterable, Sequence

from cbrkit.core import quote
from cbrkit.io.arrays import Cell, to_list
from cbrkit.io.parsing.normalized_values import NormalizedValues
from cbrkit.io.parsing.units import scale_percent_cell
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

SAMPLE_SIZE = 200
TYPO_THRESHOLD = 8  # among this many ambiguous values, a single unambiguous one may be a typo
_GROUP_SEPARATORS = " \u00a0\u202f\u2009'’"
_MARK_NAMES = {".": "point", ",": "comma"}


def _compile_number_pattern(decimal_mark: str, group_mark: str) -> re.Pattern[str]:
    groups = r"(?:(?:\d{3}(?P=mark))*|(?:\d\d(?P=mark))+)\d{3}"  # Western or Indian grouping
    integer = rf"\d+|[1-9]\d{{0,2}}(?P<mark>[{group_mark}{_GROUP_SEPARATORS}]){groups}"
    return re.compile(rf"[-+−]?(?:(?:{integer})(?:[{decimal_mark}]\d*)?|[{decimal_mark}]\d+)(?:[eE][-+]?\d+)?")


_NUMBER_PATTERNS = {".": _compile_number_pattern(".", ","), ",": _compile_number_pattern(",", ".")}
_TRANSLATION_TABLES = {
    ".": str.maketrans("−", "-", "," + _GROUP_SEPARATORS),
    ",": str.maketrans("−,", "-.", "." + _GROUP_SEPARATORS),
}
_NUMBER_WITH_UNIT = re.compile(
    r"[-+−]?(?P<currency>[$€£¥₹]?)\s*[-+−]?[\d.,]*\d(?:[\s'’]\d[\d.,]*)*\s*(?P<unit>[^\d\s.,][^\d]{0,7}|)"
)


def find_decimal_marks(text: str) -> str:
    """Return the decimal marks with which `text` is a number: none, one or both.

    >>> [find_decimal_marks(text) for text in ("12,5", "1,250", "1,250.5", "12", "a")]
    [',', '.,', '.', '.,', '']
    """
    if text.isdecimal():
        return ".,"
    return "".join(mark for mark, pattern in _NUMBER_PATTERNS.items() if pattern.fullmatch(text))


def extract_unit(text: str) -> str | None:
    """Return the currency sign before a number, or the unit after it."""
    match = _NUMBER_WITH_UNIT.fullmatch(text) if len(text) < 50 else None
    return (match["currency"] or match["unit"] or None) if match else None


def list_unambiguous_marks(cells: Iterable[object]) -> list[str]:
    """Return the decimal mark of each distinct text that permits only one."""
    texts = {cell for cell in cells if isinstance(cell, str)}
    return [marks for text in texts if len(marks := find_decimal_marks(text.strip())) == 1]


def is_decimal_point_ambiguous(sheet: Sheet) -> bool:
    """Return whether 1.250 might mean 1250 in `sheet`.

    It might if a column has decimal commas. It also might if no column has an unambiguous decimal mark, and the source
    is semicolon-separated or a workbook, in which a number is text only if the spreadsheet did not recognize it.
    """
    columns = (column for column in sheet.columns.values() if getattr(column, "dtype", "O") == "O")
    samples = [[cell for cell in to_list(column[:SAMPLE_SIZE]) if isinstance(cell, str)] for column in columns]
    is_comma_likely = sheet.from_grid and sheet.delimiter in (";", None)
    if not is_comma_likely and not any("," in "".join(sample) for sample in samples):
        return False
    marks: set[str] = set()
    for sample in samples:
        texts_with_digits = [text for text in map(str.strip, sample) if any(map(str.isdigit, text))]
        if all(map(find_decimal_marks, texts_with_digits)):
            marks.update(list_unambiguous_marks(texts_with_digits))
    return "," in marks or (is_comma_likely and not marks)


def normalize_numbers(
    values: Sequence[Cell], reading: Reading, is_point_ambiguous: Callable[[], bool]
) -> NormalizedValues:
    """Rewrite the numbers among a column's distinct values with a decimal point, and without grouping or units."""
    texts = {index: _strip_units(value, reading.units) for index, value in enumerate(values) if isinstance(value, str)}
    marks = {index: find_decimal_marks(text) for index, text in texts.items()}
    evidence = {mark: [text for index, text in texts.items() if marks[index] == mark] for mark in _MARK_NAMES}
    ambiguous_indices = {
        index for index, text in texts.items() if len(marks[index]) == 2 and ("." in text or "," in text)
    }
    decimal_mark: str = reading.decimal or ("," if len(evidence[","]) > len(evidence["."]) else ".")
    group_mark = "," if decimal_mark == "." else "."
    examples = evidence[decimal_mark]
    may_be_typo = (
        len(examples) == 1
        and len(ambiguous_indices) >= TYPO_THRESHOLD
        and examples[0].count(".") + examples[0].count(",") == 1
    )
    is_mark_certain = bool(reading.decimal or (examples and not evidence[group_mark] and not may_be_typo))
    assumes_point = (
        not is_mark_certain
        and decimal_mark == "."
        and bool(ambiguous_indices)
        and (bool(examples) or not is_point_ambiguous())
    )

    normalized = [scale_percent_cell(value, reading) for value in values]
    errors = {}
    for index, text in texts.items():
        if marks[index] == group_mark:
            if reading.decimal:
                cause = f"{format_option('decimal', repr(decimal_mark))} is set"
            else:
                cause = f"the column has {examples[0]!r}"
            errors[index] = (
                f"{quote(values[index])} has a decimal {_MARK_NAMES[group_mark]} "
                f"or thousands {_MARK_NAMES[decimal_mark]}s, but {cause}"
            )
        elif index in ambiguous_indices and not is_mark_certain and not (assumes_point and "." in text):
            errors[index] = _describe_ambiguity(text)
        elif marks[index]:
            normalized[index] = text.translate(_TRANSLATION_TABLES[decimal_mark])
        elif unit := extract_unit(text):
            hint = f"If the column is in this unit, set {format_option('units', [unit])}"
            errors[index] = f"{quote(values[index])} is not a number. {hint}"
    return NormalizedValues(normalized, errors)


def _strip_units(text: str, units: Sequence[str]) -> str:
    text = text.strip()
    for unit in units:
        if text.endswith(unit) and find_decimal_marks(number := text.removesuffix(unit).strip()):
            return number
        sign = text[:1] if text[:1] in "-+−" else ""
        prefix = sign + unit
        if text.startswith(prefix) and find_decimal_marks(number := sign + text.removeprefix(prefix).strip()):
            return number
    return text


def _describe_ambiguity(text: str) -> str:
    with_point = float(text.translate(_TRANSLATION_TABLES["."]))
    with_comma = float(text.translate(_TRANSLATION_TABLES[","]))
    return (
        f"{quote(text)} is ambiguous: {with_point:g} with a decimal point, {with_comma:g} with a decimal comma. "
        f"Set {format_option('decimal', repr('.'))} or {format_option('decimal', repr(','))}"
    )
