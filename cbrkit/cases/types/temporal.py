"""Dates, times and durations. A date's number is in days; the others' are in seconds."""

import datetime as dt
import math
import re
import zoneinfo
from contextlib import suppress
from functools import cached_property
from typing import ClassVar

import numpy as np
from pydantic import Field, field_validator

from cbrkit.cases.types.base import Quantity, parse_number
from cbrkit.core import Bools, Examples, Floats, quote

SECONDS_PER_DAY = 86400
EPOCH = dt.datetime(1970, 1, 1)
FIRST_DAY = (dt.datetime.min - EPOCH).days
LAST_DAY = (dt.datetime.max - EPOCH).days
GREGORIAN_CYCLE = dt.timedelta(days=146_097)  # 400 years, after which the calendar repeats
MAX_DURATION_SECONDS = 1e12  # about 30,000 years
SECONDS_PER_UNIT = {
    **dict.fromkeys(("ms", "millisecond", "milliseconds"), 0.001),
    **dict.fromkeys(("s", "sec", "secs", "second", "seconds"), 1),
    **dict.fromkeys(("m", "min", "mins", "minute", "minutes"), 60),
    **dict.fromkeys(("h", "hr", "hrs", "hour", "hours"), 3600),
    **dict.fromkeys(("d", "day", "days"), SECONDS_PER_DAY),
    **dict.fromkeys(("w", "week", "weeks"), 7 * SECONDS_PER_DAY),
    **dict.fromkeys(("mo", "month", "months"), 365.2425 * SECONDS_PER_DAY / 12),
    **dict.fromkeys(("y", "year", "years"), 365.2425 * SECONDS_PER_DAY),
}
MAX_DURATION_TEXT_LENGTH = 100

_AMOUNT_PATTERN = re.compile(r"(\d+(?:\.\d*)?|\.\d+)\s*([a-z]+)[\s,]*")
_CLOCK_PATTERN = re.compile(r"(?:([+-]?\d+) days?,? )?\+?(\d+):([0-5]\d)(?::([0-5]\d(?:\.\d+)?))?")
_YEAR_FIRST_PATTERN = re.compile(r"(\d{4})([-/.])(\d\d?)\2(\d\d?)(?:[ Tt]+(.+))?")
_TIME_PATTERN = re.compile(r"(\d\d?)((?::\d\d){0,2}(?:\.\d+)?)\s*(?:([ap])\.?m\.?)?\s*(z|utc|[+-]\d\d(?::?\d\d)?)?")


def parse_duration(value: object) -> float:
    """Return the length of a duration in seconds, or raise ValueError.

    >>> parse_duration("1h 30m"), parse_duration("1:30"), parse_duration("PT1H30M")
    (5400.0, 5400.0, 5400.0)
    """
    seconds: float | None
    if isinstance(value, dt.timedelta):
        seconds = value.total_seconds()
    elif isinstance(value, np.timedelta64):
        seconds = float(value.astype("m8[us]") / np.timedelta64(1, "s"))
    else:
        seconds = _parse_duration_text(str(value).strip().lower())
    if seconds is None or not abs(seconds) <= MAX_DURATION_SECONDS:
        raise ValueError(f"{quote(value)} is not a duration. Write it as 90s, 1h 30m, 30d, 1:30:00 or PT1H30M")
    return round(seconds, 6)


def _parse_duration_text(text: str) -> float | None:
    if len(text) > MAX_DURATION_TEXT_LENGTH:
        return None
    if match := _CLOCK_PATTERN.fullmatch(text):
        unit_lengths = (SECONDS_PER_DAY, 3600, 60, 1)
        return sum(float(amount or 0) * length for amount, length in zip(match.groups(), unit_lengths, strict=True))
    if text.startswith("-") and not text.startswith("--"):
        seconds = _parse_duration_text(text[1:])
        return None if seconds is None else -seconds
    if text.startswith("p"):  # ISO 8601, where "m" means months before the "t"
        date_part, _, time_part = text[1:].partition("t")
        text = date_part.replace("m", "mo") + time_part
    amounts = _AMOUNT_PATTERN.findall(text)
    if not amounts or _AMOUNT_PATTERN.sub("", text) or any(unit not in SECONDS_PER_UNIT for _, unit in amounts):
        return 0.0 if text == "0" else None
    return sum(float(amount) * SECONDS_PER_UNIT[unit] for amount, unit in amounts)


def _parse_time(text: str) -> dt.time:
    match = _TIME_PATTERN.fullmatch(text.strip().lower())
    if not match:
        raise ValueError
    hour_text, minutes_and_seconds, meridiem, offset = match.groups("")
    hour = int(hour_text)
    if meridiem:
        if not 1 <= hour <= 12:
            raise ValueError
        hour = hour % 12 + (12 if meridiem == "p" else 0)
    elif not minutes_and_seconds:
        raise ValueError
    if offset in ("z", "utc"):
        offset = "Z"
    return dt.time.fromisoformat(f"{hour:02}{minutes_and_seconds}{offset}")


def parse_datetime(raw_value: object, type_description: str, example: str) -> dt.datetime:
    value = raw_value.astype("M8[us]").item() if isinstance(raw_value, np.datetime64) else raw_value
    if isinstance(value, dt.datetime):
        return dt.datetime.combine(value.date(), value.timetz())  # converts a subclass, such as pandas.Timestamp
    if isinstance(value, dt.date):
        return dt.datetime.combine(value, dt.time())
    text = str(value).strip()
    try:
        return dt.datetime.fromisoformat(text)
    except ValueError:
        match = _YEAR_FIRST_PATTERN.fullmatch(text)
    if match:
        year, _, month, day, time_text = match.groups()
        with suppress(ValueError):
            time = _parse_time(time_text) if time_text else dt.time()
            return dt.datetime.combine(dt.date(int(year), int(month), int(day)), time)
    raise ValueError(f"{quote(raw_value)} is not a {type_description}. Write it with the year first, as {example}")


class Temporal(Quantity):
    """A quantity whose differences are durations, such as `30d`."""

    python_type: ClassVar[type] = str
    unit_seconds: ClassVar[int] = 1
    representable_range: ClassVar[tuple[float, float]] = (-MAX_DURATION_SECONDS, MAX_DURATION_SECONDS)

    def gap(self, given: object) -> float:
        return parse_duration(given) / self.unit_seconds

    def admits(self, numbers: Floats) -> Bools:
        low, high = self.representable_range
        return super().admits(numbers) & (numbers >= low) & (numbers <= high)

    def _clip_number(self, number: float) -> float:
        low, high = self.representable_range
        return min(max(number, low), high)


class Date(Temporal):
    """A calendar day, written 2024-01-31.

    Example:
        >>> Date().read("2024/1/31")
        datetime.date(2024, 1, 31)
    """

    name: ClassVar[str] = "date"
    examples: ClassVar[Examples] = ({"samples": ["2024-01-31", "2024-02-29", "1969-07-20", "2024/3/1"]},)
    python_type: ClassVar[type] = dt.date
    unit_seconds: ClassVar[int] = SECONDS_PER_DAY
    representable_range: ClassVar[tuple[float, float]] = (FIRST_DAY, LAST_DAY)

    def to_number(self, given: object) -> float:
        moment = parse_datetime(given, "date", "2024-01-31")
        if moment.time() != dt.time():
            raise ValueError(f"{quote(str(given))} has a time of day. Give the date alone, or use the type datetime")
        return float(moment.toordinal() - EPOCH.toordinal())

    def from_number(self, number: float) -> dt.date:
        return dt.date.fromordinal(math.floor(round(self._clip_number(number), 9) + 0.5) + EPOCH.toordinal())

    def gap(self, given: object) -> float:
        try:
            return parse_number(given)  # a number without a unit is in days
        except ValueError:
            days = super().gap(given)
        if 0 < abs(days) < 1:
            raise ValueError(f"{quote(given)} is less than a day; `m` stands for minutes, and `mo` for months")
        return days

    def admits(self, numbers: Floats) -> Bools:
        is_integer: Bools = numbers == np.floor(numbers)
        return super().admits(numbers) & is_integer


class DateTime(Temporal):
    """A moment, written 2024-01-31 14:30, with or without an offset such as +01:00.

    Example:
        >>> DateTime().read("2024-01-31 14:30+01:00")
        datetime.datetime(2024, 1, 31, 13, 30)
    """

    name: ClassVar[str] = "datetime"
    examples: ClassVar[Examples] = (
        {"samples": ["2024-01-31 14:30", "2024-01-31T14:30:00+01:00", "1969-07-20 20:17:40.5", "2024-03-01"]},
    )
    python_type: ClassVar[type] = dt.datetime
    representable_range: ClassVar[tuple[float, float]] = (FIRST_DAY * SECONDS_PER_DAY, (LAST_DAY + 1) * SECONDS_PER_DAY)

    zone: str | None = Field(
        None,
        description="The time zone of values without an offset, and of results, such as Europe/Berlin. "
        "Without it, both are in UTC, and results have no offset.",
    )

    @field_validator("zone")
    @classmethod
    def _validate_zone(cls, zone: str | None) -> str | None:
        try:
            return zone and zoneinfo.ZoneInfo(zone).key
        except zoneinfo.ZoneInfoNotFoundError, ValueError, OSError:
            raise ValueError(f"{quote(zone)} is not a time zone, such as UTC or Europe/Berlin") from None

    def to_number(self, given: object) -> float:
        moment = parse_datetime(given, "date and time", "2024-01-31 14:30")
        if moment.tzinfo is None:
            moment = moment.replace(tzinfo=zoneinfo.ZoneInfo(self.zone) if self.zone else dt.UTC)
        number = moment.timestamp()
        first, last = self._limit_moments
        if not first.timestamp() <= number <= last.timestamp():
            raise ValueError(f"{quote(str(given))} is outside the years 1 to 9999 in {self.zone or 'UTC'}")
        return number

    @cached_property
    def _limit_moments(self) -> tuple[dt.datetime, dt.datetime]:
        zone = zoneinfo.ZoneInfo(self.zone) if self.zone else dt.UTC
        return dt.datetime.min.replace(tzinfo=zone), dt.datetime.max.replace(tzinfo=zone)

    def from_number(self, number: float) -> dt.datetime:
        low, high = self.representable_range
        if low + SECONDS_PER_DAY < number < high - SECONDS_PER_DAY:
            moment = EPOCH + dt.timedelta(seconds=number)
            return moment.replace(tzinfo=dt.UTC).astimezone(zoneinfo.ZoneInfo(self.zone)) if self.zone else moment
        first, last = self._limit_moments
        if not first.timestamp() < number < last.timestamp():
            moment = first if number < 0 else last
            return moment if self.zone else moment.replace(tzinfo=None)
        shift = GREGORIAN_CYCLE if number < 0 else -GREGORIAN_CYCLE  # the moment may overflow in UTC
        return self.from_number(number + shift.total_seconds()) - shift

    def plain(self, value: dt.datetime) -> str:
        offset = value.utcoffset()
        has_offset_seconds = offset and offset.seconds % 60  # local mean time, whose seconds pydantic would drop
        return value.isoformat() if has_offset_seconds else str(super().plain(value))

    def key(self, value: dt.datetime) -> float:
        return self.to_number(value)  # datetimes in the repeated hour of a DST change compare equal


class Time(Temporal):
    """A time of day, written 14:30, 14:30:15 or 2:30 pm. By default 23:59 is near 00:01.

    Example:
        >>> Time().read("2:30 pm")
        datetime.time(14, 30)
    """

    name: ClassVar[str] = "time"
    examples: ClassVar[Examples] = ({"samples": ["23:59", "00:01", "2:30 pm", "08:15:30"]},)
    default_measure: ClassVar[str] = "cyclic"
    python_type: ClassVar[type] = dt.time
    representable_range: ClassVar[tuple[float, float]] = (0, SECONDS_PER_DAY - 1e-6)

    def to_number(self, given: object) -> float:
        try:
            time = given if isinstance(given, dt.time) else _parse_time(str(given))
            if time.tzinfo:
                raise ValueError
        except ValueError:
            raise ValueError(f"{quote(given)} is not a time of day, such as 14:30, 14:30:15 or 2:30 pm") from None
        return time.hour * 3600 + time.minute * 60 + time.second + time.microsecond / 1e6

    def from_number(self, number: float) -> dt.time:
        return (EPOCH + dt.timedelta(seconds=self._clip_number(number))).time()


class Duration(Temporal):
    """A length of time, written 90s, 1h 30m, 30d, 1:30:00 or PT1H30M.

    Example:
        >>> Duration().read("1h 30m")
        datetime.timedelta(seconds=5400)
    """

    name: ClassVar[str] = "duration"
    examples: ClassVar[Examples] = ({"samples": ["90s", "1h 30m", "400d", "0:45:00"]},)
    python_type: ClassVar[type] = dt.timedelta

    def to_number(self, given: object) -> float:
        return parse_duration(given)

    def from_number(self, number: float) -> dt.timedelta:
        return dt.timedelta(seconds=self._clip_number(number))

    def plain(self, value: dt.timedelta) -> str:
        # ISO 8601 in days. Pydantic would write years of 365 days, which `parse` reads as 365.2425 days.
        length = abs(value)
        total_minutes, seconds = divmod(length.seconds, 60)
        hours, minutes = divmod(total_minutes, 60)
        seconds_text = f"{seconds}.{length.microseconds:06}".rstrip("0").rstrip(".")
        components = ((str(hours), "H"), (str(minutes), "M"), (seconds_text, "S"))
        time_part = "".join(amount + unit for amount, unit in components if amount != "0")
        text = f"{length.days}D" if length.days else ""
        if time_part:
            text += f"T{time_part}"
        sign = "-" if value.days < 0 else ""
        return f"{sign}P{text or 'T0S'}"
