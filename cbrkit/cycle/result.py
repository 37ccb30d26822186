"""The data that the cycle returns."""

from typing import NamedTuple

from cbrkit.cases import CaseBase, Query
from cbrkit.retrieve import Candidates, Form, Matches, Request
from cbrkit.reuse import Proposal
from cbrkit.similarity import Metric


class CycleResult(NamedTuple):
    """The outcome of retrieve, reuse and revise for one query."""

    query: Query
    request: Request
    metric: Metric
    """The similarity under the request's weights."""
    candidates: Candidates
    proposal: Proposal
    is_aggregated: bool = False
    """Whether duplicate cases voted as one entry, so that `proposal` lacks each case's support."""
    vote: Proposal | None = None
    """The reuser's proposal, if costs or revisers may have changed it."""

    @property
    def cases(self) -> CaseBase:
        """The revision of the cases that was searched."""
        return self.candidates.cases

    def build_matches(self) -> Matches:
        """Return the voters, nearest first: k of them, or more if several tie for rank k."""
        voters = self.candidates.settled(self.request.form)  # usually cached, and not aggregated
        if voters.is_pooled:
            voters = self.candidates.settled(Form.VOTERS)
        return Matches(self.metric, self.query, voters)
