"""Measures on the words of a text, weighted by their inverse document frequency (idf) in the live cases."""

import math
import re
import unicodedata
from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from functools import cache, partial
from typing import ClassVar

import numpy as np
from pydantic import Field, field_validator

from cbrkit.cases import Attribute, CaseBase
from cbrkit.core import Floats, Objects
from cbrkit.similarity.comparers import Comparer, Pairwise
from cbrkit.similarity.kernels.cache import StoredValues, get_or_create_cached
from cbrkit.similarity.kernels.term_counts import CachedTransform, SparseArray, TermCountMatrix
from cbrkit.similarity.measure import ColumnMeasure
from cbrkit.similarity.measures.strings import Normalizer, StringMeasure

type DocumentSum = Callable[[Floats], Floats | float]
"""Maps a value per term to the sum over that term's document."""

_ASCII_WORD_PATTERN = re.compile(r"[A-Za-z0-9]+")
_UNSPACED_SCRIPTS = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff"  # Thai, Lao, kana and Han


@cache
def _compile_word_pattern() -> re.Pattern[str]:
    # `\w` lacks the combining marks, which are the vowels of Hindi and many other scripts.
    marks = "".join(
        character for character in map(chr, range(0x300, 0x3000)) if unicodedata.category(character)[0] == "M"
    )
    return re.compile(f"[{_UNSPACED_SCRIPTS}]|(?:[^\\W_{_UNSPACED_SCRIPTS}]|[{marks}])+")


def split_words(text: str) -> list[str]:
    """Return the runs of letters and digits; in scripts without spaces, each character. Without any, the text.

    >>> split_words("won't start (E-42)"), split_words("东京 café"), split_words("?!")
    (['won', 't', 'start', 'E', '42'], ['东', '京', 'café'], ['?!'])
    """
    return (_ASCII_WORD_PATTERN if text.isascii() else _compile_word_pattern()).findall(text) or [text]


def _extract_terms(normalize: Normalizer, stop_words: frozenset[str], text: str) -> list[str]:
    """Return the words of `text` without the stop words, unless it has no others."""
    words = split_words(normalize(text))
    if not stop_words:
        return words
    return [word for word in words if word not in stop_words] or words


class CorpusStatistics:
    """The term statistics of the live cases."""

    def __init__(self, term_counts: TermCountMatrix, stored_values: Sequence[str], cells: Floats) -> None:
        counts = term_counts.get_counts(stored_values)
        case_counts = np.bincount(cells[~np.isnan(cells)].astype(np.intp), minlength=counts.shape[0])
        self.term_counts = term_counts
        self.document_count = int(case_counts.sum())
        self.mean_length = float((case_counts @ counts).sum() / self.document_count) if self.document_count else 1.0
        frequencies = np.bincount(counts.indices, case_counts.repeat(np.diff(counts.indptr)), counts.shape[1])
        self.document_frequencies = np.append(frequencies, 0.0)
        """The number of live cases with each term, by column. The last element is for unknown terms."""

    def get_column(self, term: Hashable) -> int:
        unknown_column = len(self.document_frequencies) - 1
        return min(self.term_counts.column_by_term.get(term, unknown_column), unknown_column)


class WordMeasure(StringMeasure, ColumnMeasure):
    """s = Σ over the query's words of idf · their weight in the case, over the score of the query's own text."""

    ignore: tuple[str, ...] = Field((), description="Words that do not count, unless a text has no others.")

    @field_validator("ignore", mode="before")
    @classmethod
    def _split_string(cls, value: object) -> object:
        return split_words(value) if isinstance(value, str) else value

    def compute_idf(self, document_frequencies: Floats, document_count: int) -> Floats:
        raise NotImplementedError

    def compute_term_weights(
        self, counts: Floats, idf: Floats, sum_per_document: DocumentSum, corpus: CorpusStatistics
    ) -> Floats:
        """Return the weight of each term of some documents."""
        raise NotImplementedError

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        normalize = self.get_normalizer(attribute)
        tokenize = partial(_extract_terms, normalize, frozenset(map(normalize, self.ignore)))
        term_counts = get_or_create_cached(
            attribute, cases, (TermCountMatrix, self.ignore), lambda: TermCountMatrix(tokenize)
        )
        column = cases.column(attribute)
        corpus = CorpusStatistics(term_counts, column.table.vocabularies[attribute.slot].values, column.cells)
        idf_by_column = self.compute_idf(corpus.document_frequencies, corpus.document_count)

        def weigh_terms(text: str, *, is_query: bool) -> dict[Hashable, float]:
            count_by_term = Counter(tokenize(text))
            counts = np.array(list(count_by_term.values()), float)
            idf = idf_by_column[list(map(corpus.get_column, count_by_term))]
            weights = self.compute_term_weights(counts, idf, np.sum, corpus)
            if is_query:  # normalised so that the query's text scores 1
                weights = counts * idf / ((counts * idf) @ weights)
            return dict(zip(count_by_term, weights.tolist(), strict=True))

        def build_postings(counts: SparseArray) -> SparseArray:
            documents = np.arange(counts.shape[0]).repeat(np.diff(counts.indptr))
            idf = idf_by_column.take(counts.indices, mode="clip")
            weights = self.compute_term_weights(
                counts.data, idf, lambda values: np.bincount(documents, values)[documents], corpus
            )
            return type(counts)((weights, counts.indices, counts.indptr), shape=counts.shape).tocsc()

        get_postings = CachedTransform(term_counts, build_postings)

        def score_pair(query: str, case: str) -> float:
            query_weights = weigh_terms(query, is_query=True)
            case_weights = weigh_terms(case, is_query=False)
            return min(math.fsum(weight * case_weights.get(term, 0) for term, weight in query_weights.items()), 1.0)

        def compute_table(queries: Objects, stored_values: StoredValues) -> Floats:
            postings = get_postings(stored_values)
            table = np.zeros((len(queries), len(stored_values)))
            for row, query in zip(table, queries, strict=True):
                term_counts.add_dot_products(postings, weigh_terms(query, is_query=True), row)
            return np.minimum(table, 1, out=table)

        return Pairwise(score_pair, table=compute_table)


class TfIdf(WordMeasure):
    """The cosine of the texts' vectors of count · idf, where idf = 1 + ln((1 + N) / (1 + n)).

    N live cases have a text, and n of them have the word.
    """

    name: ClassVar[str] = "tfidf"

    def compute_idf(self, document_frequencies: Floats, document_count: int) -> Floats:
        return np.asarray(1 + np.log((1 + document_count) / (1 + document_frequencies)))

    def compute_term_weights(
        self, counts: Floats, idf: Floats, sum_per_document: DocumentSum, corpus: CorpusStatistics
    ) -> Floats:
        weights = counts * idf
        return np.asarray(weights / np.sqrt(sum_per_document(weights * weights)))


class Bm25(WordMeasure):
    """s = the case's BM25 score / that of the query's own text, at most 1. So the same text scores 1.

    A score is Σ idf · f / (f + k1·(1 - b + b·length / mean length)) over the query's words, where f is a word's count
    in the case, and idf = ln(1 + (N - n + 0.5) / (n + 0.5)).
    """

    name: ClassVar[str] = "bm25"

    k1: float = Field(1.2, ge=0, le=1e6, description="How much a repeated word adds; at 0, nothing.")
    b: float = Field(0.75, ge=0, le=1, description="How much a long text is penalised.")

    def compute_idf(self, document_frequencies: Floats, document_count: int) -> Floats:
        return np.asarray(np.log1p((document_count - document_frequencies + 0.5) / (document_frequencies + 0.5)))

    def compute_term_weights(
        self, counts: Floats, idf: Floats, sum_per_document: DocumentSum, corpus: CorpusStatistics
    ) -> Floats:
        return np.asarray(
            counts / (counts + self.k1 * (1 - self.b + self.b * sum_per_document(counts) / corpus.mean_length))
        )
