"""The interface through which the cycle gets calibrated confidence, for `costs` and the `confidence` reviser."""

from typing import Protocol

from cbrkit.cases import Query, Table
from cbrkit.retrieve import Candidates, Neighbours, Request
from cbrkit.reuse import Proposal
from cbrkit.reuse.confidence import BatchConfidence, Confidence


class Calibrator[Cycle, BatchResult](Protocol):
    """Calibration holds cases out, so its implementation is in `cbrkit.learning`.

    `Cycle` and `BatchResult` are type parameters because their modules import this one.
    """

    def assess_vote(
        self, cycle: Cycle, query: Query, request: Request, vote: Proposal, neighbours: Neighbours
    ) -> Confidence:
        """Return the confidence in `vote`, the reuser's proposal from the unpooled `neighbours`."""

    def assess_candidates(
        self, cycle: Cycle, queries: Table, request: Request, candidates: Candidates
    ) -> BatchConfidence:
        """Return the confidence in the votes of `queries`, which has one row per query of `candidates`."""

    def assess_batch(self, batch: BatchResult) -> BatchConfidence:
        """Return the confidence in the votes of a solved batch."""
