"""The lookup rows that kernels read, stored in one array so that a search copies none of them."""

from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from weakref import WeakKeyDictionary

import numpy as np

from cbrkit.core import Floats, Ints, Lock
from cbrkit.core.arrays import ensure_capacity

VALUE_COUNT = 0  # the first field of a row: the number of stored values that it covers

# Buffer sizes, in cells.
MAX_BUFFER_SIZE = 2**24
MAX_UNREUSED_BUFFER_SIZE = 2**22  # applies until the first cache hit
MIN_EVICTION_SIZE = 2**20

type RowWriter = Callable[[Floats], None]
"""Fills a 2-D array of new rows. It runs under a lock, so it must not call plugin code."""
type RowFactory = Callable[[Ints, list[Floats | None]], tuple[int, RowWriter]]
"""Takes the indices of the keys to compute and their outdated rows, if any. Returns the row length and a writer."""


class LookupBuffer:
    """An append-only store of rows by owner and key. An offset stays valid for the lifetime of the buffer."""

    def __init__(self) -> None:
        self.cells: Floats = np.full(1, np.nan)  # offset 0 represents an absent row
        self.size = 1
        self._offsets: WeakKeyDictionary[object, dict[Hashable, int]] = WeakKeyDictionary()
        self._live_sizes: WeakKeyDictionary[object, int] = WeakKeyDictionary()
        self._lock = Lock()
        self._has_hits = False

    def get_row_offsets(self, owner: object, keys: Sequence[Hashable], value_count: int, factory: RowFactory) -> Ints:
        """Return the offset of each key's row, computing those that are absent or cover under `value_count` values."""
        offset_by_key = self._offsets.get(owner) or self._offsets.setdefault(owner, {})
        offsets = np.fromiter(map(offset_by_key.get, keys, repeat(0)), np.int64, len(keys))
        stale_indices = np.flatnonzero(~(self.cells[offsets] >= value_count))
        self._has_hits |= len(stale_indices) < len(keys)
        if len(stale_indices):
            stale_rows = [self.cells[offset:] if offset else None for offset in offsets[stale_indices].tolist()]
            row_length, write_rows = factory(stale_indices, stale_rows)
            new_offsets = self.append_rows(len(stale_indices), row_length, write_rows)
            offsets[stale_indices] = new_offsets
            offset_by_key.update(zip(map(keys.__getitem__, stale_indices.tolist()), new_offsets.tolist(), strict=True))
            self._live_sizes[owner] = len(offset_by_key) * row_length
        return offsets

    def append_rows(self, row_count: int, row_length: int, write_rows: RowWriter) -> Ints:
        """Append rows without keys, and return their offsets."""
        with self._lock:
            start = self.size
            stop = start + row_count * row_length
            # A large buffer reserves its full size at once: untouched pages use no memory.
            is_large = stop > max(len(self.cells), MIN_EVICTION_SIZE)
            cells = ensure_capacity(self.cells, max(stop, MAX_BUFFER_SIZE) if is_large else stop)
            write_rows(cells[start:stop].reshape(row_count, row_length))
            self.cells = cells
            self.size = stop
            return np.arange(start, stop, row_length)

    @property
    def is_evictable(self) -> bool:
        """Whether the buffer is full, or most of its rows are unreachable."""
        if self.size <= MIN_EVICTION_SIZE:
            return False
        max_size = MAX_BUFFER_SIZE if self._has_hits else MAX_UNREUSED_BUFFER_SIZE
        return self.size > max_size or self.size > 4 * sum(list(self._live_sizes.values()))


class LookupCache:
    """Holds the current buffer. A running search keeps the buffer that it started with."""

    def __init__(self) -> None:
        self._buffer = LookupBuffer()

    def get_buffer(self) -> LookupBuffer:
        if self._buffer.is_evictable:
            self._buffer = LookupBuffer()
        return self._buffer
