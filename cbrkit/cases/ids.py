"""The mapping between case ids and sequence numbers.

The sequence number of a file's case is its row index, from 0. Learned cases count down from -1, so that the newest
case comes first among equally near cases.
"""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np

from cbrkit.cases.arrow import ArrowArray, to_arrow_numbers
from cbrkit.core import Bools, Ints, Objects, objects
from cbrkit.core.arrays import ensure_capacity

MAX_SCALAR_LOOKUPS = 16  # above this, the vectorized lookup is faster


class IdRegistry:
    """The mapping between sequence numbers and ids. It includes deleted cases.

    Args:
        file_case_count: The number of cases in the files.
        source_ids: Their ids as an Arrow string array, or None if the ids are row numbers.

    Example:
        >>> ids = IdRegistry(3)
        >>> ids.assign_id(-1, "new")
        >>> ids.get_id(0), ids.get_sequence_numbers("new")
        ('1', (-1,))
    """

    def __init__(self, file_case_count: int, source_ids: ArrowArray | None = None) -> None:
        self.file_case_count = file_case_count
        self.source_ids: ArrowArray = source_ids
        self.lineage = object()
        """Shared by the registries in which a sequence number means the same case."""
        self.appended_source_ids: dict[str, int] = {}
        """The sequence number of each id that the source gained after `source_ids` was read."""
        self._assigned_ids: dict[int, str] = {}
        self._sequence_numbers_by_id: dict[str, tuple[int, ...]] = {}
        """Newest first. Unlike lists, tuples of integers are not tracked by the garbage collector."""

    def assign_id(self, sequence_number: int, id: str) -> None:
        """Make `id` the id of `sequence_number`, replacing its previous id."""
        numbers_by_id = self._sequence_numbers_by_id
        previous_id = self._assigned_ids.get(sequence_number)
        if previous_id == id:
            return
        if previous_id is not None:
            numbers_by_id[previous_id] = tuple(
                number for number in numbers_by_id[previous_id] if number != sequence_number
            )
        self._assigned_ids[sequence_number] = id
        numbers_by_id[id] = (sequence_number, *numbers_by_id.get(id, ()))
        if sequence_number >= 0:
            self._cached_ids[sequence_number] = id
            self._is_cached[sequence_number] = True

    def assign_new_ids(self, sequence_numbers: Sequence[int], ids: Sequence[str]) -> None:
        """Give distinct ids to learned cases that have none yet."""
        numbers_by_id = self._sequence_numbers_by_id
        previous_numbers = {id: numbers_by_id[id] for id in filter(numbers_by_id.__contains__, ids)}
        self._assigned_ids.update(zip(sequence_numbers, ids, strict=True))
        numbers_by_id.update(zip(ids, zip(sequence_numbers, strict=True), strict=True))
        for id, numbers in previous_numbers.items():
            numbers_by_id[id] += numbers

    def append_source_ids(self, ids: Sequence[str]) -> None:
        """Give the next sequence numbers to new source rows. If ids are row numbers, only their count matters."""
        start = self.file_case_count
        self._grow_caches(start + len(ids))
        self.file_case_count += len(ids)
        if self.source_ids is not None:
            for sequence_number, id in enumerate(ids, start):
                if (deleted_number := self.find_file_sequence_number(id)) is not None:
                    self.assign_id(deleted_number, id)  # earlier revisions still have that row
                self.appended_source_ids[id] = sequence_number
                self.assign_id(sequence_number, id)

    def copy_source_ids(self) -> Self:
        """Return a registry that has only the ids of the source rows."""
        registry = copy.copy(self)
        registry._clear_assigned_ids()
        registry.lineage = object()
        registry.appended_source_ids = dict(self.appended_source_ids)
        for id, sequence_number in self.appended_source_ids.items():
            registry.assign_id(sequence_number, id)
        return registry

    def look_up_source_ids(self, ids: Sequence[str]) -> list[int | None]:
        """Return the result of `find_file_sequence_number` for each of `ids`."""
        return list(map(self.find_file_sequence_number, ids))

    def select_known_ids(self, ids: set[str]) -> set[str]:
        """Return those of `ids` that a live or a deleted case has."""
        candidates = list(ids) if self.file_case_count else []
        pairs = zip(candidates, self.look_up_source_ids(candidates), strict=True)
        return {id for id, number in pairs if number is not None} | self._select_assigned_ids(ids)

    def _select_assigned_ids(self, ids: set[str]) -> set[str]:
        return self._sequence_numbers_by_id.keys() & ids

    def _clear_assigned_ids(self) -> None:
        self._assigned_ids, self._sequence_numbers_by_id = {}, {}
        for name in ("_cached_ids", "_is_cached"):
            vars(self).pop(name, None)

    def _grow_caches(self, count: int) -> None:
        if count > (old_count := len(self._is_cached)):
            self._cached_ids = ensure_capacity(self._cached_ids, count)
            self._is_cached = np.append(self._is_cached, np.zeros(len(self._cached_ids) - old_count, bool))

    def get_id(self, sequence_number: int) -> str:
        """Return the id of `sequence_number`."""
        if sequence_number in self._assigned_ids:
            return self._assigned_ids[sequence_number]
        if self.source_ids is None:
            return str(sequence_number + 1)
        return str(self.source_ids[sequence_number].as_py())

    def get_ids(self, sequence_numbers: Ints) -> Objects:
        """Return the id of each of `sequence_numbers`. A file's id becomes a Python string on first use."""
        if len(sequence_numbers) <= MAX_SCALAR_LOOKUPS:
            return objects(list(map(self.get_id, sequence_numbers.tolist())))
        if sequence_numbers.min() < 0:
            ids = np.empty(len(sequence_numbers), object)
            is_learned = sequence_numbers < 0
            ids[is_learned] = objects([self._assigned_ids[number] for number in sequence_numbers[is_learned].tolist()])
            ids[~is_learned] = self.get_ids(sequence_numbers[~is_learned])
            return ids
        uncached_numbers = sequence_numbers[~self._is_cached.take(sequence_numbers)]
        if len(uncached_numbers):
            if self.source_ids is None:
                new_ids = list(map(str, (uncached_numbers + 1).tolist()))
            else:
                new_ids = self.get_source_ids(uncached_numbers)
            self._cached_ids[uncached_numbers] = objects(new_ids)
            self._is_cached[uncached_numbers] = True
        return self._cached_ids.take(sequence_numbers)

    def get_source_ids(self, sequence_numbers: Ints) -> list[str]:
        """Return the values of the files' id column for `sequence_numbers`, ignoring assigned ids."""
        if len(sequence_numbers) == 1 or (self.appended_source_ids and sequence_numbers.max() >= len(self.source_ids)):
            return list(map(self.get_id, sequence_numbers.tolist()))
        ids: list[str] = self.source_ids.take(to_arrow_numbers(sequence_numbers)).to_pylist()
        return ids

    def get_sequence_numbers(self, id: str) -> tuple[int, ...]:
        """Return every sequence number that has `id`, newest first. At most one of them is live."""
        file_number = self.find_file_sequence_number(id)
        assigned_numbers = self._sequence_numbers_by_id.get(id, ())
        if file_number is None or file_number in self._assigned_ids:
            return assigned_numbers
        return (*assigned_numbers, file_number)

    def find_file_sequence_number(self, id: str) -> int | None:
        """Return the sequence number of the case that has `id` in the files, or None if there is none."""
        if self.source_ids is not None:
            return self.appended_source_ids.get(id, self._sequence_number_by_source_id.get(id))
        is_row_number = id.isdecimal() and id.isascii() and id[0] != "0" and len(id) < 19
        return int(id) - 1 if is_row_number and int(id) <= self.file_case_count else None

    def find_file_sequence_numbers(self, ids: Sequence[str]) -> list[int]:
        """Return the sequence numbers of the cases that have any of `ids` in the files."""
        if not self.file_case_count:
            return []
        candidates = filter(str.isdecimal, ids) if self.source_ids is None else ids
        return [number for number in map(self.find_file_sequence_number, candidates) if number is not None]

    @cached_property
    def _sequence_number_by_source_id(self) -> dict[str, int]:
        return {id: sequence_number for sequence_number, id in enumerate(self.source_ids.to_pylist())}

    @cached_property
    def _cached_ids(self) -> Objects:
        return np.empty(self.file_case_count, object)

    @cached_property
    def _is_cached(self) -> Bools:
        return np.zeros(self.file_case_count, bool)
