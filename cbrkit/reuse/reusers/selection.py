"""Reusers that select one neighbour's complete solution, for solutions that cannot be averaged, such as plans."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import ClassVar

import numpy as np

from cbrkit.cases import CaseBase, Query, Table
from cbrkit.cases.blanks import encode_blanks
from cbrkit.core import Examples, Floats, reach
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import Adapter
from cbrkit.reuse.adapters.pipeline import AdaptedSolutions
from cbrkit.reuse.adjustment import Adaptation
from cbrkit.reuse.lazy_sequence import LazySequence
from cbrkit.reuse.reuser import BoundReuser, Proposal, Suggestion
from cbrkit.reuse.suggestions import RankedSuggestions
from cbrkit.reuse.voting.aggregation import VoteAggregation
from cbrkit.reuse.voting.batching import select_neighbours
from cbrkit.reuse.voting.pipeline import AdaptingReuser, BoundAdaptingReuser
from cbrkit.reuse.voting.weighting import Weighing

MAX_ADAPTED_FALLBACKS = 100

type RangeReuser = Callable[[int, int], Proposal]
"""Returns the proposal of one query's neighbours from `start` to `stop`."""


class Nearest(AdaptingReuser):
    """Copies the nearest case's complete solution. The other neighbours' solutions are the fallback candidates."""

    name: ClassVar[str] = "nearest"

    def bind(self, cases: CaseBase) -> BoundReuser:
        return BoundNearest(self.adapt, cases)


class Suggest(AdaptingReuser, Weighing):
    """Ranks the neighbours' distinct complete solutions by support, and proposes the best. Nothing is averaged."""

    name: ClassVar[str] = "suggest"
    examples: ClassVar[Examples] = ({}, {"weights": "uniform"})

    def bind(self, cases: CaseBase) -> BoundReuser:
        return BoundSuggest(self.adapt, cases, self.support)


class BoundSuggest(BoundAdaptingReuser):
    def __init__(
        self, adapters: Sequence[Adapter], cases: CaseBase, weight_function: Callable[[Neighbours], Floats]
    ) -> None:
        super().__init__(adapters, cases)
        self.weight_function = weight_function

    def compute_support(self, neighbours: Neighbours) -> Floats:
        return self.weight_function(neighbours)

    def aggregate_votes(self, aggregation: VoteAggregation, score_shifts: Mapping[str, Floats]) -> None:
        if score_shifts:
            raise ValueError(f"an adapter shifts the scores of {next(iter(score_shifts))}, which only `vote` supports")
        aggregation.select_complete_solution()

    def build_proposal(self, aggregation: VoteAggregation, adapted: AdaptedSolutions) -> Proposal:
        proposal = aggregation.build_proposal()
        proposal.alternatives = RankedSuggestions(adapted, aggregation.support, group_by_numbers=True)
        return proposal


class BoundNearest:
    """Adapts the first neighbour immediately, and the others only for an explanation or a fallback."""

    def __init__(self, adapters: Sequence[Adapter], cases: CaseBase) -> None:
        self.selector = BoundSuggest(adapters, cases, _compute_nearest_support)

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        def reuse_range(start: int, stop: int) -> Proposal:
            entries = np.arange(start, min(stop, len(neighbours)))
            return self.selector.reuse(query, select_neighbours(neighbours, entries, np.array([0, len(entries)])))

        proposal = reuse_range(0, 1)
        is_nearest = neighbours.distances <= reach(neighbours.distances.item(0))
        if np.count_nonzero(is_nearest) > 1:
            solution = neighbours.cases.schema.solution
            columns = (encode_blanks(neighbours.cells(attribute)[is_nearest]) for attribute in solution)
            proposal.tied = any(np.ptp(cells) > 0 for cells in columns)
        proposal.support = _compute_nearest_support(neighbours)
        fallback_count = MAX_ADAPTED_FALLBACKS if self.selector.adapters else len(neighbours)
        proposal.alternatives = _FallbackSuggestions(reuse_range, fallback_count)
        if proposal.adaptations:
            proposal.adaptations = _NeighbourAdaptations(reuse_range, len(neighbours), proposal.adaptations)
        return proposal

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        return self.selector.reuse_many(queries, _select_nearest(neighbours))

    def iter_votes(self, queries: Table, neighbours: Neighbours) -> Iterator[VoteAggregation]:
        return self.selector.iter_votes(queries, _select_nearest(neighbours))


class _FallbackSuggestions(LazySequence[Suggestion]):
    """Adapts and ranks the first `neighbour_count` neighbours on first access."""

    def __init__(self, reuse_range: RangeReuser, neighbour_count: int) -> None:
        self._reuse_range = reuse_range
        self._neighbour_count = neighbour_count

    @cached_property
    def _suggestions(self) -> Sequence[Suggestion]:
        return self._reuse_range(0, self._neighbour_count).alternatives

    def __len__(self) -> int:
        return len(self._suggestions)

    def compute_item(self, index: int) -> Suggestion:
        return self._suggestions[index]


class _NeighbourAdaptations(LazySequence[Adaptation]):
    """Adapts one neighbour on each access. `nearest_adaptations` has the result for the first."""

    def __init__(
        self, reuse_range: RangeReuser, neighbour_count: int, nearest_adaptations: Sequence[Adaptation]
    ) -> None:
        self._reuse_range = reuse_range
        self._neighbour_count = neighbour_count
        self._nearest_adaptations = nearest_adaptations

    def __len__(self) -> int:
        return self._neighbour_count

    def compute_item(self, index: int) -> Adaptation:
        adaptations = self._reuse_range(index, index + 1).adaptations if index else self._nearest_adaptations
        return adaptations[0]


def _select_nearest(neighbours: Neighbours) -> Neighbours:
    return select_neighbours(neighbours, neighbours.starts[:-1], np.arange(len(neighbours.starts)))


def _compute_nearest_support(neighbours: Neighbours) -> Floats:
    """Return a weight of 1 for each query's first neighbour, and 0 for the others."""
    support = np.zeros(len(neighbours))
    support[neighbours.starts[:-1]] = 1
    return support
