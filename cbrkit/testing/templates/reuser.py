"""A reuse strategy for cbrkit."""

from typing import ClassVar

import numpy as np

from cbrkit import Neighbours, Proposal, Reuser
from cbrkit.cases import Query


class Starter(Reuser):
    """The solution of the nearest case, unchanged."""

    name: ClassVar[str] = "starter"

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        support = np.zeros(len(neighbours))
        support[0] = 1
        return Proposal(neighbours.case(0).solution, support=support)
