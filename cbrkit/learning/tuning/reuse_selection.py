"""Joint selection of k, the reuser and the adaptation strength, from one retrieval for held-out cases.

The similarity was tuned on the same cases, so these errors serve only to compare candidates.
"""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Table
from cbrkit.cases.blanks import impute_mean
from cbrkit.core import Floats, Ints
from cbrkit.learning.evaluation.k_selection import narrow_candidates
from cbrkit.learning.evaluation.splits import EvaluationSplit, sample_rows
from cbrkit.learning.tuning.targets import MAX_CLASSES, find_frequent_codes
from cbrkit.retrieve import Candidates, Form, Neighbours, Request, Search
from cbrkit.reuse import Reuser, Vote
from cbrkit.reuse.adapters.additive import MAX_FIT_CASES, Additive
from cbrkit.reuse.reusers.kriging import Kriging, compute_kriging_weights
from cbrkit.reuse.reusers.pairwise_distances import is_compact

VOTE_K_VALUES = (1, 2, 3, 5, 7, 10, 15, 20, 30, 50)
KRIGING_K_VALUES = (20, 50)
SMOOTHING_VALUES = (0.03, 0.1, 0.3, 1.0, 3.0, 10.0)
ADAPTATION_STRENGTHS = (0.0, 0.5, 1.0)
MAX_QUERIES = 800
TIE_SAMPLE_SIZE = 16
MAX_MEAN_VOTERS = 200  # per query; more must be aggregated
VOTE_ERROR_PENALTY = 1.5  # the weights were fitted to a vote like the triangular one, so its error is optimistic


class ReuseParameters(NamedTuple):
    k: int
    smoothing: float | None
    """The smoothing of kriging, or None for the triangular vote."""
    strength: float


class _Weighting(NamedTuple):
    """The neighbours and their support under one reuser."""

    k: int
    smoothing: float | None
    neighbours: Neighbours
    support: Floats


class _EncodedSolution(NamedTuple):
    """One solution attribute as a column of numbers, or as one-hot columns."""

    attribute: Attribute
    y_true: Floats
    neighbour_values: Floats
    shifts: Floats
    """The adaptation of each neighbour's values at full strength."""
    variance: float


def has_many_ties(search: Search, rows: Ints) -> bool:
    """Return whether so many cases tie that only a plain vote, which aggregates them, is fast."""
    query_rows = sample_rows(rows, TIE_SAMPLE_SIZE)
    chunks = search.nearest(search.cases.table.take(query_rows), Request(VOTE_K_VALUES[-1], Form.VOTERS), query_rows)
    voter_count = sum(len(part.settled(Form.VOTERS)) for chunk in chunks for part in chunk.parts(Form.VOTERS))
    return voter_count > MAX_MEAN_VOTERS * TIE_SAMPLE_SIZE


def sample_leave_one_out_rows(cases: CaseBase, rows: Ints, seed: int, count: int = MAX_QUERIES) -> Ints:
    """Sample the queries for `select_reuser` from `rows`, preferring those to which `Additive` is fitted."""
    fit_rows = _get_fit_rows(cases)
    eligible_fit_rows = fit_rows[np.isin(fit_rows, rows)]
    return sample_rows(eligible_fit_rows if len(eligible_fit_rows) > count else rows, count, seed)


def select_reuser(
    splits: Iterable[EvaluationSplit], k_values: Sequence[int], additive: Additive, joint: bool
) -> tuple[int, Reuser] | None:
    """Return the k and the reuser with the least squared error on `splits`, or None if no query has a neighbour."""
    errors: dict[ReuseParameters, float] = defaultdict(float)
    query_count = 0
    for split in splits:
        search = split.cycle.search
        request = split.request(
            k=max(VOTE_K_VALUES[-1], *k_values), form=Form.VOTERS, min_similarity=0.0, look_ahead=True
        )
        valid_rows = search.select_valid_queries(split.queries, request, {})[0]
        queries = split.queries.take(valid_rows)
        left_out = None if split.left_out is None else split.left_out[valid_rows]
        scorer = None
        for chunk in search.nearest(queries, request, left_out):
            for part in chunk.parts(Form.VOTERS):
                has_voters = np.diff(part.settled(Form.VOTERS).starts) > 0
                if not has_voters.any():
                    continue
                candidates = part.only(has_voters)
                scorer = scorer or _CandidateScorer(search, _get_fit_rows(search.cases), additive)
                rows = None if left_out is None else left_out[candidates.positions]
                for parameters, error in scorer.iter_errors(
                    candidates, queries.take(candidates.positions), rows, k_values
                ):
                    is_optimistic = parameters.smoothing is None and parameters.k <= VOTE_K_VALUES[-1]
                    errors[parameters] += error * (VOTE_ERROR_PENALTY if is_optimistic else 1)
                query_count += len(candidates)
    if not errors:
        return None
    best = min(errors, key=lambda parameters: round(errors[parameters] / query_count, 9))
    adapters = (additive.model_copy(update={"strength": best.strength}),) if best.strength else ()
    if best.smoothing is None:
        return best.k, Vote(weights="triangular", joint=joint, adapt=adapters)
    return best.k, Kriging(smoothing=best.smoothing, joint=joint, adapt=adapters)


def _get_fit_rows(cases: CaseBase) -> Ints:
    rows = cases.sample(MAX_FIT_CASES, 0)
    return np.asarray(rows[cases.solved(rows)])


class _CandidateScorer:
    def __init__(self, search: Search, fit_rows: Ints, additive: Additive) -> None:
        self.metric = search.metric
        self.cases = search.cases
        self.adapter = additive.bind(search.cases)
        # A row outside the fit has the index -1, which selects the row of zeros that pads the two matrices.
        self.fit_index_by_row = np.full(len(self.cases.table), -1)
        self.fit_index_by_row[fit_rows] = np.arange(len(fit_rows))
        self.leverage = np.pad(self.adapter.model.leverage.astype(np.float32), ((0, 1), (0, 0)))
        self.residuals = np.pad(self.adapter.model.residuals, ((0, 1), (0, 0)))
        compared_columns = np.flatnonzero(self.metric.similarity.full_weights).tolist()
        self.supports_kriging = all(is_compact(self.metric, column) for column in compared_columns)

    def iter_errors(
        self, candidates: Candidates, queries: Table, rows: Ints | None, k_values: Sequence[int]
    ) -> Iterator[tuple[ReuseParameters, float]]:
        """Yield each parameter set's squared error, summed over `queries` and the solution attributes.

        `rows` has the left-out case of each query, or is None if the queries are not among the cases.
        """
        from scipy.sparse import csr_array  # slow to import

        all_neighbours = candidates.settled(Form.VOTERS)
        shifts = self._compute_leave_one_out_shifts(queries, rows, all_neighbours)
        solutions = [
            self._encode_solution(attribute, queries, all_neighbours, shifts)
            for attribute in self.cases.schema.solution
        ]
        for k, smoothing, neighbours, support in self._iter_weightings(candidates, queries, k_values):
            # Each query's neighbours for this k are a prefix of its entries in `all_neighbours`.
            entries = np.arange(len(neighbours)) + (all_neighbours.starts - neighbours.starts)[neighbours.owners]
            shape = len(neighbours.starts) - 1, len(all_neighbours)
            support_matrix = csr_array((support, entries, neighbours.starts), shape=shape)
            errors = np.zeros(len(ADAPTATION_STRENGTHS))
            for solution in solutions:
                mean_values = support_matrix @ solution.neighbour_values
                mean_shifts = support_matrix @ solution.shifts
                for index, strength in enumerate(ADAPTATION_STRENGTHS):
                    y_pred = self._clip_predictions(solution.attribute, mean_values + strength * mean_shifts)
                    errors[index] += np.nansum((y_pred - solution.y_true) ** 2) / solution.variance
            for strength, error in zip(ADAPTATION_STRENGTHS, errors.tolist(), strict=True):
                yield ReuseParameters(k, smoothing, strength), error

    def _iter_weightings(self, candidates: Candidates, queries: Table, k_values: Sequence[int]) -> Iterator[_Weighting]:
        for k in k_values:
            neighbours = narrow_candidates(candidates, candidates.request._replace(k=k)).settled(Form.VOTERS)
            yield _Weighting(k, None, neighbours, Vote(weights="triangular").support(neighbours))
            if self.supports_kriging and k in KRIGING_K_VALUES:
                supports = compute_kriging_weights(self.metric, queries, neighbours, SMOOTHING_VALUES)
                for smoothing, support in zip(SMOOTHING_VALUES, supports, strict=True):
                    yield _Weighting(k, smoothing, neighbours, support)

    def _compute_leave_one_out_shifts(self, queries: Table, rows: Ints | None, neighbours: Neighbours) -> Floats:
        """Return the adaptation shifts of a model fitted without each query's own case, using the hat matrix."""
        shifts = self.adapter.model.compute_shifts(
            queries.cells, neighbours.starts, self.cases.table.cells, neighbours.rows
        )
        if rows is None:
            return shifts
        fit_indices = self.fit_index_by_row[rows]
        query_indices = neighbours.owners
        hat_matrix = self.leverage[fit_indices] @ self.leverage.T
        self_influence = hat_matrix[np.arange(len(fit_indices)), fit_indices][query_indices]
        neighbour_influence = hat_matrix[query_indices, self.fit_index_by_row[neighbours.rows]]
        corrections = (self_influence - neighbour_influence)[:, None] * self.residuals[fit_indices][query_indices]
        return np.asarray(shifts - corrections)

    def _encode_solution(
        self, attribute: Attribute, queries: Table, neighbours: Neighbours, shifts: Floats
    ) -> _EncodedSolution:
        y_true = queries.cells[:, [attribute.slot]]
        neighbour_values = neighbours.cells(attribute)[:, None]
        shift_columns = self.adapter.output_slices.get(attribute)
        fit_values = self.cases.table.cells[self.fit_index_by_row >= 0, attribute.slot]
        variance = float(impute_mean(fit_values).var()) if attribute.numeric and len(fit_values) else 0.5
        if attribute.numeric:
            neighbour_values = impute_mean(neighbour_values, fit_values)
        else:
            if shift_columns is None:
                codes = find_frequent_codes(fit_values, MAX_CLASSES)
            else:
                codes = np.arange(shift_columns.stop - shift_columns.start)
            y_true = (y_true == codes).astype(float)
            neighbour_values = (neighbour_values == codes).astype(float)
        attribute_shifts = np.zeros_like(neighbour_values) if shift_columns is None else shifts[:, shift_columns]
        return _EncodedSolution(attribute, y_true, neighbour_values, attribute_shifts, variance or 1)

    def _clip_predictions(self, attribute: Attribute, predictions: Floats) -> Floats:
        """Clip numbers to the cases' range, and class scores to non-negative values that sum to at most 1."""
        if attribute.numeric:
            return np.clip(predictions, *self.cases.spans[:, attribute.slot])
        scores = np.maximum(predictions, 0)
        return np.asarray(scores / np.maximum(np.einsum("ij->i", scores), 1)[:, None])
