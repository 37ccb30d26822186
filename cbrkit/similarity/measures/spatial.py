"""Measures on points: on a circle, on the Earth, and among vectors."""

import math
import re
from collections.abc import Callable
from dataclasses import dataclass
from itertools import chain
from typing import Any, ClassVar, Self

import numpy as np
from pydantic import Field, model_validator

from cbrkit.cases import (
    Attribute,
    AttributeType,
    CaseBase,
    Column,
    Date,
    DateTime,
    Number,
    Ordinal,
    Place,
    Time,
    Vector,
)
from cbrkit.cases.types.temporal import SECONDS_PER_DAY, SECONDS_PER_UNIT
from cbrkit.core import Examples, Floats, Objects, quote
from cbrkit.core.arrays import objects
from cbrkit.similarity.comparers import Comparer, Pairwise, Radial, to_distances
from cbrkit.similarity.formulas import Numeric
from cbrkit.similarity.kernels.cache import IncrementalArray, get_or_create_for_vocabulary
from cbrkit.similarity.measure import Measure
from cbrkit.similarity.measures.numbers import check_ordered_type, parse_gap

EARTH_RADIUS_KM = 6371.0088  # the mean radius
KILOMETRES_PER_UNIT = {"km": 1, "m": 0.001, "mi": 1.609344, "nmi": 1.852, "ft": 0.0003048}
BLOCK_CELLS = 2**16


@dataclass(frozen=True, eq=False)
class Spatial(Radial):
    """A `Radial` that computes the point of each stored value once."""

    order: int = 2
    """The order of the norm, 1 or 2. The index uses the Euclidean distance as a lower bound."""

    def _get_stored_points(self, column: Column) -> Floats:
        vocabulary = column.table.vocabularies[column.attribute.slot]
        stored_points = get_or_create_for_vocabulary(vocabulary, self.points, lambda: IncrementalArray(self.points))
        return stored_points(vocabulary.values)

    def locate(self, column: Column) -> Floats:
        codes = column.cells.astype(np.intp)
        if codes.min(initial=0) >= 0:
            points = self._get_stored_points(column)
            # Avoid copying all stored points, which is expensive for embeddings.
            is_identity = len(codes) == len(points) and (np.diff(codes) == 1).all()
            return points if is_identity else points.take(codes, axis=0)
        if (lazy_arrays := column.get_lazy_arrays()) is None:
            return self.points(objects([column.table.decode(column.attribute, code) for code in codes.tolist()]))
        new_values, new_indices = lazy_arrays
        new_points = self.points(new_values.take(new_indices, axis=0))
        is_stored = codes >= 0
        if not is_stored.any():
            return new_points
        points = np.empty((len(codes), new_points.shape[1]))
        points[is_stored] = self._get_stored_points(column).take(codes[is_stored], axis=0)
        points[~is_stored] = new_points
        return points

    def distances(self, queries: Column, cases: Column, span: Floats) -> Floats:
        is_run_start = np.diff(queries.cells, prepend=np.nan) != 0  # the pairs of one query are consecutive
        query_points = self.locate(queries.take(is_run_start))
        query_indices = np.cumsum(is_run_start) - 1
        norms = np.empty(len(cases))
        block_size = BLOCK_CELLS // query_points.shape[1] + 1
        for start in range(0, len(cases), block_size):
            block = slice(start, start + block_size)
            differences = self.locate(cases.take(block)) - query_points.take(query_indices[block], axis=0)
            if self.order == 2:
                norms[block] = np.sqrt(np.einsum("ij,ij->i", differences, differences))
            else:
                norms[block] = np.abs(differences).sum(axis=1)
        return to_distances(self.shape(norms), norms.shape)


def _chord_to_angle(chords: Floats) -> Floats:
    """Return the central angles of chords of the unit circle or sphere."""
    return np.asarray(2 * np.arcsin(np.minimum(chords / 2, 1)))


class Cyclic(Measure):
    """s = 1 - min(the gap the shorter way round / max, 1), for hours, angles, weekdays and seasons."""

    name: ClassVar[str] = "cyclic"
    examples: ClassVar[Examples] = ({"type": "time"}, {"period": 7, "max": 2, "type": "number"})

    period: Any = Field(
        None,
        description="The length of one cycle. By default a day for a time, a year for a date, "
        "and an ordinal's count of values.",
    )
    max: Any = Field(None, description="The gap at which similarity reaches 0; by default half the period.")

    def _parse_period_and_max(self, type: AttributeType) -> tuple[float, float]:
        if self.period is not None:
            period = parse_gap(type, "period", self.period)
        elif isinstance(type, Ordinal):
            period = len(type.values)
        elif isinstance(type, Time | Date | DateTime):
            period = SECONDS_PER_DAY if isinstance(type, Time) else SECONDS_PER_UNIT["y"] / type.unit_seconds
        else:
            raise ValueError(f"{self.label} needs a `period`, such as 24 or 360")
        return period, period / 2 if self.max is None else parse_gap(type, "max", self.max)

    def check(self, type: AttributeType) -> None:
        check_ordered_type(self, type)
        self._parse_period_and_max(type)

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        period, max_gap = self._parse_period_and_max(attribute.type)

        def score_pairs(queries: Numeric, cases: Numeric) -> Numeric:
            gap = np.abs(cases - queries) % period
            return 1 - np.minimum(np.minimum(gap, period - gap) / max_gap, 1)

        def to_unit_circle(numbers: Floats) -> Floats:
            angles = numbers % period * (math.tau / period)
            return np.column_stack([np.cos(angles), np.sin(angles)])

        if isinstance(attribute.type, Ordinal):
            get_rank = attribute.type.values.index
            return Pairwise(lambda query, case: float(score_pairs(get_rank(query), get_rank(case))))

        def compute_upper_bounds(chords: Floats) -> Floats:
            # Near half a period, the angle of a chord is ill-conditioned, so the points give only a bound.
            gaps = _chord_to_angle(chords * (1 - 1e-12)) * period / math.tau
            return np.asarray(1 - np.minimum(gaps / max_gap, 1))

        return Radial(to_unit_circle, compute_upper_bounds, score_pairs)


class DistanceDecayMeasure(Measure):
    """A similarity that decreases with a distance."""

    max: Any = Field(None, description="With it, s = 1 - min(distance / max, 1).")
    half: Any = Field(None, description="With it, s = 0.5^(distance / half).")

    def parse_distance(self, value: object) -> float:
        return Number().to_number(value)

    def apply_default_decay(self, distances: Floats) -> Floats:
        """Return the similarities without `max` or `half`."""
        return np.asarray(1 / (1 + distances))

    @model_validator(mode="after")
    def _validate_distances(self) -> Self:
        if self.max is not None and self.half is not None:
            raise ValueError("give `max` or `half`, not both")
        for option in ("max", "half"):
            if (value := getattr(self, option)) is not None and not self.parse_distance(value) > 0:
                raise ValueError(f"{option} is {quote(value)}; it must be above 0")
        return self

    def create_shape(self) -> Callable[[Floats], Floats]:
        if self.max is None and self.half is None:
            return self.apply_default_decay
        if self.max is None:
            half_distance = self.parse_distance(self.half)
            return lambda distances: np.exp2(-distances / half_distance)
        max_distance = self.parse_distance(self.max)
        return lambda distances: 1 - np.minimum(distances / max_distance, 1)


def _to_unit_sphere(coordinates: Objects) -> Floats:
    if getattr(coordinates, "ndim", 1) == 1:
        coordinates = np.fromiter(chain.from_iterable(coordinates), float, 2 * len(coordinates)).reshape(-1, 2)
    latitudes, longitudes = np.radians(coordinates).T
    cos_latitudes = np.cos(latitudes)
    return np.column_stack([cos_latitudes * np.cos(longitudes), cos_latitudes * np.sin(longitudes), np.sin(latitudes)])


class GreatCircle(DistanceDecayMeasure):
    """By the distance over the Earth's surface. `max` and `half` are in km, or written 500m, 30mi, 12nmi.

    Without either, s = 1 - ln(1 + km) / ln(1 + 20015), which tells places apart in a town and across the globe.
    """

    name: ClassVar[str] = "great_circle"
    examples: ClassVar[Examples] = ({}, {"max": "2000km"}, {"half": "30mi"})

    def parse_distance(self, value: object) -> float:
        match = re.fullmatch(r"([\d.e+-]+) ?([a-z]*)", re.sub("miles?$", "mi", str(value).strip().lower()))
        if not match or (unit := match[2] or "km") not in KILOMETRES_PER_UNIT:
            raise ValueError(f"{quote(value)} is not a distance, such as 50km. Units: {', '.join(KILOMETRES_PER_UNIT)}")
        return super().parse_distance(match[1]) * KILOMETRES_PER_UNIT[unit]

    def apply_default_decay(self, distances: Floats) -> Floats:
        return np.asarray(1 - np.log1p(distances) / math.log1p(math.pi * EARTH_RADIUS_KM))

    def check(self, type: AttributeType) -> None:
        if not isinstance(type, Place):
            raise ValueError(f"{self.label} needs the type place")

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        shape = self.create_shape()
        return Spatial(_to_unit_sphere, lambda chords: shape(_chord_to_angle(chords) * EARTH_RADIUS_KM))


def _stack_vectors(vectors: Objects) -> Floats:
    return np.concatenate(list(vectors)).reshape(len(vectors), -1)


def _normalize_vectors(vectors: Objects) -> Floats:
    """Return unit vectors with one extra dimension, in which a zero vector is orthogonal to all others."""
    unit_vectors = np.zeros((len(vectors), len(vectors[0]) + 1))
    block_size = BLOCK_CELLS // unit_vectors.shape[1] + 1
    for start in range(0, len(vectors), block_size):
        block = slice(start, start + block_size)
        matrix = _stack_vectors(vectors[block])
        max_magnitudes = np.abs(matrix).max(axis=1)
        matrix /= np.where(max_magnitudes > 0, max_magnitudes, 1)[:, None]  # or small squares would underflow
        unit_vectors[block, :-1] = matrix / np.maximum(np.sqrt(np.einsum("ij,ij->i", matrix, matrix)), 1)[:, None]
        unit_vectors[block, -1] = max_magnitudes == 0
    return unit_vectors


def _check_vector_type(measure: Measure, type: AttributeType) -> None:
    if not isinstance(type, Vector):
        raise ValueError(f"{measure.label} needs the type vector")


class Cosine(Measure):
    """s = (1 + cos) / 2: 1 for the same direction, 0.5 at right angles or for one zero vector, 0 for the opposite."""

    name: ClassVar[str] = "cosine"
    examples: ClassVar[Examples] = ({}, {"clip": True})

    clip: bool = Field(False, description="Whether s = max(cos, 0) instead, so that unrelated vectors score 0.")

    def check(self, type: AttributeType) -> None:
        _check_vector_type(self, type)

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        return Spatial(_normalize_vectors, lambda chords: np.maximum(1 - chords**2 / (2 if self.clip else 4), 0))


class Euclidean(DistanceDecayMeasure):
    """By the straight-line distance between two vectors; without `max` or `half`, s = 1 / (1 + distance)."""

    name: ClassVar[str] = "euclidean"
    order: ClassVar[int] = 2

    def check(self, type: AttributeType) -> None:
        _check_vector_type(self, type)

    def bind(self, attribute: Attribute, cases: CaseBase) -> Comparer:
        return Spatial(_stack_vectors, self.create_shape(), order=self.order)


class Manhattan(Euclidean):
    """As `euclidean`, but the distance is the sum of the gaps."""

    name: ClassVar[str] = "manhattan"
    order: ClassVar[int] = 1
