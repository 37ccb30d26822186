"""AUC and log loss, from the calibrated probabilities of the first solution attribute."""

from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.cases import Column
from cbrkit.core import Bools, Floats, Ints
from cbrkit.reuse.confidence import ClassProbabilities, decode_label

PROBABILITY_METRICS = ("auc", "log_loss")
MIN_PROBABILITY = float(np.finfo(float).eps)


class SplitProbabilities(NamedTuple):
    """The probabilities and the true classes of one split's queries."""

    probabilities: ClassProbabilities
    labels: list[Hashable]
    label_indices: Ints
    """Each query's index in `labels`."""

    @classmethod
    def from_column(cls, probabilities: ClassProbabilities, truth: Column) -> SplitProbabilities:
        codes, indices = np.unique(truth.cells, return_inverse=True)
        return cls(
            probabilities, [decode_label(truth.table, truth.attribute, code) for code in codes.tolist()], indices
        )

    def get_probabilities(self, label: Hashable) -> Floats:
        """Return each query's probability of `label`: 0 if no case has it, and NaN if the query has no vote."""
        if label in self.probabilities:
            return self.probabilities[label]
        return next((0 * column for column in self.probabilities.values()), np.full(len(self.label_indices), np.nan))

    def get_truth_mask(self, label: Hashable) -> Bools:
        return np.asarray(self.label_indices == (self.labels.index(label) if label in self.labels else -1))


def compute_auc_and_log_loss(parts: Sequence[SplitProbabilities]) -> tuple[float | None, float]:
    """Return the mean one-vs-rest AUC, or None for one class, and the log loss.

    A query without a vote is scored as a prediction of the class frequencies.
    """
    aucs = []
    total_loss = 0.0
    for label in dict.fromkeys(label for part in parts for label in part.labels):
        is_true = np.concatenate([part.get_truth_mask(label) for part in parts])
        probabilities = np.concatenate([part.get_probabilities(label) for part in parts])
        probabilities[np.isnan(probabilities)] = is_true.mean()
        total_loss -= float(np.log(np.maximum(probabilities[is_true], MIN_PROBABILITY)).sum())
        if not is_true.all():
            aucs.append(_compute_auc(is_true, probabilities))
    return float(np.mean(aucs)) if aucs else None, total_loss / len(is_true)


def _compute_auc(is_positive: Bools, scores: Floats) -> float:
    """Return the probability that a positive outscores a negative, with a tie counted as one half."""
    negatives, positives = np.sort(scores[~is_positive]), scores[is_positive]
    ranks = np.searchsorted(negatives, positives, side="left") + np.searchsorted(negatives, positives, side="right")
    return float(ranks.mean() / (2 * len(negatives)))
