"""The group and the time of each case, which decide the cases that it may be answered from."""

from collections.abc import Hashable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import CaseBase, Column, DateTime, Number, Ordinal, Table
from cbrkit.cases.types.base import JsonValue
from cbrkit.config import EvaluationSettings
from cbrkit.core import Bools, DataError, Floats, Ints, quote
from cbrkit.learning.evaluation.overlap import find_copy_groups


@dataclass(frozen=True)
class HoldOutKeys:
    """Arrays with an element per row of a table. An array is None if `evaluation` does not name its column."""

    groups: Floats | None = None
    """A code per group. A row with NaN is in no group."""
    times: Floats | None = None
    """A row with NaN is neither earlier nor later than any other."""

    @classmethod
    def from_cases(cls, cases: CaseBase, settings: EvaluationSettings) -> HoldOutKeys:
        """Return the keys of the rows of `cases.table`. Without a group or a time, copies of a case form a group."""
        if settings.group is None and settings.time is None:
            return cls(find_copy_groups(cases))
        return cls.from_tables([cases.table], settings)[0]

    @classmethod
    def from_tables(cls, tables: list[Table], settings: EvaluationSettings) -> list[HoldOutKeys]:
        """Return the keys of each table, with the same code for the same group."""
        group_codes: dict[Hashable, int] = {}
        return [
            cls(
                _encode_groups(table.column(settings.group), group_codes) if settings.group else None,
                _encode_times(table.column(settings.time)) if settings.time else None,
            )
            for table in tables
        ]

    def take(self, rows: Ints) -> HoldOutKeys:
        """Return the keys of `rows`."""
        return HoldOutKeys(*(None if keys is None else keys[rows] for keys in (self.groups, self.times)))

    def is_eligible(self, query_rows: Ints, case_rows: Ints) -> Bools:
        """Return whether each case is another one, of another group, and strictly earlier. The arrays broadcast."""
        mask = query_rows != case_rows
        if self.groups is not None:
            mask &= self.groups[query_rows] != self.groups[case_rows]
        if self.times is not None:
            mask &= self.times[case_rows] < self.times[query_rows]
        return np.asarray(mask)

    def select_answerable(self, rows: Ints) -> Ints:
        """Return the `rows` for which another of `rows` is eligible."""
        if self.times is not None:
            rows = rows[~np.isnan(self.times[rows])]
        if not len(rows):
            return rows
        # If any row is eligible, so is the earliest, or else the earliest outside its group.
        ordered = rows if self.times is None else rows[np.argsort(self.times[rows], kind="stable")]
        outside = ordered[HoldOutKeys(self.groups).is_eligible(ordered[:1], ordered)]
        candidates = np.append(ordered[:1], outside[:1])
        return np.asarray(rows[self.is_eligible(rows[:, None], candidates).any(axis=1)])

    def count_groups(self, rows: Ints) -> int:
        """Return the number of groups among `rows`. A row that is in no group counts as one."""
        return len(rows) if self.groups is None else len(np.unique(self.groups[rows], equal_nan=False))

    def select_one_per_group(self, rows: Ints) -> Ints:
        """Return the first of `rows` in each group."""
        if self.groups is None:
            return rows
        return rows[np.sort(np.unique(self.groups[rows], return_index=True, equal_nan=False)[1])]


def validate_keys(keys: HoldOutKeys, rows: Ints, settings: EvaluationSettings) -> None:
    """Raise DataError if none of the solved `rows` can be answered from the others under `settings`."""
    for key, name, cells in (("group", settings.group, keys.groups), ("time", settings.time, keys.times)):
        if name is None or cells is None:
            continue
        values = cells[rows][~np.isnan(cells[rows])]
        if not len(values):
            raise DataError(f"{key}: no case with a solution has a value for {quote(name)}; check the column's name")
        if not np.ptp(values) and (key == "time" or len(values) == len(rows)):
            raise DataError(f"{key}: holding out needs at least 2 values of {name}, and the solved cases have 1")
    if settings.group and settings.time and not len(keys.select_answerable(rows)):
        raise DataError(f"no case has a case with an earlier {settings.time} and another {settings.group}")


def _encode_groups(column: Column, group_codes: dict[Hashable, int]) -> Floats:
    if column.attribute.numeric:
        return column.cells
    distinct_cells, indices = np.unique(column.cells, return_inverse=True)
    codes = np.full(len(distinct_cells), np.nan)
    for index, cell in enumerate(distinct_cells.tolist()):
        if (value := column.table.decode(column.attribute, cell)) is None:
            continue
        # In an untyped column, 17 from JSON, 17.0 from a data frame and "17" from CSV are one group.
        if isinstance(column.attribute.type, JsonValue) and isinstance(value, int | float):
            value = str(int(value) if value == int(value) else value)
        codes[index] = group_codes.setdefault(column.attribute.type.key(value), len(group_codes))
    return codes[indices]


def _encode_times(column: Column) -> Floats:
    attribute = column.attribute
    if attribute.numeric or isinstance(attribute.type, Ordinal):
        return column.cells
    distinct_cells, indices = np.unique(column.cells, return_inverse=True)
    values = [column.table.decode(attribute, cell) for cell in distinct_cells.tolist()]
    for time_type in (Number(), DateTime()):
        with suppress(ValueError):
            return np.array([time_type.to_cell(value) for value in values], float)[indices]
    raise DataError(
        f"time: the values of {attribute.name} are neither all numbers nor all ISO dates: {quote(values[:3])}. "
        "Declare its type as date, datetime, number or ordinal"
    )
