"""Solves a table of queries: with the plugins' vectorised methods where possible, else one query at a time."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np

from cbrkit.cases import Query, Table
from cbrkit.cases.blanks import get_solved_mask
from cbrkit.core import Bools, Floats, Ints, Lock, reach
from cbrkit.cycle.cycle import Cycle, call_plugin
from cbrkit.cycle.rejections import REJECTED_TOPIC, find_rows_with_rejections, get_rejected_solutions
from cbrkit.cycle.result import CycleResult
from cbrkit.retrieve import Candidates, Form, Request
from cbrkit.reuse import Proposal
from cbrkit.revise import Reviser, apply_revisers_batch
from cbrkit.revise.cells import round_cells

MAX_CACHED_POINTS = 2**19  # scored points that stay in memory, so that a row's result needs no second search
PREFETCH_BATCH_SIZE = 2048  # queries searched at once when their points are not cached
MAX_SEQUENTIAL_STRIDE = 32  # a larger jump between accessed rows counts as random access
MAX_STORED_SUPPORT_PER_K = 4


@dataclass(frozen=True)
class BatchResult:
    """The outcome for a table of queries. Solutions are columns; a row's `CycleResult` is built on demand."""

    cycle: Cycle
    """The cycle whose cases the results refer to."""
    table: Table
    """The queries with their solutions."""
    errors: Mapping[int, str]
    """The error message of each invalid query, by row index."""
    get_result: Callable[[int], CycleResult]
    request: Request
    nearest_distances: Floats
    """The distance of each query's nearest voter, which is infinite if it has none."""
    iter_candidates: Callable[[], Iterator[tuple[Ints, Candidates]]]
    """Yields the rows and the candidates of each chunk. It omits `errors` and `rows_with_rejections`."""
    rows_with_rejections: Sequence[int]

    @property
    def answered(self) -> Bools:
        """The mask of the rows that have a solution."""
        return get_answered_mask(self.table)

    def __iter__(self) -> Iterator[CycleResult]:
        return map(self.get_result, range(len(self.table)))


def get_answered_mask(table: Table) -> Bools:
    """Return the mask of the rows of `table` that have a solution."""
    return get_solved_mask(table)


def solve_batch(
    cycle: Cycle,
    queries: Table,
    request: Request,
    left_out: Ints | None = None,
    errors: Mapping[int, str] | None = None,
) -> BatchResult:
    """Return the equivalent of `cycle.solve` for each row of `queries`.

    `left_out` has a case row to exclude for each query. Rejections are then ignored, because they would leak that
    case's solution. The rows in `errors` are skipped.
    """
    cycle, left_out = cycle.create_batch_cycle(left_out)
    solver = BatchSolver(cycle, queries, request, left_out, errors or {})
    with cycle.stream_chunks(request):
        return solver.solve_all()


class BatchSolver:
    """The state of one batch: the solved table, and what is needed to build a row's result later."""

    def __init__(
        self, cycle: Cycle, queries: Table, request: Request, left_out: Ints | None, errors: Mapping[int, str]
    ) -> None:
        self.cycle = cycle
        self.request = request
        self.left_out = left_out
        self.metric = cycle.search.metric_for(request)
        self._valid_rows, self.errors = cycle.search.select_valid_queries(queries, request, errors)
        self.solved = Table(queries.schema, queries.cells.copy(), queries.vocabularies, list(queries.unseen_values))
        """The queries, with their solutions filled in as they are computed."""
        self._blank_slots = np.arange(len(queries.schema.problem), len(queries.schema.attributes))
        """The solution, and the info that the filter does not read."""
        if request.where:
            filter_slots = [attribute.slot for attribute in request.where.query_attributes if attribute.role == "info"]
            self._blank_slots = np.setdiff1d(self._blank_slots, filter_slots)
        self.solved.cells[:, self._blank_slots] = np.nan
        self._nearest_distances = np.full(len(queries), np.inf)
        self._results_with_rejections: dict[int, CycleResult] = {}
        if left_out is None and cycle.cases.notes.has(REJECTED_TOPIC):
            self._solve_rows_with_rejections()
        self._proposals: dict[int, tuple[Proposal, bool, Proposal | None]] = {}
        """Row -> (proposal, is_aggregated, vote). A per-query plugin may be slow or random, so it runs once."""
        self._cached_chunks: list[tuple[Ints, Candidates]] = []
        self._cache_capacity = MAX_CACHED_POINTS
        self._cache_index = np.full((2, len(queries)), -1, np.int32)
        """For each query, the index of its cached chunk and its index in that chunk."""
        self._last_accessed_row = -1
        self._lock = Lock()

    def solve_all(self) -> BatchResult:
        """Solve every valid row."""
        for rows, candidates in self.iter_solved_chunks():
            if self.cycle.caches_candidates:
                self._cache_chunk(rows, candidates)
        return BatchResult(
            self.cycle,
            self.solved,
            self.errors,
            self._get_result,
            self.request,
            self._nearest_distances,
            self._iter_candidates,
            list(self._results_with_rejections),
        )

    def iter_solved_chunks(self) -> Iterator[tuple[Ints, Candidates]]:
        """Fill in the solutions, and yield the rows and the candidates of each finished chunk."""
        for rows, candidates in self._retrieve_rows(self._valid_rows):
            for part in candidates.parts(self.request.form):
                part_rows = rows if part is candidates else self._valid_rows[part.positions]
                is_solved = self._solve_vectorised(part_rows, part)
                for index in np.flatnonzero(~is_solved).tolist():
                    self._solve_row(int(part_rows[index]), part.part(index, index + 1))
            yield rows, candidates

    def _iter_candidates(self) -> Iterator[tuple[Ints, Candidates]]:
        """Yield the cached chunks, and search again for the other rows."""
        with self._lock:
            chunks, uncached_rows = (
                list(self._cached_chunks),
                self._valid_rows[self._cache_index[0, self._valid_rows] < 0],
            )
        yield from ((rows, candidates.without_neighbours()) for rows, candidates in chunks)
        if len(uncached_rows):
            yield from self._retrieve_rows(uncached_rows)

    def _retrieve_rows(self, rows: Ints) -> Iterator[tuple[Ints, Candidates]]:
        queries = self.solved if len(rows) == len(self.solved) else self.solved.take(rows)
        left_out = None if self.left_out is None else self.left_out[rows]
        for candidates in self.cycle.retrieve(queries, self.request, left_out):
            yield rows[candidates.positions], candidates

    def _solve_vectorised(self, rows: Ints, candidates: Candidates) -> Bools:
        """Fill in solutions with `reuse_many` and `revise_many`, and return the mask of the rows that are final."""
        phases, form = self.cycle.phases, self.request.form
        reuser = phases.reuser
        neighbours = candidates.settled(form)
        is_solved = np.diff(neighbours.starts) > 0
        nearest_distances = neighbours.distances[neighbours.starts[:-1][is_solved]]
        self._nearest_distances[rows[is_solved]] = nearest_distances
        is_solved[is_solved] = reach(nearest_distances) < 1
        reuse_many = getattr(self.cycle.get_bound_plugin(reuser), "reuse_many", None) if is_solved.any() else None
        if reuse_many is None:
            return np.zeros_like(is_solved)
        candidates, rows = candidates.only(is_solved), rows[is_solved]
        neighbours = candidates.settled(form)
        neighbours.metric = self.metric
        queries = self.solved.take(rows)
        confidence = None
        if phases.needs_confidence:
            if not hasattr(self.cycle.get_bound_plugin(reuser), "iter_votes"):  # the reuser would run twice per query
                return np.zeros_like(is_solved)
            confidence = phases.get_calibrator().assess_candidates(self.cycle, queries, self.request, candidates)
        if reuser.needs_confidence:
            solution_cells = call_plugin(reuser, reuser.decide_many, queries, neighbours, confidence)
        else:
            solution_cells = call_plugin(reuser, reuse_many, queries, neighbours)
        if solution_cells is None:
            return np.zeros_like(is_solved)
        first_slot = len(queries.schema.problem)
        slots = slice(first_slot, first_slot + solution_cells.shape[1])
        queries.cells[:, slots] = solution_cells
        is_final = np.ones(len(queries), bool)
        for reviser in phases.revisers:
            if reviser.needs_confidence:
                is_final &= call_plugin(reviser, reviser.accept_many, queries, confidence)
        is_final &= apply_revisers_batch(phases.revisers, self._revise_vectorised, queries)
        if confidence and len(phases.revisers) > 1:  # the confidence in a repaired solution was not checked
            for attribute, cells in zip(queries.schema.solution, solution_cells.T, strict=True):
                is_final &= queries.cells[:, attribute.slot] == round_cells(attribute, cells)
        is_solved[is_solved] = is_final
        self.solved.cells[rows, slots] = queries.cells[:, slots]
        return is_solved

    def _revise_vectorised(self, reviser: Reviser, proposals: Table) -> Bools | None:
        revise_many = getattr(self.cycle.get_bound_plugin(reviser), "revise_many", None)
        return None if revise_many is None else call_plugin(reviser, revise_many, proposals)

    def _solve_row(self, row: int, candidates: Candidates) -> None:
        result = self.cycle.solve_from_candidates(self._build_query(row), self.request, candidates)
        proposal, vote = result.proposal, result.vote
        self._write_solution(row, proposal)
        is_large_tie = (
            proposal.support is not None and len(proposal.support) > MAX_STORED_SUPPORT_PER_K * self.request.k
        )
        if is_large_tie and self.cycle.phases.reuser.pools:  # such a reuser is deterministic, so it can recompute
            proposal, vote = replace(proposal, support=None, confidence=None), None
        self._proposals[row] = proposal, result.is_aggregated, vote

    def _solve_rows_with_rejections(self) -> None:
        cases = self.cycle.cases
        results_by_query: dict[bytes, CycleResult | None] = {}
        for row in np.intersect1d(self._valid_rows, find_rows_with_rejections(cases, self.solved)).tolist():
            query = self._build_query(row)
            key = query.table.cells.tobytes()
            if key not in results_by_query:
                has_rejections = bool(get_rejected_solutions(cases, query))
                results_by_query[key] = self.cycle.solve(query, self.request) if has_rejections else None
            if (result := results_by_query[key]) is not None:
                self._results_with_rejections[row] = result
                self._nearest_distances[row] = result.candidates.settled(self.request.form).distances.min(
                    initial=np.inf
                )
                self._write_solution(row, result.proposal)
        self._valid_rows = np.setdiff1d(self._valid_rows, np.fromiter(self._results_with_rejections, np.int64))

    def _write_solution(self, row: int, proposal: Proposal) -> None:
        solution = proposal.solution or {}
        for attribute in self.solved.schema.solution:
            self.solved.cells[row, attribute.slot] = self.solved.encode(attribute, solution.get(attribute.name))

    def _build_query(self, row: int) -> Query:
        solved = self.solved
        cells = solved.cells[row : row + 1].copy()
        cells[0, self._blank_slots] = np.nan
        return Query(Table(solved.schema, cells, solved.vocabularies, solved.unseen_values))

    def _get_result(self, row: int) -> CycleResult:
        cycle, query, request = self.cycle, self._build_query(row), self.request
        if row in self.errors:
            abstention = Proposal.abstain(self.errors[row])
            return CycleResult(query, request, self.metric, Candidates.none(cycle.cases, request), abstention)
        if row in self._results_with_rejections:
            return self._results_with_rejections[row]._replace(query=query)
        candidates = self._get_candidates(row)
        if row not in self._proposals:
            return cycle.solve_from_candidates(query, request, candidates)
        proposal, is_aggregated, vote = self._proposals[row]
        if proposal.support is None and (proposal.solution or proposal.votes) and cycle.phases.reuser.pools:
            voters = candidates.settled(Form.VOTERS)
            voters.metric = self.metric
            vote = cycle.reuse(query, voters)
            proposal = replace(proposal, support=vote.support)
        return CycleResult(query, request, self.metric, candidates, proposal, is_aggregated, vote)

    def _get_candidates(self, row: int) -> Candidates:
        """Return a row's candidates from the cache. On a miss during sequential access, prefetch the next rows."""
        with self._lock:
            is_sequential = 0 < row - self._last_accessed_row <= MAX_SEQUENTIAL_STRIDE
            self._last_accessed_row = row
            if self._cache_index[0, row] < 0 and is_sequential:
                self._prefetch_candidates(row)
            chunk_index, index = self._cache_index[:, row].tolist()
            if chunk_index >= 0:
                return self._cached_chunks[int(chunk_index)][1].part(index, index + 1)
        ((_, candidates),) = self._retrieve_rows(np.array([row]))
        return candidates

    def _prefetch_candidates(self, first_row: int) -> None:
        self._cached_chunks, self._cache_capacity = [], MAX_CACHED_POINTS
        self._cache_index[0] = -1
        start = self._valid_rows.searchsorted(first_row)
        for rows, candidates in self._retrieve_rows(self._valid_rows[start : start + PREFETCH_BATCH_SIZE]):
            if not self._cache_chunk(rows, candidates):
                break

    def _cache_chunk(self, rows: Ints, candidates: Candidates) -> bool:
        """Cache a chunk if it fits. The first always does, because the search bounds its size."""
        self._cache_capacity -= len(candidates.points)
        if self._cache_capacity < 0 and self._cached_chunks:
            return False
        self._cache_index[0, rows] = len(self._cached_chunks)
        self._cache_index[1, rows] = np.arange(len(rows))
        self._cached_chunks.append((rows, candidates.without_neighbours()))
        return True
