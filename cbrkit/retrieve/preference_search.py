"""Exact search for a query with preferences. It scans the eligible cases, because the index holds points only."""

import numpy as np

from cbrkit.cases.filters import Pairs
from cbrkit.cases.preferences import PreferenceTable
from cbrkit.core import Floats, Ints, QueryError, reach
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.request import Form, Request
from cbrkit.similarity import Metric


def search_preferences(metric: Metric, query: PreferenceTable, request: Request, left_out: Ints | None) -> Candidates:
    """Return the nearest cases of one query, and those that tie with them."""
    cases = metric.cases
    rows = cases.rows if left_out is None else cases.rows[cases.rows != left_out[0]]
    if request.form != Form.NEAREST:
        rows = rows[cases.solved(rows)]
    if request.where is not None:
        for attribute in request.where.list_attributes("query"):
            if attribute.slot in query.preferences:
                raise QueryError(f"where: query.{attribute.name} needs one value, but the query has a preference")
        rows = rows[request.where.evaluate(Pairs(cases.table, rows, query))]
    distances = metric.distances(query, np.zeros(len(rows), np.intp), rows)
    if request.form != Form.NEAREST:  # as in `remove_uncompared_cases`
        is_compared = compute_preference_weights(metric, query) > 0
        far_entries = np.flatnonzero(reach(distances) >= 1)
        is_missing = np.isnan(cases.table.cells[rows[far_entries], : len(is_compared)])
        uncompared_entries = far_entries[is_missing[:, is_compared].all(axis=1)]
        rows, distances = np.delete(rows, uncompared_entries), np.delete(distances, uncompared_entries)
    if len(rows) > request.k:
        is_near = distances <= reach(np.partition(distances, request.k)[request.k])
        rows, distances = rows[is_near], distances[is_near]
    return Candidates.of(cases, request, np.zeros(1, int), np.array([0, len(rows)]), rows, distances)


def compute_preference_weights(metric: Metric, query: PreferenceTable) -> Floats:
    """Return the weight of each problem attribute."""
    cells = query.cells.copy()
    cells[:, list(query.preferences)] = 0
    return np.asarray(metric.similarity.weigh(cells)[0])
