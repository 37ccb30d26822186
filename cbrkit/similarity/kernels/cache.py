"""Caches of the data that measures derive from an attribute's stored values, which are append-only."""

import weakref
from collections.abc import Callable, Hashable, Sequence
from typing import Any, cast

import numpy as np

from cbrkit.cases import Attribute, CaseBase
from cbrkit.core import Lock, Objects

type StoredValues = Sequence[Any]
"""The distinct values of one attribute, by code. Their type depends on the attribute."""

_caches_by_vocabulary: weakref.WeakKeyDictionary[object, dict[Hashable, object]] = weakref.WeakKeyDictionary()


def get_or_create_cached[Value](
    attribute: Attribute, cases: CaseBase, key: Hashable, create: Callable[[], Value]
) -> Value:
    """Return the value cached under `key` for any revision of `cases`, so that refitting is incremental.

    The value must not refer to the cases, or they would never be garbage-collected.
    """
    return get_or_create_for_vocabulary(cases.table.vocabularies[attribute.slot], key, create)


def get_or_create_for_vocabulary[Value](vocabulary: object, key: Hashable, create: Callable[[], Value]) -> Value:
    """Return the value cached under `key`. It is released when `vocabulary` is garbage-collected."""
    cache = _caches_by_vocabulary.setdefault(vocabulary, {})
    return cast(Value, cache[key] if key in cache else cache.setdefault(key, create()))


class IncrementalArray:
    """An array with one row per stored value. Each row is computed once."""

    def __init__(self, compute_rows: Callable[[Any], Objects]) -> None:
        self._compute_rows = compute_rows
        self._lock = Lock()
        self._rows: Objects = np.empty(0)
        self._row_count = 0

    def __reduce__(self) -> tuple[object, ...]:
        return IncrementalArray, (self._compute_rows,)  # another process has other stored values

    def __call__(self, stored_values: StoredValues) -> Objects:
        with self._lock:
            value_count = len(stored_values)
            if value_count > self._row_count:
                self._append_rows(self._compute_rows(stored_values[self._row_count : value_count]), value_count)
            return self._rows[:value_count]

    def _append_rows(self, new_rows: Objects, row_count: int) -> None:
        if not self._row_count:
            self._rows = new_rows
        else:
            if row_count > len(self._rows):
                resized_rows = np.empty((row_count + row_count // 4, *new_rows.shape[1:]), new_rows.dtype)
                resized_rows[: self._row_count] = self._rows[: self._row_count]
                self._rows = resized_rows
            self._rows[self._row_count : row_count] = new_rows
        self._row_count = row_count
