"""Naive Bayes, with smoothed counts for labels and normal distributions for numbers."""

from collections.abc import Callable
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.cases import Table
from cbrkit.core import Examples, Floats, Ints
from cbrkit_inducers.inducer import Inducer, TrainingSet, format_value

type LogLikelihood = Callable[[Floats], Floats]
"""Maps one attribute's cells to their log-likelihoods, with shape (cells, classes)."""

MAX_EXPLAINED_FACTORS = 3
MAX_Z_SCORE = 1e100  # so that its square does not overflow
MAX_LOG_RATIO = 700  # so that its exponential does not overflow


class NaiveBayes(Inducer):
    """Treats each attribute as independent evidence of the class. A missing or unseen value is no evidence.

    Example:
        >>> config = {"problem": {"area": "number"}, "solution": {"band": "category"}, "reuse": NaiveBayes()}
        >>> cbrkit.load(config, cases={"area": [40, 90], "band": ["low", "high"]}).solve({"area": 80}).solution
        {'band': 'high'}
    """

    name: ClassVar[str] = "naive_bayes"
    examples: ClassVar[Examples] = ({}, {"over": "neighbours", "smoothing": 0.5})

    smoothing: float = Field(1, ge=1e-12, le=1e12, description="The pseudocount for each value in each class.")

    def fit_classifier(self, training_set: TrainingSet) -> NaiveBayesClassifier:
        return NaiveBayesClassifier(training_set, self.smoothing)


class NaiveBayesClassifier:
    def __init__(self, training_set: TrainingSet, smoothing: float) -> None:
        self.training_set = training_set
        self.log_priors = np.log(np.bincount(training_set.labels, training_set.weights))
        self.log_likelihoods: dict[int, LogLikelihood] = {}
        """By input index. Inputs with fewer than two distinct values are omitted."""
        class_count = training_set.class_count
        for index, (attribute, column) in enumerate(zip(training_set.inputs, training_set.columns, strict=True)):
            is_present = ~np.isnan(column)
            cells = column[is_present]
            if not len(cells) or np.ptp(cells) == 0:
                continue
            labels = training_set.labels[is_present]
            weights = training_set.weights[is_present]
            if attribute.numeric:
                self.log_likelihoods[index] = _fit_normal(cells, labels, weights, class_count)
            else:
                self.log_likelihoods[index] = _fit_categorical(cells, labels, weights, class_count, smoothing)

    def predict_probabilities(self, cells: Floats) -> Floats:
        log_posteriors = np.tile(self.log_priors, (len(cells), 1))
        for index, log_likelihood in self.log_likelihoods.items():
            log_posteriors += log_likelihood(cells[:, index])
        posteriors = np.exp(log_posteriors - log_posteriors.max(axis=1, keepdims=True))
        return np.asarray(posteriors / posteriors.sum(axis=1, keepdims=True))

    def explain_prediction(self, query: Table, label: int) -> str:
        training_set = self.training_set
        if training_set.class_count == 1:
            return "the cases have just one class"
        cells = training_set.select_inputs(query)
        evidence = {index: function(cells[:, index])[0] for index, function in self.log_likelihoods.items()}
        log_posteriors = sum(evidence.values(), self.log_priors)
        runner_up = next(other for other in np.argsort(-log_posteriors, kind="stable").tolist() if other != label)
        log_ratios = [("how common they are", self.log_priors[label] - self.log_priors[runner_up])]
        for index, log_likelihoods in evidence.items():
            attribute = training_set.inputs[index]
            source = f"{attribute.name} {format_value(query.decode(attribute, cells[0, index]))}"
            log_ratios.append((source, log_likelihoods[label] - log_likelihoods[runner_up]))
        log_ratios.sort(key=lambda item: -abs(item[1]))
        factors = [
            f"×{np.exp(np.clip(log_ratio, -MAX_LOG_RATIO, MAX_LOG_RATIO)):.3g} from {source}"
            for source, log_ratio in log_ratios[:MAX_EXPLAINED_FACTORS]
            if log_ratio
        ]
        class_name = format_value(training_set.decode_label(label))
        runner_up_name = format_value(training_set.decode_label(runner_up))
        return f"the odds of {class_name} to {runner_up_name}: {', '.join(factors) or 'even'}"


def _fit_categorical(cells: Floats, labels: Ints, weights: Floats, class_count: int, smoothing: float) -> LogLikelihood:
    values, inverse = np.unique(cells, return_inverse=True)
    counts = np.bincount(inverse * class_count + labels, weights, len(values) * class_count)
    smoothed_counts = counts.reshape(-1, class_count) + smoothing
    log_probabilities = np.log(smoothed_counts / smoothed_counts.sum(axis=0))

    def compute_log_likelihood(query_cells: Floats) -> Floats:
        indices = np.minimum(values.searchsorted(query_cells), len(values) - 1)
        is_seen = values[indices] == query_cells
        return np.asarray(log_probabilities[indices] * is_seen[:, None])

    return compute_log_likelihood


def _fit_normal(cells: Floats, labels: Ints, weights: Floats, class_count: int) -> LogLikelihood:
    """Fit a normal distribution for each class. A class without values gets the distribution of all values."""
    class_weights = np.bincount(labels, weights, class_count)
    divisors = np.maximum(class_weights, 1e-300)
    overall_mean = np.average(cells, weights=weights)
    means = overall_mean + np.bincount(labels, weights * (cells - overall_mean), class_count) / divisors
    variances = np.bincount(labels, weights * (cells - means[labels]) ** 2, class_count) / divisors
    variances[class_weights == 0] = np.average((cells - overall_mean) ** 2, weights=weights)
    mean_spacing = np.ptp(cells) / (len(np.unique(cells)) - 1)
    deviations = np.maximum(np.sqrt(variances), mean_spacing / 6)

    def compute_log_likelihood(query_cells: Floats) -> Floats:
        z_scores = np.clip((query_cells[:, None] - means) / deviations, -MAX_Z_SCORE, MAX_Z_SCORE)
        log_densities = -0.5 * z_scores**2 - np.log(deviations)
        return np.where(np.isnan(log_densities), 0.0, log_densities)

    return compute_log_likelihood
