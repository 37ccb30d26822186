"""Turns vote shares into probabilities with a conditional logit model, which generalises Platt scaling.

A class's odds are its prior. If it received votes, they are multiplied by `exp(coefficients @ features)`.
"""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from itertools import islice
from operator import itemgetter
from typing import NamedTuple

import numpy as np

from cbrkit.core import ZERO, Bools, Floats, Ints
from cbrkit.learning.confidence.votes import ClassVotes
from cbrkit.reuse.confidence import ClassProbabilities, SparseMatrix

SHARE_OFFSET = 0.01  # keeps the logarithm of a tiny share bounded
# Without calibration data, the odds are about three times the share, against the prior of a class without votes.
DEFAULT_COEFFICIENTS = np.array([math.log(3), 1, 0, -1, 0, 0, 0, 0, 0])
PENALTY = 0.5  # the precision of the Gaussian prior around DEFAULT_COEFFICIENTS
MAX_ITERATIONS = 50
MIN_IMPROVEMENT = 1e-9  # of the loss, in a Newton step
MAX_LOG_ODDS = 200.0

_get_probability = itemgetter(1)


def compute_features[Number: (float, Floats)](
    share: Number,
    log_prior: Number,
    distance: Number,
    log_count: Number,
    log: Callable[[Number], Number],
) -> tuple[float | Number, ...]:
    """Return the features of a class with votes. One formula serves a single query and arrays of them."""
    return (
        1.0,
        log(share + SHARE_OFFSET),
        share,
        log_prior,
        log_prior * share,
        distance,
        distance * share,
        log_count,
        log_count * share,
    )


class _Scaling(NamedTuple):
    """Standardises the context of a query, and clips it to the calibrated range so that nothing is extrapolated."""

    distance_offset: float
    min_log_distance: float
    max_log_distance: float
    mean_log_distance: float
    max_count: float
    mean_log_count: float

    @classmethod
    def from_votes(cls, votes: ClassVotes) -> _Scaling:
        distances = votes.nearest_distances[~np.isnan(votes.nearest_distances)]
        if not len(distances):
            return cls(1, 0, 0, 0, 1, 0)
        offset = 0.1 * float(distances.mean()) or 1.0
        log_distances = np.log(distances + offset)
        low, high, mean = (float(statistic(log_distances)) for statistic in (np.min, np.max, np.mean))
        return cls(offset, low, high, mean, float(votes.voter_counts.max()), float(np.log(votes.voter_counts).mean()))


class ClassModel:
    """The calibrated probabilities of one categorical attribute."""

    def __init__(
        self, class_counts: Mapping[Hashable, int], votes: ClassVotes, true_labels: Sequence[Hashable]
    ) -> None:
        """Fit to the `votes` of held-out cases. `class_counts` is ordered by frequency, the largest first."""
        total_count = max(sum(class_counts.values()), 1)
        self._priors = {label: count / total_count for label, count in class_counts.items()}
        self._total_prior = 1.0 if class_counts else 0.0
        self._new_class_prior = 1 / total_count
        self._scaling = _Scaling.from_votes(votes)
        column_by_class = {label: column for column, label in enumerate(votes.classes)}
        true_columns = np.array([column_by_class.get(label, -1) for label in true_labels], int)
        # Votes of exact matches have their own coefficients: those of other votes say nothing about them.
        self._coefficients: list[list[float]] = [
            self._fit_coefficients(votes.select_rows(rows)[1], true_columns[rows]).tolist()
            for rows in map(np.flatnonzero, (~votes.is_exact, votes.is_exact))
        ]

    def predict_one(
        self,
        shares: Mapping[Hashable, float],
        distance: float,
        voter_count: int,
        max_count: int | None,
        *,
        is_exact: bool,
        voted_only: bool,
    ) -> dict[Hashable, float]:
        """Return the `max_count` largest probabilities for one query, whose nearest case is at `distance`."""
        offset, low, high, mean_log_distance, max_voter_count, mean_log_count = self._scaling
        log, priors = math.log, self._priors
        scaled_distance = min(max(log(distance + offset), low), high) - mean_log_distance
        log_count = log(min(voter_count, max_voter_count)) - mean_log_count
        coefficients = self._coefficients[is_exact]
        odds = {}
        total_odds = 0.0
        unvoted_odds = self._total_prior
        for label, share in shares.items():
            if share > 0:
                unvoted_odds -= (prior := priors.get(label, 0.0))
                log_prior = log(prior or self._new_class_prior)
                features = compute_features(share, log_prior, scaled_distance, log_count, log)
                odds[label] = value = math.exp(min(log_prior + math.sumprod(coefficients, features), MAX_LOG_ODDS))
                total_odds += value
        if not voted_only and unvoted_odds > ZERO:
            total_odds += unvoted_odds
            odds = dict(islice(priors.items(), max_count and max_count + len(odds))) | odds
        ranked_odds = sorted(odds.items(), key=_get_probability, reverse=True)[:max_count]
        return {label: value / total_odds for label, value in ranked_odds}

    def compute_odds(self, votes: ClassVotes) -> tuple[Floats, Floats]:
        """Return the odds of each entry of `votes.shares`, and each query's total odds of the classes without votes."""
        features, log_priors, unvoted_odds = self._build_design(votes)
        inexact_sums, exact_sums = self._coefficients @ features.T
        log_odds = log_priors + np.where(votes.is_exact[votes.shares.rows], exact_sums, inexact_sums)
        return np.exp(np.minimum(log_odds, MAX_LOG_ODDS)), unvoted_odds

    def _build_design(self, votes: ClassVotes) -> tuple[Floats, Floats, Floats]:
        """Return the features and the log prior of each entry of `votes.shares`, and each query's unvoted odds."""
        rows, columns, shares = votes.shares
        scaling = self._scaling
        priors = np.array([self._priors.get(label, 0.0) for label in votes.classes])[columns]
        log_priors = np.log(np.maximum(priors, self._new_class_prior))
        distances = votes.nearest_distances[rows]
        log_distances = np.log(distances + scaling.distance_offset)
        features = compute_features(
            shares,
            log_priors,
            log_distances.clip(scaling.min_log_distance, scaling.max_log_distance) - scaling.mean_log_distance,
            np.log(np.minimum(votes.voter_counts[rows], scaling.max_count)) - scaling.mean_log_count,
            np.log,
        )
        unvoted_odds = self._total_prior - np.bincount(rows, priors, len(votes.voter_counts))
        return np.array(np.broadcast_arrays(*features)).T, log_priors, np.where(unvoted_odds > ZERO, unvoted_odds, 0)

    def _fit_coefficients(self, votes: ClassVotes, true_columns: Ints) -> Floats:
        features, log_priors, unvoted_odds = self._build_design(votes)
        rows, columns, _ = votes.shares
        is_true = columns == true_columns[rows]
        is_missed = np.bincount(rows, is_true, len(true_columns)) == 0
        unvoted_odds = np.where(is_missed, np.maximum(unvoted_odds, self._new_class_prior), unvoted_odds)
        return _maximize_posterior(features, log_priors, rows, unvoted_odds, features[is_true].sum(axis=0))


def predict_probabilities(
    class_counts: Mapping[Hashable, int],
    votes: ClassVotes,
    groups: Iterable[tuple[ClassModel, Ints]],
    voted_only: Bools | bool = False,
) -> ClassProbabilities:
    """Return the probabilities of many queries. `groups` has each model with the sorted rows of its queries."""
    rows, columns, _ = votes.shares
    odds = np.full(len(rows), np.nan)
    unvoted_odds = np.full(len(votes.voter_counts), np.nan)
    for model, group_rows in groups:
        entries, group_votes = votes.select_rows(group_rows)
        odds[entries], unvoted_odds[group_rows] = model.compute_odds(group_votes)
    has_priors = np.logical_not(voted_only)
    totals = np.bincount(rows, odds, len(unvoted_odds)) + unvoted_odds * has_priors
    counts = {**class_counts} | {label: 0 for label in votes.classes if label not in class_counts}
    priors = np.array([*counts.values()]) / max(sum(counts.values()), 1)
    column_by_class = {label: column for column, label in enumerate(counts)}
    columns = np.array([column_by_class[label] for label in votes.classes], int)[columns]
    return ClassProbabilities(
        list(counts), SparseMatrix(rows, columns, odds / totals[rows]), priors, has_priors / totals
    )


def _maximize_posterior(
    features: Floats, log_priors: Floats, rows: Ints, unvoted_odds: Floats, true_feature_sums: Floats
) -> Floats:
    """Newton's method with step halving. The loss is strictly convex."""
    query_count = len(unvoted_odds)

    def evaluate_loss(coefficients: Floats) -> tuple[float, Floats]:
        odds = np.exp(np.clip(log_priors + features @ coefficients, -MAX_LOG_ODDS, MAX_LOG_ODDS))
        totals = np.bincount(rows, odds, query_count) + unvoted_odds
        penalty = PENALTY / 2 * np.square(coefficients - DEFAULT_COEFFICIENTS).sum()
        return float(np.log(totals).sum() - true_feature_sums @ coefficients + penalty), odds / totals[rows]

    coefficients = DEFAULT_COEFFICIENTS
    loss, probabilities = evaluate_loss(coefficients)
    for _ in range(MAX_ITERATIONS):
        weighted_features = features.T * probabilities
        means = np.array([np.bincount(rows, feature, query_count) for feature in weighted_features])
        gradient = means.sum(axis=1) - true_feature_sums + PENALTY * (coefficients - DEFAULT_COEFFICIENTS)
        hessian = weighted_features @ features - means @ means.T + PENALTY * np.eye(len(coefficients))
        step = np.linalg.solve(hessian, gradient)
        while (trial := evaluate_loss(coefficients - step))[0] > loss and step @ gradient > MIN_IMPROVEMENT:
            step /= 2
        coefficients = coefficients - step
        loss, probabilities = trial
        if step @ gradient <= MIN_IMPROVEMENT:
            break
    return coefficients
