"""Finds the conditions to drop from a filter that no case passes (McSherry's minimal relaxations)."""

from dataclasses import dataclass, field
from itertools import compress
from typing import Any

import numpy as np

from cbrkit.cases import Filter, Query
from cbrkit.cases.filters import Pairs
from cbrkit.core import Ints, reach
from cbrkit.retrieve.request import Request
from cbrkit.retrieve.search import Search


@dataclass(frozen=True)
class Relaxation:
    """A set of conditions without which some cases pass a filter. No subset of it is enough.

    Example:
        >>> (relaxation,) = engine.suggest_relaxations({"area": 60}, where={"area": {"gt": 500}, "band": "low"})
        >>> print(relaxation)
        without area > 500: 3 cases
        >>> engine.retrieve({"area": 60}, where=relaxation.where)[0].case.id
        '2'
    """

    conditions: tuple[str, ...]
    """The conditions to drop, as text."""
    case_count: int
    """The number of cases that then pass."""
    where: Filter = field(repr=False)
    """The remaining conditions, which can be passed as `where`."""

    def to_json(self) -> dict[str, Any]:
        """Return the object that the CLI and the REST service return."""
        return {"conditions": list(self.conditions), "case_count": self.case_count}

    def __str__(self) -> str:
        return f"without {' and '.join(self.conditions)}: {self.case_count:,} case{'s' * (self.case_count != 1)}"


def find_relaxations(search: Search, query: Query, request: Request, where: Filter, rows: Ints) -> list[Relaxation]:
    """Return the minimal relaxations of `where` among the cases in `rows` that `request` admits."""
    table, conditions = search.cases.table, list(dict.fromkeys(where.conditions))
    if request.where is not None:
        rows = rows[request.where.evaluate(Pairs(table, rows, query.table))]
    if request.min_similarity:
        distances = search.metric_for(request).distances(query.table, np.zeros(len(rows), np.intp), rows)
        rows = rows[distances <= reach(1 - request.min_similarity)]
    if not conditions or not len(rows):
        return []
    is_failed = np.column_stack([~condition.evaluate(Pairs(table, rows, query.table)) for condition in conditions])
    if not is_failed.any(axis=1).all():
        return []
    packed_rows = np.packbits(is_failed, axis=1)
    keys = packed_rows.view(f"V{packed_rows.shape[1]}").ravel()
    _, first_indices, counts = np.unique(keys, return_index=True, return_counts=True)
    failure_sets = is_failed[first_indices]
    # In order of size, so that the first remaining set has no subset among the others.
    order = np.lexsort([-counts, failure_sets.sum(axis=1)])
    failure_sets, counts = failure_sets[order], counts[order]
    relaxations = []
    while len(failure_sets):
        is_dropped = failure_sets[0]
        dropped_texts = tuple(map(str, compress(conditions, is_dropped)))
        relaxations.append(Relaxation(dropped_texts, int(counts[0]), Filter(tuple(compress(conditions, ~is_dropped)))))
        is_superset = failure_sets[:, is_dropped].all(axis=1)
        failure_sets, counts = failure_sets[~is_superset], counts[~is_superset]
    return relaxations
