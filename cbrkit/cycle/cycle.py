"""Retrieve, reuse and revise on one revision of the cases. This calls plugin interfaces, never a concrete plugin."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

from cbrkit.cases import CaseBase, Filter, Query, Table
from cbrkit.core import Error, Ints, Plugin, PluginError, QueryError, blame, quote, reach
from cbrkit.core.logs import log_fit
from cbrkit.cycle.calibrator import Calibrator
from cbrkit.cycle.rejections import (
    REJECTED_TOPIC,
    ExclusionFilter,
    get_rejected_solutions,
    get_supporting_rows,
)
from cbrkit.cycle.result import CycleResult
from cbrkit.retain import Policy
from cbrkit.retain.fingerprints import Solution, is_same_solution
from cbrkit.retrieve import Candidates, Form, Matches, Neighbours, Ranking, Request, Retriever, Search
from cbrkit.retrieve.case_neighbours import report_progress
from cbrkit.reuse import Proposal, Reuser
from cbrkit.revise import Reviser, apply_revisers

MAX_EXTRA_RETRIES = 20  # retrievals beyond one per rejection, while the vote keeps producing a rejected solution


@dataclass(frozen=True)
class Phases:
    """The plugin of each phase."""

    retriever: Retriever
    reuser: Reuser
    revisers: Sequence[Reviser]
    policy: Policy
    calibrator: Calibrator[Cycle, Any] | None = None
    """Required if `needs_confidence`."""

    @cached_property
    def needs_confidence(self) -> bool:
        """Whether the reuser or a reviser decides by calibrated confidence."""
        return any(plugin.needs_confidence for plugin in (self.reuser, *self.revisers))

    def get_calibrator(self) -> Calibrator[Cycle, Any]:
        """Return `calibrator`, or raise PluginError if there is none."""
        if self.calibrator is None:
            raise PluginError("a plugin needs calibrated confidence, and `Phases.calibrator` is None")
        return self.calibrator


def call_plugin[Result](plugin: Plugin, method: Callable[..., Result], *arguments: object) -> Result:
    """Call `method`, and name `plugin` in any exception that it raises."""
    try:
        return method(*arguments)
    except Exception as error:
        raise blame(plugin.label, error) from error


class Cycle:
    """The phases bound to one revision of the cases. `solve_batch` runs it on a table of queries."""

    caches_candidates = True
    """Whether a batch keeps its candidates, so that building a row's result needs no second search."""
    supports_refitting = True
    """Whether its cases can be split into folds, each with a cycle of its own."""

    def __init__(self, phases: Phases, search: Search, where: Filter | None = None) -> None:
        self.phases = phases
        self.search = search
        self.cases = search.cases
        if where is None and phases.retriever.where:
            where = Filter.read(phases.retriever.where, self.cases.table)
        self.where = where
        """The config's `retrieve.where`."""
        # Bound plugins by `id(plugin)`. Fitted ones last for one revision; the others are shared by all revisions.
        self._fitted_plugins: dict[int, Any] = {}
        self._unfitted_plugins: dict[int, Any] = {}

    def with_cases(self, cases: CaseBase) -> Cycle:
        """Return this cycle on another revision of the cases. Fitted plugins are bound again on first use."""
        successor = Cycle(self.phases, self.search.with_cases(cases), self.where)
        successor._unfitted_plugins = self._unfitted_plugins
        return successor

    def with_reuser(self, reuser: Reuser) -> Cycle:
        """Return this cycle with another reuser."""
        return Cycle(replace(self.phases, reuser=reuser), self.search, self.where)

    def get_bound_plugin(self, plugin: Reuser | Reviser) -> Any:
        """Return the cached result of `plugin.bind`."""
        key = id(plugin)
        cache = self._unfitted_plugins if key in self._unfitted_plugins or not plugin.fitted else self._fitted_plugins
        if key not in cache:
            with log_fit(plugin, plugin.fitted, self.cases):
                cache[key] = call_plugin(plugin, plugin.bind, self.cases)
        return cache[key]

    def unwrap(self) -> Cycle:
        """Return the cycle that does the work, if this one only intercepts its calls."""
        return self

    def create_batch_cycle(self, left_out: Ints | None) -> tuple[Cycle, Ints | None]:
        """Return the cycle that solves a batch, and `left_out` in its rows. A cluster uses a new one."""
        return self, left_out

    def stream_chunks(self, request: Request) -> AbstractContextManager[None]:
        """Within this context, each chunk from `retrieve` is dropped before the next. A cluster then frees its rows."""
        return nullcontext()

    def build_request(self, *, solving: bool) -> Request:
        """Return the config's retrieval request, for `solve` or for `retrieve`."""
        retriever, reuser = self.phases.retriever, self.phases.reuser
        if not solving:
            return Request(retriever.k, where=self.where, min_similarity=retriever.min_similarity)
        if not self.cases.schema.solution:
            raise QueryError("the config has no `solution`, so there is nothing to solve; use `retrieve`")
        if self.where:
            self.where.check_solvable()
        form = Form.POOLED if reuser.pools else Form.VOTERS
        return Request(retriever.k, form, None, self.where, retriever.min_similarity, reuser.looks_ahead)

    def retrieve(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        """Yield the candidates of `queries` in chunks. `left_out` has a case row to exclude for each query."""
        retriever = self.phases.retriever
        try:
            chunks = retriever.retrieve(self.search, queries, request, left_out)
            yield from report_progress(chunks, len(queries.cells), "Answering")
        except Error:
            raise
        except Exception as error:
            raise blame(retriever.label, error) from error

    def retrieve_matches(self, query: Query, request: Request) -> Matches:
        """Return the k nearest cases of one query."""
        (candidates,) = self.retrieve(query.table, request)
        return Matches(self.search.metric_for(request), query, candidates.settled(Form.NEAREST))

    def retrieve_ranking(
        self, queries: Table, request: Request, errors: Mapping[int, str], notices: list[str]
    ) -> Ranking:
        """Return the k nearest cases of each row of `queries`, skipping the rows in `errors`."""
        valid_rows, errors = self.search.select_valid_queries(queries, request, errors)
        chunks = self.retrieve(queries.take(valid_rows) if errors else queries, request)
        ranking = Ranking(self.cases, request.k, valid_rows, chunks, errors)
        ranking.notices, ranking.queries, ranking.metric = notices, queries, self.search.metric_for(request)
        return ranking

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        """Return the reuser's validated proposal."""
        if not len(neighbours):
            return Proposal.abstain("no case with a solution is eligible")
        if reach(neighbours.distances.item(0)) >= 1:
            return Proposal.abstain("no case is similar at all")
        reuser = self.phases.reuser
        proposal: Proposal = call_plugin(reuser, self.get_bound_plugin(reuser).reuse, query, neighbours)
        self._validate_proposal(reuser, proposal)
        if proposal.support is not None and len(proposal.support) != len(neighbours.rows):
            raise PluginError(f"{reuser.label} must give one `support` for each neighbour")
        return proposal

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        """Return `proposal` after all revisers."""

        def call_reviser(reviser: Reviser, candidate: Proposal) -> Proposal:
            revision: Proposal = call_plugin(
                reviser, self.get_bound_plugin(reviser).revise, query, candidate, neighbours
            )
            self._validate_proposal(reviser, revision)
            revision.confidence = candidate.confidence  # for the next reviser, if this one built a new Proposal
            return revision

        return apply_revisers(self.phases.revisers, call_reviser, proposal, neighbours)

    def solve(self, query: Query, request: Request) -> CycleResult:
        """Retrieve, reuse and revise, avoiding the solutions that were rejected for this problem."""
        if self.cases.notes.has(REJECTED_TOPIC) and (rejected := get_rejected_solutions(self.cases, query)):
            return self._solve_excluding(rejected, query, request)
        return self.solve_ignoring_rejections(query, request)

    def solve_ignoring_rejections(self, query: Query, request: Request) -> CycleResult:
        """Retrieve, reuse and revise."""
        (candidates,) = self.retrieve(query.table, request)
        return self.solve_from_candidates(query, request, candidates)

    def solve_from_candidates(self, query: Query, request: Request, candidates: Candidates) -> CycleResult:
        """Reuse and revise."""
        phases = self.phases
        is_vote_final = not (phases.revisers or phases.needs_confidence)
        neighbours = candidates.settled(request.form if is_vote_final else Form.VOTERS)
        neighbours.metric = metric = self.search.metric_for(request)
        proposal = vote = self.reuse(query, neighbours)
        if is_vote_final:
            return CycleResult(query, request, metric, candidates, vote, neighbours.is_pooled)
        if phases.needs_confidence and vote.solution is not None:
            confidence = phases.get_calibrator().assess_vote(self, query, request, vote, neighbours)
            proposal = replace(vote, confidence=confidence)
            if phases.reuser.needs_confidence:
                proposal = call_plugin(phases.reuser, phases.reuser.decide, proposal, neighbours)
                self._validate_proposal(phases.reuser, proposal)
        return CycleResult(query, request, metric, candidates, self.revise(query, proposal, neighbours), vote=vote)

    def expand_aggregated_result(self, result: CycleResult) -> CycleResult:
        """Return `result` with each case's own support, which an aggregated vote does not compute."""
        if not result.is_aggregated:
            return result
        proposal = self.reuse(result.query, result.build_matches().neighbours)
        proposal.solution = result.proposal.solution  # another summation order can change the last digit
        return result._replace(proposal=proposal, is_aggregated=False)

    def _solve_excluding(self, rejected: Sequence[Solution], query: Query, request: Request) -> CycleResult:
        """Exclude the cases that have a rejected solution, and then any whose vote still produces one."""
        schema = self.cases.schema
        where = ExclusionFilter.from_solutions(request.where, rejected, self.cases)
        for _ in range(len(rejected) + MAX_EXTRA_RETRIES):
            result = self.expand_aggregated_result(self.solve_ignoring_rejections(query, request._replace(where=where)))
            proposal = result.proposal
            solution = proposal.solution
            if solution is None or not any(is_same_solution(schema, solution, other) for other in rejected):
                break
            supporting_rows = get_supporting_rows(proposal, result.build_matches().neighbours)
            where = replace(where, rows=where.rows | set(supporting_rows.tolist()))
        else:
            proposal = Proposal.abstain("every proposal was the same")
        reason = proposal.reason and f"{proposal.reason}, once what was rejected for this problem is set aside"
        remark = f"Rejected for this problem, and so set aside: {', '.join(map(quote, rejected))}."
        return result._replace(proposal=replace(proposal, reason=reason, remarks=(*proposal.remarks, remark)))

    def _validate_proposal(self, plugin: Plugin, proposal: object) -> None:
        """Check what a plugin returned, and parse its solution in place."""
        if not isinstance(proposal, Proposal):
            raise PluginError(f"{plugin.label} returned {quote(proposal)}; it must return a Proposal")
        if proposal.solution is not None:
            try:
                proposal.solution = self.cases.schema.whole_solution(proposal.solution)
            except ValueError as error:
                raise PluginError(f"{plugin.label} proposed an invalid solution: {error}") from None
