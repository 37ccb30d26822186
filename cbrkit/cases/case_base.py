"""The case base: an immutable revision of the cases, which shares its memory with the next revision."""

import math
from bisect import bisect_left
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from numbers import Integral
from typing import Any
from uuid import UUID

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.blanks import get_solved_mask
from cbrkit.cases.ids import IdRegistry
from cbrkit.cases.notes import Notes
from cbrkit.cases.storage import NOT_DELETED, PROBE_ROW_COUNT, CellRows, RowStorage
from cbrkit.cases.table import Column, Table
from cbrkit.cases.types.base import Value
from cbrkit.core import Bools, Error, Floats, Ints, Lock, Objects, quote

EXTRA_ROW_CAPACITY = 1024

_ID_TYPES = str | Integral | UUID  # their text is the id
_storage_lock = Lock()


class UnknownCase(Error, KeyError):
    """No live case has the requested id.

    Example:
        >>> engine.cases["7"]
        Traceback (most recent call last):
        cbrkit.cases.case_base.UnknownCase: no case has the id '7'
    """

    def __str__(self) -> str:
        return f"no case has the id {quote(self.args[0])}"


@dataclass(frozen=True)
class Case[Problem = Any, Solution = Any]:
    """A problem and its solution. A missing value is None.

    Attributes:
        id: The value of the id column, the row number from 1, or the id of a learned case.
        problem: The problem's values by attribute name, or an instance of the application's model.
        solution: The solution's values, in the same form.
        info: The values of the info columns.

    Example:
        >>> engine.cases["1"]
        Case(id='1', problem={'area': 40.0}, solution={'band': 'low'}, info={})
    """

    id: str
    problem: Problem
    solution: Solution = field(default_factory=dict)  # type: ignore[assignment]
    info: dict[str, Value] = field(default_factory=dict)


class CaseBase[Problem = Any, Solution = Any](Mapping[str, Case[Problem, Solution]]):
    """A read-only mapping from id to Case: the files' cases in row order, then the learned cases, oldest first.

    `table` includes the rows of deleted cases; `rows` lists the live rows. Get an instance from `Engine.cases`.

    Example:
        >>> cases = engine.cases
        >>> len(cases), cases["2"].problem
        (6, {'area': 55.0})
        >>> cases.column("area").array().mean().round(1).item()
        79.2
    """

    def __init__(
        self, table: Table, ids: IdRegistry, storage: RowStorage, notes: Notes, spans: Floats | None = None
    ) -> None:
        self.schema = table.schema
        self.ids = ids
        self.storage = storage
        self.notes = notes
        self.table = Table(table.schema, storage.cells[: storage.row_count], table.vocabularies)
        self.deletion_count = len(storage.deleted_rows)
        self.spans = storage.compute_ranges(self.schema) if spans is None else spans
        """The range of each quantity, as a (2, slots) array: the declared range, else that of the live cases."""

    @classmethod
    def from_table(cls, table: Table, ids: IdRegistry | None = None) -> CaseBase:
        """Create the initial revision of a case base.

        Args:
            table: The cases. Rows beyond the number of ids are spare capacity.
            ids: The ids of the rows. By default, every row is a case and its id is its row number.

        Returns:
            A case base that shares the memory of `table`.
        """
        ids = ids or IdRegistry(len(table))
        return cls(table, ids, RowStorage(table.cells, np.arange(ids.file_case_count)), Notes())

    def __len__(self) -> int:
        return len(self.table.cells) - self.deletion_count

    def __iter__(self) -> Iterator[str]:
        return iter(self.ids_of(self.listed))

    def __contains__(self, id: object) -> bool:
        return isinstance(id, _ID_TYPES) and self.row_of(str(id)) is not None

    def __getitem__(self, id: str | int | UUID) -> Case[Problem, Solution]:
        row = self.row_of(str(id)) if isinstance(id, _ID_TYPES) else None
        if row is None:
            raise UnknownCase(id)
        return self.case(row)

    def __repr__(self) -> str:
        return f"<{len(self)} cases>"

    @cached_property
    def live(self) -> Bools:
        """The mask of the rows of `table` that are not deleted."""
        return self.storage.deleted_at[: len(self.table.cells)] >= self.deletion_count

    @cached_property
    def rows(self) -> Ints:
        """The live rows in order of sequence number, which is the order that breaks ties."""
        rows = np.flatnonzero(self.live)
        if len(self.table.cells) == self.storage.sorted_row_count:
            return rows
        return rows[np.argsort(self.storage.sequence_numbers[rows], kind="stable")]

    @cached_property
    def listed(self) -> Ints:
        """The live rows in insertion order."""
        learned_count = int(np.searchsorted(self.storage.sequence_numbers[self.rows], 0))
        return np.concatenate([self.rows[learned_count:], self.rows[:learned_count][::-1]])

    def sample(self, count: int, seed: int = 0) -> Ints:
        """Sample live cases without replacement.

        Args:
            count: The maximum sample size.
            seed: The seed of the random generator.

        Returns:
            The sampled rows, in the order of `rows`.
        """
        return np.asarray(self.rows[self.sample_indices(count, seed)])

    def sample_indices(self, count: int, seed: int = 0) -> Ints:
        """Return the indices into `rows` of the cases that `sample(count, seed)` selects."""
        if count >= len(self):
            return np.arange(len(self))
        return np.sort(np.random.default_rng(seed).choice(len(self), count, replace=False))

    def solved(self, rows: Ints | slice = slice(None)) -> Bools:
        """Return the mask of the `rows` that have a value for any solution attribute."""
        return get_solved_mask(self.table, rows)

    def is_solved(self, row: int) -> bool:
        """Return whether `row` has a value for any solution attribute."""
        start = len(self.schema.problem)
        cells = self.table.cells[row].tolist()[start : start + len(self.schema.solution)]
        return not cells or not all(map(math.isnan, cells))

    def column(self, attribute: Attribute | str) -> Column:
        """Select one attribute of the live cases.

        Args:
            attribute: The attribute or its name.

        Returns:
            Its values in the order of `rows`.

        Raises:
            ValueError: The name is unknown.
        """
        return self.table.column(attribute, self.rows)

    def has_value_code(self, attribute: Attribute, code: float) -> bool:
        """Return whether any live case has the value with `code` for `attribute`."""
        if code < 0:
            return False
        storage = self.storage
        example_row = storage.example_row_by_code.get((attribute.slot, code), NOT_DELETED)
        if example_row < len(self.table.cells) and storage.deleted_at[example_row] >= self.deletion_count:
            return True
        for rows in (slice(PROBE_ROW_COUNT), slice(None)):
            has_code = (self.table.cells[rows, attribute.slot] == code) & self.live[rows]
            if has_code.any():
                storage.example_row_by_code[attribute.slot, code] = int(has_code.argmax())
                return True
        return False

    def case(self, row: int) -> Case[Problem, Solution]:
        """Return the case in `row` of `table`, with copies of its values."""
        schema = self.schema
        return Case(
            self.ids.get_id(int(self.storage.sequence_numbers[row])),
            schema.present("problem", self.table.record(row, schema.problem)),
            schema.present("solution", self.table.record(row, schema.solution)),
            schema.nest(self.table.record(row, schema.info)),
        )

    def ids_of(self, rows: Ints) -> Objects:
        """Return the id of the case in each of `rows`."""
        sequence_numbers = self.storage.sequence_numbers
        row_count = len(self.table.cells)
        is_identity_mapping = (
            0 < row_count == self.storage.sorted_row_count
            and sequence_numbers[0] == 0
            and sequence_numbers[row_count - 1] == row_count - 1
        )
        return self.ids.get_ids(rows if is_identity_mapping else sequence_numbers.take(rows))

    def get_sequence_numbers(self, rows: Ints | Bools | slice = slice(None)) -> Ints:
        """Return the sequence number of each row: its case's stable key, and its rank among equally near cases."""
        return self.storage.sequence_numbers[: len(self.table.cells)][rows]

    def get_sequence_number(self, row: int) -> int:
        """Return the sequence number of one row."""
        return int(self.storage.sequence_numbers.item(row))

    def get_id(self, row: int) -> str:
        """Return the id of the case in `row`."""
        return self.ids.get_id(self.storage.sequence_numbers.item(row))

    def is_live(self, rows: Ints) -> Bools:
        """Return the mask of the `rows` that are not deleted in this revision."""
        return self.storage.deleted_at[rows] >= self.deletion_count

    def is_live_row(self, row: int) -> bool:
        """Return whether `row` exists in this revision and is not deleted."""
        return row < len(self.table.cells) and self.storage.deleted_at.item(row) >= self.deletion_count

    @property
    def lineage(self) -> object:
        """An opaque, weakly referenceable key that is shared by the revisions whose row indices agree."""
        return self.storage

    def row_of(self, id: str) -> int | None:
        """Return the row of the live case with `id`, or None if there is none."""
        for sequence_number in self.ids.get_sequence_numbers(id):
            if (row := self.find_row(sequence_number)) is not None:
                return row
        return None

    def find_row(self, sequence_number: int) -> int | None:
        """Return the live row with `sequence_number`, or None if there is none."""
        storage = self.storage
        for row in storage.appended_rows.get(sequence_number, ()):
            if row < len(self.table.cells) and storage.deleted_at.item(row) >= self.deletion_count:
                return row
        sorted_count = storage.sorted_row_count
        row = sequence_number - storage.first_sequence_number  # correct if the sequence numbers have no gaps
        if not (0 <= row < sorted_count and storage.sequence_numbers.item(row) == sequence_number):
            row = bisect_left(storage.sequence_numbers.data, sequence_number, 0, sorted_count)
            if row == sorted_count or storage.sequence_numbers.item(row) != sequence_number:
                return None
        return row if storage.deleted_at.item(row) >= self.deletion_count else None

    def has_sequence_number(self, sequence_number: int) -> bool:
        """Return whether a live case has `sequence_number`."""
        return self.find_row(sequence_number) is not None

    def is_first_with_code(self, sequence_number: int, attribute: Attribute, code: float) -> bool:
        """Return whether no live case before `sequence_number` has the value with `code` for `attribute`."""
        has_code = (self.table.cells[:, attribute.slot] == code) & self.live
        return not (self.get_sequence_numbers(has_code) < sequence_number).any()

    def is_successor_of(self, other: CaseBase) -> bool:
        """Return whether this revision equals `other` except for appended and deleted rows."""
        return (
            other.storage is self.storage
            and len(other.table.cells) <= len(self.table.cells)
            and other.deletion_count <= self.deletion_count
        )

    def count_changes_since(self, other: CaseBase) -> float:
        """Return how many rows were added or deleted between two revisions, or infinity if they are unrelated."""
        if other.storage is not self.storage:
            return math.inf
        return abs(len(self.table.cells) - len(other.table.cells)) + abs(self.deletion_count - other.deletion_count)

    def has_deletions_since(self, other: CaseBase) -> bool:
        """Return False only if `other` shares the row storage and the deletion count of this revision."""
        return other.storage is not self.storage or other.deletion_count != self.deletion_count

    def subset(self, rows: Ints | Bools, spans: Floats | None = None) -> CaseBase:
        """Copy some rows into a new case base.

        Args:
            rows: Indices or a mask of rows of `table`.
            spans: The ranges to use. By default, they are computed from the selected rows.

        Returns:
            A case base with the same ids, codes and notes.

        Example:
            >>> list(engine.cases.subset(engine.cases.rows[:2]))
            ['1', '2']
        """
        selected_rows = np.arange(len(self.table.cells))[rows]
        selected_rows = selected_rows[np.argsort(self.storage.sequence_numbers[selected_rows], kind="stable")]
        storage = RowStorage(self.table.cells[selected_rows], self.storage.sequence_numbers[selected_rows])
        return CaseBase(self.table, self.ids, storage, self.notes, spans)

    def copy(self, ids: IdRegistry, notes: Notes) -> CaseBase:
        """Return the live cases in a storage of their own, with other `ids` and `notes`."""
        storage = RowStorage(self.table.cells[self.rows], self.storage.sequence_numbers[self.rows])
        return CaseBase(self.table, ids, storage, notes)

    def apply_changes(
        self, removed: Sequence[int], cells: CellRows, sequence_numbers: Sequence[int], notes: Notes | None = None
    ) -> CaseBase:
        """Create the next revision. This revision is not modified.

        Args:
            removed: The rows to delete.
            cells: The rows to add.
            sequence_numbers: The sequence number of each added row.
            notes: The notes of the next revision. By default, those of this revision.

        Returns:
            The next revision. Its row indices differ unless it `is_successor_of` this one.
        """
        notes = notes or self.notes
        with _storage_lock:
            storage = self.storage
            is_latest = storage.row_count == len(self.table.cells) and len(storage.deleted_rows) == self.deletion_count
            is_mostly_deleted = 2 * self.deletion_count + len(removed) > storage.row_count + EXTRA_ROW_CAPACITY
            if not is_latest or is_mostly_deleted:
                compacted = self.subset(np.setdiff1d(self.rows, np.array(removed, np.int64)))
                return compacted.apply_changes([], cells, sequence_numbers, notes)
            storage.apply_changes(removed, cells, sequence_numbers)
            slots = self.schema.range_slots
            spans = storage.update_ranges(self.spans, slots, removed, cells) if slots else self.spans
            return CaseBase(self.table, self.ids, storage, notes, spans)
