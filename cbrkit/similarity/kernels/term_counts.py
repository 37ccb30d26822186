"""Sparse term counts of the stored values, and their dot products with a query."""

from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any

import numpy as np

from cbrkit.core import Floats, Lock
from cbrkit.similarity.kernels.cache import StoredValues

type Tokenizer = Callable[[str], Iterable[Hashable]]
type SparseArray = Any
"""A `scipy.sparse` array. SciPy is imported lazily and has no type information."""


class TermCountMatrix:
    """The term counts of the stored values, as a sparse matrix that grows with them."""

    def __init__(self, tokenize: Tokenizer, column_by_term: Mapping[Hashable, int] | None = None) -> None:
        self.tokenize = tokenize
        self.column_by_term: dict[Hashable, int] = dict(column_by_term or {})
        self._counts: SparseArray = None
        self._lock = Lock()

    def __reduce__(self) -> tuple[object, ...]:
        return TermCountMatrix, (self.tokenize, self.column_by_term)  # another process has other stored values

    def get_counts(self, stored_values: StoredValues) -> SparseArray:
        """Return a (stored values, terms) CSR array. It is the same object until values are appended."""
        from scipy import sparse

        with self._lock:
            if self._counts is None:
                self._counts = self._count_terms(stored_values[:])
            elif len(stored_values) > (row_count := self._counts.shape[0]):
                new_counts = self._count_terms(stored_values[row_count:])
                widened_counts = sparse.csr_array(
                    (self._counts.data, self._counts.indices, self._counts.indptr),
                    shape=(row_count, new_counts.shape[1]),
                )
                self._counts = sparse.vstack([widened_counts, new_counts], format="csr")
            if self._counts.shape[0] == len(stored_values):
                return self._counts
            return self._counts[: len(stored_values)]

    def _count_terms(self, values: StoredValues) -> SparseArray:
        from scipy import sparse

        column_by_term = self.column_by_term
        columns: list[int] = []
        offsets = [0]
        for value in values:
            columns += [column_by_term.setdefault(term, len(column_by_term)) for term in self.tokenize(value)]
            offsets.append(len(columns))
        counts = sparse.csr_array(
            (np.ones(len(columns)), np.array(columns, np.int32), np.array(offsets, np.int32)),
            shape=(len(values), len(column_by_term)),
        )
        counts.sum_duplicates()
        return counts

    def add_dot_products(self, postings: SparseArray, query_weights: Mapping[Hashable, float], scores: Floats) -> None:
        """Add to `scores` the dot product of `query_weights` with each row of the CSC array `postings`."""
        term_count = postings.shape[1]
        for term, weight in query_weights.items():
            column = self.column_by_term.get(term, term_count)
            if column < term_count:
                entries = slice(postings.indptr[column], postings.indptr[column + 1])
                np.add.at(scores, postings.indices[entries], postings.data[entries] * weight)


class CachedTransform:
    """A function of the term counts that is recomputed only after values are appended."""

    def __init__(self, term_counts: TermCountMatrix, transform: Callable[[SparseArray], SparseArray]) -> None:
        self._term_counts = term_counts
        self._transform = transform
        self._entry: tuple[SparseArray, SparseArray] = (None, None)  # one attribute, so that updates are atomic

    def __reduce__(self) -> tuple[object, ...]:
        return CachedTransform, (self._term_counts, self._transform)

    def __call__(self, stored_values: StoredValues) -> SparseArray:
        counts = self._term_counts.get_counts(stored_values)
        cached_counts, result = self._entry
        if cached_counts is not counts:
            result = self._transform(counts)
            self._entry = (counts, result)
        return result
