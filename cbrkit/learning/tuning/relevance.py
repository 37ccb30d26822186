"""The probability that each attribute is relevant to the solution, which initialises its weight."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Attribute, Table
from cbrkit.core import Floats, Ints
from cbrkit.learning.tuning.information_gain import discretize_column
from cbrkit.reuse.adapters.additive_model import has_curve

SIGNIFICANT_LOG_ODDS = 3.0
MAX_LOG_ODDS = 30.0
EFFECT_SIZES = (1, 4, 16, 64)  # the prior on a real effect, in multiples of the variance under the null hypothesis
BIN_COUNTS = (2, 5)
PRIOR_ITERATIONS = 20


class _NullDistribution(NamedTuple):
    """The scaled chi-squared distribution of a bin mean's squared norm if the attribute is irrelevant."""

    scale: float
    degrees_of_freedom: float


def estimate_relevance(sample: Table, attributes: Sequence[Attribute], targets: Floats) -> Floats:
    """Return the posterior probability that each attribute affects `targets`, under an empirical Bayes prior.

    An effect may be marginal, or show in the residuals of stronger attributes. Types that cannot be binned, such as
    text, are assumed to be relevant.
    """
    binnings = {
        index: [discretize_column(attribute, sample.cells[:, attribute.slot], bin_count) for bin_count in BIN_COUNTS]
        for index, attribute in enumerate(attributes)
        if has_curve(attribute)
    }
    log_odds = np.full(len(attributes), MAX_LOG_ODDS)
    null_distribution = _fit_null_distribution(targets)
    for index in binnings:
        log_odds[index] = _compute_log_bayes_factor(binnings[index], targets, null_distribution)
    residuals = targets
    for index in sorted(binnings, key=lambda index: -log_odds[index]):
        residual_log_odds = _compute_log_bayes_factor(binnings[index], residuals, null_distribution)
        log_odds[index] = np.logaddexp(log_odds[index], residual_log_odds) - np.log(2)
        if residual_log_odds > SIGNIFICANT_LOG_ODDS:
            finest_codes = binnings[index][-1]
            sums, counts = _sum_by_bin(finest_codes, residuals)
            residuals = residuals - (sums / (counts + 1)).T[finest_codes]
            null_distribution = _fit_null_distribution(residuals)
    odds = np.exp(np.clip(log_odds, -MAX_LOG_ODDS, MAX_LOG_ODDS))
    prior = 0.5
    for _ in range(PRIOR_ITERATIONS):
        posteriors = prior * odds / (prior * odds + 1 - prior)
        prior = (posteriors.sum() + 2) / (len(posteriors) + 3)
    return np.asarray(posteriors)


def _sum_by_bin(codes: Ints, targets: Floats) -> tuple[Floats, Ints]:
    """Return the (target, bin) sums, and the size of each bin."""
    return np.array([np.bincount(codes, column) for column in targets.T]), np.bincount(codes)


def _fit_null_distribution(targets: Floats) -> _NullDistribution:
    covariance = targets.T @ targets / len(targets)
    total_variance = float(covariance.trace())
    scale = max(float((covariance**2).sum()) / max(total_variance, 1e-12), 1e-12)
    return _NullDistribution(scale, total_variance / scale)


def _compute_log_bayes_factor(binnings: Sequence[Ints], targets: Floats, null_distribution: _NullDistribution) -> float:
    """Test whether the means of `targets` differ between the bins, averaging over binnings and effect sizes."""
    log_factors = []
    for codes in binnings:
        sums, counts = _sum_by_bin(codes, targets)
        statistic = ((sums**2).sum(axis=0) / np.maximum(counts, 1)).sum() / null_distribution.scale
        degrees_of_freedom = (np.count_nonzero(counts) - 1) * null_distribution.degrees_of_freedom
        log_factors += [
            (statistic * size / (1 + size) - degrees_of_freedom * np.log1p(size)) / 2 for size in EFFECT_SIZES
        ]
    return float(np.logaddexp.reduce(log_factors) - np.log(len(log_factors)))
