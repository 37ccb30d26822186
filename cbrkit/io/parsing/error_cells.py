"""Recognizes spreadsheet errors such as `#REF!`, in workbooks and in the CSV files that are saved from them."""

import re
from collections.abc import Sequence

from cbrkit.core import fold, quote
from cbrkit.io.arrays import RawColumn, find_true_rows, is_arrow_text, iterate_text_buffers, to_list
from cbrkit.io.reader import format_option

UNCALCULATED_FORMULA = "#NO_VALUE!"
"""The cell text of a formula that was saved without its value."""

# Spreadsheets translate the errors, and export them to CSV as displayed.
NOT_AVAILABLE_ERRORS = frozenset(
    ("#N/A", "#NV", "#N/D", "#N/B", "#Н/Д", "#SAKNAS!", "#I/T", "#PUUTTUU!", "#YOK", "#NENÍ_K_DISPOZICI", "#HIÁNYZIK")
)
_ERROR_NAMES = (
    r"DIV/0|REF|VALUE|NAME|NUM|NULL|SPILL|CALC|FIELD|BLOCKED|CONNECT|BUSY|UNKNOWN|PYTHON|ERROR|EXTERNAL|TIMEOUT|NO_VALUE"
    r"|BEZUG|WERT|ZAHL|ÜBERLAUF|KALK|VALEUR|NOM|NOMBRE|NUL|VALOR|NULO|NOME|NÚM|VALORE|RIF|NULLO"
    r"|DEEL/0|VERW|WAARDE|NAAM|GETAL|LEEG|DZIEL/0|ADR|ARG|NAZWA|LICZBA|ДЕЛ/0|ССЫЛКА|ЗНАЧ|ИМЯ|ЧИСЛО|ПУСТО"
    r"|DIVISION/0|REFERENS|VÄRDEFEL|NAMN|OGILTIGT"
)
_ERROR = re.compile(rf"#[¡¿]?(?:{_ERROR_NAMES})[!?]|#GETTING_DATA|Err:5\d\d|#{{6,}}")
_ERROR_PREFIX = r"^\s*(#|Err:)"


def resolve_error_cells(column: RawColumn, missing_markers: Sequence[str]) -> tuple[RawColumn, dict[int, str]]:
    """Return `column` with each error replaced by a missing value, and the error messages by row index.

    `#N/A` states that a value is not available, so it has no message; nor has an error in `missing_markers`.
    """
    errors = {
        row: text
        for row, text in _find_candidates(column).items()
        if text in NOT_AVAILABLE_ERRORS or _ERROR.fullmatch(text)
    }
    if not errors:
        return column, {}
    allowed = {*map(fold, NOT_AVAILABLE_ERRORS), *map(fold, missing_markers)}
    messages = {row: _describe_error(text) for row, text in errors.items() if fold(text) not in allowed}
    return [None if row in errors else cell for row, cell in enumerate(to_list(column))], messages


def _find_candidates(column: RawColumn) -> dict[int, str]:
    """Return the stripped text of each cell that starts like an error, by row index."""
    if is_arrow_text(column) and any(b"#" in data or b":" in data for data in iterate_text_buffers(column)):
        import pyarrow.compute as pc

        is_candidate = pc.match_substring_regex(column, _ERROR_PREFIX)
        rows = find_true_rows(is_candidate).tolist()
        return dict(zip(rows, map(str.strip, to_list(column.filter(is_candidate))), strict=True)) if rows else {}
    if not isinstance(column, list):
        return {}
    texts = {cell for cell in set(column) if isinstance(cell, str) and cell.lstrip().startswith(("#", "Err:"))}
    return {row: cell.strip() for row, cell in enumerate(column) if cell in texts} if texts else {}


def _describe_error(text: str) -> str:
    if text == UNCALCULATED_FORMULA:
        return "the formula has no saved value; open the workbook in a spreadsheet, recalculate it and save it"
    hint = format_option("missing", [text])
    return f"{quote(text)} is a spreadsheet error. Correct the cell; if it means a missing value, set {hint}"
