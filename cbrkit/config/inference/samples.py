"""Encodes the same rows of several columns as arrays, to find dependencies between the columns."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from cbrkit.config.inference.column_types import ColumnProfile, InferredType
from cbrkit.core import Floats, Ints, fold
from cbrkit.io.arrays import factorize_column, take_rows

_LABEL_TYPES = ("category", "boolean", "ordinal", "date", "datetime", "time")


@dataclass(frozen=True)
class ColumnSample:
    """Some rows of a column."""

    name: str
    values: Floats
    """Each row's number, or an arbitrary index for its label. NaN if the value is missing."""
    is_numeric: bool

    @cached_property
    def codes(self) -> Ints:
        """Each row's rank among the distinct values, or -1 if the value is missing."""
        return np.where(np.isnan(self.values), -1, np.unique(self.values, return_inverse=True)[1])

    @cached_property
    def distinct_count(self) -> int:
        return int(self.codes.max(initial=-1)) + 1


def sample_column(profile: ColumnProfile, inferred: InferredType, rows: Ints) -> ColumnSample | None:
    """Return `rows` of a column, or None if its values are neither numbers nor labels."""
    if inferred.type_name in ("number", "integer"):
        return ColumnSample(profile.name, profile.numbers[rows], is_numeric=True)
    if inferred.type_name not in _LABEL_TYPES:
        return None
    values, inverse = factorize_column(take_rows(profile.cells, rows))
    index_by_label: dict[str, int] = {}
    indices = [
        np.nan if profile.is_missing(value) else index_by_label.setdefault(fold(str(value)), len(index_by_label))
        for value in values
    ]
    return ColumnSample(profile.name, np.array(indices, np.float64)[inverse], is_numeric=False)


def select_complete_rows(first: ColumnSample, second: ColumnSample) -> tuple[Ints, Ints]:
    """Return the codes of both columns, for the rows that have both values."""
    is_complete = (first.codes >= 0) & (second.codes >= 0)
    return first.codes[is_complete], second.codes[is_complete]


def count_pairs(first: Ints, second: Ints) -> tuple[Ints, Ints, Ints]:
    """Return the first code, the second code and the row count of each distinct pair, in ascending order."""
    base = int(second.max(initial=0)) + 1
    pairs, counts = np.unique(first * base + second, return_counts=True)
    return pairs // base, pairs % base, counts
