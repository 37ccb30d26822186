"""The interface of a reviser."""

import copy
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Query, Schema, Table
from cbrkit.core import Bools, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import AttributeValues, BatchConfidence, Proposal
from cbrkit.reuse.adjustment import format_solution
from cbrkit.reuse.solution_plugin import SolutionPlugin
from cbrkit.reuse.solutions import find_changed_values


class Reviser(SolutionPlugin):
    """Checks a proposal before it becomes the answer. Revisers run in order, until one abstains.

    Example:
        >>> class NeverLow(cbrkit.Reviser):
        ...     def revise(self, query, proposal, neighbours):
        ...         return cbrkit.Proposal.veto("too low") if proposal.solution["band"] == "low" else proposal
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}, "revise": [NeverLow()]}
        >>> cbrkit.load(config, cases={"area": [40, 90], "band": ["low", "high"]}).solve({"area": 50}).solution
        {'band': 'high'}
    """

    kind: ClassVar[str] = "reviser"
    default: ClassVar[str | None] = "constraint"
    built_ins: ClassVar[Mapping[str, str]] = {
        "bounds": "cbrkit.revise.revisers.bounds:Bounds",
        "confidence": "cbrkit.revise.revisers.confidence:ConfidenceThreshold",
        "constraint": "cbrkit.revise.revisers.constraint:Constraint",
    }

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        """Check one candidate. A subclass must define this method.

        Args:
            query: The problem to solve.
            proposal: The candidate after the preceding revisers. It has a solution.
            neighbours: The retrieved cases, nearest first.

        Returns:
            `proposal` to accept it, a repaired copy, `Proposal.veto(reason)` to try the next candidate, or
            `Proposal.abstain(reason)`.
        """
        raise NotImplementedError("a reviser defines `revise`")

    def revise_many(self, proposed: Table) -> Floats | None:
        """Check the proposals of many queries at once. This method is optional.

        Args:
            proposed: A row for each query, with its problem and its proposed solution.

        Returns:
            A row of solution cells for each query. A row with NaN falls back to `revise`, and None does so for all.
        """
        return None

    def accept_many(self, proposed: Table, confidence: BatchConfidence) -> Bools:
        """Check the confidence in many proposals at once. It is called if `needs_confidence` is set.

        Args:
            proposed: A row for each query, with its problem and its proposed solution.
            confidence: The calibrated confidence in their votes.

        Returns:
            The mask of the rows that `revise` would accept. The others fall back to it.
        """
        return np.zeros(len(proposed), bool)

    @property
    def insists(self) -> bool:
        """Whether it checks the solution again after a later reviser has changed it."""
        return False

    @classmethod
    def from_function(cls, function: Callable[..., object]) -> Reviser:
        return FunctionReviser(function=function)


class FunctionReviser(Reviser):
    """Wraps a function `(query, solution)`, such as a simulator.

    It returns None or True to accept, the values to repair, False or a reason to veto, or a Proposal.
    """

    function: Callable[..., Any] = Field(description="The function.")

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        schema = neighbours.cases.schema
        problem = {attribute.name: query.get(attribute.name) for attribute in schema.problem}
        solution = copy.deepcopy(dict(proposal.solution or {}))
        result = self.function(schema.present("problem", problem), schema.present("solution", solution))
        if result is None:
            return proposal
        if isinstance(result, Proposal):
            return result
        if isinstance(result, str):
            return Proposal.veto(result or f"{self.label} refuses it")
        if isinstance(result, bool | np.bool_):
            return proposal if result else Proposal.veto(f"{self.label} refuses it")
        return repaired(proposal, result, f"{self.label} says so", schema)

    @property
    def label(self) -> str:
        return f"the reviser {getattr(self.function, '__name__', type(self.function).__name__)!r}"

    def to_config(self) -> Callable[..., object]:
        return self.function


def repaired(proposal: Proposal, values: AttributeValues, reason: str, schema: Schema) -> Proposal:
    """Change some values of a proposal's solution.

    Args:
        proposal: The proposal, which is not modified.
        values: The new values by attribute name.
        reason: Why they change, for the explanation.
        schema: The schema that parses `values`.

    Returns:
        A copy with the new values and a remark, or `proposal` itself if no value differs.

    Raises:
        ValueError: If a name is not a solution attribute, or a value is invalid.

    Example:
        >>> repaired(Proposal({"band": "low"}), {"band": "high"}, "it has a garden", engine.cases.schema).remarks
        ("band 'low' was repaired to band 'high': it has a garden",)
    """
    solution = proposal.solution or {}
    new_values = find_changed_values(schema, values, solution)
    if not new_values:
        return proposal
    old_values = {name: solution[name] for name in new_values}
    remark = f"{format_solution(old_values)} was repaired to {format_solution(new_values)}: {reason}"
    return replace(proposal, solution={**solution, **new_values}, remarks=(*proposal.remarks, remark))
