"""Keeps each numeric attribute on one scale: one unit, and either percentages or fractions."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal

from cbrkit.core import quote
from cbrkit.io.arrays import Cell, RawColumn, factorize_column
from cbrkit.io.reader import Reading, format_option

_UNIT_SYNONYMS = {"€": "eur", "$": "usd", "£": "gbp", "₹": "inr", "percent": "%"}


class PercentCell(float):
    """A workbook cell in a percent format. Its value is the fraction: 0.05 for 5%."""

    __slots__ = ()

    @property
    def percentage(self) -> float:
        """The displayed number, without the rounding error of a binary multiplication."""
        return float(Decimal(repr(self)) * 100)


def scale_percent_cell(cell: Cell, reading: Reading) -> Cell:
    """Return a percent cell as 5 if the text `5%` is read as 5, and else as 0.05. Other cells are unchanged."""
    if not isinstance(cell, PercentCell):
        return cell
    return cell.percentage if "%" in reading.units else float(cell)


def find_percent_errors(column: RawColumn, reading: Reading, case_range: Sequence[float] | None) -> dict[int, str]:
    """Return the message for each cell that is probably wrong by a factor of 100, by row index.

    Args:
        column: The cells of a numeric attribute.
        reading: The read options.
        case_range: The attribute's minimum and maximum among the cases, if `column` is not part of their source.
    """
    if not isinstance(column, list) or PercentCell not in set(map(type, column)):
        return {}
    is_scaled = "%" in reading.units
    max_fraction = max(1, *(abs(cell) for cell in column if type(cell) is PercentCell))
    errors = {}
    for row, cell in enumerate(column):
        if type(cell) in (int, float) and cell and (abs(cell) <= max_fraction) == is_scaled:
            errors[row] = (
                f"{cell:g} is ambiguous among percent cells: it may be {cell:g}% or {100 * cell:g}%. "
                "Give the whole column one number format"
            )
        elif type(cell) is PercentCell and case_range is not None:
            value, alternative = (cell.percentage, cell) if is_scaled else (cell, cell.percentage)
            if _is_near_range(alternative, *case_range) and not _is_near_range(value, *case_range):
                hint = "" if is_scaled else f", or set {format_option('units', ['%'])}"
                errors[row] = (
                    f"the percent cell {cell.percentage:g}% is read as {value:g}, but the cases range from "
                    f"{case_range[0]:g} to {case_range[1]:g}. Enter {alternative:g} in a plain number format{hint}"
                )
    return errors


def _is_near_range(value: float, low: float, high: float) -> bool:
    """Return whether `value` has the magnitude of a range. Near 0, the other scale would be inside the range too."""
    magnitude = max(abs(low), abs(high))
    return magnitude / 50 <= abs(value) <= 2 * magnitude and low - magnitude / 2 <= value <= high + magnitude


def find_unit(cell: Cell, units: Sequence[str]) -> str | None:
    """Return the longest of `units` that is written before or after the number in `cell`."""
    if isinstance(cell, PercentCell):
        return "%" if "%" in units else None
    if not isinstance(cell, str) or not any(map(str.isdigit, cell)):
        return None
    text = cell.strip().lstrip("-+−")
    return max((unit for unit in units if text.endswith(unit) or text.startswith(unit)), key=len, default=None)


def find_unit_errors(column: RawColumn, units: Sequence[str], unit: str | None) -> tuple[str | None, dict[int, str]]:
    """Return the attribute's unit, and the message for each cell in another unit, by row index.

    Args:
        column: The cells of a numeric attribute.
        units: The `units` read option.
        unit: The attribute's unit, or None to use the most frequent one in `column`.
    """
    values, inverse = factorize_column(column)
    value_units = [find_unit(value, units) for value in values]
    unit_counts = Counter(filter(None, value_units))
    if not unit_counts:
        return unit, {}
    unit = unit or unit_counts.most_common(1)[0][0]
    messages = {index: text for index, value in enumerate(values) if (text := describe_other_unit(value, units, unit))}
    return unit, {
        row: messages[index] for row, index in enumerate(inverse.tolist() if messages else ()) if index in messages
    }


def describe_other_unit(cell: Cell, units: Sequence[str], unit: str | None) -> str | None:
    """Return an error message if `cell` is written in one of `units` other than the attribute's `unit`."""
    cell_unit = find_unit(cell, units)
    if unit is None or cell_unit is None or _normalize_unit(cell_unit) == _normalize_unit(unit):
        return None
    return f"{quote(cell)} is in {quote(cell_unit)}, but the cases are in {quote(unit)}; convert it"


def _normalize_unit(unit: str) -> str:
    """Return a key that is equal for spellings of one unit, such as `yr` and `yrs`, or `€` and `EUR`."""
    key = _UNIT_SYNONYMS.get(unit, unit.lower().removesuffix("."))
    return key.removesuffix("s") if len(key) > 2 else key
