"""Ranks a query's missing attributes by how well they discriminate between its top cases."""

from collections.abc import Collection
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Query, Table
from cbrkit.core import ZERO, Floats, Ints, reach
from cbrkit.retrieve.request import Form, Request
from cbrkit.retrieve.search import Search
from cbrkit.similarity import Metric

MIN_TOP_CASES = 30
HALF_WEIGHT_DISTANCE = 0.05  # a case this much farther than the nearest has half its weight
MAX_PAIRS = 2**13
MAX_SUGGESTED_VALUES = 8


@dataclass(frozen=True)
class Question:
    """An attribute that the query lacks, and how useful its value would be."""

    attribute: str
    """The attribute's name."""
    gain: float
    """How much more the attribute differs between top cases with different solutions than with equal ones."""
    separation: float
    """The mean distance on this attribute between two top cases. Both scores include its relative weight."""
    values: tuple[Any, ...]
    """Its most frequent values among the top cases."""


@dataclass(frozen=True)
class Inquiry:
    """The questions that remain for a partial query."""

    questions: tuple[Question, ...]
    """The most useful first. An attribute on which the top cases agree is omitted."""
    doubt: float
    """The probability that two top cases have different solutions; without a solution, that they are distinct cases."""


class _WeightedRows(NamedTuple):
    rows: Ints
    weights: Floats


class _CasePairs(NamedTuple):
    left_rows: Ints
    right_rows: Ints
    probabilities: Floats


def rank_questions(search: Search, query: Query, request: Request, skipped: Collection[Attribute]) -> Inquiry:
    """Rank the weighted attributes that are neither in `query` nor `skipped`."""
    metric = search.metric_for(request)
    table = search.cases.table
    weights = metric.similarity.full_weights
    is_unanswered = np.isnan(query.table.cells[0, : len(weights)]) & (weights > 0)
    if request.where:
        request = request._replace(where=request.where.drop_unanswered(query.table))
    if weights[~is_unanswered].any():
        top_cases = _find_top_cases(search, query, request)
    else:
        top_cases = _list_eligible_cases(search.cases, query, request)
    if not len(top_cases.rows):
        return Inquiry((), 0.0)

    is_unanswered[[attribute.slot for attribute in skipped]] = False
    pairs = _sample_pairs(top_cases)
    distances = _compute_local_distances(metric, pairs, np.flatnonzero(is_unanswered))
    distances = distances * weights / max(weights.max(), ZERO)
    differences = _compute_solution_differences(search.cases, pairs)
    separations = pairs.probabilities @ distances
    gains = _compute_relief_scores(
        distances, pairs.probabilities * differences, pairs.probabilities * (1 - differences)
    )

    attributes = [attribute for attribute in table.schema.problem if separations[attribute.slot] > ZERO]
    if derivations := table.schema.derivations:  # an answer could contradict a later one for its input
        dependents = derivations.list_dependents(attributes)
        attributes = [attribute for attribute in attributes if attribute not in dependents]
    attributes.sort(key=lambda attribute: (-round(gains[attribute.slot], 9), -round(separations[attribute.slot], 9)))
    questions = tuple(
        Question(
            attribute.name,
            float(gains[attribute.slot]),
            float(separations[attribute.slot]),
            _find_frequent_values(table, attribute, top_cases),
        )
        for attribute in attributes
    )
    return Inquiry(questions, float(pairs.probabilities[differences > 0].sum()))


def _find_top_cases(search: Search, query: Query, request: Request) -> _WeightedRows:
    (candidates,) = search.nearest(query.table, request._replace(k=max(request.k, MIN_TOP_CASES), form=Form.VOTERS))
    neighbours = candidates.settled(Form.VOTERS)
    excess_distances = neighbours.distances - neighbours.distances[:1]
    weights = neighbours.shares * 0.5 ** (excess_distances / HALF_WEIGHT_DISTANCE)
    # A case with a similarity of 0 is included only if all cases have that.
    is_included = (reach(neighbours.distances) < 1) | (excess_distances <= ZERO)
    return _WeightedRows(neighbours.rows[is_included], weights[is_included])


def _list_eligible_cases(cases: CaseBase, query: Query, request: Request) -> _WeightedRows:
    is_eligible = (
        cases.solved() & request.where.select_live_rows(cases, query.table) if request.where else cases.solved()
    )
    rows = cases.rows[is_eligible[cases.rows]]
    return _WeightedRows(rows, np.ones(len(rows)))


def _sample_pairs(top_cases: _WeightedRows) -> _CasePairs:
    """Return pairs of independent draws: all of them if there are few, else a seeded sample."""
    rows, weights = top_cases
    probabilities = weights / weights.sum()
    if len(rows) ** 2 <= MAX_PAIRS:
        pair_probabilities = np.outer(probabilities, probabilities).ravel()
        return _CasePairs(np.repeat(rows, len(rows)), np.tile(rows, len(rows)), pair_probabilities)
    left_rows, right_rows = np.random.default_rng(0).choice(rows, (2, MAX_PAIRS), p=probabilities)
    return _CasePairs(left_rows, right_rows, np.full(MAX_PAIRS, 1 / MAX_PAIRS))


def _compute_local_distances(metric: Metric, pairs: _CasePairs, slots: Ints) -> Floats:
    """Return (pairs, attributes) distances: 0 outside `slots`, for a case with itself, and for a missing value."""
    left_rows, right_rows, _ = pairs
    table = metric.cases.table
    queries = table.blank(len(left_rows))
    is_compared = ~np.isnan(table.cells[right_rows][:, slots]) & (left_rows != right_rows)[:, None]
    queries.cells[:, slots] = np.where(is_compared, table.cells[left_rows][:, slots], np.nan)
    distances, _ = metric.local(queries, np.arange(len(left_rows)), right_rows)
    return distances


def _compute_solution_differences(cases: CaseBase, pairs: _CasePairs) -> Floats:
    """Return how much each pair's solutions differ, in [0, 1]."""
    left_rows, right_rows, _ = pairs
    differences = np.zeros(len(left_rows)) if cases.schema.solution else (left_rows != right_rows) * 1.0
    for attribute in cases.schema.solution:
        left, right = cases.table.cells[left_rows, attribute.slot], cases.table.cells[right_rows, attribute.slot]
        gaps = np.nan_to_num(np.abs(left - right))
        differences = np.maximum(differences, gaps / gaps.max() if attribute.numeric and gaps.any() else gaps > 0)
        differences = np.maximum(differences, np.isnan(left) != np.isnan(right))
    return differences


def _compute_relief_scores(distances: Floats, miss_weights: Floats, hit_weights: Floats) -> Floats:
    """Return the mean distance of pairs with different solutions minus that of pairs with equal ones, as in Relief."""
    if not miss_weights.any():
        return np.zeros(distances.shape[1])
    mean_miss_distances = miss_weights @ distances / miss_weights.sum()
    mean_hit_distances = hit_weights @ distances / max(hit_weights.sum(), ZERO)
    return np.asarray(mean_miss_distances - mean_hit_distances)


def _find_frequent_values(table: Table, attribute: Attribute, top_cases: _WeightedRows) -> tuple[object, ...]:
    sample = slice(None, None, len(top_cases.rows) // MAX_PAIRS + 1)
    distinct, inverse = table.column(attribute, top_cases.rows[sample]).distinct()
    order = np.argsort(-np.bincount(inverse, top_cases.weights[sample]), kind="stable")
    return tuple(distinct.take(order[~np.isnan(distinct.cells[order])][:MAX_SUGGESTED_VALUES]).values())
