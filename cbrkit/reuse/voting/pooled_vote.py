"""The vote without adapters, class balancing, case weights or a median. It accepts pooled neighbours."""

from collections.abc import Hashable, ItemsView, Iterator, Mapping
from functools import cached_property

import numpy as np

from cbrkit.cases import Attribute, Query, Table
from cbrkit.core import Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.reuser import Proposal
from cbrkit.reuse.voting import kernels
from cbrkit.reuse.voting.aggregation import MAX_DENSE_LABELS, VoteAggregation, compute_vote_shares
from cbrkit.reuse.voting.weighting import WEIGHTING_CODES, Weighing

type SharesByAttribute = dict[str, dict[Hashable, float]]


class BoundPooledVote:
    """The bound form of the default reuser."""

    def __init__(self, options: Weighing, *, joint: bool) -> None:
        self.options = options
        self.joint = joint
        self.weighting = WEIGHTING_CODES[options.weights]
        self.power = float(options.power)
        self.has_custom_support = type(options).support is not Weighing.support

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        table = neighbours.cases.table
        attribute, *other_attributes = table.schema.solution
        label_count = len(table.vocabularies[attribute.slot].values)
        if other_attributes or neighbours.means or label_count > MAX_DENSE_LABELS or self.has_custom_support:
            return self._aggregate_votes(neighbours).build_proposal()
        # The same kernels as in VoteAggregation, with one call and one allocation: this shortens `solve` measurably.
        count = len(neighbours.rows)
        buffer = np.zeros(3 * count + label_count + 2)
        cell, spread_or_tie = kernels.vote_single_query(
            neighbours.starts,
            neighbours.rows,
            neighbours.distances,
            neighbours.shares,
            neighbours.beyond,
            self.weighting,
            self.power,
            table.cells,
            attribute.slot,
            label_count,
            buffer,
        )
        solution = {attribute.name: table.decode(attribute, cell)}
        support = buffer[:count]
        if attribute.numeric:
            return Proposal(solution, None, support, {}, {attribute.name: spread_or_tie})
        return Proposal(solution, None, support, LazyVotes(table, attribute, buffer, count), {}, spread_or_tie > 0)

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        return self._aggregate_votes(neighbours).cells.T

    def iter_votes(self, queries: Table, neighbours: Neighbours) -> Iterator[VoteAggregation]:
        yield self._aggregate_votes(neighbours)

    def _aggregate_votes(self, neighbours: Neighbours) -> VoteAggregation:
        table = neighbours.cases.table
        columns = [neighbours.cells(attribute) for attribute in table.schema.solution]
        aggregation = VoteAggregation(table, neighbours, columns, self.options.support(neighbours))
        return aggregation.aggregate_attributes({}, joint=self.joint)


class LazyVotes(Mapping[str, Mapping[Hashable, float]]):
    """`Proposal.votes` for one attribute, computed on first access from the buffer of `vote_single_query`."""

    def __init__(self, table: Table, attribute: Attribute, buffer: Floats, neighbour_count: int) -> None:
        self._table = table
        self._attribute = attribute
        self._buffer = buffer
        self._neighbour_count = neighbour_count

    @cached_property
    def _votes(self) -> SharesByAttribute:
        count = self._neighbour_count
        support = self._buffer[:count]
        cells = self._buffer[count : 2 * count]
        return {self._attribute.name: compute_vote_shares(self._table, self._attribute, cells, support)}

    def __getitem__(self, name: str) -> Mapping[Hashable, float]:
        return self._votes[name]

    def items(self) -> ItemsView[str, Mapping[Hashable, float]]:
        return self._votes.items()  # much faster than the inherited view

    def __iter__(self) -> Iterator[str]:
        return iter(self._votes)

    def __len__(self) -> int:
        return 1

    def __repr__(self) -> str:
        return repr(self._votes)

    def __reduce__(self) -> tuple[type, tuple[SharesByAttribute]]:
        return dict, (self._votes,)
