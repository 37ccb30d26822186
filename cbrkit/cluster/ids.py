"""The ids and the row keys of cases that the client does not hold."""

import json
from bisect import bisect_left
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from cbrkit.cases import IdRegistry
from cbrkit.cluster.protocols import CaseSource
from cbrkit.core import Ints, Objects, fold, objects
from cbrkit.store import RowKeys
from cbrkit.store.digest_keys import select_digest_rows

MAX_CACHED_LOOKUPS = 2**17

type RowKey = Mapping[str, Any]


class LookupCache[Key: Hashable, Value]:
    """Caches a bulk look-up. It is cleared whole, so that one call's results all stay available."""

    def __init__(self, look_up: Callable[[list[Key]], Mapping[Key, Value]]) -> None:
        self._look_up = look_up
        self._values: dict[Key, Value | None] = {}

    def get_optional_values(self, keys: Sequence[Key]) -> list[Value | None]:
        """Return the value of each key, or None where the look-up has none."""
        cached = self._values
        fetched: dict[Key, Value | None] = dict.fromkeys(key for key in keys if key not in cached)
        if fetched:
            fetched.update(self._look_up(list(fetched)))
            self.add_values(fetched)
        return [fetched[key] if key in fetched else cached[key] for key in keys]

    def get_values(self, keys: Sequence[Key]) -> list[Value]:
        """Return the value of each key, all of which exist."""
        return self.get_optional_values(keys)  # type: ignore[return-value]

    def add_values(self, values: Mapping[Key, Value | None]) -> None:
        if len(self._values) > MAX_CACHED_LOOKUPS:
            self._values = {}
        self._values.update(values)


class ClusterIds(IdRegistry):
    """The ids of the files are looked up on demand. Those that the store assigns are held here."""

    def __init__(self, source: CaseSource, id_column: str | None) -> None:
        super().__init__(source.case_count, id_column)  # only the truth of `source_ids` is read
        self._assigned_ids: dict[int, str] = {}
        self._assigned_numbers: dict[str, list[int]] = {}
        self.file_ids = LookupCache[int, str](lambda numbers: source.fetch_ids(np.array(numbers)))
        self.file_numbers = LookupCache[str, int](source.find_ids)

    def assign_id(self, sequence_number: int, id: str) -> None:
        if self._assigned_ids.get(sequence_number) != id:
            self._assigned_ids[sequence_number] = id
            self._assigned_numbers.setdefault(id, []).append(sequence_number)

    def assign_new_ids(self, sequence_numbers: Sequence[int], ids: Sequence[str]) -> None:
        for sequence_number, id in zip(sequence_numbers, ids, strict=True):
            self.assign_id(sequence_number, id)

    def look_up_source_ids(self, ids: Sequence[str]) -> list[int | None]:
        if not self.source_ids:
            return super().look_up_source_ids(ids)
        pairs = zip(ids, self.file_numbers.get_optional_values(ids), strict=True)
        return [self.appended_source_ids.get(id, number) for id, number in pairs]

    def _select_assigned_ids(self, ids: set[str]) -> set[str]:
        return self._assigned_numbers.keys() & ids

    def _clear_assigned_ids(self) -> None:
        self._assigned_ids, self._assigned_numbers = {}, {}

    def _grow_caches(self, count: int) -> None:
        """It has no array of ids."""

    def get_id(self, sequence_number: int) -> str:
        return self._assigned_ids.get(sequence_number) or str(self.get_ids(np.array([sequence_number]))[0])

    def get_ids(self, sequence_numbers: Ints) -> Objects:
        numbers = sequence_numbers.tolist()
        unassigned = [number for number in numbers if number not in self._assigned_ids]
        file_ids = iter(self.file_ids.get_values(unassigned) if self.source_ids else [str(n + 1) for n in unassigned])
        return objects([self._assigned_ids.get(number) or next(file_ids) for number in numbers])

    def get_sequence_numbers(self, id: str) -> tuple[int, ...]:
        assigned = tuple(reversed(self._assigned_numbers.get(id, [])))
        file_number = self.find_file_sequence_number(id)
        return assigned if file_number is None or file_number in self._assigned_ids else (*assigned, file_number)

    def find_file_sequence_number(self, id: str) -> int | None:
        if self.source_ids:
            return self.look_up_source_ids([id])[0]
        return super().find_file_sequence_number(id)


class ClusterRowKeys(RowKeys):
    """Computes the keys that a single process would, so that either can open the other's store."""

    def __init__(self, source: CaseSource, ids: ClusterIds, id_column: str | None) -> None:
        self.positions = None
        self._source = source
        self.ids = ids
        self._id_column = id_column and fold(id_column)
        self._numbers_by_content = LookupCache[str, list[int]](self._find_contents)

    def compute_keys(self, sequence_numbers: Sequence[int]) -> list[RowKey]:
        if self._id_column:
            ids = self.ids.get_ids(np.array(sequence_numbers, np.int64))
            return [{"column": self._id_column, "id": id} for id in ids]
        contents = self._source.fetch_contents(np.array(sequence_numbers, np.int64))
        keys = [{"cells": contents[number]} for number in sequence_numbers]
        duplicates = self._numbers_by_content.get_values([_serialize_content(key) for key in keys])
        return [
            {**key, "occurrence": bisect_left(numbers, number)}
            for key, numbers, number in zip(keys, duplicates, sequence_numbers, strict=True)
        ]

    def find_sequence_numbers(self, keys: Sequence[RowKey]) -> list[int | None]:
        """The keys that are not cached take one pass over the shards."""
        ids = {index: key["id"] for index, key in enumerate(keys) if key.get("column", "") == self._id_column}
        numbers = dict(zip(ids, self.ids.look_up_source_ids(list(ids.values())), strict=True))
        content_keys = {index: key for index, key in enumerate(keys) if index not in ids and "place" not in key}
        duplicates = self._numbers_by_content.get_values([_serialize_content(key) for key in content_keys.values()])
        for (index, key), matches in zip(content_keys.items(), duplicates, strict=True):
            if "digest" in key:
                (numbers[index],) = select_digest_rows([key], [matches], self.ids, self._id_column)
                continue
            occurrence = key.get("occurrence", 0 if len(matches) == 1 else len(matches))
            numbers[index] = matches[occurrence] if occurrence < len(matches) else None
        return [numbers.get(index, key.get("place")) for index, key in enumerate(keys)]

    def _find_contents(self, contents: list[str]) -> dict[str, list[int]]:
        return dict(zip(contents, self._source.find_contents([json.loads(text) for text in contents]), strict=True))


def _serialize_content(key: RowKey) -> str:
    if "digest" in key:
        return json.dumps(key)
    if "id" in key:  # written while the config had another id column
        key = RowKeys(IdRegistry(1), None, {key["column"]: pa.array([key["id"]])}).compute_keys([0])[0]
    return json.dumps(key["cells"], sort_keys=True)
