"""Infers one column's type from its values."""

import datetime
import math
import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from typing import Any

import numpy as np
from pydantic import BaseModel

from cbrkit.cases import DateTime, Number, Quantity, Time
from cbrkit.cases.types.base import MAX_MAGNITUDE, MISSING_MARKERS, is_missing
from cbrkit.cases.types.temporal import SECONDS_PER_DAY
from cbrkit.config.inference.calendars import are_compact_dates, are_date_serials, find_cycle_values
from cbrkit.config.inference.codes import MAX_CLASS_COUNT, explain_codes
from cbrkit.config.inference.places import are_places
from cbrkit.core import Floats, fold
from cbrkit.io import Reading, Sheet
from cbrkit.io.arrays import factorize_column, is_arrow, take_rows
from cbrkit.io.formats.documents import parse_json
from cbrkit.io.parsing.dates import parse_date_parts
from cbrkit.io.parsing.number_formats import (
    extract_unit,
    find_decimal_marks,
    is_decimal_point_ambiguous,
    normalize_numbers,
)
from cbrkit.io.parsing.numbers import parse_numeric_column

type ColumnCells = Any
"""A column of a `Sheet`: a list, or a NumPy, pandas or Arrow array."""

MAX_SAMPLE_SIZE = 5000
MAX_INVALID_SHARE = 0.1
MIN_MEAN_WORD_COUNT = 3.5  # for the type `text`
OUTLIER_RANGE_RATIO = 8  # a column has outliers if its range exceeds its trimmed range by this factor
_BOOLEAN_PAIRS = ({"true", "false"}, {"yes", "no"}, {"y", "n"}, {"t", "f"}, {"on", "off"})
_CODE_VALUE_PATTERN = re.compile(r"0\d+|\d{16,}")
_EXPLICIT_UNIT_PATTERN = re.compile(r"[$€£¥₹%]|.*\s[^\W\d].*")


@dataclass(frozen=True)
class InferredType:
    declaration: str | Mapping[str, object] | None
    """The YAML declaration, or None for a column without values."""
    note: str = ""
    unit: str | None = None
    has_date_serials: bool = False

    @property
    def type_name(self) -> object:
        return self.declaration.get("type") if isinstance(self.declaration, Mapping) else self.declaration


class ColumnProfile:
    """Statistics of a column, computed from a random sample if it is long."""

    def __init__(self, name: str, cells: ColumnCells, sheet: Sheet, reading: Reading) -> None:
        self.name = name
        self.cells = cells
        self.sheet = sheet
        self.reading = reading
        self._missing_markers = set(map(fold, reading.missing))
        self.value_counts = self._count_sample_values()
        self.values = [value for value, _ in self.value_counts]
        self.present_count = sum(count for _, count in self.value_counts)

    def _count_sample_values(self) -> list[tuple[object, int]]:
        if len(self.cells) > MAX_SAMPLE_SIZE:
            # Evenly spaced rows could miss all but one value of a periodic column.
            rows = np.random.default_rng(0).choice(len(self.cells), MAX_SAMPLE_SIZE, replace=False)
            value_counts = self._count_values(take_rows(self.cells, np.sort(rows)))
            if len(value_counts) > MAX_CLASS_COUNT:  # otherwise a rare value could change the type
                return value_counts
        return self._count_values(self.cells)

    def _count_values(self, cells: ColumnCells) -> list[tuple[object, int]]:
        """Return each value that is not missing, with its frequency."""
        values, inverse = factorize_column(cells)
        counts = np.bincount(inverse % max(len(values), 1), minlength=len(values)).tolist()
        return [
            (value.strip() if isinstance(value, str) else value, count)
            for value, count in zip(values, counts, strict=True)
            if count and not self.is_missing(value)
        ]

    def is_missing(self, value: object) -> bool:
        """Return whether `value` is empty or one of the markers in `read.missing`."""
        return is_missing(value) or bool(self._missing_markers and fold(str(value)) in self._missing_markers)

    @cached_property
    def labels(self) -> set[str]:
        """The distinct values as folded text."""
        return {fold(str(value)) for value in self.values}

    @property
    def is_unique(self) -> bool:
        """Whether no value occurs twice."""
        return len(self.labels) == self.present_count

    @cached_property
    def numbers(self) -> Floats:
        """Every row's number, or NaN if it has none."""
        number_type = Number()
        cells = parse_numeric_column(
            self.cells, number_type, self.reading, lambda: is_decimal_point_ambiguous(self.sheet)
        )
        if cells is None:
            values, inverse = factorize_column(self.cells)
            units = (*self.reading.units, *filter(None, [self._detect_unit()]))
            normalized, _ = normalize_numbers(values, self.reading.model_copy(update={"units": units}), lambda: False)
            cells = np.array([_parse_or_nan(number_type, value) for value in normalized])[inverse]
        numbers = np.asarray(cells[:], np.float64)
        missing_numbers = [_parse_or_nan(number_type, marker) for marker in self.reading.missing]
        return np.where((np.abs(numbers) <= MAX_MAGNITUDE) & ~np.isin(numbers, missing_numbers), numbers, np.nan)

    def infer_type(self, *, is_solution: bool) -> InferredType:
        """Return the first type that matches the values, from the most specific to the least."""
        if not self.values:
            return InferredType(None)
        if not is_solution and (cycle_values := find_cycle_values(self.values)):
            return InferredType({"type": "ordinal", "values": cycle_values, "measure": "cyclic"})
        if are_places(self.name, list(map(_parse_if_json, self.values))):
            return InferredType("place")
        if inferred := self._infer_from_dtype() or self._infer_composite_type(is_solution):
            return inferred
        if self._is_boolean(is_solution):
            return InferredType("boolean")
        if self._is_mostly(_is_number):
            return self._infer_numeric_type(is_solution)
        if (unit := self._detect_unit()) is not None:
            return replace(self._infer_numeric_type(is_solution), unit=unit)
        return InferredType(self._infer_temporal_type() or self._infer_text_type(is_solution))

    def _infer_from_dtype(self) -> InferredType | None:
        """Recognize a pandas categorical or an Arrow dictionary array."""
        cells = self.cells
        if getattr(cells, "ordered", False):
            return InferredType({"type": "ordinal", "values": cells.categories.tolist()})
        is_categorical = hasattr(cells, "categories") or (is_arrow(cells) and hasattr(cells.type, "ordered"))
        return InferredType("category") if is_categorical else None

    def _infer_composite_type(self, is_solution: bool) -> InferredType | None:
        values = list(map(_parse_if_json, self.values))
        if all(isinstance(value, Mapping | BaseModel) for value in values):
            return self._infer_object_type(Sheet.of_records(self.name, values), is_solution)
        lists = [list(value) for value in values if isinstance(value, list | tuple | set | frozenset | np.ndarray)]
        if not lists:
            return InferredType("any") if any(isinstance(value, Mapping | bytes) for value in values) else None
        items = [item for value in lists[:200] for item in value]
        if any(is_missing(item) or isinstance(item, Mapping | list | tuple | np.ndarray) for item in items):
            return InferredType("any")
        if items and all(map(_is_number, items)) and not isinstance(values[0], set | frozenset):
            has_fixed_length = len(lists) == len(values) and len(set(map(len, lists))) == 1
            return InferredType("vector" if has_fixed_length else {"type": "sequence", "of": "number"})
        return InferredType("set")

    def _infer_object_type(self, fields: Sheet, is_solution: bool) -> InferredType:
        attributes = {}
        for name, cells in fields.columns.items():
            inferred = ColumnProfile(name, cells, fields, self.reading).infer_type(is_solution=is_solution)
            if inferred.declaration and name.strip():
                attributes[name] = inferred.declaration
        return InferredType({"attributes": attributes} if attributes else None)

    def _is_boolean(self, is_solution: bool) -> bool:
        if is_solution:  # "yes" and "no" remain labels, so that answers have the spelling of the cases
            return self.labels <= {"true", "false"}
        is_unambiguous = self.labels <= {"true", "false", "yes", "no"} and self.labels != {"no"}  # "NO" is a country
        return is_unambiguous or self.labels in _BOOLEAN_PAIRS

    def _is_mostly(self, is_valid: Callable[[object], bool]) -> bool:
        """Return whether the invalid values are few enough to be data errors, which loading will report."""
        valid_counts: list[int] = []
        invalid_counts: list[int] = []
        for value, count in self.value_counts:
            if not (isinstance(value, str) and fold(value) in MISSING_MARKERS):
                (valid_counts if is_valid(value) else invalid_counts).append(count)
        if len(valid_counts) <= MAX_CLASS_COUNT and max(invalid_counts, default=0) > 2:
            return False  # labels such as 2, 3, 4, 5more
        valid_total = sum(valid_counts)
        invalid_total = sum(invalid_counts)
        max_invalid_total = max(2 if valid_total > 5 else 1, MAX_INVALID_SHARE * valid_total)
        has_few_placeholders = len(invalid_counts) <= 3 and len(valid_counts) > 2 * MAX_CLASS_COUNT
        return valid_total > invalid_total and (invalid_total <= max_invalid_total or has_few_placeholders)

    def _detect_unit(self) -> str | None:
        texts = [value for value in self.values if isinstance(value, str) and not _is_number(value)]
        unit_counts = Counter(map(extract_unit, texts))
        unit = max(filter(None, unit_counts), key=unit_counts.__getitem__, default=None)
        if unit is None or not self._is_mostly(lambda value: _is_number(value) or extract_unit(str(value)) == unit):
            return None
        # 4x4 and 2dr are labels. A unit is a known symbol, follows a space, or follows many different numbers.
        example = next(text for text in map(str, self.values) if extract_unit(text) == unit)
        is_explicit = _EXPLICIT_UNIT_PATTERN.fullmatch(unit) or _EXPLICIT_UNIT_PATTERN.fullmatch(example)
        return unit if is_explicit or unit_counts[unit] > MAX_CLASS_COUNT else None

    def _infer_numeric_type(self, is_solution: bool) -> InferredType:
        texts = [value for value in self.values if isinstance(value, str)]
        has_only_integers = all(
            find_decimal_marks(text) == ".," and "." not in text and "," not in text
            for text in texts
            if find_decimal_marks(text)
        )
        if has_only_integers and any(map(_CODE_VALUE_PATTERN.fullmatch, texts)):
            return InferredType("category", "codes, as the leading zeros or the length show")
        numbers = self.numbers[~np.isnan(self.numbers)]
        if are_date_serials(self.name, numbers):
            note = "dates, stored as a spreadsheet's day numbers"
            return InferredType("datetime" if (numbers % 1).any() else "date", note, has_date_serials=True)
        if are_compact_dates(self.name, numbers):
            return InferredType("date")
        if reason := explain_codes(self.name, numbers, is_solution=is_solution):
            return InferredType("category", reason)
        if is_solution:
            return InferredType("number")
        if (inlier_range := _compute_inlier_range(numbers)) is not None:
            note = f"it spans {numbers.min():g} to {numbers.max():g}; `max` keeps outliers from flattening the rest"
            return InferredType({"type": "number", "measure": {"use": "linear", "max": inlier_range}}, note)
        return InferredType("number")

    def _infer_temporal_type(self) -> str | None:
        if self._is_mostly(lambda value: isinstance(value, datetime.timedelta)):
            return "duration"
        date_format = self.reading.dates if "%" in (self.reading.dates or "") else None
        if self._is_mostly(lambda value: _classify_date(value, date_format) is not None):
            has_time = any(_classify_date(value, date_format) == "datetime" for value in self.values)
            return "datetime" if has_time else "date"
        is_time = self._is_mostly(lambda value: ":" in str(value) and not math.isnan(_parse_or_nan(Time(), value)))
        return "time" if is_time else None

    def _infer_text_type(self, is_solution: bool) -> str:
        if is_solution or len(self.labels) <= self.present_count / 2:
            return "category"
        word_count = sum(len(str(value).split()) for value in self.values)
        return "text" if word_count >= MIN_MEAN_WORD_COUNT * len(self.values) else "category"


def _parse_or_nan(quantity: Quantity, value: object) -> float:
    try:
        return quantity.to_cell(value)
    except ValueError:
        return math.nan


def _parse_if_json(value: object) -> object:
    if isinstance(value, str) and value[0] + value[-1] in ("[]", "{}"):
        with suppress(ValueError):
            return parse_json(value)
    return value


def _is_number(value: object) -> bool:
    if isinstance(value, str):
        return bool(find_decimal_marks(value))
    return isinstance(value, int | float | Decimal | np.number) and not isinstance(value, bool)


def _classify_date(value: object, date_format: str | None) -> str | None:
    """Return "datetime" for a date with a time of day, "date" for one without, and None for any other value."""
    if isinstance(value, str) and date_format:
        with suppress(ValueError, re.error):
            value = datetime.datetime.strptime(value, date_format)
    if isinstance(value, str) and (components := parse_date_parts(value)):
        return "datetime" if components["clock"].strip("0:") else "date"
    if not isinstance(value, datetime.date) and not (isinstance(value, str) and re.match(r"\d{4}[-/.]\d", value)):
        return None
    if isinstance(value, datetime.datetime):
        value = value.replace(tzinfo=None)
    seconds = _parse_or_nan(DateTime(), value)
    if math.isnan(seconds):
        return None
    return "datetime" if seconds % SECONDS_PER_DAY else "date"


def _compute_inlier_range(numbers: Floats) -> float | None:
    """Return the width of the range without outliers, rounded up, or None if there are no extreme outliers."""
    values = np.sort(numbers)
    quartile_index = len(values) // 4
    if len(values) >= 5 and values[quartile_index] == values[-1 - quartile_index]:
        values = np.unique(values)  # most cases have one value, such as 0, so the other values set the scale
    if len(values) < 5:
        return None
    trim_count = math.ceil(len(values) / 20)
    low, high = values[trim_count], values[-1 - trim_count]
    trimmed_width = high - low
    if trimmed_width == 0 or values[-1] - values[0] <= OUTLIER_RANGE_RATIO * trimmed_width * (1 + 10 / len(values)):
        return None
    inliers = values[(values >= low - trimmed_width) & (values <= high + trimmed_width)]
    width = float(inliers[-1] - inliers[0])
    step = 10.0 ** (math.floor(math.log10(width)) - 1)
    rounded = float(f"{math.ceil(width / step) * step:.3g}") if step else width
    return int(rounded) if rounded.is_integer() and rounded < 1e15 else rounded
