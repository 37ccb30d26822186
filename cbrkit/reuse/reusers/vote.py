"""The default reuser: a weighted vote of the neighbours."""

from collections.abc import Mapping
from typing import ClassVar, Literal

import numpy as np
from pydantic import Field

from cbrkit.cases import CaseBase, Schema
from cbrkit.core import Examples, Floats, Ints
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.costs import CostSensitive
from cbrkit.reuse.reuser import BoundReuser
from cbrkit.reuse.voting.aggregation import VoteAggregation
from cbrkit.reuse.voting.pipeline import AdaptingReuser, BoundAdaptingReuser
from cbrkit.reuse.voting.pooled_vote import BoundPooledVote
from cbrkit.reuse.voting.weighting import Weighing


class Vote(AdaptingReuser, Weighing, CostSensitive):
    """A categorical solution is the value with the largest share; a number is the weighted mean.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"rent": "number"}, "reuse": Vote(weights="uniform")}
        >>> cbrkit.load(config, cases={"area": [40, 90], "rent": [400, 800]}).solve({"area": 50}).solution
        {'rent': 600.0}
    """

    name: ClassVar[str] = "vote"
    examples: ClassVar[Examples] = (
        {},
        {"weights": "triangular", "average": "median", "joint": False},
        {"weights": "uniform", "balance": True},
    )

    joint: bool = Field(True, description="Vote the categorical attributes as one, and average over the winners.")
    average: Literal["mean", "median"] = Field(
        "mean", description="How numbers are averaged. The median is robust to outliers."
    )
    balance: bool = Field(False, description="Divide each vote by the size of its class, so that rare ones can win.")

    @property
    def pools(self) -> bool:
        return not self.adapt and self.average == "mean" and self.case_weights is None

    @property
    def fitted(self) -> bool:
        return self.balance or super().fitted

    def check(self, schema: Schema) -> None:
        super().check(schema)
        if self.balance and all(attribute.numeric for attribute in schema.solution):
            raise ValueError("`balance` needs a categorical solution")

    def bind(self, cases: CaseBase) -> BoundReuser:
        if self.pools and not self.balance:
            return BoundPooledVote(self, joint=self.joint)
        return BoundVote(self, cases)


class BoundVote(BoundAdaptingReuser):
    """The vote with adapters, class balancing, case weights or a median."""

    def __init__(self, options: Vote, cases: CaseBase) -> None:
        super().__init__(options.adapt, cases)
        self.options = options
        if options.balance:
            solution = cases.schema.solution
            self.class_attribute = next(attribute for attribute in solution if not attribute.numeric)
            labels = cases.column(self.class_attribute).cells
            if np.isnan(labels).any():  # by columns, which a cluster can gather
                labels = labels[np.any([~np.isnan(cases.column(other).cells) for other in solution], axis=0)]
            self.class_sizes = np.bincount(_to_class_indices(labels))

    def compute_support(self, neighbours: Neighbours) -> Floats:
        if not self.options.balance:
            return self.options.support(neighbours)
        labels = _to_class_indices(neighbours.cells(self.class_attribute))
        return self.options.support(neighbours, 1 / self.class_sizes[labels])

    def aggregate_votes(self, aggregation: VoteAggregation, score_shifts: Mapping[str, Floats]) -> None:
        use_median = self.options.average == "median"
        aggregation.aggregate_attributes(score_shifts, joint=self.options.joint, use_median=use_median)


def _to_class_indices(cells: Floats) -> Ints:
    """Return 0 for a blank, and each other code plus 1."""
    return np.asarray(np.fmax(cells + 1, 0), np.intp)
