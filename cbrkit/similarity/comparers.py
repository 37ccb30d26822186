"""Comparers: the four forms of a measure that is bound to an attribute, which the index can search."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from cbrkit.cases import Column
from cbrkit.core import Floats, Objects, PluginError, blame, quote
from cbrkit.similarity.formulas import compute_ramp_distance, compute_range

SIMILARITY_TOLERANCE = 1e-9  # the permitted rounding error outside [0, 1]


def validate_similarities(similarities: object, shape: tuple[int, ...]) -> Floats:
    """Return a measure's result as float64, or raise PluginError if it is not a numeric array of `shape`."""
    array = np.asarray(similarities)
    if array.shape != shape or array.dtype.kind not in "biuf":
        raise PluginError(f"it returned {quote(similarities)}; a similarity is a number from 0 to 1, one for each pair")
    return array.astype(np.float64, copy=False)


def to_distances(
    similarities: object, shape: tuple[int, ...], describe_pair: Callable[[int], str] | None = None
) -> Floats:
    """Return 1 - `similarities`, or raise PluginError if one is outside [0, 1]."""
    array = validate_similarities(similarities, shape)
    if array.size and not -SIMILARITY_TOLERANCE <= array.min() <= array.max() <= 1 + SIMILARITY_TOLERANCE:
        invalid_index = int(np.argmin((array >= -SIMILARITY_TOLERANCE) & (array <= 1 + SIMILARITY_TOLERANCE)))
        context = describe_pair(invalid_index) if describe_pair else ""
        raise PluginError(f"it returned {array.flat[invalid_index]}{context}; a similarity is from 0 to 1")
    return np.asarray(np.clip(1 - array, 0, 1))


@dataclass(frozen=True, eq=False)
class Equality:
    """Similarity 1 for equal values, else 0; for attributes that are not quantities."""

    def distances(self, queries: Column, cases: Column, span: Floats) -> Floats:
        """Compute the local distances of aligned pairs. Every comparer has this method.

        Args:
            queries: The query value of each pair, none missing.
            cases: The case value of each pair, none missing.
            span: The attribute's minimum and maximum.

        Returns:
            One distance in [0, 1] per pair.
        """
        return np.asarray(queries.cells != cases.cells, float)


@dataclass(frozen=True, eq=False)
class Gap:
    """A similarity of x = (case - query) / unit, for quantities and ordinals (whose numbers are their ranks).

    Example:
        >>> import numpy as np
        >>> gaussian = Gap(unit=10, shape=lambda x: np.exp(-x * x))
        >>> gaussian.shape(np.zeros(1))
        array([1.])
    """

    unit: float | None = None
    """The divisor of the gap. None means R, the attribute's span."""
    up: float = 1
    """The factor of x where the case is above the query; 0 ignores differences on that side."""
    down: float = 1
    """The factor of x where the case is below the query."""
    scale: Callable[[Floats], Floats] | None = None
    """An increasing function applied to both values first, such as the logarithm. It must preserve NaN."""
    shape: Callable[[Floats], Floats] | None = None
    """The similarity for an array of signed x. None means 1 - min(|x|, 1), which is the fastest."""
    turns: Sequence[float] = ()
    """Each x other than 0 at which `shape` has a local maximum."""

    def scaled(self, numbers: Floats) -> Floats:
        """Return `numbers` with `scale` applied."""
        return numbers if self.scale is None else self.scale(numbers)

    def ends(self, span: Floats) -> Floats:
        """Return `span`, a (minimum, maximum) array, with `scale` applied. An empty span is returned unchanged."""
        return self.scaled(span) if span[0] <= span[1] else span

    def distances(self, queries: Column, cases: Column, span: Floats) -> Floats:
        """Compute the local distances of aligned pairs; see `Equality.distances`."""
        query_values = self.scaled(queries.cells)
        gaps = self.scaled(cases.cells) - query_values
        low, high = self.ends(span)
        # Division, unlike a reciprocal, maps a gap of one unit to exactly 1, which a step function requires.
        x = gaps / (self.unit or compute_range(low, high, query_values))
        if self.shape is None:
            return np.asarray(compute_ramp_distance(x * self.up, -x * self.down, 1.0))
        return to_distances(self.shape(x * np.where(x > 0, self.up, self.down)), x.shape)


@dataclass(frozen=True, eq=False)
class Radial:
    """A similarity that decreases with the Euclidean distance between the values' points in some space.

    Example:
        >>> import numpy as np
        >>> by_length = Radial(lambda texts: np.array([[len(text)] for text in texts]), lambda r: 1 / (1 + r))
        >>> by_length.points(["oak"])
        array([[3]])
    """

    points: Callable[[Objects], Floats]
    """Maps an array of values (of numbers, for a quantity) to a (values, dimensions) array."""
    shape: Callable[[Floats], Floats]
    """The similarity for an array of distances between points. It must be non-increasing."""
    pairs: Callable[[Objects, Objects], Floats] | None = None
    """The exact similarities of two aligned arrays of values, if `shape` is only an upper bound on them."""

    def locate(self, column: Column) -> Floats:
        """Return the points of the values in `column`, as a (values, dimensions) array."""
        return np.asarray(self.points(_get_callback_values(column)), np.float64)

    def distances(self, queries: Column, cases: Column, span: Floats) -> Floats:
        """Compute the local distances of aligned pairs; see `Equality.distances`."""
        if self.pairs:
            return to_distances(self.pairs(_get_callback_values(queries), _get_callback_values(cases)), (len(cases),))
        distinct_queries, query_indices = queries.distinct()
        distinct_cases, case_indices = cases.distinct()
        differences = self.locate(distinct_cases)[case_indices] - self.locate(distinct_queries)[query_indices]
        return to_distances(self.shape(np.sqrt(np.einsum("ij,ij->i", differences, differences))), (len(cases),))


def _get_callback_values(column: Column) -> Objects:
    return column.cells if column.attribute.numeric else column.values()


@dataclass(frozen=True, eq=False)
class Pairwise:
    """Any function of two values.

    With few distinct values, or with `table`, the index uses a lookup table. Otherwise the function is called only
    for the cases that can still be among the nearest. The batch forms must agree with `similarity`.

    Example:
        >>> import numpy as np
        >>> same_initial = Pairwise(lambda query, case: float(query[0] == case[0]))
        >>> same_initial.between(np.array(["oak", "oak"]), np.array(["olive", "ash"]))
        array([0., 1.])
    """

    similarity: Callable[[Any, Any], float]
    """The similarity of a query value and a case value."""
    pairs: Callable[[Objects, Objects], Floats] | None = None
    """The similarities of two aligned arrays of values."""
    table: Callable[[Objects, Sequence[Any]], Floats] | None = None
    """A (query values, stored values) array; for measures that score all stored values cheaply.

    The second argument is append-only, so data derived from it can be cached.
    """
    ceiling: Callable[[Objects, Sequence[Any]], Floats] | None = None
    """As `table`, but only an upper bound on the similarities, which avoids calls of an expensive measure."""
    order: Callable[[Sequence[Any]], Floats] | None = None
    """A sort key for each value that makes similar values adjacent. It affects only the speed of the search."""

    def distances(self, queries: Column, cases: Column, span: Floats) -> Floats:
        """Compute the local distances of aligned pairs; see `Equality.distances`."""
        distinct_queries, query_indices = queries.distinct()
        distinct_cases, case_indices = cases.distinct()
        case_count = len(distinct_cases)
        pair_codes, pair_indices = np.unique(query_indices * case_count + case_indices, return_inverse=True)
        query_values = distinct_queries.values()[pair_codes // case_count]
        case_values = distinct_cases.values()[pair_codes % case_count]
        return self.between(query_values, case_values)[pair_indices]

    def between(self, queries: Objects, cases: Objects) -> Floats:
        """Compute the local distances of two aligned arrays of values.

        Args:
            queries: The query value of each pair.
            cases: The case value of each pair.

        Returns:
            One distance in [0, 1] per pair.

        Raises:
            PluginError: If the function raises an exception or returns an invalid similarity.
        """
        if self.pairs:
            similarities: Floats | list[float] = self.pairs(queries, cases)
        else:
            similarities = list(map(self._call_similarity, queries, cases, strict=False))
        return to_distances(
            similarities, (len(cases),), lambda index: f" for {quote(queries[index])} and {quote(cases[index])}"
        )

    def _call_similarity(self, query: object, case: object) -> float:
        try:
            return self.similarity(query, case)
        except Exception as error:
            raise blame(f"comparing {quote(query)} with {quote(case)}", error) from error


Comparer = Equality | Gap | Radial | Pairwise  # not a `type` alias, which `isinstance` rejects
