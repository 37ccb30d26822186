"""Conformal prediction: sets and intervals that contain the true value at a requested rate.

The rate is held separately in each third of the queries by confidence (Mondrian conformal prediction).
"""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, CaseBase
from cbrkit.core import Floats, QueryError, reach
from cbrkit.reuse.confidence import ClassProbabilities

STRATUM_COUNT = 3
MIN_STRATUM_SIZE = 100
MAX_BLOCK_CELLS = 2**20


class StratifiedScores:
    """The nonconformity scores of the calibration cases, grouped by a measure of confidence."""

    def __init__(self, scores: Floats, confidences: Floats) -> None:
        self._sorted_scores = np.sort(scores)
        is_stratified = len(scores) >= STRATUM_COUNT * MIN_STRATUM_SIZE
        quantiles = np.arange(1, STRATUM_COUNT) / STRATUM_COUNT
        # The tolerance keeps equal confidences in one stratum, whatever their rounding errors.
        self._edges = reach(np.quantile(confidences, quantiles)) if is_stratified else np.empty(0)
        strata = self._edges.searchsorted(confidences)
        self._sorted_strata = [np.sort(scores[strata == index]) for index in range(len(self._edges) + 1)]

    def get_quantiles(self, confidences: Floats, level: float) -> Floats:
        """Return the conformal quantile for each of `confidences`. A small stratum uses the scores of all."""
        required_count = math.ceil(level / (1 - level) - 1e-9)
        if required_count > len(self._sorted_scores):
            raise QueryError(
                f"a level of {level:g} needs {required_count} answered cases to calibrate on, "
                f"and there are {len(self._sorted_scores)}; use a lower level"
            )
        min_size = max(required_count, MIN_STRATUM_SIZE)
        strata = (scores if len(scores) >= min_size else self._sorted_scores for scores in self._sorted_strata)
        quantiles = [scores[max(math.ceil((len(scores) + 1) * level - 1e-9), 1) - 1] for scores in strata]
        return np.array(quantiles)[self._edges.searchsorted(confidences)]


class SetModel:
    """Predicts the most probable classes whose probabilities add up to the level, or more if coverage needs it."""

    def __init__(self, probabilities: ClassProbabilities, true_labels: Sequence[Hashable]) -> None:
        column_by_class = {label: column for column, label in enumerate(probabilities.classes)}
        true_columns = np.array([column_by_class.get(label, -1) for label in true_labels], int)
        scores, confidences = np.full((2, len(true_columns)), np.nan)
        block_size = MAX_BLOCK_CELLS // (len(probabilities) + 1) + 1
        for start in range(0, len(true_columns), block_size):
            block = slice(start, start + block_size)
            matrix = np.pad(probabilities.to_array(start, block.stop), ((0, 0), (0, 1)))  # column -1 is 0
            true_probabilities = np.take_along_axis(matrix, true_columns[block, None], axis=1)
            scores[block] = (matrix * (matrix > true_probabilities)).sum(axis=1)
            confidences[block] = matrix.max(axis=1)
        has_vote = ~np.isnan(confidences)
        self._scores = StratifiedScores(scores[has_vote], confidences[has_vote])

    def predict_set(self, probabilities: Mapping[Hashable, float], level: float) -> set[Hashable]:
        """`probabilities` is ordered, the largest first. The result always has the first class."""
        confidence = next(iter(probabilities.values()))
        max_preceding_total = self._scores.get_quantiles(np.array([confidence]), level).item()
        labels = set()
        total = 0.0
        for label, probability in probabilities.items():
            if total >= level and total > reach(max_preceding_total):
                break
            labels.add(label)
            total += probability
        return labels


class IntervalModel:
    """Predicts intervals whose width grows with the spread of the voters' values."""

    def __init__(self, errors: Floats, spreads: Floats) -> None:
        """`errors` is NaN where the prediction or the true value is blank."""
        has_error = ~np.isnan(errors)
        errors, spreads = np.abs(errors[has_error]), spreads[has_error]
        self._base_spread = float(errors.sum() / max(len(errors), 1) / 2) or 1.0
        self._scores = StratifiedScores(errors / (spreads + self._base_spread), spreads)

    def predict_intervals(
        self, cases: CaseBase, attribute: Attribute, centres: Floats, spreads: Floats, level: float
    ) -> Floats:
        """Return the (queries, 2) bounds as cells. They are NaN where the centre is."""
        numeric_type: Any = attribute.type
        margins = self._scores.get_quantiles(spreads, level) * (spreads + self._base_spread)
        if numeric_type.python_type is int:
            centres, margins = np.round(centres), np.floor(margins + 1e-9)
        minimum, maximum = numeric_type.limits() or (-math.inf, math.inf)
        lows = np.maximum(centres - margins, minimum)
        if numeric_type.python_type in (int, float) and cases.spans[0, attribute.slot] >= 0:
            lows = np.where(centres >= 0, np.maximum(lows, 0), lows)  # no negative prices or counts
        return np.column_stack([lows, np.minimum(centres + margins, maximum)])
