"""The steps that reusers with adapters share: adapt the solutions, weight them, and aggregate them."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
from pydantic import Field, field_validator

from cbrkit.cases import CaseBase, Query, Schema, Table
from cbrkit.cases.expressions.parser import Expression
from cbrkit.core import Floats, blame
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adapter import Adapter, BoundAdapter
from cbrkit.reuse.adapters.pipeline import AdaptedSolutions
from cbrkit.reuse.adjustment import format_value
from cbrkit.reuse.reuser import BoundReuser, Proposal, Reuser
from cbrkit.reuse.voting.aggregation import VoteAggregation
from cbrkit.reuse.voting.batching import iter_batches

MAX_BATCH_VALUES = 2**20
MAX_SCORED_CLASSES = 4096  # a solution with more values is free text, which has no class scores


class AdaptingReuser(Reuser):
    """A base class for reusers that first adapt each neighbour's solution. A subclass defines `bind`."""

    adapt: tuple[Adapter, ...] = Field((), description="The adapters to apply to each neighbour's solution, in order.")

    @field_validator("adapt", mode="before")
    @classmethod
    def _wrap_single_adapter(cls, value: object) -> object:
        if value is None:
            return ()
        return value if isinstance(value, list | tuple) else [value]

    @property
    def fitted(self) -> bool:
        return any(adapter.fitted for adapter in self.adapt)

    def list_expressions(self, schema: Schema) -> list[Expression]:
        return [expression for adapter in self.adapt for expression in adapter.list_expressions(schema)]

    def check(self, schema: Schema) -> None:
        super().check(schema)
        for index, adapter in enumerate(self.adapt):
            try:
                adapter.check(schema)
            except ValueError as error:
                raise ValueError(f"adapt.{index}: {error}") from None

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        bound_reuser: BoundReuser = self.bind(neighbours.cases)
        return bound_reuser.reuse(query, neighbours)

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        bound_reuser: BoundReuser = self.bind(neighbours.cases)
        return bound_reuser.reuse_many(queries, neighbours)


class BoundAdaptingReuser(ABC):
    """Applies bound adapters and runs a vote. A subclass defines the weights and the aggregation."""

    def __init__(self, adapters: Sequence[Adapter], cases: CaseBase) -> None:
        self.adapters = [(adapter.label, _bind_adapter(adapter, cases)) for adapter in adapters]

    @abstractmethod
    def compute_support(self, neighbours: Neighbours) -> Floats:
        """Return each neighbour's weight, normalised per query."""

    @abstractmethod
    def aggregate_votes(self, aggregation: VoteAggregation, score_shifts: Mapping[str, Floats]) -> None:
        """Compute `aggregation.cells`."""

    def apply_adapters(self, adapted: AdaptedSolutions, support: Floats) -> None:
        for label, adapter in self.adapters:
            adapted.apply_adapter(label, adapter)

    def estimate_values_per_neighbour(self, queries: Table) -> int:
        """Return the size of the working arrays per neighbour, which determines the batch size."""
        if not self.adapters:
            return 1
        class_counts = [len(queries.vocabularies[attribute.slot]) for attribute in queries.schema.solution]
        return min(max(1, *class_counts), MAX_SCORED_CLASSES)

    def build_proposal(self, aggregation: VoteAggregation, adapted: AdaptedSolutions) -> Proposal:
        return aggregation.build_proposal()

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        table = query.table
        # Adapters can add unseen values, which must not appear in the query's table.
        table = Table(table.schema, table.cells, table.vocabularies, [*table.unseen_values])
        aggregation, adapted = self._run_vote(table, neighbours)
        if not aggregation.support.any():
            return Proposal.abstain("every neighbour has a weight of 0")
        if not adapted.is_adapted:
            return self.build_proposal(aggregation, adapted)
        unclipped_cells = aggregation.cells[:, 0].tolist()
        adapted.clip_to_limits(aggregation.cells)
        clipped_cells = aggregation.cells[:, 0].tolist()
        proposal = self.build_proposal(aggregation, adapted)
        proposal.adaptations = adapted
        for attribute, unclipped, clipped in zip(table.schema.solution, unclipped_cells, clipped_cells, strict=True):
            if abs(unclipped - clipped) > 0:  # false for a blank
                remark = f"{attribute.name} came to {format_value(unclipped)}, so it was clipped to its range"
                proposal.remarks += (remark,)
        return proposal

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        return np.concatenate([aggregation.cells.T for aggregation in self.iter_votes(queries, neighbours)])

    def iter_votes(self, queries: Table, neighbours: Neighbours) -> Iterator[VoteAggregation]:
        for batch in iter_batches(neighbours, MAX_BATCH_VALUES // self.estimate_values_per_neighbour(queries)):
            aggregation, adapted = self._run_vote(queries.take(batch.queries), batch.neighbours)
            adapted.clip_to_limits(aggregation.cells)
            total_weights = np.add.reduceat(aggregation.support, batch.neighbours.starts[:-1])
            aggregation.cells[:, total_weights == 0] = np.nan
            yield aggregation

    def _run_vote(self, queries: Table, neighbours: Neighbours) -> tuple[VoteAggregation, AdaptedSolutions]:
        adapted = AdaptedSolutions(queries, neighbours)
        support = self.compute_support(neighbours)
        self.apply_adapters(adapted, support)
        aggregation = VoteAggregation(queries, neighbours, adapted.collect_cells(), support)
        self.aggregate_votes(aggregation, adapted.score_shifts)
        return aggregation, adapted


def _bind_adapter(adapter: Adapter, cases: CaseBase) -> BoundAdapter:
    try:
        bound_adapter: BoundAdapter = adapter.bind(cases)
    except Exception as error:
        raise blame(adapter.label, error) from error
    return bound_adapter
