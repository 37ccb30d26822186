"""The append-only rows that successive revisions of a case base share, and the ranges of their columns."""

from collections.abc import Sequence
from operator import eq

import numpy as np

from cbrkit.cases.schema import Schema
from cbrkit.cases.types.base import Quantity
from cbrkit.cases.types.scalars import Ordinal
from cbrkit.core import Floats, Ints
from cbrkit.core.arrays import ensure_capacity

NOT_DELETED = np.iinfo(np.int32).max
PROBE_ROW_COUNT = 1024  # rows that a search for a value scans before it scans all rows
MAX_INCREMENTAL_CHANGES = 64  # above this, recomputing the column ranges is faster than updating them

type CellRows = Floats | list[list[float]]
"""Rows of encoded values, with one cell per attribute."""


class RowStorage:
    """The rows of successive revisions. Rows are only appended or marked as deleted.

    Args:
        cells: The initial rows. Rows beyond `len(sequence_numbers)` are spare capacity.
        sequence_numbers: The sequence number of each initial row, in ascending order.
    """

    def __init__(self, cells: Floats, sequence_numbers: Ints) -> None:
        row_count = len(sequence_numbers)
        self.cells = cells
        self.sequence_numbers = sequence_numbers
        self.row_count = row_count
        self.sorted_row_count = row_count
        """The number of initial rows, which are sorted by sequence number."""
        self.first_sequence_number = int(sequence_numbers[0]) if row_count else 0
        self.deleted_at: Ints = np.full(row_count, NOT_DELETED, np.int32)
        """Each row's index in `deleted_rows`. A row is live in a revision whose deletion count is at most this."""
        self.deleted_rows: list[int] = []
        self.example_row_by_code: dict[tuple[int, float], int] = {}
        """A cache from (slot, code) to a row that has the code."""
        self.appended_rows: dict[int, tuple[int, ...]] = {}
        """The appended rows by sequence number, newest first."""
        self._capacity = row_count

    def apply_changes(self, removed_rows: Sequence[int], cells: CellRows, sequence_numbers: Sequence[int]) -> None:
        """Append `cells` with their `sequence_numbers`, and mark `removed_rows` as deleted."""
        start = self.row_count
        stop = start + len(sequence_numbers)
        if stop > self._capacity:
            self._grow_arrays(stop)
        if stop == start + 1:  # assignment to a slice is several times slower
            self.cells[start] = cells[0]
            self.sequence_numbers[start] = sequence_numbers[0]
            self.deleted_at[start] = NOT_DELETED
        elif stop > start:
            self.cells[start:stop] = cells
            self.sequence_numbers[start:stop] = sequence_numbers
            self.deleted_at[start:stop] = NOT_DELETED
        self.row_count = stop

        appended_rows = self.appended_rows
        if stop - start > MAX_INCREMENTAL_CHANGES and appended_rows.keys().isdisjoint(sequence_numbers):
            appended_rows.update(zip(sequence_numbers, zip(range(start, stop), strict=True), strict=True))
        else:
            for row, sequence_number in enumerate(sequence_numbers, start):
                appended_rows[sequence_number] = (row, *appended_rows.get(sequence_number, ()))
        for row in removed_rows:
            self.deleted_at[row] = len(self.deleted_rows)
            self.deleted_rows.append(row)

    def _grow_arrays(self, row_count: int) -> None:
        self.cells = ensure_capacity(self.cells, row_count)
        self.sequence_numbers = ensure_capacity(self.sequence_numbers, row_count)
        self.deleted_at = ensure_capacity(self.deleted_at, row_count)
        self._capacity = min(len(self.cells), len(self.sequence_numbers))

    def compute_ranges(self, schema: Schema) -> Floats:
        """Compute `CaseBase.spans` for the latest revision."""
        from cbrkit.cases.column_ranges import update_column_ranges

        ranges = np.array([[np.inf], [-np.inf]]).repeat(len(schema.attributes), axis=1)
        update_column_ranges(ranges, self.cells[: self.row_count], self.deleted_at, len(self.deleted_rows))
        for attribute in schema.attributes:
            if isinstance(attribute.type, Ordinal):
                ranges[:, attribute.slot] = 0, len(attribute.type.values) - 1
            elif not isinstance(attribute.type, Quantity):
                ranges[:, attribute.slot] = np.nan
            elif declared_range := attribute.type.span():
                ranges[:, attribute.slot] = declared_range
        return ranges

    def update_ranges(
        self, ranges: Floats, slots: Sequence[int], removed_rows: Sequence[int], added_cells: CellRows
    ) -> Floats | None:
        """Return the column ranges after a change that was just applied, or None if they must be recomputed.

        Unchanged `ranges` are returned as the same array, because caches are keyed by its identity.
        """
        if len(removed_rows) > MAX_INCREMENTAL_CHANGES or len(added_cells) > MAX_INCREMENTAL_CHANGES:
            return None
        lows, highs = ranges.tolist()
        for row in removed_rows:
            cells = self.cells[row].tolist()
            if not any(map(eq, cells + cells, lows + highs, strict=False)):  # no cell is at an end of its range
                continue
            for slot in slots:
                if cells[slot] in (lows[slot], highs[slot]) and not self._has_live_cell(slot, cells[slot]):
                    return None
        for cells in added_cells if isinstance(added_cells, list) else added_cells.tolist():
            for slot in slots:
                if cells[slot] < lows[slot] or cells[slot] > highs[slot]:
                    new_lows = np.fmin(ranges[0], np.fmin.reduce(added_cells))
                    new_highs = np.fmax(ranges[1], np.fmax.reduce(added_cells))
                    return np.where(np.isnan(ranges), np.nan, (new_lows, new_highs))
        return ranges

    def _has_live_cell(self, slot: int, cell: float) -> bool:
        """Return whether a live row has `cell`. The last rows are scanned first, which finds frequent values."""
        last_rows = slice(max(self.row_count - PROBE_ROW_COUNT, 0), self.row_count)
        return any(
            ((self.cells[rows, slot] == cell) & (self.deleted_at[rows] == NOT_DELETED)).any()
            for rows in (last_rows, slice(self.row_count))
        )
