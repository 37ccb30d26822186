"""Calibrated confidence, in the form in which the cycle and the revisers read it."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple, Protocol

import numpy as np

from cbrkit.cases import Attribute, Column, Table
from cbrkit.core import Floats, Ints
from cbrkit.reuse.solutions import AttributeValues

type Probabilities = dict[str, dict[Any, float]]
"""Categorical attribute -> value -> probability, the largest first."""


class SparseMatrix(NamedTuple):
    """The nonzero entries of a (queries, classes) matrix."""

    rows: Ints
    columns: Ints
    values: Floats


class ClassProbabilities(Mapping[Any, Floats]):
    """One attribute's calibrated probabilities for many queries: a mapping from each class to its column.

    A query without a vote has NaN. Memory does not grow with the number of classes until `to_array` is called.

    Args:
        classes: The class of each column.
        voted: The probabilities of the classes that received votes.
        priors: Each class's relative probability if it received no vote.
        prior_scales: For each query, the factor that turns `priors` into probabilities.

    Example:
        >>> probabilities = engine.solve_many({"area": [45, 115]}).probabilities["band"]
        >>> (probabilities["low"] > 0.5).tolist()
        [True, False]
    """

    def __init__(self, classes: Sequence[Hashable], voted: SparseMatrix, priors: Floats, prior_scales: Floats) -> None:
        self.classes = tuple(classes)
        """The class of each column, as in the keys of `Answer.votes`."""
        self._voted = voted
        self._priors = priors
        self._prior_scales = prior_scales

    @cached_property
    def _column_by_class(self) -> dict[Hashable, int]:
        return {label: column for column, label in enumerate(self.classes)}

    def __len__(self) -> int:
        return len(self.classes)

    def __iter__(self) -> Iterator[Any]:
        return iter(self.classes)

    def __getitem__(self, label: Hashable) -> Floats:
        return self._take_columns(np.full(len(self._prior_scales), self._column_by_class[label]))

    def __repr__(self) -> str:
        return f"<probabilities of {len(self):,} classes for {len(self._prior_scales):,} queries>"

    def to_array(self, start: int = 0, stop: int | None = None) -> Floats:
        """Return the probabilities as a matrix.

        Args:
            start: The first query.
            stop: The query after the last. By default, the number of queries.

        Returns:
            A (queries, classes) array whose rows sum to 1, with the columns in the order of `classes`.
        """
        matrix = self._prior_scales[start:stop, None] * self._priors
        rows, columns, values = self._voted
        is_included = (rows >= start) & (rows < start + len(matrix))
        matrix[rows[is_included] - start, columns[is_included]] = values[is_included]
        return matrix

    def select_values(self, column: Column) -> Floats:
        """Return each query's probability of one value, such as its answer or its true class.

        Args:
            column: A value for each query, such as `answers.table.column(name)`.

        Returns:
            The probabilities. A value that is not among `classes` has 0.
        """
        codes, inverse = np.unique(column.cells, return_inverse=True)
        labels = (decode_label(column.table, column.attribute, code) for code in codes.tolist())
        return self._take_columns(np.array([self._column_by_class.get(label, -1) for label in labels], int)[inverse])

    def _take_columns(self, selected_columns: Ints) -> Floats:
        """Return one entry of each row. The column -1 has the probability 0."""
        probabilities = self._prior_scales * np.append(self._priors, 0)[selected_columns]
        rows, columns, values = self._voted
        is_selected = columns == selected_columns[rows]
        probabilities[rows[is_selected]] = values[is_selected]
        return np.asarray(probabilities)


class Confidence(Protocol):
    """The calibrated confidence in one query's vote. It is computed on first access."""

    @property
    def probabilities(self) -> Probabilities:
        """Categorical attribute -> value -> probability, the largest first."""

    def compute_interval(self, attribute: Attribute, solution: AttributeValues, level: float) -> tuple[float, float]:
        """Return the prediction interval of a numeric attribute around its value in `solution`, as cells."""


class BatchConfidence(Protocol):
    """The calibrated confidence in the votes of many queries."""

    @property
    def probabilities(self) -> Mapping[str, ClassProbabilities]:
        """The probabilities of each categorical attribute."""

    def compute_intervals(self, column: Column, level: float) -> Floats:
        """Return the (queries, 2) prediction intervals around the numeric solutions in `column`, as cells."""


def decode_label(table: Table, attribute: Attribute, cell: float) -> Hashable:
    """Decode a categorical value into the key that `Answer.votes` uses."""
    value = table.decode(attribute, cell)
    return value if isinstance(value, Hashable) else str(attribute.type.plain(value))
