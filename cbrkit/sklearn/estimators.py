"""The classifier and the regressor."""

from typing import Any, Self

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d

from cbrkit.core import Floats, Ints, Objects
from cbrkit.engine import Answers
from cbrkit.sklearn.base import CaseBasedEstimator, validate_targets
from cbrkit.sklearn.features import ArrayLike

TIE_BREAKING_SHARE = 1e-8  # makes the largest probability that of the predicted class


class CBRClassifier(ClassifierMixin, CaseBasedEstimator):  # type: ignore[misc]
    """Classifies by the vote of the most similar cases.

    Args:
        tune: Whether to learn the similarity and the vote from the cases.
        k: The number of neighbours. By default, the tuned or configured one.
        config: Any keys of a config except `cases` and `solution`. Its `problem` may declare only some columns.
        seed: The seed of the tuning.

    Example:
        >>> model = CBRClassifier(tune=False, k=1).fit([[1], [2], [9]], ["low", "low", "high"])
        >>> model.predict([[8]]).tolist()
        ['high']
    """

    _target_type = "category"
    classes_: Objects | list[Objects]
    """The sorted class labels, or a list of them for each output."""
    _classes: list[Objects]
    _codes_by_class: list[dict[object, int]]
    """For each output, the code under which the cases store each label. Codes are stable across `partial_fit`."""

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.multi_label = True
        return tags

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store the cases, and tune.

        Args:
            X: An array, or a pandas, polars or Arrow table with any mix of column types.
            y: The labels, with one column per output.

        Returns:
            This estimator.

        Raises:
            ValueError: `X` or `y` is invalid.
        """
        return self._add_labelled_cases(X, y, None, reset=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None = None) -> Self:
        """Add cases, as in `fit`. The engine is tuned again each time that their number has doubled.

        Args:
            X: The problems.
            y: The labels.
            classes: Labels that may occur later; with several outputs, a list of them for each.

        Returns:
            This estimator.
        """
        return self._add_labelled_cases(X, y, classes, reset=not hasattr(self, "config_"))

    def predict(self, X: ArrayLike) -> Objects:
        """Predict the labels. Where the engine abstains, the result is the most frequent class.

        Args:
            X: The queries, with the columns that `fit` had.

        Returns:
            One label per row and output.

        Raises:
            ValueError: A value does not fit its column's type.
        """
        answers = self._solve_rows(X)
        labels = [self._predict_output(answers, output) for output in range(len(self._classes))]
        return labels[0] if len(labels) == 1 else np.column_stack(labels)

    def predict_proba(self, X: ArrayLike) -> Floats | list[Floats]:
        """Compute each class's share of the vote. The argument and the errors are those of `predict`.

        Returns:
            An array of shape (rows, classes), or a list of them for several outputs.
        """
        answers = self._solve_rows(X)
        shares = [self._compute_shares(answers, output) for output in range(len(self._classes))]
        return shares[0] if len(shares) == 1 else shares

    def _add_labelled_cases(self, X: ArrayLike, y: ArrayLike, classes: ArrayLike | None, *, reset: bool) -> Self:
        y = validate_targets(y, dtype=None)
        if y.ndim == 1 or y.shape[1] == 1:
            y = column_or_1d(y, warn=True)[:, None]
            classes = None if classes is None else [classes]
        all_classes, all_codes, encoded_targets = [], [], []
        for output, labels in enumerate(y.T):
            check_classification_targets(labels)
            distinct_labels, inverse = np.unique(labels, return_inverse=True)
            known_labels = [distinct_labels]
            if classes is not None:
                known_labels.append(np.asarray(classes[output]))
            if not reset:
                known_labels.append(self._classes[output])
            all_classes.append(np.unique(np.concatenate(known_labels)))
            codes = {} if reset else dict(self._codes_by_class[output])
            for label in all_classes[-1].tolist():
                codes.setdefault(label, len(codes))
            all_codes.append(codes)
            encoded_targets.append(np.array([codes[label] for label in distinct_labels.tolist()])[inverse])
        self._add_cases(X, np.column_stack(encoded_targets), reset=reset)
        self._classes, self._codes_by_class = all_classes, all_codes
        self.classes_ = all_classes[0] if len(all_classes) == 1 else all_classes
        return self

    def _get_class_indices(self, output: int) -> Ints:
        """Return each code's index in the sorted classes."""
        return np.argsort([self._codes_by_class[output][label] for label in self._classes[output].tolist()])

    def _compute_priors(self, output: int) -> Floats:
        class_indices = self._get_class_indices(output)[self._concatenate_column(self._target_names[output])]
        return np.bincount(class_indices, minlength=len(self._classes[output])) / len(class_indices)

    def _predict_output(self, answers: Answers, output: int) -> Objects:
        answered = answers.answered
        class_indices = np.full(len(answers), 0 if answered.all() else self._compute_priors(output).argmax())
        codes = answers.solutions[self._target_names[output]][answered].astype(int)
        class_indices[answered] = self._get_class_indices(output)[codes]
        return self._classes[output].take(class_indices)

    def _compute_shares(self, answers: Answers, output: int) -> Floats:
        name, class_indices = self._target_names[output], self._get_class_indices(output)
        shares = np.zeros((len(answers), len(class_indices)))
        shares[~answers.answered] = self._compute_priors(output)
        for row in np.flatnonzero(answers.answered).tolist():
            answer, winner = answers[row], answers.solutions[name][row]
            for code, share in (answer.votes.get(name) or {winner: 1.0}).items():
                shares[row, class_indices[int(code)]] = share
            if answer.tied:
                shares[row, class_indices[int(winner)]] += TIE_BREAKING_SHARE
        shares /= shares.sum(axis=1, keepdims=True)
        return shares


class CBRRegressor(RegressorMixin, CaseBasedEstimator):  # type: ignore[misc]
    """Estimates numbers from the most similar cases. The parameters are those of `CBRClassifier`.

    Example:
        >>> CBRRegressor(tune=False, k=1).fit([[1], [2], [9]], [10, 20, 90]).predict([[8]]).tolist()
        [90.0]
    """

    _target_type = "number"

    def fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Store the cases, and tune.

        Args:
            X: An array, or a pandas, polars or Arrow table with any mix of column types.
            y: The target values, with one column per output.

        Returns:
            This estimator.

        Raises:
            ValueError: `X` or `y` is invalid.
        """
        return self._add_numeric_cases(X, y, reset=True)

    def partial_fit(self, X: ArrayLike, y: ArrayLike) -> Self:
        """Add cases, as in `fit`. The engine is tuned again each time that their number has doubled."""
        return self._add_numeric_cases(X, y, reset=not hasattr(self, "config_"))

    def predict(self, X: ArrayLike) -> Floats:
        """Predict the target values. Where the engine abstains, the result is the mean.

        Args:
            X: The queries, with the columns that `fit` had.

        Returns:
            One value per row and output.

        Raises:
            ValueError: A value does not fit its column's type.
        """
        answers = self._solve_rows(X)
        predictions = np.column_stack([answers.solutions[name] for name in self._target_names])
        if not answers.answered.all():
            predictions[~answers.answered] = [self._concatenate_column(name).mean() for name in self._target_names]
        return predictions[:, 0] if len(self._target_names) == 1 else predictions

    def _add_numeric_cases(self, X: ArrayLike, y: ArrayLike, *, reset: bool) -> Self:
        targets = validate_targets(y, dtype=np.float64, copy=True)
        return self._add_cases(X, targets.reshape(len(targets), -1), reset=reset)
