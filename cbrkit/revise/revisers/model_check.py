"""The reviser that a solution model implies: it vetoes the solutions that are invalid for the model."""

import numpy as np

from cbrkit.cases import Query, Schema, Table
from cbrkit.core import Floats
from cbrkit.retrieve import Neighbours
from cbrkit.reuse import AttributeValues, Proposal
from cbrkit.reuse.solutions import encode_combinations
from cbrkit.revise.cells import get_solution_slots
from cbrkit.revise.reviser import Reviser


def get_model_revisers(schema: Schema) -> tuple[Reviser, ...]:
    """Return the revisers that run after the configured ones. There are none if every solution is valid."""
    model = schema.bound_models.get("solution")
    if model is None:
        return ()
    may_lack_required_field = len(schema.solution) > 1 and len(model.omissible_names) < len(schema.solution)
    return (ModelCheck(),) if model.has_checks or may_lack_required_field else ()


class ModelCheck(Reviser):
    """Vetoes a candidate that lacks a required field, or that the model's constraints or validators reject."""

    @property
    def label(self) -> str:
        return "the solution model"

    def revise(self, query: Query, proposal: Proposal, neighbours: Neighbours) -> Proposal:
        message = _find_error(neighbours.cases.schema, proposal.solution or {})
        return proposal if message is None else Proposal.veto(message)

    def revise_many(self, proposed: Table) -> Floats:
        schema = proposed.schema
        cells = proposed.cells[:, get_solution_slots(schema)].copy()
        if len(cells) and schema.bound_models["solution"].has_checks:  # a row with a blank never gets here
            _, first_rows, inverse = np.unique(encode_combinations(list(cells.T)), True, True)
            errors = [_find_error(schema, proposed.record(row, schema.solution)) for row in first_rows.tolist()]
            cells[np.array([error is not None for error in errors])[inverse]] = np.nan
        return cells


def _find_error(schema: Schema, solution: AttributeValues) -> str | None:
    model = schema.bound_models["solution"]
    try:
        model.check_completeness(solution)
        model.check_values(solution)
    except ValueError as error:
        return str(error)
    return None
