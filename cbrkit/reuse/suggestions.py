"""Ranks the distinct solutions of one query's neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import cached_property

import numpy as np

from cbrkit.cases import Boolean, Category
from cbrkit.core import Floats, Ints
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapters.pipeline import AdaptedSolutions
from cbrkit.reuse.lazy_sequence import LazySequence
from cbrkit.reuse.reuser import Proposal, Suggestion
from cbrkit.reuse.solutions import AttributeValues, compute_solution_key, encode_combinations
from cbrkit.reuse.voting.kernels import compute_weighted_mean


class RankedSuggestions(LazySequence[Suggestion]):
    """Groups of neighbours with equal solutions, ordered by vote share and then by their nearest member.

    Unless `group_by_numbers` is set, a group needs equal categorical values only, and its numbers are averaged.
    """

    def __init__(self, adapted: AdaptedSolutions, support: Floats, *, group_by_numbers: bool) -> None:
        self.adapted = adapted
        self.support = support
        self.group_by_numbers = group_by_numbers

    @cached_property
    def _columns(self) -> list[Floats]:
        return self.adapted.collect_cells()

    @cached_property
    def _group_by_neighbour(self) -> Ints:
        key_columns = [
            cells
            for cells, attribute in zip(self._columns, self.adapted.queries.schema.solution, strict=True)
            if self.group_by_numbers or not attribute.numeric
        ]
        return encode_combinations(key_columns or self._columns).astype(np.intp)

    @cached_property
    def _ranked_groups(self) -> Ints:
        nearest_members = np.unique(self._group_by_neighbour, return_index=True)[1]
        shares = np.bincount(self._group_by_neighbour, self.support).round(12)
        return np.lexsort((nearest_members, -shares))

    def __len__(self) -> int:
        return len(self._ranked_groups)

    def compute_item(self, index: int) -> Suggestion:
        table = self.adapted.queries
        neighbours = self.adapted.neighbours
        members = np.flatnonzero(self._group_by_neighbour == self._ranked_groups[index])
        support = self.support[members]
        weights = support if support.any() else neighbours.shares[members]
        means = []
        for column in self._columns:
            mean = np.empty(1)
            compute_weighted_mean(np.array([0, len(members)]), column[members], weights, mean, np.empty(1))
            means.append(mean)
        self.adapted.clip_to_limits(means)
        row = table.blank(1)
        row.unseen_values = table.unseen_values
        for attribute, mean in zip(table.schema.solution, means, strict=True):
            row.cells[:, attribute.slot] = mean
        ids = neighbours.cases.ids_of(neighbours.rows[members]).tolist()
        return Suggestion(row.record(0, table.schema.solution), float(support.sum()), ids)


def runners_up(proposal: Proposal, neighbours: Neighbours) -> Iterator[Proposal]:
    """Generate the candidates to try after a proposal is vetoed.

    Args:
        proposal: The reuser's proposal.
        neighbours: The neighbours from which it was made. They must not be pooled.

    Yields:
        A copy of `proposal` for each other distinct solution, the best first.

    Example:
        >>> answer = engine.solve({"area": 75})
        >>> answer.solution, [other.solution for other in runners_up(answer.proposal, answer.matches.neighbours)]
        ({'band': 'low'}, [{'band': 'high'}])
    """
    schema = neighbours.cases.schema
    seen_keys = {compute_solution_key(schema, proposal.solution)} if proposal.solution else set()
    for solution in _iter_ranked_solutions(proposal, neighbours):
        key = compute_solution_key(schema, solution)
        if key not in seen_keys:
            seen_keys.add(key)
            yield replace(proposal, solution=solution, tied=False, remarks=())


def _iter_ranked_solutions(proposal: Proposal, neighbours: Neighbours) -> Iterator[AttributeValues]:
    suggestions: Sequence[Suggestion] = proposal.alternatives
    table = neighbours.cases.table
    if not suggestions:
        attribute, *other_attributes = table.schema.solution
        if not other_attributes and isinstance(attribute.type, Category | Boolean):
            # Adapted scores may favour a class that no neighbour has.
            yield from ({attribute.name: value} for value in proposal.votes.get(attribute.name, ()))
        adapted = proposal.adaptations
        if not isinstance(adapted, AdaptedSolutions):
            adapted = AdaptedSolutions(table.blank(1), neighbours)
        support = np.zeros(len(neighbours)) if proposal.support is None else proposal.support
        suggestions = RankedSuggestions(adapted, support, group_by_numbers=False)
    yield from (suggestion.solution for suggestion in suggestions)
