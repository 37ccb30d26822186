"""Recognizes the names of months and weekdays, and dates that are stored as numbers."""

import datetime
from collections.abc import Iterable

import numpy as np

from cbrkit.config.inference import names
from cbrkit.core import Floats, fold
from cbrkit.io.parsing.dates import MONTH_NAMES

_WEEKDAY_NAMES = ("monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday")
_MIN_CYCLE_LABELS = 3  # "May" and "June" may be first names
_DATE_SERIAL_RANGE = (10_000, 73_051)  # 1927 to 2100
_RECENT_SERIAL_RANGE = (32_874, 51_136)  # 1990 to 2040


def find_cycle_values(labels: Iterable[object]) -> list[str] | None:
    """Return all months or all weekdays in order, spelled as in `labels`, or None if `labels` are neither.

    >>> find_cycle_values(["Sun", "Tues", "Mon"])
    ['Mon', 'Tues', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun']
    """
    spellings = {fold(str(label)): str(label) for label in labels}
    if not _MIN_CYCLE_LABELS <= len(spellings) <= len(MONTH_NAMES):
        return None
    for cycle in (MONTH_NAMES, _WEEKDAY_NAMES):
        spelling_by_name = {
            name: spelling
            for label, spelling in spellings.items()
            for name in cycle
            if len(label) >= 3 and name.startswith(label.removesuffix("."))
        }
        if len(spelling_by_name) == len(spellings):
            is_abbreviated = any(len(spelling) < len(name) for name, spelling in spelling_by_name.items())
            return [spelling_by_name.get(name, (name[:3] if is_abbreviated else name).title()) for name in cycle]
    return None


def are_date_serials(name: str, numbers: Floats) -> bool:
    """Return whether the column `name` has a spreadsheet's day numbers, such as 45322 for 2024-01-31."""
    if names.is_named(name, names.DATE):
        low, high = _DATE_SERIAL_RANGE
    elif names.is_named(name, names.EVENT) and not (numbers % 10 == 0).all():
        low, high = _RECENT_SERIAL_RANGE
    else:
        return False
    return bool(len(numbers) and low <= numbers.min() and numbers.max() <= high)


def are_compact_dates(name: str, numbers: Floats) -> bool:
    """Return whether the column `name` has dates without separators, such as 20240131."""
    if not len(numbers) or numbers.min() < 1800_00_00 or numbers.max() > 2200_00_00 or (numbers % 1).any():
        return False
    distinct_numbers = np.unique(numbers).astype(np.int64).tolist()
    try:
        months = {datetime.date.fromisoformat(str(number)).month for number in distinct_numbers}
    except ValueError:
        return False
    return names.is_named(name, names.DATE, names.EVENT) or (len(months) > 1 and len(distinct_numbers) >= 10)
