"""A query's pattern is its weights and its missing attributes. Confidence is estimated per pattern."""

import numpy as np

from cbrkit.cases import Table
from cbrkit.core import Bools
from cbrkit.cycle import CycleResult
from cbrkit.revise.cells import get_solution_slots

MAX_QUERY_PATTERNS = 256


def mask_attributes(queries: Table, missing_mask: Bools) -> Table:
    """Return a copy of `queries` in which the columns in `missing_mask` are missing."""
    return Table(
        queries.schema, np.where(missing_mask, np.nan, queries.cells), queries.vocabularies, queries.unseen_values
    )


def mask_solutions(table: Table) -> Table:
    """Return a copy of `table` without its solutions, which an adapter must not see in a query."""
    cells = table.cells.copy()
    cells[:, get_solution_slots(table.schema)] = np.nan
    return Table(table.schema, cells, table.vocabularies, list(table.unseen_values))


def get_nearest_distance(result: CycleResult) -> float:
    """Return the distance of the nearest voter, or 0 if there is none."""
    distances = result.candidates.settled(result.request.form).distances
    return float(distances[0]) if len(distances) else 0.0
