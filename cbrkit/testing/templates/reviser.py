"""A reviser for cbrkit."""

from typing import ClassVar

from pydantic import Field

from cbrkit import Neighbours, Proposal, Reviser
from cbrkit.cases import Query


class Starter(Reviser):
    """Abstains unless some case is similar enough."""

    name: ClassVar[str] = "starter"

    min_similarity: float = Field(0.8, ge=0, le=1, description="The similarity that the nearest case must have.")

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        similarity = neighbours.similarities[0]
        if similarity < self.min_similarity:
            return Proposal.abstain(f"the nearest case has similarity {similarity:.2f}")
        return proposal
