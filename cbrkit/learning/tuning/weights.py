"""Learning of the weights by gradient descent on the leave-one-out loss of a soft vote."""

from typing import NamedTuple

import numpy as np

from cbrkit.cases.filters import Filter
from cbrkit.core import Bools, Floats, Ints
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.evaluation.splits import sample_rows
from cbrkit.learning.tuning.relevance import estimate_relevance
from cbrkit.learning.tuning.soft_vote import SoftVote
from cbrkit.learning.tuning.targets import encode_targets
from cbrkit.reuse.reusers.pairwise_distances import is_compact
from cbrkit.similarity import Metric, Pairwise

STEP_COUNT = 80
BATCH_SIZE = 128
LEARNING_RATE = 0.12
MIN_INITIAL_FACTOR = 0.03  # for an attribute that seems irrelevant; above 0, so that interactions can raise it
REGULARIZATION = 4.0  # shrinks the log weights towards their mean; the loss grows with the case count, this does not
MAX_CASES = 16_000
MAX_RELATIVE_FILTER_CASES = 4000
MAX_CELLS = 250_000
# The distinct values of a measure whose distances must be tabulated for every pair.
MAX_TABULATED_VALUES = 700
MAX_SLOW_TABULATED_VALUES = 200


class LearnedWeights(NamedTuple):
    """Arrays with an element per problem attribute."""

    weights: Floats
    missing_similarities: Floats
    """The similarity of a case that lacks the value; NaN where it was not learned."""


class _AdamOptimizer:
    """Adam, with a learning rate that decays linearly over the second half of the steps."""

    def __init__(self, size: int) -> None:
        self._first_moment = np.zeros(size)
        self._second_moment = np.zeros(size)

    def compute_update(self, gradient: Floats, step: int) -> Floats:
        self._first_moment = 0.9 * self._first_moment + 0.1 * gradient
        self._second_moment = 0.99 * self._second_moment + 0.01 * gradient**2
        rate = LEARNING_RATE * min(1, 2 * (1 - (step - 1) / STEP_COUNT))
        scale = np.sqrt(self._second_moment / (1 - 0.99**step)) + 1e-8
        return np.asarray(rate * self._first_moment / (1 - 0.9**step) / scale)


def learn_weights(
    metric: Metric,
    rows: Ints,
    keys: HoldOutKeys,
    where: Filter | None,
    weight_groups: Ints,
    is_missing_tunable: Bools,
    seed: int,
) -> LearnedWeights:
    """Learn from `rows`. Attributes in the same weight group keep the ratios of their weights, and 0 stays 0."""
    configured_weights = metric.similarity.full_weights
    rng = np.random.default_rng(seed)
    columns = np.flatnonzero(configured_weights)
    rows = _sample_training_rows(metric, columns, _select_filtered_rows(metric, rows, where, seed), seed)
    vote = SoftVote(metric, columns, rows, keys, where)
    groups = np.unique(weight_groups[columns], return_inverse=True)[1]
    group_sizes = np.bincount(groups)
    group_count = len(group_sizes)

    mean_distances, unit_weights = vote.estimate_scales(rng)
    sample = metric.cases.table.take(rows)
    attributes = [sample.schema.problem[column] for column in columns]
    relevance = estimate_relevance(sample, attributes, encode_targets(sample))
    factors = MIN_INITIAL_FACTOR + (1 - MIN_INITIAL_FACTOR) * (np.bincount(groups, relevance) / group_sizes)[groups]
    group_scales = group_sizes / np.bincount(groups, configured_weights[columns] / unit_weights)
    initial_weights = configured_weights[columns] * group_scales[groups]
    initial_weights *= factors * 2 / np.sqrt(factors.sum())
    learns_missing = is_missing_tunable[columns] & vote.is_missing.any(axis=1)
    initial_missing_distances = np.clip(mean_distances, 0.02, 0.98)
    initial_logits = np.log(initial_missing_distances / (1 - initial_missing_distances))

    # A log factor per weight group, then the logit of each attribute's distance to a missing value.
    parameters = np.concatenate([np.zeros(group_count), initial_logits])
    optimizer = _AdamOptimizer(len(parameters))
    missing_distances = vote.inputs.missing  # updated in place, so that the vote uses the new values
    for step in range(1, STEP_COUNT + 1):
        log_factors, logits = np.split(parameters, [group_count])
        weights = initial_weights * np.exp(log_factors)[groups]
        missing_distances[learns_missing] = 1 / (1 + np.exp(-logits[learns_missing]))
        weight_gradient, missing_gradient = vote.compute_gradients(weights, rng.permutation(len(rows))[:BATCH_SIZE])
        factor_gradient = np.bincount(groups, weights * weight_gradient)
        factor_gradient += REGULARIZATION * (log_factors - log_factors.mean())
        logit_gradient = weights * missing_gradient * missing_distances * (1 - missing_distances)
        logit_gradient += REGULARIZATION * (logits - initial_logits)
        parameters -= optimizer.compute_update(np.concatenate([factor_gradient, learns_missing * logit_gradient]), step)

    result = LearnedWeights(np.zeros(len(configured_weights)), np.full(len(configured_weights), np.nan))
    result.weights[columns] = weights
    result.missing_similarities[columns[learns_missing]] = 1 - missing_distances[learns_missing]
    return result


def _select_filtered_rows(metric: Metric, rows: Ints, where: Filter | None, seed: int) -> Ints:
    """Prefer the rows that can be retrieved, and take fewer if `where` must be evaluated for each pair."""
    if where is None:
        return rows
    if where.constant_part:
        passing_rows = rows[where.constant_part.select_live_rows(metric.cases)[rows]]
        rows = passing_rows if len(passing_rows) > 1 else rows
    return sample_rows(rows, MAX_RELATIVE_FILTER_CASES, seed) if where.query_attributes else rows


def _sample_training_rows(metric: Metric, columns: Ints, rows: Ints, seed: int) -> Ints:
    """Return a shuffled sample that is small enough for pairwise distances."""
    max_count = min(MAX_CASES, MAX_CELLS // len(columns) + 300)
    rows = np.random.default_rng(seed).permutation(sample_rows(rows, max_count, seed))
    for column in columns.tolist():
        if not is_compact(metric, column):
            comparer = metric.comparer(column)
            is_slow = isinstance(comparer, Pairwise) and not comparer.pairs
            max_values = MAX_SLOW_TABULATED_VALUES if is_slow else MAX_TABULATED_VALUES
            first_indices = np.sort(np.unique(metric.cases.table.cells[rows, column], return_index=True)[1])
            if len(first_indices) > max_values:
                rows = rows[: first_indices[max_values]]
    return rows
