"""A reviser that abstains when the calibrated confidence is too low."""

from collections.abc import Hashable
from dataclasses import replace
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, Query, Schema, Table
from cbrkit.core import Bools, Examples, Floats, QueryError, reach
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import Proposal
from cbrkit.reuse.adjustment import format_number, format_value
from cbrkit.reuse.confidence import BatchConfidence
from cbrkit.revise.cells import get_solution_slots
from cbrkit.revise.reviser import Reviser


class ConfidenceThreshold(Reviser):
    """Abstains if the solution's calibrated probability is too low, or its prediction interval too wide."""

    name: ClassVar[str] = "confidence"
    examples: ClassVar[Examples] = ({"min_probability": 0.9}, {"max_width": 5000, "level": 0.8})

    min_probability: float | None = Field(None, gt=0, le=1, description="For a categorical solution.")
    max_width: float | None = Field(
        None, ge=0, description="For a numeric solution: the largest high - low of `plausible(level)`."
    )
    level: float = Field(0.9, gt=0, lt=1, description="The coverage of the interval that `max_width` limits.")
    attribute: str | None = Field(None, description="The solution attribute to check. By default, all.")

    @property
    def needs_confidence(self) -> bool:
        return True

    @property
    def insists(self) -> bool:
        return True

    def check(self, schema: Schema) -> None:
        if self.min_probability is None and self.max_width is None:
            raise ValueError("confidence needs `min_probability`, `max_width` or both")
        is_numeric = {attribute.numeric for attribute in self._list_attributes(schema)}
        if self.min_probability is not None and False not in is_numeric:
            raise ValueError("`min_probability` needs a categorical solution; for a number use `max_width`")
        if self.max_width is not None and True not in is_numeric:
            raise ValueError("`max_width` needs a numeric solution; for a category use `min_probability`")

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        for attribute in self._list_attributes(neighbours.cases.schema):
            if reason := self._describe_failure(attribute, proposal):
                return replace(proposal, solution=None, reason=reason)  # the vote remains, for whoever decides
        return proposal

    def revise_many(self, proposed: Table) -> Floats:
        return proposed.cells[:, get_solution_slots(proposed.schema)].copy()

    def accept_many(self, proposed: Table, confidence: BatchConfidence) -> Bools:
        is_accepted = np.ones(len(proposed), bool)
        for attribute in self._list_attributes(proposed.schema):
            column = proposed.column(attribute)
            if not attribute.numeric:
                is_accepted &= confidence.probabilities[attribute.name].select_values(column) >= self.min_probability
                continue
            try:
                is_accepted &= np.ptp(confidence.compute_intervals(column, self.level), axis=1) <= self.max_width
            except QueryError:
                is_accepted[:] = False  # `revise` reports that there are too few cases
        return is_accepted

    def _list_attributes(self, schema: Schema) -> list[Attribute]:
        attributes = schema.solution if self.attribute is None else [schema.find(self.attribute, schema.solution)]
        return [
            attribute
            for attribute in attributes
            if (self.max_width if attribute.numeric else self.min_probability) is not None
        ]

    def _describe_failure(self, attribute: Attribute, proposal: Proposal) -> str | None:
        confidence, solution, name = proposal.confidence, proposal.solution or {}, attribute.name
        assert confidence is not None
        value = solution[name]
        if not attribute.numeric:
            label = value if isinstance(value, Hashable) else str(attribute.type.plain(value))
            probability = confidence.probabilities[name].get(label, 0.0)
            if reach(probability) >= (self.min_probability or 0):
                return None
            return (
                f"{name} {format_value(value)} has a probability of {probability:.4g}, "
                f"below min_probability {self.min_probability:g}"
            )
        try:
            low, high = confidence.compute_interval(attribute, solution, self.level)
        except QueryError as error:
            return f"{name} has no interval: {error}"
        if value is None or high - low <= reach(self.max_width or 0):
            return None
        return (
            f"the {self.level:.0%} interval of {name} {format_value(value)} has a width of "
            f"{format_number(high - low)}, above max_width {format_number(self.max_width or 0)}"
        )
