"""Normalizes dates. A column has one order of day and month, which the options or the values must determine."""

import datetime
import re
from collections.abc import Sequence

from cbrkit.cases.types.temporal import SECONDS_PER_DAY
from cbrkit.core import quote
from cbrkit.io.arrays import Cell
from cbrkit.io.parsing.normalized_values import NormalizedValues
from cbrkit.io.reader import Reading, format_option

# The names in the `calendar` module would depend on the locale.
_MONTHS = "january february march april may june july august september october november december"
MONTH_NAMES = tuple(_MONTHS.split())
_MONTH_NUMBERS = {name[:length]: month for month, name in enumerate(MONTH_NAMES, 1) for length in (3, 4, 9)}
_TIME = r"(?:,?[ T]+(?P<clock>\d.{2,30}))?"
_YEAR = r"(?P<year>\d{4}|\d\d)"
_DAY = r"(?P<first>\d\d?)(?:st|nd|rd|th)?"
_DATE_PATTERNS = (
    re.compile(rf"(?P<first>\d\d?)([-/.]) ?(?P<second>\d\d?)\2 ?{_YEAR}{_TIME}"),
    re.compile(rf"(?:[a-z]{{3,9}},? )?{_DAY}[-/. ]{{0,2}}(?P<month>[a-z]{{3,9}})[-/., ]{{0,2}}{_YEAR}{_TIME}", re.I),
    re.compile(rf"(?:[a-z]{{3,9}},? )?(?P<month>[a-z]{{3,9}})[-/. ]{{1,2}}{_DAY}[-/, ]{{1,2}}{_YEAR}{_TIME}", re.I),
)
_SPREADSHEET_SERIAL = re.compile(r"\d{5}(\.\d+)?")
_SERIAL_EPOCHS = {1900: datetime.datetime(1899, 12, 30), 1904: datetime.datetime(1904, 1, 1)}


def parse_date_parts(text: str) -> dict[str, str] | None:
    """Split a date that does not start with its year into `first`, `second` or `month`, `year` and `clock`."""
    text = " ".join(text.split())
    for pattern in _DATE_PATTERNS:
        if match := pattern.fullmatch(text):
            parts = match.groupdict("")
            return parts if "month" not in parts or parts["month"].lower() in _MONTH_NUMBERS else None
    return None


def normalize_dates(values: Sequence[Cell], reading: Reading) -> NormalizedValues:
    """Rewrite the dates among a column's distinct values with the year first."""
    if reading.dates and "%" in reading.dates:
        normalized = [_try_parse_with_format(value, reading.dates) for value in values]
    else:
        normalized = list(values)
    parts_by_index = {
        index: parts
        for index, value in enumerate(normalized)
        if isinstance(value, str) and (parts := parse_date_parts(value))
    }
    numeric_pairs = {
        index: (int(parts["first"]), int(parts["second"]))
        for index, parts in parts_by_index.items()
        if "second" in parts
    }
    evidence = {
        "day_first": [index for index, (first, second) in numeric_pairs.items() if second <= 12 < first <= 31],
        "month_first": [index for index, (first, second) in numeric_pairs.items() if first <= 12 < second <= 31],
    }
    order = reading.dates
    if not order and any(evidence.values()):
        order = max(evidence, key=lambda candidate: len(evidence[candidate]))
    is_order_unknown = order is None or (not reading.dates and all(evidence.values()))

    errors = {}
    for index, parts in parts_by_index.items():
        is_numeric = index in numeric_pairs
        if not is_numeric:
            day = int(parts["first"])
            month = _MONTH_NUMBERS[parts["month"].lower()]
        elif order == "month_first":
            month, day = numeric_pairs[index]
        else:
            day, month = numeric_pairs[index]
        value = values[index]
        if len(parts["year"]) == 2:
            hint = format_option("dates", _suggest_format(value))
            errors[index] = f"{quote(value)} has a two-digit year. Give the format, such as {hint}"
        elif is_numeric and order and (order not in evidence or month > 12 >= day):
            if reading.dates:
                cause = f"{format_option('dates', order)} is set"
            else:
                cause = f"it has {values[evidence[order][0]]!r}"
            errors[index] = f"{quote(value)} does not fit the column: {cause}"
        elif is_numeric and is_order_unknown and day != month and max(day, month) <= 12:
            errors[index] = (
                f"{quote(value)} is ambiguous: the day or the month may come first. "
                f"Set {format_option('dates', 'day_first')} or {format_option('dates', 'month_first')}"
            )
        else:
            try:
                normalized[index] = f"{datetime.date(int(parts['year']), month, day)} {parts['clock']}".strip()
            except ValueError:
                errors[index] = f"{quote(value)} is not a date of the calendar"
    for index, value in enumerate(normalized):
        if isinstance(value, str | int | float) and _SPREADSHEET_SERIAL.fullmatch(str(value).strip()):
            if reading.date_system:
                seconds = round(float(value) * SECONDS_PER_DAY)
                normalized[index] = _SERIAL_EPOCHS[reading.date_system] + datetime.timedelta(seconds=seconds)
            else:
                hint = f"If it is a spreadsheet's day number, set {format_option('date_system', '1900')}"
                errors[index] = f"{quote(value)} is a number, not a date. {hint}"
    return NormalizedValues(normalized, errors)


def _try_parse_with_format(value: Cell, date_format: str) -> Cell:
    try:
        return datetime.datetime.strptime(value.strip(), date_format) if isinstance(value, str) else value
    except ValueError, re.error:
        return value


def _suggest_format(text: str) -> str:
    separator = next((character for character in text if character in "-/."), " ")
    month_directive = "%b" if re.search("[A-Za-z]{3}", text) else "%m"
    return repr(separator.join(("%d", month_directive, "%y")))
