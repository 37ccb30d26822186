"""The raw votes of many queries, which are the input of calibration."""

from collections.abc import Hashable, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Attribute, Query, Schema, Table
from cbrkit.core import ZERO, Bools, Floats, Ints, reach
from cbrkit.cycle import BatchResult, Cycle
from cbrkit.cycle.cycle import call_plugin
from cbrkit.learning.confidence.query_patterns import mask_solutions
from cbrkit.retrieve import Candidates, Form, Neighbours, Request
from cbrkit.reuse import Proposal
from cbrkit.reuse.confidence import SparseMatrix, decode_label
from cbrkit.reuse.voting.aggregation import VoteAggregation


class ClassVotes(NamedTuple):
    """One categorical attribute's votes. The arrays other than `shares` have an element per query."""

    classes: list[Hashable]
    shares: SparseMatrix
    nearest_distances: Floats
    """NaN for a query without a vote."""
    voter_counts: Floats
    is_exact: Bools

    def select_rows(self, rows: Ints) -> tuple[Bools, ClassVotes]:
        """Return the mask of the entries of `shares` that belong to the queries in `rows`, and those queries' votes."""
        new_rows = np.full(len(self.voter_counts), -1)
        new_rows[rows] = np.arange(len(rows))
        entry_rows = new_rows[self.shares.rows]
        mask = entry_rows >= 0
        shares = SparseMatrix(entry_rows[mask], self.shares.columns[mask], self.shares.values[mask])
        return mask, ClassVotes(
            self.classes, shares, self.nearest_distances[rows], self.voter_counts[rows], self.is_exact[rows]
        )


class VoteTable:
    """What the reuser proposed for each query, before costs and revisers."""

    def __init__(self, schema: Schema, query_count: int) -> None:
        self.schema = schema
        self.nearest_distances = np.full(query_count, np.nan)
        self.voter_counts = np.ones(query_count)
        """The number of cases with a nonzero weight."""
        self.is_exact = np.zeros(query_count, bool)
        """Whether exact matches have the whole vote."""
        numeric_names = [attribute.name for attribute in schema.solution if attribute.numeric]
        self.numbers = {name: np.full(query_count, np.nan) for name in numeric_names}
        self.spreads = {name: np.zeros(query_count) for name in numeric_names}
        class_names = [attribute.name for attribute in schema.solution if not attribute.numeric]
        self._column_by_class: dict[str, dict[Hashable, int]] = {name: {} for name in class_names}
        empty = SparseMatrix(np.empty(0, int), np.empty(0, int), np.empty(0))
        self._shares = {name: [empty] for name in class_names}

    @property
    def voted_rows(self) -> Ints:
        """The queries that have a vote."""
        return np.flatnonzero(~np.isnan(self.nearest_distances))

    def get_class_votes(self, name: str) -> ClassVotes:
        """Return the votes on the categorical attribute `name`."""
        shares = SparseMatrix(*map(np.concatenate, zip(*self._shares[name], strict=True)))
        return ClassVotes(
            list(self._column_by_class[name]), shares, self.nearest_distances, self.voter_counts, self.is_exact
        )

    def add_candidates(self, cycle: Cycle, request: Request, queries: Table, rows: Ints, chunk: Candidates) -> None:
        """Run the reuser on `chunk`, and store the votes in `rows`. `queries` has one row per query of `chunk`."""
        form = get_vote_form(self.schema, request)
        start = 0
        for part in chunk.parts(form):
            indices = np.arange(start, start + len(part))
            start += len(part)
            neighbours = part.settled(form)
            has_vote = np.diff(neighbours.starts) > 0
            has_vote[has_vote] = reach(neighbours.distances[neighbours.starts[:-1][has_vote]]) < 1
            if has_vote.any():
                indices = indices[has_vote]
                self._add_voters(cycle, request, queries.take(indices), rows[indices], part.only(has_vote))

    def add_proposal(self, row: int, table: Table, proposal: Proposal, neighbours: Neighbours) -> None:
        """Store one query's vote. `table` encodes the solution, and `neighbours` must not be pooled."""
        if proposal.solution is None:
            return
        self.nearest_distances[row] = neighbours.distances[0]
        self.voter_counts[row] = count_voters(proposal, neighbours)
        self.is_exact[row] = is_exact_vote(proposal, neighbours)
        for attribute in self.schema.solution:
            name = attribute.name
            if attribute.numeric:
                self.numbers[name][row] = table.encode(attribute, proposal.solution[name])
                self.spreads[name][row] = proposal.spread.get(name, 0.0)
            else:
                shares = get_vote_shares(proposal, attribute)
                columns = self._assign_columns(name, list(shares))
                self._shares[name].append(
                    SparseMatrix(np.full(len(shares), row), columns, np.array([*shares.values()]))
                )

    def _add_voters(self, cycle: Cycle, request: Request, queries: Table, rows: Ints, candidates: Candidates) -> None:
        reuser, metric = cycle.phases.reuser, cycle.search.metric_for(request)
        if not has_vectorised_votes(cycle):
            for index, row in enumerate(rows.tolist()):
                query = Query(queries.take(slice(index, index + 1)))
                neighbours = candidates.part(index, index + 1).settled(Form.VOTERS)
                neighbours.metric = metric
                self.add_proposal(row, query.table, cycle.reuse(query, neighbours), neighbours)
            return
        neighbours = candidates.settled(get_vote_form(self.schema, request))
        neighbours.metric = metric
        case_counts = candidates.count_pooled_cases(neighbours) if neighbours.is_pooled else None
        iter_votes = cycle.get_bound_plugin(reuser).iter_votes
        start = 0
        for aggregation in call_plugin(reuser, lambda: list(iter_votes(queries, neighbours))):
            stop = start + aggregation.cells.shape[1]
            entries = slice(neighbours.starts[start], neighbours.starts[stop])
            self._add_aggregation(rows[start:stop], aggregation, None if case_counts is None else case_counts[entries])
            start = stop

    def _add_aggregation(self, rows: Ints, aggregation: VoteAggregation, case_counts: Ints | None) -> None:
        neighbours = aggregation.neighbours
        starts = neighbours.starts[:-1]
        voter_counts = np.add.reduceat((aggregation.support != 0) * (1 if case_counts is None else case_counts), starts)
        self.nearest_distances[rows] = np.where(voter_counts > 0, neighbours.distances[starts], np.nan)
        self.voter_counts[rows] = np.maximum(voter_counts, 1)
        self.is_exact[rows] = ~np.logical_or.reduceat(
            (aggregation.support != 0) & (neighbours.distances > ZERO), starts
        )
        for index, attribute in enumerate(self.schema.solution):
            name = attribute.name
            if attribute.numeric:
                self.numbers[name][rows] = aggregation.cells[index]
                self.spreads[name][rows] = np.nan_to_num(aggregation.spreads[index])
            else:
                codes, shares = aggregation.compute_class_shares(index)
                labels = [decode_label(aggregation.table, attribute, code) for code in codes.tolist()]
                columns = self._assign_columns(name, labels)[shares.columns]
                self._shares[name].append(SparseMatrix(rows[shares.rows], columns, shares.values))

    def _assign_columns(self, name: str, labels: list[Hashable]) -> Ints:
        column_by_class = self._column_by_class[name]
        return np.array([column_by_class.setdefault(label, len(column_by_class)) for label in labels], int)


def collect_votes(batch: BatchResult) -> VoteTable:
    """Return the votes of a solved batch."""
    cycle, queries = batch.cycle, mask_solutions(batch.table)
    votes = VoteTable(queries.schema, len(queries))
    single_rows: Sequence[int] = range(len(queries))
    if has_vectorised_votes(cycle):
        single_rows = batch.rows_with_rejections
        for rows, candidates in batch.iter_candidates():
            votes.add_candidates(cycle, batch.request, queries.take(rows), rows, candidates)
    for row in single_rows:
        result = cycle.expand_aggregated_result(batch.get_result(row))
        votes.add_proposal(row, queries, result.vote or result.proposal, result.build_matches().neighbours)
    return votes


def has_vectorised_votes(cycle: Cycle) -> bool:
    """Return whether the reuser can vote on many queries at once, as the built-in ones can."""
    return hasattr(cycle.get_bound_plugin(cycle.phases.reuser), "iter_votes")


def get_vote_form(schema: Schema, request: Request) -> Form:
    """Pooling averages the numbers of duplicate cases, which would hide their spread."""
    return Form.VOTERS if any(attribute.numeric for attribute in schema.solution) else request.form


def count_voters(proposal: Proposal, neighbours: Neighbours) -> int:
    return len(neighbours) if proposal.support is None else int(np.count_nonzero(proposal.support)) or 1


def is_exact_vote(proposal: Proposal, neighbours: Neighbours) -> bool:
    distances = neighbours.distances
    if distances.item(0) > ZERO:
        return False
    return not (distances > ZERO if proposal.support is None else proposal.support[distances > ZERO]).any()


def get_vote_shares(proposal: Proposal, attribute: Attribute) -> Mapping[Hashable, float]:
    """Return the vote on `attribute`. If the reuser reports none, its solution has the whole vote."""
    if shares := proposal.votes.get(attribute.name):
        return shares
    value = (proposal.solution or {})[attribute.name]
    return {value if isinstance(value, Hashable) else str(attribute.type.plain(value)): 1.0}
