"""Detects spreadsheet rows that would parse as cases but are not: repeated headers, totals and footnotes."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace

import numpy as np

from cbrkit.cases.types.base import MISSING_MARKERS
from cbrkit.core import Floats, Ints, fold, quote
from cbrkit.io.arrays import Cell, RawColumn, find_true_rows, iterate_text_buffers, take_rows, to_arrow_strings, to_list
from cbrkit.io.parsing.error_cells import NOT_AVAILABLE_ERRORS
from cbrkit.io.parsing.headers import is_blank, is_numeric_cell
from cbrkit.io.parsing.number_formats import extract_unit, find_decimal_marks
from cbrkit.io.reader import Reading, format_option
from cbrkit.io.sheet import Sheet

TRAILING_ROW_COUNT = 4
MAX_INSPECTED_ROWS = 50
MAX_LABEL_COLUMNS = 3  # a subtotal's label is in the column by which the rows are grouped, which is one of the first
_LABEL_MARKERS = frozenset({"none", "-"})  # missing in a numeric column, but also common as labels
_TOTAL_WORDS = "total|sum|gesamt|ergebnis|totaal|somme|итог|合計|合计|总计|小計|小计"
_COMMON_TOTAL_LABELS = ("total", "totals", "subtotal", "sub-total", "grand total", "sum")
_TOTAL_LABEL = re.compile(
    r"((grand|sub)[- ]?)?totals?\b.*|.* (sub-?)?totals?|.* (summe|ergebnis)|zwischensumme|sous-total"
    r"|小計|小计|sum|summe|gesamt\w*|insgesamt|totaal|totale|somme|suma"
    r"|итого|合計|合计|总计"
)
_MEAN_LABEL = re.compile(r"average|avg|mean|mittelwert|durchschnitt|moyenne")
_FOOTNOTE = re.compile(r"(\S+\s+){3}|[^:]{1,30}:\s|[*#(]\s*[^\W\d]|`{3}")


def find_repeated_headers(sheet: Sheet) -> Iterator[tuple[int, str]]:
    """Yield the index and error message of each row that repeats the header, as in concatenated files."""
    names = list(sheet.columns)
    if len(names) < 2:
        return
    first_name = names[0]
    for row in _find_rows_with_text(sheet.columns[first_name], first_name, f"\ufeff{first_name}")[:MAX_INSPECTED_ROWS]:
        cells = [fold(str(cell)).lstrip("\ufeff") for cell in sheet.row(row).values()]
        if sum(cell == fold(name) for cell, name in zip(cells, names, strict=True)) > len(names) // 2:
            yield row, f"it repeats the header, with {quote(first_name)} in the column {quote(first_name)}; remove it"


def remove_missing_rows(sheet: Sheet, reading: Reading) -> Sheet:
    """Remove the rows that have only missing-value markers and blanks, like blank rows."""
    if len(sheet.columns) < 2:
        return sheet
    markers = {*MISSING_MARKERS, *map(fold, NOT_AVAILABLE_ERRORS), *map(fold, reading.missing)}
    first_column, *other_columns = sheet.columns.values()
    rows = _find_marker_rows(first_column, markers)
    for column in other_columns:
        if not len(rows):
            return sheet
        rows = rows[_find_marker_rows(take_rows(column, rows), markers)]
    removed_rows = [row for row in rows.tolist() if row not in sheet.faults and not _may_be_labels(sheet, row)]
    if not removed_rows:
        return sheet
    kept_rows = np.delete(np.arange(sheet.rows), removed_rows)
    return replace(
        sheet,
        columns={name: take_rows(column, kept_rows) for name, column in sheet.columns.items()},
        rows=len(kept_rows),
        row_name=lambda row: sheet.row_name(int(kept_rows[row])),
        faults={int(np.searchsorted(kept_rows, row)): message for row, message in sheet.faults.items()},
    )


def _find_marker_rows(column: RawColumn, markers: set[str]) -> Ints:
    if isinstance(column, list):
        matches = {cell for cell in set(column) if is_blank(cell) or fold(str(cell)).removesuffix(".0") in markers}
        return np.flatnonzero([cell in matches for cell in column] if matches else [])
    import pyarrow.compute as pc

    texts = pc.ascii_lower(pc.ascii_trim_whitespace(column))
    return find_true_rows(pc.or_(pc.is_in(texts, to_arrow_strings(["", *markers]).cast(texts.type)), texts.is_null()))


def _may_be_labels(sheet: Sheet, row: int) -> bool:
    """Return whether a row of markers is a plausible case, such as `none,none` in columns without numbers."""
    cells = {name: fold(str(cell)) for name, cell in sheet.row(row).items() if not is_blank(cell)}
    samples = (to_list(sheet.columns[name][:MAX_INSPECTED_ROWS]) for name in cells)
    has_numbers = any(is_numeric_cell(cell) for sample in samples for cell in sample if not is_blank(cell))
    return not _LABEL_MARKERS.isdisjoint(cells.values()) and not has_numbers


def find_summary_rows(
    sheet: Sheet, numeric_columns: Mapping[str, Floats], reading: Reading | None
) -> Iterator[tuple[int, str]]:
    """Yield the index and error message of each row of totals, subtotals or means, and of each footnote.

    Args:
        sheet: A CSV file or a spreadsheet.
        numeric_columns: The parsed numbers of each numeric attribute.
        reading: The read options, or None if `skip_first` and `skip_last` do not apply to `sheet` alone.
    """
    if sheet.rows < 2 or len(sheet.columns) < 2:
        return
    leading_columns = list(sheet.columns.values())[:MAX_LABEL_COLUMNS]
    labelled_rows = [row for column in leading_columns for row in _find_rows_with_total(column)[:MAX_INSPECTED_ROWS]]
    trailing_rows = range(max(sheet.rows - TRAILING_ROW_COUNT, 1), sheet.rows)
    descriptions: dict[int, str] = {}
    for row in sorted({0, *trailing_rows, *labelled_rows}):
        values = {name: cell for name, cell in sheet.row(row).items() if not is_blank(cell)}
        if not values:
            continue
        row_kind = _classify_row(sheet, row, values, numeric_columns)
        if row_kind is None and _is_subtotal(row, values, numeric_columns, list(descriptions)):
            row_kind = "a totals row"
        if row_kind is not None:
            name, cell = next(iter(values.items()))
            descriptions[row] = f"it looks like {row_kind}, with {quote(cell)} in the column {quote(name)}"
    # Skipping is only suggested for a run of non-data rows at either end, so that it cannot drop a case.
    footer_size = next(size for size in range(sheet.rows + 1) if sheet.rows - 1 - size not in descriptions)
    for row, description in descriptions.items():
        hint = "Remove it"
        if reading and row == 0:
            hint += f", or set {format_option('skip_first', reading.skip_first + 1)}"
        elif reading and row >= sheet.rows - footer_size:
            hint += f", or set {format_option('skip_last', reading.skip_last + footer_size)}"
        yield row, f"{description}. {hint}; if it is a case, set {format_option('odd_rows', 'keep')}"


def _is_subtotal(
    row: int, values: Mapping[str, Cell], numeric_columns: Mapping[str, Floats], summary_rows: list[int]
) -> bool:
    """Return whether a labelled row has the sums of the rows since the last of `summary_rows`, or of all the others."""
    columns = [column for column in numeric_columns.values() if column[row] and not np.isnan(column[row])]
    if not (row and columns and any(_is_total_label(cell) for cell in values.values() if _is_text_cell(cell))):
        return False
    group_rows = np.arange(summary_rows[-1] + 1 if summary_rows else 0, row)
    for rows in (group_rows, np.delete(np.arange(row), summary_rows)):
        is_sum = [np.isclose(np.nansum(column[rows]), column[row], rtol=1e-5, atol=0) for column in columns]
        # The sums of one row are its own values, so that needs more evidence.
        if any(is_sum) if len(rows) > 1 else all(is_sum) and len(columns) + len(summary_rows) > 1:
            return True
    return False


def _is_total_label(text: str) -> bool:
    return bool(_TOTAL_LABEL.fullmatch(fold(text).strip(":* ")))


def _find_rows_with_total(column: RawColumn) -> list[int]:
    """Return the rows whose text is a label for totals."""
    if isinstance(column, list):
        texts = {cell for cell in set(column) if isinstance(cell, str)}
        if not re.search(_TOTAL_WORDS, " ".join(texts).lower()):
            return []
    else:
        import pyarrow.compute as pc

        if not any(map(_may_have_total, iterate_text_buffers(column))):
            return []
        texts = set(to_list(column.filter(pc.match_substring_regex(column, _TOTAL_WORDS, ignore_case=True)).unique()))
    labels = list(filter(_is_total_label, texts))
    return _find_rows_with_text(column, *labels) if labels else []


def _may_have_total(data: bytes) -> bool:
    text = data.lower()
    return not text.isascii() or any(word[0] in text and word in text for word in _TOTAL_WORDS.encode().split(b"|"))


def _classify_row(
    sheet: Sheet, row: int, values: Mapping[str, Cell], numeric_columns: Mapping[str, Floats]
) -> str | None:
    """Return the kind of non-data row, or None for a case. `values` has the row's non-blank cells."""
    texts = {name: cell for name, cell in values.items() if _is_text_cell(cell)}
    columns = [column for column in numeric_columns.values() if not np.isnan(column[row])]
    is_last = row == sheet.rows - 1
    has_blanks = len(values) < len(sheet.columns)
    for name, text in texts.items():
        label = fold(text).strip(":* ")
        is_only_label = len(texts) == 1 and name == next(iter(values))
        if _TOTAL_LABEL.fullmatch(label):
            is_common_label = " " not in label or label in _COMMON_TOTAL_LABELS
            has_totals_layout = is_only_label and is_common_label and (has_blanks or is_last)
            is_likely = has_totals_layout or any(_is_aggregate(column, row, min_count=2) for column in columns)
            if label.startswith("sub") or (is_likely and _occurs_once(sheet.columns[name], text)):
                return "a totals row"
        has_mean_label = _MEAN_LABEL.fullmatch(label) and is_only_label and _occurs_once(sheet.columns[name], text)
        may_be_means = has_mean_label and row > 0 and columns
        if may_be_means and all(_is_aggregate(column, row, min_count=3, use_mean=True) for column in columns):
            return "a row of means"

    # Without a label, only the sums of many rows are unlikely to be a coincidence.
    has_blank_labels = has_blanks and not texts
    min_column_count = 1 if has_blank_labels else 2
    min_row_count = 3 if has_blank_labels else 5
    may_be_sums = is_last and len(texts) <= 1 and len(columns) >= min_column_count
    if may_be_sums and all(_is_aggregate(column, row, min_row_count) for column in columns):
        return "a totals row"

    if row > 0 and len(values) == len(texts) == 1 and len(sheet.columns) > 2 and numeric_columns:
        name, text = next(iter(texts.items()))
        preceding_cells = to_list(sheet.columns[name][: min(row, MAX_INSPECTED_ROWS)])
        is_prose_column = sum(bool(_FOOTNOTE.match(str(cell))) for cell in preceding_cells) > len(preceding_cells) / 4
        if name == next(iter(sheet.columns)) and _FOOTNOTE.match(text.strip()) and not is_prose_column:
            return "a footnote"
    return None


def _is_text_cell(cell: Cell) -> bool:
    if is_numeric_cell(cell):
        return False
    text = cell.strip()
    return not find_decimal_marks(text) and not extract_unit(text) and text != "-"


def _is_aggregate(column: Floats, row: int, min_count: int, *, use_mean: bool = False) -> bool:
    """Return whether a cell is the sum or mean of at least `min_count` cells above it (for row 0, below it)."""
    value = column[row]
    others = column[:row] if row else column[1:]
    if not value or (not use_mean and abs(value) < abs(np.nansum(others[-MAX_INSPECTED_ROWS:])) / 2):
        return False
    others = others[~np.isnan(others)]
    if np.count_nonzero(others) < min_count:
        return False
    if use_mean:
        return bool(others.min() != others.max() and np.isclose(others.mean(), value, rtol=5e-3, atol=0))
    return bool(np.isclose(others.sum(), value, rtol=1e-5, atol=0))


def _occurs_once(column: RawColumn, text: str) -> bool:
    return len(_find_rows_with_text(column, text)) == 1


def _find_rows_with_text(column: RawColumn, *texts: str) -> list[int]:
    """Return the rows that equal one of `texts`, ignoring letter case."""
    if isinstance(column, list):
        folded_texts = set(map(fold, texts))
        matches = {cell for cell in set(column) if isinstance(cell, str) and fold(cell) in folded_texts}
        return [row for row, cell in enumerate(column) if cell in matches] if matches else []
    import pyarrow.compute as pc

    spellings = [spelling for text in texts for spelling in (text, text.upper(), text.title(), text.capitalize())]
    rows: list[int] = find_true_rows(pc.is_in(column, to_arrow_strings(spellings).cast(column.type))).tolist()
    return rows
