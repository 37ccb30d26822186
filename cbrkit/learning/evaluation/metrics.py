"""Regression and classification metrics of one solution attribute."""

import math
from collections.abc import Callable, Hashable, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from cbrkit.core import DataError, Floats, Ints
from cbrkit.reuse.costs import CostMatrix


@dataclass(frozen=True)
class NumberFigures:
    """Regression metrics. An abstention is scored as a prediction of the mean true value."""

    r2: float
    mae: float
    rmse: float
    baseline_mae: float
    """The MAE of always predicting the mean, whose R² is 0."""
    baseline_rmse: float
    mape: float | None = None
    """The mean of |error / true value|, as a fraction, where the true value is not 0. None if it always is."""
    baseline_mape: float | None = None
    bias: float | None = None
    """The mean of prediction - true value over the answered cases. None if there is none."""

    @classmethod
    def of(cls, truth: Floats, given: Floats) -> NumberFigures:
        """Compute the metrics of a column of predictions.

        Args:
            truth: The true values. A row with NaN is not scored.
            given: The predictions, with NaN for an abstention.

        Returns:
            The metrics.

        Example:
            >>> NumberFigures.of(np.array([1.0, 3.0]), np.array([1.0, 2.0])).mae
            0.5
        """
        truth, given = truth[~np.isnan(truth)], given[~np.isnan(truth)]
        if not len(truth):
            return cls(0.0, 0.0, 0.0, 0.0, 0.0)
        baseline_errors = np.abs(truth - truth.mean()) * (np.ptp(truth) > 0)
        errors = np.where(np.isnan(given), baseline_errors, np.abs(given - truth))
        mse = float(np.mean(errors**2))
        variance = float(np.mean(baseline_errors**2))
        return cls(
            r2=1 - mse / variance if variance else float(mse == 0),
            mae=float(errors.mean()),
            rmse=mse**0.5,
            baseline_mae=float(baseline_errors.mean()),
            baseline_rmse=variance**0.5,
            mape=_compute_mean(errors[truth != 0] / np.abs(truth[truth != 0])),
            baseline_mape=_compute_mean(baseline_errors[truth != 0] / np.abs(truth[truth != 0])),
            bias=_compute_mean((given - truth)[~np.isnan(given)]),
        )

    def get_score(self, metric: str | None) -> float:
        """Return the value of `metric`, by default R²."""
        return _require_value(metric, getattr(self, metric or "r2"))

    def get_baseline(self, metric: str | None) -> float:
        """Return the value of `metric` for always predicting the mean."""
        return _require_value(metric, getattr(self, f"baseline_{metric}", 0.0))

    @property
    def score(self) -> float:
        """R²."""
        return self.r2

    @property
    def baseline(self) -> float:
        """The R² of always predicting the mean."""
        return 0.0

    def to_json(self) -> dict[str, Any]:
        """Return the metrics as JSON values."""
        return asdict(self)


@dataclass(frozen=True)
class PerClassMetrics:
    """The metrics of one class."""

    precision: float
    recall: float
    f1: float
    cases: int
    """The number of cases that truly have this class."""


@dataclass(frozen=True)
class ClassFigures:
    """Classification metrics. An abstention is scored as an error."""

    accuracy: float
    baseline: float
    """The accuracy of always predicting the most frequent value."""
    balanced_accuracy: float
    """The mean recall of the classes."""
    macro_f1: float
    classes: dict[Any, PerClassMetrics]
    """By value, the most frequent first."""
    confusion: dict[Any, dict[Any, int]]
    """True value -> prediction (None for an abstention) -> count. Pairs that never occurred are omitted."""
    hit_at_k: float | None = None
    """The share of the queries for which some voter had the true value."""
    auc: float | None = None
    """The mean one-vs-rest area under the ROC curve. It is computed only if the metric is `auc` or `log_loss`."""
    log_loss: float | None = None
    """The mean negative natural logarithm of the true value's probability. It is computed with `auc`."""
    costs: CostMatrix | None = None
    """The reuser's `costs`, by (true value, prediction)."""

    @classmethod
    def of(
        cls, truth: Floats, given: Floats, label: Callable[[float], Hashable], hit_at_k: float | None = None
    ) -> ClassFigures:
        """Compute the metrics of a column of encoded predictions.

        Args:
            truth: The codes of the true values.
            given: The codes of the predictions, with NaN for an abstention.
            label: Decodes a code.
            hit_at_k: The value of the attribute with that name.

        Returns:
            The metrics.

        Example:
            >>> ClassFigures.of(np.array([0.0, 1.0]), np.array([0.0, np.nan]), int).confusion
            {0: {0: 1}, 1: {None: 1}}
        """
        min_code = min(truth.min(), np.fmin.reduce(given, initial=0))  # unseen values have negative codes
        y_true = (truth - min_code).astype(np.int64)
        y_pred = np.nan_to_num(given - min_code, nan=-1).astype(np.int64)
        class_count = int(max(y_true.max(), y_pred.max())) + 1
        true_counts = np.bincount(y_true, minlength=class_count)
        predicted_counts = np.bincount(y_pred + 1, minlength=class_count + 1)[1:]
        correct_counts = np.bincount(y_true, y_true == y_pred, class_count)
        precision = correct_counts / np.maximum(predicted_counts, 1)
        recall = correct_counts / np.maximum(true_counts, 1)
        f1 = 2 * correct_counts / np.maximum(true_counts + predicted_counts, 1)
        codes_by_frequency = np.argsort(-true_counts, kind="stable").tolist()
        codes = [code for code in codes_by_frequency if true_counts[code] or predicted_counts[code]]
        labels = {code: label(code + min_code) for code in codes}
        confusion: dict[Hashable, dict[Hashable, int]] = {labels[code]: {} for code in codes if true_counts[code]}
        pairs, pair_counts = _count_unique(y_true * (class_count + 1) + y_pred + 1)
        for pair, count in zip(pairs.tolist(), pair_counts.tolist(), strict=True):
            true_code, shifted_prediction = divmod(pair, class_count + 1)
            confusion[labels[true_code]][labels.get(shifted_prediction - 1)] = count
        classes = {
            labels[code]: PerClassMetrics(
                float(precision[code]), float(recall[code]), float(f1[code]), int(true_counts[code])
            )
            for code in codes
        }
        return cls(
            accuracy=float(correct_counts.sum() / len(y_true)),
            baseline=float(true_counts.max() / len(y_true)),
            balanced_accuracy=float(recall[true_counts > 0].mean()),
            macro_f1=float(f1[codes].mean()),
            classes=classes,
            confusion=confusion,
            hit_at_k=hit_at_k,
        )

    @classmethod
    def of_values(cls, truth: Sequence[Hashable], given: Sequence[Hashable]) -> ClassFigures:
        """Compute the metrics of a sequence of predictions.

        Args:
            truth: The true values.
            given: The predictions, with None for an abstention.

        Returns:
            The metrics.

        Example:
            >>> ClassFigures.of_values(["a", "b"], ["a", None]).accuracy
            0.5
        """
        labels = [value for value in dict.fromkeys([*truth, *given]) if value is not None]
        codes = {value: code for code, value in enumerate(labels)}
        y_true, y_pred = (np.array([codes.get(value, np.nan) for value in column], float) for column in (truth, given))
        return cls.of(y_true, y_pred, lambda code: labels[int(code)])

    @property
    def score(self) -> float:
        """The accuracy."""
        return self.accuracy

    @property
    def expected_cost(self) -> float:
        """The mean cost of the predictions. An abstention, or an error that `costs` does not list, costs 1."""
        total_cost = sum(
            count * self._get_cost(true_value, prediction)
            for true_value, counts in self.confusion.items()
            for prediction, count in counts.items()
        )
        return total_cost / sum(metrics.cases for metrics in self.classes.values())

    def get_score(self, metric: str | None) -> float:
        """Return the value of `metric`, by default the accuracy."""
        return _require_value(metric, getattr(self, "macro_f1" if metric == "f1" else metric or "accuracy"))

    def get_baseline(self, metric: str | None) -> float:
        """Return the value of `metric` for the best constant prediction."""
        counts = {value: metrics.cases for value, metrics in self.classes.items() if metrics.cases}
        shares = {value: count / sum(counts.values()) for value, count in counts.items()}
        match metric:
            case "balanced_accuracy":
                return 1 / len(self.confusion)
            case "f1":
                return 2 * self.baseline / (1 + self.baseline) / len(self.confusion)
            case "auc":
                return 0.5
            case "log_loss":
                return -sum(share * math.log(share) for share in shares.values())
            case "expected_cost" if self.costs:
                return min(
                    sum(share * self._get_cost(value, answer) for value, share in shares.items())
                    for answer in self.classes
                )
            case "expected_cost":
                return 1 - self.baseline
        return self.baseline

    def _get_cost(self, true_value: Hashable, prediction: Hashable) -> float:
        return (self.costs or {}).get((true_value, prediction), float(true_value != prediction))

    def to_json(self) -> dict[str, Any]:
        """Return the metrics as JSON values, with `classes` and `confusion` as lists of objects."""
        return {key: value for key, value in vars(self).items() if key != "costs"} | {
            "expected_cost": self.expected_cost,
            "classes": [
                {"value": _serialize_label(value), **asdict(metrics)} for value, metrics in self.classes.items()
            ],
            "confusion": [
                {"truth": _serialize_label(true_value), "given": _serialize_label(prediction), "count": count}
                for true_value, counts in self.confusion.items()
                for prediction, count in counts.items()
            ],
        }


def _compute_mean(values: Floats) -> float | None:
    return float(values.mean()) if len(values) else None


def _require_value(metric: str | None, value: float | None) -> float:
    if value is None:
        raise DataError(f"metric: {metric} is undefined for the true values of these cases")
    return value


def _count_unique(keys: Ints) -> tuple[Ints, Ints]:
    """Return the distinct keys and their counts, without sorting if the keys are dense."""
    if keys.max() > len(keys):
        return np.unique(keys, return_counts=True)
    counts = np.bincount(keys)
    return np.flatnonzero(counts), counts[counts > 0]


def _serialize_label(value: object) -> str | bool | None:
    return value if value is None or isinstance(value, str | bool) else str(value)
