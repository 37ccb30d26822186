"""The reviser that each `substitute` adapter implies: it vetoes solutions with an item that was not replaced."""

import numpy as np
from pydantic import Field

from cbrkit.cases import CaseBase, Query, Table
from cbrkit.core import Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import Proposal, Reuser
from cbrkit.reuse.adapters.substitute import BoundSubstitute, Substitute, decode_labels
from cbrkit.reuse.solutions import encode_combinations
from cbrkit.revise.cells import get_solution_slots
from cbrkit.revise.reviser import Reviser


def get_implied_revisers(reuser: Reuser) -> tuple[Reviser, ...]:
    """Return the revisers that run before the configured ones."""
    adapters = getattr(reuser, "adapt", ())
    return tuple(Exclusion(substitute=adapter) for adapter in adapters if isinstance(adapter, Substitute))


class Exclusion(Reviser):
    """Vetoes a candidate that still contains an item that the query excludes."""

    substitute: Substitute = Field(description="The adapter whose result is checked.")

    @property
    def label(self) -> str:
        return self.substitute.label

    @property
    def insists(self) -> bool:
        return True

    def bind(self, cases: CaseBase) -> BoundExclusion:
        return BoundExclusion(self.substitute.bind(cases))


class BoundExclusion:
    def __init__(self, adapter: BoundSubstitute) -> None:
        self.adapter = adapter

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        values = {**query, **(proposal.solution or {})}
        labels = [values.get(attribute.name) if attribute else None for attribute in self.adapter.attributes]
        if violation := self.adapter.find_violation(*labels):
            return Proposal.veto(f"{violation.reason}, and nothing can take its place")
        return proposal

    def revise_many(self, proposed: Table) -> Floats:
        cells = proposed.cells[:, get_solution_slots(proposed.schema)].copy()
        if len(cells):
            columns = [proposed.cells[:, attribute.slot] for attribute in self.adapter.attributes if attribute]
            _, first_rows, inverse = np.unique(encode_combinations(columns), return_index=True, return_inverse=True)
            has_violation = np.array([self._has_violation(proposed, row) for row in first_rows.tolist()])
            cells[has_violation[inverse]] = np.nan
        return cells

    def _has_violation(self, proposed: Table, row: int) -> bool:
        labels = [decode_labels(proposed, row, attribute) for attribute in self.adapter.attributes]
        return self.adapter.find_violation(*labels) is not None
