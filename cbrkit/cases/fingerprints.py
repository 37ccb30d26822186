"""A compiled hash table that looks up the codes of many values by their 128-bit fingerprints."""

from typing import NamedTuple

import numpy as np

from cbrkit.core import Floats, Ints
from cbrkit.core.jit import compile_inline, compile_kernel

_HASH_MULTIPLIER = np.uint64(0x9E3779B97F4A7C15)


class FingerprintTable(NamedTuple):
    """An immutable hash table with linear probing."""

    fingerprints: Ints = np.empty((0, 2), np.uint64)
    """The fingerprint of each code."""
    buckets: Ints = np.full(1, -1, np.int32)
    """A code, or -1 if the bucket is empty. The load factor is at most one half."""

    def with_fingerprints(self, new_fingerprints: Floats) -> FingerprintTable:
        """Return a table that also has `new_fingerprints`, under the next codes."""
        fingerprints = np.concatenate([self.fingerprints, new_fingerprints.view(np.uint64)])
        if 2 * len(fingerprints) < len(self.buckets):
            buckets = self.buckets.copy()
            first_code = len(self.fingerprints)
        else:
            buckets = np.full(1 << (3 * len(fingerprints)).bit_length(), -1, np.int32)
            first_code = 0
        _insert_codes(fingerprints, first_code, buckets)
        return FingerprintTable(fingerprints, buckets)

    def find_codes(self, queries: Floats) -> Ints:
        """Return the code of each fingerprint in `queries`, or -1 if it has none."""
        codes = np.empty(len(queries), np.int64)
        _look_up_codes(self.fingerprints, self.buckets, queries.view(np.uint64), codes)
        return codes


@compile_inline
def _compute_bucket(fingerprints: Ints, index: int, buckets: Ints) -> np.int64:
    first_word = fingerprints[index, 0]
    mixed = (first_word ^ first_word >> np.uint64(32)) * _HASH_MULTIPLIER + fingerprints[index, 1]
    return np.int64((mixed ^ mixed >> np.uint64(32)) * _HASH_MULTIPLIER >> np.uint64(32)) & (len(buckets) - 1)


@compile_kernel
def _insert_codes(fingerprints: Ints, first_code: int, buckets: Ints) -> None:
    for code in range(first_code, len(fingerprints)):
        bucket = _compute_bucket(fingerprints, code, buckets)
        while buckets[bucket] >= 0:
            bucket = (bucket + 1) & (len(buckets) - 1)
        buckets[bucket] = code


@compile_kernel
def _look_up_codes(fingerprints: Ints, buckets: Ints, queries: Ints, codes: Ints) -> None:
    for index in range(len(queries)):  # a separate loop, so that the cache misses overlap
        codes[index] = buckets[_compute_bucket(queries, index, buckets)]
    for index in range(len(queries)):
        bucket = _compute_bucket(queries, index, buckets)
        code = codes[index]
        while code >= 0 and (fingerprints[code, 0] != queries[index, 0] or fingerprints[code, 1] != queries[index, 1]):
            bucket = (bucket + 1) & (len(buckets) - 1)
            code = buckets[bucket]
            codes[index] = code
