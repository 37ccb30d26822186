"""Diagnostics of a case base: duplicates, contradictions, suspect labels and outliers."""

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from typing import Any, Literal

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Column
from cbrkit.cases.blanks import are_cells_equal
from cbrkit.core import ZERO, Floats, Ints, quote
from cbrkit.core.errors import format_list
from cbrkit.cycle import Cycle
from cbrkit.learning.maintenance.editing_context import factorize_rows
from cbrkit.retrieve import Form, Request
from cbrkit.retrieve.case_neighbours import search_case_neighbours
from cbrkit.similarity import Metric

MIN_NEIGHBOUR_COUNT = 3
MAX_NEIGHBOUR_COUNT = 15
MIN_AGREEMENT = 0.8  # the share of a suspect case's neighbours that have the same other label
MIN_DEVIATION = 4  # of a suspect number from its neighbours' median, in multiples of their range
OUTLIER_MARGIN = 3  # outside the trimmed range of the values, in multiples of that range
MIN_COMPRESSION = 4  # the factor by which reported outliers shrink the distances among the other values


@dataclass(frozen=True)
class Finding:
    """A problem that `Engine.check` found.

    Example:
        >>> config = {"problem": {"area": "number"}}
        >>> print(*cbrkit.load(config, cases={"area": [40, 40]}).check())
        duplicate: cases 1, 2 are the same
    """

    kind: Literal["duplicate", "contradiction", "mislabelled", "outlier", "store"]
    ids: list[str]
    """The ids of the affected cases."""
    message: str

    def to_json(self) -> dict[str, Any]:
        """Return the attributes as JSON values."""
        return asdict(self)

    def __str__(self) -> str:
        return f"{self.kind}: {self.message}"


def run_diagnostics(cycle: Cycle, notices: Sequence[str] = ()) -> list[Finding]:
    """Return the findings on the cycle's cases, after one for each of the store's `notices`."""
    findings = [Finding("store", [], notice) for notice in notices]
    if len(cycle.cases):
        findings += _find_outliers(cycle.search.metric)
        findings += _find_repeated_problems(cycle.cases)
        findings += _find_mislabelled_cases(cycle)
    return findings


def _list_group_members(groups: Ints, selected_groups: Ints) -> list[Ints]:
    """Return the indices of each selected group's members, with the groups ordered by their first member."""
    indices = np.flatnonzero(np.isin(groups, selected_groups))
    if not len(indices):
        return []
    indices = indices[np.argsort(groups[indices], kind="stable")]
    member_lists = np.split(indices, np.flatnonzero(np.diff(groups[indices])) + 1)
    return sorted(member_lists, key=lambda members: members[0])


def _find_repeated_problems(cases: CaseBase) -> Iterator[Finding]:
    problem_width = len(cases.schema.problem)
    problem_codes = factorize_rows(cases.table.cells[cases.listed, :problem_width])
    is_repeated = np.bincount(problem_codes)[problem_codes] > 1
    if not is_repeated.any():
        return
    rows = cases.listed[is_repeated]
    problem_codes = problem_codes[is_repeated]
    ids = cases.ids_of(rows)
    solution_cells = cases.table.cells[rows, problem_width : problem_width + len(cases.schema.solution)]
    case_codes = factorize_rows(np.column_stack([problem_codes, solution_cells]))
    for members in _list_group_members(case_codes, np.flatnonzero(np.bincount(case_codes) > 1)):
        member_ids = ids[members].tolist()
        yield Finding("duplicate", member_ids, f"cases {format_list(member_ids)} are the same")
    is_solved = cases.solved(rows)
    ids = ids[is_solved]
    problem_codes = problem_codes[is_solved]
    solution_counts = np.bincount(problem_codes[np.unique(case_codes[is_solved], return_index=True)[1]])
    for members in _list_group_members(problem_codes, np.flatnonzero(solution_counts > 1)):
        member_ids = ids[members].tolist()
        solution_count = solution_counts[problem_codes[members[0]]]
        message = f"cases {format_list(member_ids)} have the same problem and {solution_count} solutions"
        yield Finding("contradiction", member_ids, message)


def _find_mislabelled_cases(cycle: Cycle) -> Iterator[Finding]:
    cases = cycle.cases
    retriever = cycle.phases.retriever
    rows = cases.listed[cases.solved(cases.listed)]
    k = min(max(retriever.k, MIN_NEIGHBOUR_COUNT), MAX_NEIGHBOUR_COUNT, len(rows) - 1)
    if not cases.schema.solution or k < MIN_NEIGHBOUR_COUNT:
        return
    request = Request(k, Form.POOLED, where=cycle.where, min_similarity=retriever.min_similarity)
    neighbour_rows = search_case_neighbours(cycle.search, cases, rows, request, rows).rows
    has_k_neighbours = neighbour_rows[:, -1] >= 0
    if has_k_neighbours.any():
        for attribute in cases.schema.solution:
            yield from _find_suspect_values(cases, attribute, rows[has_k_neighbours], neighbour_rows[has_k_neighbours])


def _find_suspect_values(cases: CaseBase, attribute: Attribute, rows: Ints, neighbour_rows: Ints) -> Iterator[Finding]:
    k = neighbour_rows.shape[1]
    cells = cases.table.cells[:, attribute.slot]
    if attribute.numeric:  # a blank has no deviation
        has_values = ~(np.isnan(cells[rows]) | np.isnan(cells[neighbour_rows]).any(axis=1))
        rows, neighbour_rows = rows[has_values], neighbour_rows[has_values]
        if not len(rows):
            return
    values = cells[rows]
    neighbour_values = np.sort(cells[neighbour_rows], axis=1)
    minimums, medians, maximums = neighbour_values[:, [0, k // 2, -1]].T
    if attribute.numeric:
        deviations = np.abs(values - medians)
        min_ranges = MIN_DEVIATION * np.median(deviations) + ZERO * (1 + abs(values))
        scores = deviations / np.maximum(maximums - minimums, min_ranges)
        suspects = np.flatnonzero(scores > MIN_DEVIATION)
    else:
        scores = are_cells_equal(neighbour_values, medians[:, None]).sum(axis=1)  # a majority label is the median code
        suspects = np.flatnonzero((scores >= MIN_AGREEMENT * k) & ~are_cells_equal(values, medians))
    suspects = suspects[np.argsort(-scores[suspects], kind="stable")]
    for index, case_id in zip(suspects.tolist(), cases.ids_of(rows[suspects]), strict=True):
        value, minimum, median, maximum = (
            quote(cases.table.decode(attribute, column[index])) for column in (values, minimums, medians, maximums)
        )
        if attribute.numeric:
            evidence = f"its {k} nearest have {minimum} to {maximum}"
        else:
            evidence = f"{scores[index]} of its {k} nearest have {median}"
        yield Finding("mislabelled", [case_id], f"case {case_id} has {attribute.name} {value}, but {evidence}")


def _find_outliers(metric: Metric) -> Iterator[Finding]:
    """Find the extreme values that widen an inferred range until all other values look alike."""
    cases = metric.cases
    for attribute in cases.schema.problem:
        has_inferred_range = attribute.numeric and getattr(attribute.type, "range", None) is None
        if not has_inferred_range or not metric.similarity.full_weights[attribute.slot]:
            continue
        cells = cases.table.cells[cases.listed, attribute.slot]
        values = np.unique(cells[~np.isnan(cells)])
        if len(values) < 4:
            continue
        trim_count = min(max(len(values) // 10, 2), (len(values) - 2) // 3 or 1)
        low, high = values[trim_count], values[-1 - trim_count]
        margin = OUTLIER_MARGIN * (high - low)
        inlier_range = values[(values >= low - margin) & (values <= high + margin)][[0, -1]]
        distance = _compute_range_distance(metric, attribute, inlier_range, cases.spans[:, attribute.slot])
        distance_without_outliers = _compute_range_distance(metric, attribute, inlier_range, inlier_range)
        if distance_without_outliers >= MIN_COMPRESSION * distance and distance_without_outliers > 0:
            ids = cases.ids_of(cases.listed[(cells < inlier_range[0]) | (cells > inlier_range[1])]).tolist()
            inlier_min, inlier_max, minimum, maximum = (
                str(cases.table.decode(attribute, cell)) for cell in (*inlier_range, values[0], values[-1])
            )
            message = (
                f"{attribute.name} lies from {inlier_min} to {inlier_max} but for "
                f"{'case' if len(ids) == 1 else 'cases'} {format_list(ids)}; with a range of {minimum} to {maximum}, "
                f"the others are all at least {1 - distance:.1%} alike in it. "
                "Correct the values, or give the measure a `max`"
            )
            yield Finding("outlier", ids, message)


def _compute_range_distance(metric: Metric, attribute: Attribute, endpoints: Floats, value_range: Floats) -> float:
    """Return the larger of the two directed distances between `endpoints`, given the attribute's `value_range`."""
    columns = (Column(metric.cases.table, attribute, cells.copy()) for cells in (endpoints, endpoints[::-1]))
    criterion = metric.similarity.criteria[attribute.slot]
    return float(criterion.run(metric.comparer(attribute.slot).distances, *columns, value_range).max())
