"""Searches one shard with the ranges, spellings and fitted measures of the whole case base."""

import copy
import pickle
from dataclasses import dataclass, replace

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.cluster.merge import ShardCandidates, search_entries
from cbrkit.cluster.serialization import SerializedFilter, SerializedTable, serialize_cases
from cbrkit.core import Floats, Ints, Lock
from cbrkit.core.cache import BoundedCache
from cbrkit.retrieve import Form, Request, Search
from cbrkit.similarity import Comparer, Metric, Similarity

MAX_CACHED_SEARCHES = 3  # of earlier revisions, for the calls that are still running


@dataclass(frozen=True)
class FittedSimilarity:
    """A similarity model with its measures fitted to one revision. A back end passes it on without reading it."""

    model_id: str
    fit_id: str
    similarity: Similarity
    shared_comparers: dict[int, Comparer]
    pickled_comparers: bytes
    """The comparers that cache data for one vocabulary, of which each shard needs a copy."""
    spellings: dict[int, list[object]]
    """By slot, the first spelling of each value that has several."""


@dataclass(frozen=True)
class ShardRequest:
    """The queries and options of one search, which every shard receives."""

    queries: SerializedTable
    request: Request
    where: SerializedFilter | None
    form: Form
    left_out: Ints
    """For each query, the sequence number of a case to exclude, or one that no case has."""
    spans: Floats
    solutions_only: bool
    """Whether the caller reads only the cases' solutions."""

    @property
    def query_count(self) -> int:
        """The number of queries."""
        return len(self.left_out)

    @property
    def required_count(self) -> int:
        """The number of nearest cases that each query needs."""
        return self.request.k + self.request.look_ahead


class ShardSearcher:
    """The searches of one shard. The search on each revision takes over the index of the one before."""

    def __init__(self, first_sequence_number: int | None) -> None:
        """`first_sequence_number` is None for the cases that the client holds."""
        self._first_sequence_number = first_sequence_number
        self._lock = Lock()
        self._searches_by_model: dict[str, BoundedCache[tuple[str, int, bytes], tuple[CaseBase, Search]]] = {}

    def find_candidates(self, cases: CaseBase, fitted: FittedSimilarity, request: ShardRequest) -> ShardCandidates:
        queries, local_request = cases.table.blank(0), request.request
        queries.cells = request.queries.encode_cells(queries)
        if request.where:
            where = request.where.bind_to_shard(cases, self._first_sequence_number or 0)
            local_request = local_request._replace(where=where)
        search = self._get_search(cases, fitted, request.spans)
        entries = search_entries(search, queries, local_request, request.form, self._find_rows(cases, request.left_out))
        used_rows, rows = np.unique(entries.rows, return_inverse=True)
        used_cases = serialize_cases(
            cases, used_rows, self._first_sequence_number, solutions_only=request.solutions_only
        )
        return ShardCandidates(entries._replace(rows=rows), used_cases)

    def _find_rows(self, cases: CaseBase, sequence_numbers: Ints) -> Ints:
        """Return the row of each sequence number, or -1 if it is not in this shard."""
        rows = np.full(len(sequence_numbers), -1)
        local_numbers = sequence_numbers - (self._first_sequence_number or 0)
        is_in_range = (local_numbers >= 0) & (local_numbers < cases.ids.file_case_count)
        for index in np.flatnonzero(is_in_range | (self._first_sequence_number is None)):
            if (row := cases.find_row(int(local_numbers[index]))) is not None:
                rows[index] = row
        return rows

    def _get_search(self, cases: CaseBase, fitted: FittedSimilarity, spans: Floats) -> Search:
        key = fitted.fit_id, id(cases), spans.tobytes()
        with self._lock:
            searches = self._searches_by_model.setdefault(fitted.model_id, BoundedCache(MAX_CACHED_SEARCHES))
            if key not in searches:
                latest = next(reversed(searches.values()))[1] if searches else None
                searches.put(key, (cases, _create_search(cases, fitted, spans, latest)))  # `cases` keeps its id valid
            return searches[key][1]


def _create_search(cases: CaseBase, fitted: FittedSimilarity, spans: Floats, latest: Search | None) -> Search:
    cases = copy.copy(cases)
    # Much is cached by the identity of the spans.
    cases.spans = latest.cases.spans if latest and latest.cases.spans.tobytes() == spans.tobytes() else spans
    if latest:
        search = latest.with_cases(cases)
    else:
        _apply_spellings(cases, fitted.spellings)
        search = Search(Metric(replace(fitted.similarity, schema=cases.schema), cases))
    search.metric.comparers.update(fitted.shared_comparers | pickle.loads(fitted.pickled_comparers))
    return search


def _apply_spellings(cases: CaseBase, spellings: dict[int, list[object]]) -> None:
    for slot, values in spellings.items():
        vocabulary = cases.table.vocabularies[slot]
        for value in values:
            if (code := vocabulary.find_code(value)) is not None:
                vocabulary.values[code] = value
