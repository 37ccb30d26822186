"""Collections as lists of item codes: the form in which set columns are parsed and indexed."""

from collections.abc import Callable, Collection, Hashable, Sequence
from itertools import chain, repeat
from typing import NamedTuple

import numpy as np

from cbrkit.cases.types.base import Value
from cbrkit.core import Ints, Lock
from cbrkit.core.arrays import ensure_capacity

ENCODING_BATCH_SIZE = 1024  # values
MAX_EXTRA_SPELLINGS = 2**17  # in addition to one for each stored item


class RaggedArray(NamedTuple):
    """Integer rows of varying length. Row i is `numbers[starts[i]:starts[i + 1]]`."""

    starts: Ints
    numbers: Ints

    def take_rows(self, rows: Ints) -> RaggedArray:
        source_starts = self.starts[rows]
        lengths = self.starts[rows + 1] - source_starts
        starts = np.zeros(len(rows) + 1, np.int64)
        np.cumsum(lengths, out=starts[1:])
        source_indices = np.arange(starts[-1]) + np.repeat(source_starts - starts[:-1], lengths)
        return RaggedArray(starts, self.numbers[source_indices])

    def concatenate_with(self, other: RaggedArray) -> RaggedArray:
        starts = np.concatenate([self.starts, other.starts[1:] + self.starts[-1]])
        return RaggedArray(starts, np.concatenate([self.numbers, other.numbers], dtype=np.int64))

    def sort_rows(self, *, unique: bool = False) -> RaggedArray:
        """Sort each row. If `unique` is true, also remove the duplicates within each row."""
        starts = self.starts
        # One sort suffices: a key has the row in its high 32 bits, and the offset number in its low 32 bits.
        row_offsets = (np.arange(len(starts) - 1) << 32) + 2**31
        keys = np.sort(np.repeat(row_offsets, np.diff(starts)) + self.numbers)
        if unique and (is_duplicate := keys[1:] == keys[:-1]).any():
            is_first = np.append(True, ~is_duplicate)
            keys = keys[is_first]
            starts = np.append(0, np.cumsum(is_first)).take(starts)
        return RaggedArray(starts, (keys & 0xFFFFFFFF) - 2**31)


class QueryItemLists(NamedTuple):
    """The item codes of query values. An item that no stored value has gets a negative code."""

    item_lists: RaggedArray
    unseen_items: list[Value]
    """The items with negative codes: that of `code` is `unseen_items[~code]`."""
    known_item_count: int
    """The size of the item vocabulary when the queries were encoded."""


class ItemVocabulary:
    """The distinct items of an attribute's stored values, each with a code.

    Args:
        key: Returns an item's key; items with equal keys share a code. If None, an item is its own key.
        split: Returns a value's items. If None, a value is the collection of its items.
    """

    def __init__(
        self, key: Callable[[Value], Hashable] | None, split: Callable[[Value], Collection[Value]] | None = None
    ) -> None:
        self.key = key
        self.split = split
        self.items: list[Value] = []
        """The items by code, each in its first spelling."""
        self._codes_by_key: dict[Hashable, int] = {}
        # One cache for each class of input, because 1, 1.0 and True are the same dict key.
        self._spelling_caches: dict[type, dict[object, int]] = {str: {}, int: {}}
        self._stored_items = RaggedArray(np.zeros(1, np.int64), np.empty(0, np.int32))
        self._stored_value_count = 0
        self._salts = np.empty((0, 2), np.uint64)
        self._lock = Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return ItemVocabulary, (self.key, self.split)  # another process has other stored values

    def get_stored_items(self, values: Sequence[Value]) -> RaggedArray:
        """Return the sorted item codes of each stored value, encoding the `values` added since the last call."""
        with self._lock:
            while len(values) > (start := self._stored_value_count):
                self._append_values(values[start : start + ENCODING_BATCH_SIZE])
            return self._stored_items

    def _append_values(self, values: Sequence[Value]) -> None:
        offsets, items = self.flatten_values(values)
        # A verbatim set may contain several spellings of one item. The repeats of a sequence count.
        item_codes = RaggedArray(offsets, self._encode_items(items, self._add_item))
        new_starts, new_codes = item_codes.sort_rows(unique=isinstance(values[0], frozenset))
        old_count = self._stored_value_count
        new_count = old_count + len(values)
        start = self._stored_items.starts[old_count]
        stop = start + len(new_codes)

        starts = ensure_capacity(self._stored_items.starts, new_count + 1)
        codes = ensure_capacity(self._stored_items.numbers, stop)
        starts[old_count + 1 : new_count + 1] = start + new_starts[1:]
        codes[start:stop] = new_codes
        self._stored_items = RaggedArray(starts, codes)
        self._stored_value_count = new_count

    def flatten_values(self, values: Sequence[Value]) -> tuple[Ints, list[Value]]:
        """Return the start offset of each value's items, and the concatenated items."""
        if self.split:
            values = list(map(self.split, values))
        starts = np.zeros(len(values) + 1, np.int64)
        np.cumsum(np.fromiter(map(len, values), np.int64, len(values)), out=starts[1:])
        return starts, list(chain.from_iterable(values))

    def encode_query_items(
        self, starts: Ints, items: list[Value], parse_item: Callable[[Value], Value] | None = None
    ) -> QueryItemLists:
        """Encode flattened values without adding to the vocabulary. Pass `parse_item` if `items` are unparsed."""
        unseen_items: list[Value] = []
        codes_by_key: dict[Hashable, int] = {}

        def encode_item(item: Value) -> int:
            if parse_item:
                item = parse_item(item)
            key = self.key(item) if self.key else item
            if key not in codes_by_key:
                codes_by_key[key] = self._codes_by_key.get(key, ~len(unseen_items))
                if codes_by_key[key] < 0:
                    unseen_items.append(item)
            return codes_by_key[key]

        known_count = len(self.items)
        return QueryItemLists(RaggedArray(starts, self._encode_items(items, encode_item)), unseen_items, known_count)

    def _add_item(self, item: Value) -> int:
        key = self.key(item) if self.key else item
        if key not in self._codes_by_key:
            self.items.append(item)
            self._codes_by_key[key] = len(self._codes_by_key)
        return self._codes_by_key[key]

    def _encode_items(self, items: list[Value], encode_item: Callable[[Value], int]) -> Ints:
        """Return the code of each item, calling `encode_item` only for those not in a spelling cache."""
        item_type = type(items[0]) if items else str
        spellings = self._spelling_caches.get(item_type)
        if spellings is None or (item_type is int and set(map(type, items)) != {int}):
            return np.fromiter(map(encode_item, items), np.int64, len(items))
        try:
            codes = np.fromiter(map(spellings.get, items, repeat(-1)), np.int64, len(items))
        except TypeError:  # an unhashable item
            codes = np.full(len(items), -1)
        for index in np.flatnonzero(codes < 0).tolist():
            item = items[index]
            is_cacheable = type(item) is item_type
            code = spellings[item] if is_cacheable and item in spellings else encode_item(item)
            codes[index] = code
            if is_cacheable and code >= 0 and len(spellings) < len(self.items) + MAX_EXTRA_SPELLINGS:
                spellings[item] = code
        return codes

    def compute_fingerprints(self, item_lists: RaggedArray) -> Ints:
        """Return each row's sum of its items' random 128-bit salts. All unseen items share one salt."""
        with self._lock:
            if len(self._salts) <= len(self.items):
                new_salts = np.random.default_rng().integers(0, 2**64, (len(self.items) + 1, 2), np.uint64)
                self._salts = np.concatenate([self._salts, new_salts])
        prefix_sums = np.zeros((len(item_lists.numbers) + 1, 2), np.uint64)
        np.cumsum(self._salts.take(np.maximum(item_lists.numbers + 1, 0), axis=0), axis=0, out=prefix_sums[1:])
        return np.diff(prefix_sums.take(item_lists.starts, axis=0), axis=0)
