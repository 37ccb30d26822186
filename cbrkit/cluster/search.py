"""A search that sends the queries to every shard, and merges their candidates."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.cases.filters import list_filter_inputs
from cbrkit.cases.preferences import PreferenceTable
from cbrkit.cluster.cases import ClusterCases
from cbrkit.cluster.errors import ClusterError, raise_unsupported
from cbrkit.cluster.merge import ShardCandidates, concatenate_entries, merge_top_k
from cbrkit.cluster.protocols import SearchBackend
from cbrkit.cluster.serialization import SerializedFilter, SerializedTable
from cbrkit.cluster.shard_search import FittedSimilarity, ShardRequest, ShardSearcher
from cbrkit.core import Bools, Floats, Ints
from cbrkit.retrieve import Candidates, Form, Neighbours, Request, Search
from cbrkit.similarity import Metric

MAX_QUERIES_PER_CHUNK = 4096
MAX_RESULT_CELLS_PER_CHUNK = 2**20
NO_SEQUENCE_NUMBER = np.iinfo(np.int64).max // 2


@dataclass(frozen=True)
class SearchContext:
    """What the calls on one revision and one profile share."""

    backend: SearchBackend
    similarity: FittedSimilarity
    similarity_handle: object
    local_searcher: ShardSearcher
    """Searches the cases that the client holds."""


class AggregatedCandidates(Candidates):
    """Candidates of which some stand for many tied cases. Those cases are fetched when they are requested."""

    def __init__(
        self,
        candidates: Candidates,
        fetch_candidates: Callable[[Ints, Form], Candidates],
        release_rows: Callable[[], None],
    ) -> None:
        scored_points = candidates.starts, candidates.points, candidates.distances
        groups = candidates.duplicate_groups
        super().__init__(candidates.cases, candidates.request, candidates.positions, scored_points, groups)
        self._fetch_candidates = fetch_candidates
        self._release_rows = release_rows
        self._fetched_neighbours: dict[Form, Neighbours] = {}

    def _wrap_subset(self, subset: Candidates) -> Candidates:
        if subset is self or (subset.duplicate_groups.arrays[0][subset.points] == 1).all():
            return subset
        return AggregatedCandidates(subset, self._fetch_candidates, self._release_rows)

    def part(self, start: int, stop: int) -> Candidates:
        return self._wrap_subset(super().part(start, stop))

    def only(self, wanted: Bools) -> Candidates:
        return self._wrap_subset(super().only(wanted))

    def parts(self, form: Form) -> Iterator[Candidates]:
        for part in super().parts(form):
            if form == Form.VOTERS:
                self._release_rows()
                yield self._fetch_candidates(part.positions, form)
            else:
                yield part

    def distance_at(self, place: int) -> Floats:
        scored_points, request = (self.starts, self.points, self.distances), self.request._replace(k=place - 1)
        candidates = Candidates(self.cases, request, self.positions, scored_points, self.duplicate_groups)
        return candidates.settled(Form.POOLED).beyond

    def settled(self, form: Form) -> Neighbours:
        if form == Form.POOLED:
            return super().settled(form)
        if form not in self._fetched_neighbours:
            self._fetched_neighbours[form] = self._fetch_candidates(self.positions, form).settled(form)
        return self._fetched_neighbours[form]


class ClusterSearch(Search):
    cases: ClusterCases

    def __init__(self, metric: Metric, context: SearchContext) -> None:
        super().__init__(metric)
        self.context = context
        self.retained_row_count: int | None = None
        """If set, the caller is done with each chunk when it requests the next, and later rows are then dropped."""
        self.solutions_only = False
        """Whether the caller reads only the solutions of the retrieved cases."""

    def with_cases(self, cases: CaseBase) -> Search:
        raise_unsupported()

    def nearest(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        if type(queries) is PreferenceTable:
            raise ClusterError("a cluster takes one value per attribute; put a range or several values in `where`")
        if len(queries) and not self.metric_for(request).similarity.weigh(queries.cells[:MAX_QUERIES_PER_CHUNK]).any():
            raise self.create_empty_query_error()
        if left_out is None:
            return self._iter_chunks(queries, request, np.full(len(queries), NO_SEQUENCE_NUMBER))
        return self._iter_chunks(queries, request, self.cases.get_sequence_numbers(left_out))

    def _iter_chunks(self, queries: Table, request: Request, left_out: Ints) -> Iterator[Candidates]:
        """Keep the workers some chunks ahead of the caller."""
        form = Form.NEAREST if request.form == Form.NEAREST else Form.POOLED
        size = min(MAX_QUERIES_PER_CHUNK, MAX_RESULT_CELLS_PER_CHUNK // (request.k * queries.cells.shape[1]) + 1)
        starts = deque(range(0, len(queries), size))
        pending: deque[Callable[[], Candidates]] = deque()
        while starts or pending:
            while starts and len(pending) <= self.context.backend.max_pending_searches:
                start = starts.popleft()
                positions = np.arange(start, min(start + size, len(queries)))
                pending.append(self._submit_chunk(queries, request, left_out, positions, form))
            self._release_rows()
            yield pending.popleft()()
        self._release_rows()

    def _release_rows(self) -> None:
        if self.retained_row_count is not None:
            self.cases.truncate_rows(self.retained_row_count)

    def _submit_chunk(
        self, queries: Table, request: Request, left_out: Ints, positions: Ints, form: Form
    ) -> Callable[[], Candidates]:
        """Start the search for the queries at `positions`, and return a function that waits for it."""
        revision, context = self.cases.revision, self.context
        sent_attributes = (*queries.schema.problem, *list_filter_inputs(request.where))
        shard_request = ShardRequest(
            queries=SerializedTable.from_rows(queries, positions, sent_attributes),
            request=request._replace(where=None),
            where=SerializedFilter.from_filter(request.where, self.cases) if request.where else None,
            form=form,
            left_out=left_out[positions],
            spans=revision.spans,
            solutions_only=self.solutions_only,
        )
        wait_for_shards = context.backend.submit_search(context.similarity_handle, shard_request, revision.hidden)

        def fetch_candidates(positions: Ints, form: Form) -> Candidates:
            return self._submit_chunk(queries, request, left_out, positions, form)()

        def wait_for_candidates() -> Candidates:
            local = []
            if len(revision.local_cases):
                local.append(
                    context.local_searcher.find_candidates(revision.local_cases, context.similarity, shard_request)
                )
            parts = merge_top_k(shard_request.required_count, local, wait_for_shards())
            candidates = self._build_candidates(parts, request, positions)
            _encode_newly_seen_values(queries, positions)
            if (candidates.duplicate_groups.arrays[0] > 1).any():
                return AggregatedCandidates(candidates, fetch_candidates, self._release_rows)
            return candidates

        return wait_for_candidates

    def _build_candidates(self, parts: Sequence[ShardCandidates], request: Request, positions: Ints) -> Candidates:
        entries = concatenate_entries(
            [part.entries._replace(rows=self.cases.cache_rows(part.cases)[part.entries.rows]) for part in parts]
        )
        entries = entries.take_entries(np.argsort(entries.query_indices, kind="stable"))
        starts = np.searchsorted(entries.query_indices, np.arange(len(positions) + 1))
        numeric_slots = [attribute.slot for attribute in self.cases.schema.solution if attribute.numeric]
        sums = dict(zip(numeric_slots, entries.solution_sums.T, strict=True))
        return Candidates.of(
            self.cases, request, positions, starts, entries.rows, entries.distances, entries.case_counts, sums
        )


def _encode_newly_seen_values(queries: Table, rows: Ints) -> None:
    """A query value that the client had not seen may have arrived with the cases, and must then have their code."""
    if not queries.unseen_values:
        return
    for attribute in queries.schema.problem:
        if attribute.numeric:
            continue
        cells = queries.cells[:, attribute.slot]
        for row in rows[cells[rows] < 0].tolist():
            code = queries.vocabularies[attribute.slot].find_code(queries.decode(attribute, cells[row]))
            if code is not None:
                cells[row] = code
