"""A reviser that restricts a number to an interval."""

import math
from dataclasses import replace
from typing import Any, ClassVar, Literal, NamedTuple

import numpy as np
from pydantic import Field

from cbrkit.cases import Attribute, Quantity, Query, Schema, Table
from cbrkit.core import Examples, Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import Proposal
from cbrkit.reuse.adjustment import format_value
from cbrkit.reuse.solutions import encode_value, find_numeric_attribute
from cbrkit.revise.cells import get_solution_slots
from cbrkit.revise.reviser import Reviser


class _Interval(NamedTuple):
    attribute: Attribute
    low: float
    high: float


class Bounds(Reviser):
    """Keeps a numeric solution between `min` and `max`."""

    name: ClassVar[str] = "bounds"
    examples: ClassVar[Examples] = ({"min": 5000, "max": 9000}, {"max": 9000, "otherwise": "next"})

    attribute: str | None = Field(None, description="Needed if the solution has several numbers.")
    min: Any = Field(None, description="The lowest value allowed.")
    max: Any = Field(None, description="The highest value allowed.")
    otherwise: Literal["clip", "next", "abstain"] = Field(
        "clip", description="For a value out of bounds: clip it, try the next candidate, or give no answer."
    )

    def check(self, schema: Schema) -> None:
        attribute, low, high = self._resolve_interval(schema)
        if (self.min is None and self.max is None) or low > high:
            raise ValueError("bounds needs `min`, `max` or both, with min at most max")
        assert isinstance(attribute.type, Quantity)
        declared_low, declared_high = attribute.type.limits() or (-math.inf, math.inf)
        if low > declared_high or high < declared_low:
            raise ValueError(f"the bounds leave no value within the range of {attribute.name}")

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        table = neighbours.cases.table
        solution = proposal.solution or {}
        attribute, low, high = self._resolve_interval(table.schema)
        value = solution[attribute.name]
        number = encode_value(table, attribute, value)
        if value is None or low <= number <= high:
            return proposal
        limit = table.decode(attribute, low if number < low else high)
        relation = "below the minimum" if number < low else "above the maximum"
        reason = f"{attribute.name} {format_value(value)} is {relation} of {format_value(limit)}"
        if self.otherwise == "next":
            return Proposal.veto(reason)
        if self.otherwise == "abstain":
            return Proposal.abstain(reason)
        remarks = (*proposal.remarks, f"{reason}, so it was clipped")
        return replace(proposal, solution={**solution, attribute.name: limit}, remarks=remarks)

    def revise_many(self, proposed: Table) -> Floats:
        attribute, low, high = self._resolve_interval(proposed.schema)
        numbers = proposed.cells[:, attribute.slot]
        clipped = np.clip(numbers, low, high)
        cells = proposed.cells[:, get_solution_slots(proposed.schema)].copy()
        column = proposed.schema.solution.index(attribute)
        cells[:, column] = clipped if self.otherwise == "clip" else np.where(clipped == numbers, numbers, np.nan)
        return cells

    def _resolve_interval(self, schema: Schema) -> _Interval:
        attribute = find_numeric_attribute(schema, self.attribute)
        assert isinstance(attribute.type, Quantity)
        low = -math.inf if self.min is None else attribute.type.to_number(self.min)
        high = math.inf if self.max is None else attribute.type.to_number(self.max)
        return _Interval(attribute, low, high)
