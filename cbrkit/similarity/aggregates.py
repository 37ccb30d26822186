"""Aggregates combine the local distances d, with weights w, into the global distance D."""

import math
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from pydantic import Field

from cbrkit.core import Examples, Floats, Plugin
from cbrkit.similarity.formulas import MIN_RANGE


class Aggregate(Plugin):
    """A weighted power mean of the attributes' distances.

    Example:
        >>> import numpy as np
        >>> Aggregate.model_validate("mean").total(np.array([[0.0, 1.0]]), np.array([[3.0, 1.0]]))
        array([0.25])
    """

    kind: ClassVar[str] = "aggregate"
    built_ins: ClassVar[Mapping[str, str]] = {
        name.lower(): f"cbrkit.similarity.aggregates:{name}" for name in ("Euclidean", "Mean", "Minkowski", "Worst")
    }

    @property
    def power(self) -> float:
        """The exponent of the mean: at least 1, or infinity for the maximum."""
        raise NotImplementedError

    def parts(self, distances: Floats, weights: Floats) -> Floats:
        """Split the global distance D into the contribution of each attribute.

        Args:
            distances: The local distances, of shape (pairs, attributes).
            weights: The weights, of the same shape.

        Returns:
            An array of the same shape in which each row sums to D.
        """
        total, terms = self._compute_total_and_terms(distances, weights)
        return np.asarray(terms * (total / np.maximum(terms.sum(axis=1), MIN_RANGE))[:, None])

    def total(self, distances: Floats, weights: Floats) -> Floats:
        """Compute the global distance D of each pair.

        Args:
            distances: The local distances, of shape (pairs, attributes).
            weights: The weights, of the same shape. An attribute that is not compared has weight 0.

        Returns:
            One distance per row.
        """
        return self._compute_total_and_terms(distances, weights)[0]

    def _compute_total_and_terms(self, distances: Floats, weights: Floats) -> tuple[Floats, Floats]:
        if self.power == math.inf:
            terms = distances * weights
            max_terms = terms.max(axis=1)
            return max_terms / weights.max(axis=1), (terms == max_terms[:, None]).astype(float)
        scale = np.ones(1)
        if self.power > 2:  # rescale, or small distances would underflow
            scale = np.maximum(np.where(weights > 0, distances, 0).max(axis=1), MIN_RANGE)
        terms = weights * np.minimum(distances / scale[:, None], 1) ** self.power
        return scale * (np.einsum("ij->i", terms) / np.einsum("ij->i", weights)) ** (1 / self.power), terms


class Euclidean(Aggregate):
    """D = sqrt(Σ w·d² / Σ w): one large difference counts for more than several small ones."""

    name: ClassVar[str] = "euclidean"

    @property
    def power(self) -> float:
        return 2.0


class Mean(Aggregate):
    """D = Σ w·d / Σ w: the similarity is the weighted mean of the local similarities."""

    name: ClassVar[str] = "mean"

    @property
    def power(self) -> float:
        return 1.0


class Minkowski(Aggregate):
    """D = (Σ w·d^p / Σ w)^(1/p)."""

    name: ClassVar[str] = "minkowski"
    examples: ClassVar[Examples] = ({"p": 3},)

    p: float = Field(ge=1, le=100, description="1 is `mean`, 2 is `euclidean`.")

    @property
    def power(self) -> float:
        return self.p


class Worst(Aggregate):
    """D = max(w·d) / max(w): a case is as good as its worst attribute."""

    name: ClassVar[str] = "worst"

    @property
    def power(self) -> float:
        return math.inf
