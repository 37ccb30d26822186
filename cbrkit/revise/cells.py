"""Accesses the encoded solutions in a table of proposals."""

import numpy as np

from cbrkit.cases import Attribute, Date, Integer, Schema
from cbrkit.core import Floats


def get_solution_slots(schema: Schema) -> slice:
    return slice(len(schema.problem), len(schema.problem) + len(schema.solution))


def round_cells(attribute: Attribute, cells: Floats) -> Floats:
    """Round the cells of an integer or date attribute as decoding does, so that revisers check the final value."""
    if isinstance(attribute.type, Integer | Date):
        return np.floor(cells.round(9) + 0.5)
    return cells
