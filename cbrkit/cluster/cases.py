"""A case base that holds only the rows that it has fetched."""

import copy
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import repeat
from typing import Any, cast
from uuid import UUID

import numpy as np

from cbrkit.cases import Attribute, Case, CaseBase, Column, IdRegistry, Notes, Table
from cbrkit.cluster.errors import ClusterError, raise_unsupported
from cbrkit.cluster.ids import ClusterIds
from cbrkit.cluster.revision import ClusterRevision
from cbrkit.cluster.serialization import SerializedCases, deserialize_column, serialize_cases, take_cases
from cbrkit.core import Bools, Floats, Ints, Lock, Objects

ID_BATCH_SIZE = 2**16
MAX_CACHED_IDS_PER_FETCH = 2**10
MAX_GATHERED_CASES = 2**27  # in one column

_vocabulary_lock = Lock()


class FetchedTable(Table):
    """Several threads add to its vocabularies, and its rows are not all the cases."""

    def encode(self, attribute: Attribute, given: Any, *, add: bool = False) -> float:
        with _vocabulary_lock:
            return super().encode(attribute, given, add=add)

    def column(self, attribute: Attribute | str, rows: Ints | slice = slice(None)) -> Column:
        return raise_unsupported() if isinstance(rows, slice) else super().column(attribute, rows)


class ClusterCases(CaseBase):
    """As a mapping it has every live case. Its table grows as rows are fetched, so each call uses its own view."""

    def __init__(self, revision: ClusterRevision, root: ClusterCases | None = None) -> None:
        empty_table = revision.empty_table
        self.revision = revision
        self.schema = empty_table.schema
        self.ids = revision.ids
        self.notes = revision.local_cases.notes
        self.deletion_count = 0
        self.table = FetchedTable(self.schema, empty_table.cells, empty_table.vocabularies)
        self.storage = copy.copy(revision.empty_cases.storage)
        self._root = root
        self._rows_by_number: dict[int, int] = {}

    @property
    def root(self) -> ClusterCases:
        """The repository's object for this revision."""
        return self if self._root is None else self._root

    def create_view(self) -> ClusterCases:
        """Return the same revision with no row fetched."""
        return ClusterCases(self.revision, self.root)

    def truncate_rows(self, row_count: int) -> None:
        """Drop the fetched rows after the first `row_count`."""
        self._reallocate_storage(row_count, row_count)
        self._rows_by_number = dict(zip(self.storage.sequence_numbers.tolist(), range(row_count), strict=True))
        self.table.cells = self.storage.cells
        if not row_count:
            self.table.unseen_values = []

    def _reallocate_storage(self, row_count: int, capacity: int) -> None:
        """Allocate new arrays, because earlier results may still read the old ones."""
        storage = self.storage
        cells, sequence_numbers = np.empty((capacity, storage.cells.shape[1])), np.empty(capacity, np.int64)
        cells[:row_count] = storage.cells[:row_count]
        sequence_numbers[:row_count] = storage.sequence_numbers[:row_count]
        storage.cells, storage.sequence_numbers = cells, sequence_numbers
        storage.deleted_at = np.zeros(capacity, np.int32)
        storage.row_count = row_count

    def cache_rows(self, cases: SerializedCases) -> Ints:
        """Add fetched cases, and return their rows here. A view's info values join no vocabulary."""
        numbers, schema, storage = cases.sequence_numbers, self.schema, self.storage
        extended_slots = range(len(schema.attributes) - (0 if self._root is None else len(schema.info)))
        with _vocabulary_lock:
            cells = cases.table.encode_cells(self.table, extended_slots)
            rows = np.fromiter(map(self._rows_by_number.get, numbers.tolist(), repeat(-1)), np.int64)
            new_indices = np.flatnonzero(rows < 0)
            start, stop = storage.row_count, storage.row_count + len(new_indices)
            if stop > len(storage.sequence_numbers):
                self._reallocate_storage(start, 2 * stop)
            storage.cells[start:stop] = cells[new_indices]
            storage.sequence_numbers[start:stop] = numbers[new_indices]
            storage.row_count = stop
            self.table.cells = storage.cells[:stop]
            rows[new_indices] = np.arange(start, stop)
            self._rows_by_number.update(zip(numbers[new_indices].tolist(), range(start, stop), strict=True))
        if cases.ids is not None and len(numbers) < MAX_CACHED_IDS_PER_FETCH:
            self.revision.ids.file_ids.add_values(dict(zip(numbers.tolist(), cases.ids.to_pylist(), strict=True)))
        return rows

    def fetch_rows(self, sequence_numbers: Ints) -> Ints:
        """Return the rows of these live cases."""
        revision, local_cases = self.revision, self.revision.local_cases
        is_local = np.isin(sequence_numbers, revision.local_numbers)
        local_rows = local_cases.rows[revision.local_numbers.searchsorted(sequence_numbers[is_local])]
        self.cache_rows(serialize_cases(local_cases, local_rows, None))
        for cases in revision.source.fetch_cases(sequence_numbers[~is_local]):
            self.cache_rows(cases)
        return np.array([self._rows_by_number[number] for number in sequence_numbers.tolist()], np.int64)

    def find_row(self, sequence_number: int) -> int | None:
        revision = self.revision
        if sequence_number not in self._rows_by_number:
            if (local_row := revision.local_cases.find_row(sequence_number)) is not None:
                self.cache_rows(serialize_cases(revision.local_cases, np.array([local_row]), None))
            elif sequence_number < 0 or revision.is_hidden(sequence_number):
                return None
            else:
                ((cases, index),) = revision.source_rows.get_values([sequence_number])
                self.cache_rows(take_cases(cases, np.array([index])))
        return self._rows_by_number[sequence_number]

    def has_sequence_number(self, sequence_number: int) -> bool:
        is_remote = sequence_number >= 0 and not self.revision.is_hidden(sequence_number)
        return is_remote or self.revision.local_cases.has_sequence_number(sequence_number)

    def is_first_with_code(self, sequence_number: int, attribute: Attribute, code: float) -> bool:
        return False  # the workers have the shared spellings already

    def copy(self, ids: IdRegistry, notes: Notes) -> ClusterCases:
        local_cases = self.revision.local_cases.copy(self.revision.local_cases.ids, notes)
        return ClusterCases(replace(self.revision, ids=cast("ClusterIds", ids), local_cases=local_cases))

    def __len__(self) -> int:
        return self.revision.source.case_count - len(self.revision.hidden) + len(self.revision.local_cases)

    def __iter__(self) -> Iterator[str]:
        learned_count = self.revision.learned_count
        for start in range(learned_count, len(self), ID_BATCH_SIZE):
            ranks = np.arange(start, min(start + ID_BATCH_SIZE, len(self)))
            yield from self.ids.get_ids(self.revision.get_numbers_by_rank(ranks))
        yield from self.ids.get_ids(self.revision.local_numbers[:learned_count][::-1])

    def __contains__(self, id: object) -> bool:
        return CaseBase.__contains__(self.create_view(), id)

    def __getitem__(self, id: str | int | UUID) -> Case:
        return CaseBase.__getitem__(self.create_view(), id)

    def ids_of(self, rows: Ints) -> Objects:
        return self.ids.get_ids(self.storage.sequence_numbers[rows])

    def sample(self, count: int, seed: int = 0) -> Ints:
        return self.fetch_rows(self.revision.get_numbers_by_rank(self.sample_indices(count, seed)))

    def column(self, attribute: Attribute | str) -> Column:
        """Gather the column from the shards, so that a plugin is fitted to all the cases."""
        attribute = self.schema.find(attribute) if isinstance(attribute, str) else attribute
        if len(self) > MAX_GATHERED_CASES:
            raise ClusterError(
                f"it is fitted to every case's {attribute.name}, and a cluster allows {MAX_GATHERED_CASES:,} cases"
            )
        revision, slot, learned_count = self.revision, attribute.slot, self.revision.learned_count
        parts = revision.source.fetch_column(slot)
        source_cells = np.concatenate([deserialize_column(part, self.table, slot, add=True) for part in parts])
        local_cells = revision.local_cases.column(attribute).cells
        appended_count = max(int(revision.local_numbers.max(initial=0)) + 1 - len(source_cells), 0)
        source_cells = np.append(source_cells, np.empty(appended_count))
        source_cells[revision.local_numbers[learned_count:]] = local_cells[learned_count:]
        cells = np.concatenate([local_cells[:learned_count], np.delete(source_cells, revision.forgotten_numbers)])
        return Column(self.table, attribute, cells)

    def has_value_code(self, attribute: Attribute, code: float) -> bool:
        if code < 0:
            return False
        if self.revision.local_cases.has_value_code(attribute, code):
            return True
        key = attribute.type.key(self.table.decode(attribute, code))
        return any(key in summary.label_keys[attribute.slot] for summary in self.revision.summaries)

    def apply_changes(
        self, removed: Sequence[int], cells: Any, sequence_numbers: Sequence[int], notes: Notes | None = None
    ) -> ClusterCases:
        revision, removed_numbers = self.revision, self.storage.sequence_numbers[list(removed)].tolist()
        local_rows = [row for number in removed_numbers if (row := revision.local_cases.find_row(number)) is not None]
        local_cases = revision.local_cases.apply_changes(local_rows, cells, sequence_numbers, notes)
        newly_hidden = [number for number in removed_numbers if number >= 0 and not revision.is_hidden(number)]
        hidden = np.union1d(revision.hidden, newly_hidden) if newly_hidden else revision.hidden
        return ClusterCases(replace(revision, local_cases=local_cases, hidden=hidden))

    def count_changes_since(self, other: CaseBase) -> float:
        if not isinstance(other, ClusterCases) or other.revision.source is not self.revision.source:
            return np.inf
        hidden_count = abs(len(self.revision.hidden) - len(other.revision.hidden))
        return self.revision.local_cases.count_changes_since(other.revision.local_cases) + hidden_count

    def solved(self, rows: Ints | slice = slice(None)) -> Bools:
        return raise_unsupported() if isinstance(rows, slice) else super().solved(rows)

    @property
    def spans(self) -> Floats:  # type: ignore[override]
        return self.revision.spans

    @property
    def live(self) -> Bools:
        raise_unsupported()

    rows = listed = live
