"""A vote whose weights account for the similarities among the neighbours."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import CaseBase, Query, Table
from cbrkit.core import Examples, Floats
from cbrkit.core.threads import get_thread_count, run_in_threads
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.costs import CostSensitive
from cbrkit.reuse.reuser import BoundReuser, Proposal
from cbrkit.reuse.reusers.kriging_kernels import MAX_SYSTEM_SIZE, solve_kriging_systems
from cbrkit.reuse.reusers.pairwise_distances import DistanceInputs, is_compact
from cbrkit.reuse.reusers.vote import Vote
from cbrkit.reuse.voting.aggregation import VoteAggregation
from cbrkit.reuse.voting.batching import NeighbourBatch, iter_batches
from cbrkit.reuse.voting.pipeline import AdaptingReuser
from cbrkit.similarity import Metric

NEIGHBOUR_BATCH_SIZE = 2**13
MAX_AGGREGATE_POWER = 32.0  # approximates `aggregate: worst`
NEGATIVE_WEIGHT_REMARK = (
    "A case with a negative share lies behind nearer ones; the answer follows the trend away from it."
)


class Kriging(AdaptingReuser, CostSensitive):
    """As `vote`, but very similar cases share their weight, and a case that lies behind a nearer one loses weight.

    These are the weights of ordinary kriging. They sum to 1. If all solution attributes are numeric, some weights
    may be negative, which extrapolates a trend beyond the nearest cases. It suits a k of 20 to 60.
    """

    name: ClassVar[str] = "kriging"
    examples: ClassVar[Examples] = ({}, {"smoothing": 0.03, "adapt": ["additive"]})

    smoothing: float = Field(
        0.3, ge=1e-3, le=1e3, description="The noise in the solutions. A larger value gives more uniform weights."
    )
    joint: bool = Field(True, description="As for `vote`.")

    def bind(self, cases: CaseBase) -> BoundReuser:
        vote = Vote(weights="uniform", joint=self.joint, adapt=self.adapt)
        return BoundKriging(vote.bind(cases), self.smoothing)


class BoundKriging:
    """Runs a uniform vote in which the kriging weights replace the neighbours' shares."""

    def __init__(self, vote: BoundReuser, smoothing: float) -> None:
        self.vote = vote
        self.smoothing = smoothing

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        weighted_neighbours = self._apply_weights(query.table, neighbours)
        proposal = self.vote.reuse(query, weighted_neighbours)
        if weighted_neighbours.shares.min() < 0:
            proposal.remarks += (NEGATIVE_WEIGHT_REMARK,)
        return proposal

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        return self.vote.reuse_many(queries, self._apply_weights(queries, neighbours))

    def iter_votes(self, queries: Table, neighbours: Neighbours) -> Iterator[VoteAggregation]:
        return self.vote.iter_votes(queries, self._apply_weights(queries, neighbours))

    def _apply_weights(self, queries: Table, neighbours: Neighbours) -> Neighbours:
        if neighbours.metric is None:
            raise ValueError("`neighbours.metric` is None; kriging needs the metric that retrieved the neighbours")
        (weights,) = compute_kriging_weights(neighbours.metric, queries, neighbours, [self.smoothing])
        return replace(neighbours, shares=weights)


def compute_kriging_weights(
    metric: Metric, queries: Table, neighbours: Neighbours, smoothings: Sequence[float]
) -> Floats:
    """Return the weights, with shape (smoothings, neighbours)."""
    attribute_weights = metric.similarity.weigh(queries.cells)
    slots = np.flatnonzero(attribute_weights.any(axis=0))
    attribute_weights = np.ascontiguousarray(attribute_weights[:, slots] / attribute_weights.sum(axis=1, keepdims=True))
    power = min(metric.similarity.aggregate.power, MAX_AGGREGATE_POWER)
    allow_negative = all(attribute.numeric for attribute in queries.schema.solution)
    system_size = min(int(np.diff(neighbours.starts).max()), MAX_SYSTEM_SIZE)
    weights = np.empty((len(smoothings), len(neighbours)))

    def solve_batches(batches: Sequence[NeighbourBatch]) -> None:
        distance_matrix = np.empty((system_size, system_size))
        system = np.empty((system_size + 2, system_size + 2))
        for query_slice, batch in batches:
            is_oversized = len(batch.starts) == 2 and len(batch) > MAX_SYSTEM_SIZE  # its inputs are never read
            inputs = DistanceInputs.from_rows(metric, slots, batch.rows[:1] if is_oversized else batch.rows)
            batch_weights = np.empty((len(smoothings), len(batch)))
            solve_kriging_systems(
                inputs,
                attribute_weights[query_slice],
                power,
                batch.starts,
                batch.distances,
                batch.shares,
                np.array(smoothings, float),
                allow_negative,
                distance_matrix,
                system,
                batch_weights,
            )
            weights[:, neighbours.starts[query_slice.start] : neighbours.starts[query_slice.stop]] = batch_weights

    can_batch = len(queries) == 1 or all(is_compact(metric, slot) for slot in slots.tolist())
    batches = list(iter_batches(neighbours, NEIGHBOUR_BATCH_SIZE if can_batch else 1))
    thread_count = min(get_thread_count(), len(batches)) if can_batch and len(batches) > 1 else 1
    run_in_threads(solve_batches, [batches[thread::thread_count] for thread in range(thread_count)])
    return weights
