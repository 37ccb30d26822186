"""Blank solution values. A row has a solution if it has any solution value; its other values are blanks (NaN)."""

import numpy as np

from cbrkit.cases.table import Table
from cbrkit.core import Bools, Floats, Ints

BLANK_CODE = -(2.0**40)  # below the negative codes of unseen values
BLANK_LABEL = "(blank)"


def get_solved_mask(table: Table, rows: Ints | slice = slice(None)) -> Bools:
    """Return the mask of the `rows` that have any solution value. Without solution attributes, all rows do."""
    start = len(table.schema.problem)
    is_blank = np.isnan(table.cells[rows, start : start + len(table.schema.solution)])
    return np.asarray(~is_blank.all(axis=1)) if table.schema.solution else np.ones(len(is_blank), bool)


def encode_blanks(cells: Floats) -> Floats:
    """Return `cells` with BLANK_CODE for NaN, so that blanks compare equal."""
    return np.where(np.isnan(cells), BLANK_CODE, cells)


def are_cells_equal(first: Floats, second: Floats | float) -> Bools:
    """Compare elementwise. A blank equals a blank."""
    return np.asarray((first == second) | (np.isnan(first) & np.isnan(second)))


def impute_mean(numbers: Floats, reference: Floats | None = None) -> Floats:
    """Replace each blank with the mean of `reference`, by default of `numbers`. The mean of no values is 0."""
    is_blank = np.isnan(numbers)
    if not is_blank.any():
        return numbers
    values = numbers if reference is None else reference
    return np.where(is_blank, np.nansum(values) / max(np.count_nonzero(~np.isnan(values)), 1), numbers)
