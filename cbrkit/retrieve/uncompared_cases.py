"""Removes from the voters the cases that have no value for any attribute that the query compares."""

import numpy as np

from cbrkit.cases import Table
from cbrkit.core.tolerance import RELATIVE_TOLERANCE
from cbrkit.retrieve.candidates import Candidates
from cbrkit.retrieve.request import Form
from cbrkit.similarity import Metric

MIN_UNCOMPARED_DISTANCE = 1 - RELATIVE_TOLERANCE


def remove_uncompared_cases(candidates: Candidates, queries: Table, metric: Metric) -> Candidates:
    """Return `candidates` without such cases, unless `missing:` gives them a similarity or the request is no vote.

    They have the maximum distance, so the candidates include every case that ties with them and need no replacement.
    """
    distances = candidates.distances
    if not len(distances) or candidates.request.form == Form.NEAREST:
        return candidates
    max_distance = distances.item(-1) if len(candidates.positions) == 1 else distances.max()
    if max_distance < MIN_UNCOMPARED_DISTANCE:
        return candidates
    entries = np.flatnonzero(distances >= MIN_UNCOMPARED_DISTANCE)
    groups = candidates.duplicate_groups
    rows = groups.arrays.first_rows[candidates.points[entries]]
    has_value = ~np.isnan(candidates.cases.table.cells[rows, : len(queries.schema.problem)])
    if has_value.all():
        return candidates
    is_compared = metric.similarity.weigh(queries.cells[candidates.positions]) > 0
    query_indices = candidates.starts.searchsorted(entries, side="right") - 1
    is_kept = np.ones(len(distances), bool)
    is_kept[entries] = (has_value & is_compared[query_indices]).any(axis=1)
    if is_kept.all():
        return candidates
    scored_points = np.append(0, np.cumsum(is_kept))[candidates.starts], candidates.points[is_kept], distances[is_kept]
    return Candidates(
        candidates.cases, candidates.request, candidates.positions, scored_points, groups, candidates.left_out
    )
