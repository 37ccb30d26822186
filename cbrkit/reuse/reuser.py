"""The interface of a reuse strategy, and its result."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, ClassVar, Protocol

import numpy as np

from cbrkit.cases import Query, Table
from cbrkit.core import Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse.adjustment import Adaptation
from cbrkit.reuse.confidence import BatchConfidence, Confidence
from cbrkit.reuse.solution_plugin import SolutionPlugin
from cbrkit.reuse.solutions import AttributeValues


@dataclass(frozen=True)
class Suggestion:
    """One of the neighbours' distinct solutions.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}, "reuse": "suggest"}
        >>> bands = cbrkit.load(config, cases={"area": [40, 90], "band": ["low", "high"]})
        >>> bands.solve({"area": 40}).proposal.alternatives[0]
        Suggestion(solution={'band': 'low'}, share=1.0, cases=['1'])
    """

    solution: AttributeValues
    """The values by attribute name."""
    share: float
    """Its share of the vote."""
    cases: Sequence[str]
    """The ids of the neighbours that have this solution, nearest first."""


@dataclass(slots=True)
class Proposal:
    """A solution and its support, or an abstention with its reason.

    Example:
        >>> Proposal({"band": "low"}, support=[0.75, 0.25]).support
        array([0.75, 0.25])
    """

    solution: AttributeValues | None
    """A value for each solution attribute, by name, with None for a blank. None to abstain."""
    reason: str | None = None
    """Why there is no solution."""
    support: Floats | None = None
    """Each neighbour's weight in the solution. The weights sum to 1."""
    votes: Mapping[str, Mapping[Any, float]] = field(default_factory=dict)
    """Categorical attribute -> value -> share, the largest first."""
    spread: Mapping[str, float] = field(default_factory=dict)
    """Numeric attribute -> the weighted standard deviation of the neighbours' values."""
    tied: bool = False
    """Whether another solution has equal support."""
    remarks: tuple[str, ...] = ()
    """Sentences for the explanation that describe changes to the solution."""
    adaptations: Sequence[Adaptation] = ()
    """If adapters ran: each neighbour's adapted solution with its adjustments, computed on access."""
    alternatives: Sequence[Suggestion] = ()
    """If the reuser ranks complete solutions: all of them, the best first."""
    vetoed: bool = False
    """Whether this abstention applies to one candidate only, so that the next may be tried."""
    expected_costs: Mapping[Any, float] | None = None
    """If the reuser has `costs`: class -> the expected cost of answering it, the least first."""
    confidence: Confidence | None = field(default=None, repr=False, compare=False)
    """The calibrated confidence in the vote. The cycle sets it if a plugin `needs_confidence`."""

    def __post_init__(self) -> None:
        if self.support is not None:
            self.support = np.asarray(self.support, float)

    @classmethod
    def abstain(cls, reason: str) -> Proposal:
        """Create a proposal without a solution.

        Args:
            reason: The text for `Answer.reason`.

        Returns:
            A final abstention: no other candidate is tried.

        Example:
            >>> Proposal.abstain("too few cases").reason
            'too few cases'
        """
        return cls(None, reason)

    @classmethod
    def veto(cls, reason: str) -> Proposal:
        """Create the result with which a reviser rejects one candidate.

        Args:
            reason: Why the candidate is rejected.

        Returns:
            An abstention after which the next candidate is tried. If there is none, the engine abstains.

        Example:
            >>> Proposal.veto("the dose is too high").vetoed
            True
        """
        return cls(None, reason, vetoed=True)


class BoundReuser(Protocol):
    """The result of a built-in reuser's `bind`."""

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        """Propose a solution for one query, as `Reuser.reuse` does."""

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats:
        """Compute the solution cells of many queries, as `Reuser.reuse_many` does."""

    def iter_votes(self, queries: Table, neighbours: Neighbours) -> Iterator[Any]:
        """Yield the `VoteAggregation` of consecutive runs of the queries, for calibration."""


class Reuser(SolutionPlugin):
    """Proposes a solution. There is at least one neighbour, each has a solution, and ties are resolved.

    If the solution has several attributes, some of a neighbour's values may be blank (None, or NaN as a cell).

    Example:
        >>> class CopyNearest(cbrkit.Reuser):
        ...     def reuse(self, query, neighbours):
        ...         return cbrkit.Proposal(neighbours.case(0).solution)
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}, "reuse": CopyNearest()}
        >>> cbrkit.load(config, cases={"area": [40, 90], "band": ["low", "high"]}).solve({"area": 80}).solution
        {'band': 'high'}
    """

    kind: ClassVar[str] = "reuser"
    default: ClassVar[str | None] = "vote"
    built_ins: ClassVar[Mapping[str, str]] = {
        "vote": "cbrkit.reuse.reusers.vote:Vote",
        "kriging": "cbrkit.reuse.reusers.kriging:Kriging",
        "local_linear": "cbrkit.reuse.reusers.local_linear:LocalLinear",
        "nearest": "cbrkit.reuse.reusers.selection:Nearest",
        "suggest": "cbrkit.reuse.reusers.selection:Suggest",
    }
    packaged: ClassVar[Mapping[str, str]] = dict.fromkeys(("id3", "c45", "naive_bayes"), "inducers")

    def reuse(self, query: Query, neighbours: Neighbours) -> Proposal:
        """Propose a solution for one query. A subclass must define this method.

        Args:
            query: The problem to solve.
            neighbours: The retrieved cases, nearest first.

        Returns:
            A solution, or `Proposal.abstain(reason)`.
        """
        raise NotImplementedError("a reuser defines `reuse`")

    def reuse_many(self, queries: Table, neighbours: Neighbours) -> Floats | None:
        """Compute the solutions of many queries at once. This method is optional.

        Args:
            queries: The problems, one in each row.
            neighbours: The neighbours of all queries.

        Returns:
            A row of solution cells for each query. A row of NaN falls back to `reuse`, and None does so for all rows.
        """
        return None

    def decide(self, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        """Choose the solution by the calibrated confidence. It is called if `needs_confidence` is set.

        Args:
            proposal: The result of `reuse`, with a solution and with `confidence`.
            neighbours: The retrieved cases, nearest first.

        Returns:
            The proposal that the revisers receive.
        """
        return proposal

    def decide_many(self, queries: Table, neighbours: Neighbours, confidence: BatchConfidence) -> Floats | None:
        """Do what `decide` does for many queries at once. This method is optional.

        Args:
            queries: The problems, one in each row.
            neighbours: The neighbours of all queries.
            confidence: The calibrated confidence in their votes.

        Returns:
            The solution cells, as from `reuse_many`.
        """
        return None

    @property
    def pools(self) -> bool:
        """Whether it only sums over the neighbours' solutions, so that retrieval may aggregate equal neighbours."""
        return False

    @property
    def reads_all_cases(self) -> bool:
        """Whether its solution comes from all the cases rather than the neighbours. A `where` is then an error."""
        return False

    @property
    def looks_ahead(self) -> bool:
        """Whether it reads `Neighbours.beyond`, the distance of the (k + 1)-th case."""
        return False
