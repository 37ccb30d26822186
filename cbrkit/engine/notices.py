"""The warnings about a query or a learned case: ignored names, new labels, outliers and novelty."""

from collections.abc import Callable, Container, Mapping
from functools import partial
from itertools import islice

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Category, Query, Table
from cbrkit.cases.new_labels import LabelChecker, Misspelling, format_new_label, get_label_type, is_concept
from cbrkit.cases.preferences import get_preferences
from cbrkit.core import Floats
from cbrkit.core.errors import format_list
from cbrkit.cycle import Cycle
from cbrkit.engine.label_validation import iter_filter_values
from cbrkit.learning.confidence import ConfidenceEstimator
from cbrkit.retrieve import Matches, Ranking, Request

type RowNotices = dict[int, list[str]]

MAX_SINGLE_LOOKUPS = 64  # each may scan the column
MAX_CHECKED_NEW_LABELS = 1000  # more suggest names or ids, not misspellings


def describe_query(
    cycle: Cycle, confidence: ConfidenceEstimator, request: Request, query: Query, nearest_distance: float | None
) -> list[str]:
    """Return the notices of one query. `nearest_distance` is None if no case was retrieved."""
    notices = [f"{name} is not part of the problem, so it was not compared" for name in query.ignored]
    if query.table.schema.derivations:
        notices += _describe_missing_inputs(query.table).get(0, [])
    checker, cells = LabelChecker(cycle.cases), query.table.cells[0].tolist()
    notices += _describe_filter(checker, request)
    for attribute in cycle.cases.schema.problem:
        if not attribute.numeric:
            notices += _describe_labels(cycle.cases, checker, query.table, attribute, cells[attribute.slot])
    if preferences := get_preferences(query):
        for slot, preference in preferences.items():
            attribute = cycle.cases.schema.attributes[slot]
            for cell in preference.cells if preference.bounds is None and not attribute.numeric else ():
                notices += _describe_labels(cycle.cases, checker, query.table, attribute, cell)
        nearest_distance = nearest_distance and 0.0  # no distance is known to be usual for a preference
    if nearest_distance is not None:
        notices += confidence.describe_novelty(cycle, request, cells, nearest_distance)
    return notices


def describe_queries(
    cycle: Cycle,
    confidence: ConfidenceEstimator,
    request: Request,
    queries: Table,
    nearest_distances: Floats,
    invalid_rows: Container[int],
) -> RowNotices:
    """Return the result of `describe_query` for each valid row that has notices. A distance may be infinite."""
    notices = _describe_missing_inputs(queries)
    checker = LabelChecker(cycle.cases)
    if filter_notices := _describe_filter(checker, request):
        notices = {row: [*filter_notices] for row in range(len(queries))}
    for attribute in queries.schema.problem:
        if not isinstance(attribute.type, Category) and get_label_type(attribute) is None:
            continue
        cells = queries.cells[:, attribute.slot]
        distinct_cells = np.unique(cells)
        if len(distinct_cells) > MAX_SINGLE_LOOKUPS and type(cycle.cases) is CaseBase:  # a cluster has no column
            distinct_cells = np.setdiff1d(distinct_cells, cycle.cases.column(attribute).cells)
        notices_by_cell = {
            cell: label_notices
            for cell in distinct_cells.tolist()
            if (label_notices := _describe_labels(cycle.cases, checker, queries, attribute, cell))
        }
        rows = np.flatnonzero(np.isin(cells, list(notices_by_cell)))
        for row, cell in zip(rows.tolist(), cells[rows].tolist(), strict=True):
            notices.setdefault(row, []).extend(notices_by_cell[cell])
    for row, warnings in confidence.iter_novel_rows(cycle, request, queries.cells, nearest_distances):
        notices.setdefault(row, []).extend(warnings)
    return {row: notices[row] for row in sorted(notices) if row not in invalid_rows}


def _describe_missing_inputs(queries: Table) -> RowNotices:
    """Report each derived attribute that is missing although the query has one of its inputs outside the problem."""
    notices: RowNotices = {}
    if (derivations := queries.schema.derivations) is None:
        return notices
    for attribute in queries.schema.problem:
        if attribute in derivations and (is_missing := np.isnan(queries.cells[:, attribute.slot])).any():
            inputs = [other for other in derivations.list_inputs([attribute]) if other not in derivations]
            has_input = ~np.isnan(queries.cells[:, [other.slot for other in inputs if other.role != "problem"]])
            input_names = format_list(other.name for other in inputs)
            notice = f"{attribute.name} cannot be derived from {input_names}, so it was not compared"
            for row in np.flatnonzero(is_missing & has_input.any(axis=1)).tolist():
                notices.setdefault(row, []).append(notice)
    return notices


def describe_matches(cycle: Cycle, confidence: ConfidenceEstimator, request: Request, matches: Matches) -> list[str]:
    """Implement `Matches.notices`."""
    nearest_distance = float(matches.neighbours.distances.min()) if len(matches) else None
    return describe_query(cycle, confidence, request, matches.query, nearest_distance)


def describe_ranking(cycle: Cycle, confidence: ConfidenceEstimator, request: Request, ranking: Ranking) -> RowNotices:
    """Implement `Ranking.row_notices`."""
    return describe_queries(cycle, confidence, request, ranking.queries, ranking.distances.min(axis=1), ranking.errors)


def describe_new_cases(cases: CaseBase, table: Table) -> list[str]:
    """Return a warning for each probable misspelling in a table of cases that are about to be learned."""
    values: list[tuple[Attribute, object]] = []
    for attribute in cases.schema.attributes:
        if get_label_type(attribute) is not None:
            find_code = cases.table.vocabularies[attribute.slot].find_code
            distinct_values = table.column(attribute).distinct()[0].values()
            new_values = (value for value in distinct_values if value is not None and find_code(value) is None)
            first_values = list(islice(new_values, MAX_CHECKED_NEW_LABELS))
            values += [(attribute, value) for value in first_values if len(first_values) < MAX_CHECKED_NEW_LABELS]
    return list(dict.fromkeys(map(str, LabelChecker(cases).find_misspellings(values))))


class CaseNotices:
    """Computes the notices of a learned case on demand, so that `learn` does not pay for them."""

    __slots__ = ("_cases", "_values")

    def __init__(self, cases: CaseBase, values: Mapping[str, object]) -> None:
        self._cases = cases
        self._values = values

    def __call__(self) -> list[str]:
        values = ((self._cases.schema.by_name[name], value) for name, value in self._values.items())
        return list(map(str, LabelChecker(self._cases).find_misspellings(values)))

    def __reduce__(self) -> tuple[Callable[..., object], tuple[object, ...]]:
        return partial, (list, self())


def _describe_filter(checker: LabelChecker, request: Request) -> list[str]:
    if request.where is None:
        return []
    return [f"where: {misspelling}" for misspelling in checker.find_misspellings(iter_filter_values(request.where))]


def _describe_labels(
    cases: CaseBase, checker: LabelChecker, table: Table, attribute: Attribute, cell: float
) -> list[str]:
    if not isinstance(attribute.type, Category):
        return (
            list(map(str, checker.find_misspellings([(attribute, table.decode(attribute, cell))]))) if cell < 0 else []
        )
    if cell != cell or cases.has_value_code(attribute, cell):
        return []
    label = table.decode(attribute, cell)
    if checker.has_label(attribute, label):  # in another spelling
        return []
    if is_concept(cases.schema, attribute, label):
        return []
    suggestion = checker.suggest_label(attribute, label)
    return [str(Misspelling(attribute, label, suggestion)) if suggestion else format_new_label(attribute, label)]
