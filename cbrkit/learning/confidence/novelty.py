"""Novelty detection: warnings for a query that is unlike any case."""

from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from typing import NamedTuple

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.core import Bools, Floats, Ints, reach
from cbrkit.core.cache import BoundedCache
from cbrkit.cycle import Cycle
from cbrkit.learning.confidence.query_patterns import MAX_QUERY_PATTERNS, mask_attributes
from cbrkit.retrieve import Form, Request
from cbrkit.reuse.adjustment import format_value
from cbrkit.similarity import Metric

QUICK_SAMPLE_SIZE = 24
FULL_SAMPLE_SIZE = 300
ISOLATED_SHARE = 0.01  # of the sample, ignored when the distance threshold is computed
THRESHOLD_FACTOR = 1.2
RANGE_MARGIN = 0.5  # how far an outlier lies outside the cases' range, as a share of that range
NOVELTY_PREFIX = "the query is unlike any case"


class OutlierBounds(NamedTuple):
    column: int
    low: float
    high: float


def compute_outlier_bounds(cases: CaseBase) -> list[OutlierBounds]:
    """Return the bounds of each numeric problem attribute that is not constant."""
    bounds = []
    for attribute in cases.schema.problem:
        low, high = cases.spans[:, attribute.slot].tolist()
        if attribute.numeric and low < high:
            margin = RANGE_MARGIN * (high - low)
            bounds.append(OutlierBounds(attribute.slot, low - margin, high + margin))
    return bounds


def describe_outliers(metric: Metric, cells: Sequence[float], columns: list[int]) -> list[str]:
    """Return a warning for each compared column. A measure that saturates hides such values from the distance."""
    cases = metric.cases
    warnings = []
    for column in columns:
        if metric.similarity.full_weights[column]:
            attribute = cases.schema.problem[column]
            value, low, high = (
                format_value(attribute.type.plain(cases.table.decode(attribute, float(cell))))
                for cell in (cells[column], *cases.spans[:, column])
            )
            warnings.append(f"{NOVELTY_PREFIX}: {attribute.name} {value} is far outside their range, {low} to {high}")
    return warnings


class DistanceDistribution:
    """The nearest-neighbour distances among a sample of one revision's cases."""

    def __init__(self, cycle: Cycle) -> None:
        self.cycle = cycle
        self.cases = cycle.cases
        self._thresholds = BoundedCache[Hashable, float](MAX_QUERY_PATTERNS)

    def describe_novelty(self, request: Request, missing_mask: Bools, distance: float) -> list[str]:
        """Return a warning if a query's nearest case, at `distance`, is unusually far."""
        threshold = self._find_exceeded_threshold(request, missing_mask, distance)
        if threshold is None:
            return []
        return [
            f"{NOVELTY_PREFIX}: the nearest has similarity {1 - distance:.3g}, "
            f"where nearly every case has a neighbour at {1 - threshold:.3g} or more"
        ]

    def iter_distant_rows(self, request: Request, missing_masks: Bools, distances: Floats) -> Iterator[int]:
        """Yield the indices of the queries that exceed their threshold, grouped by their missing attributes."""
        packed_masks = np.ascontiguousarray(np.packbits(missing_masks, axis=1))
        _, pattern_indices, counts = np.unique(
            packed_masks.view(f"V{packed_masks.shape[1]}").ravel(), return_inverse=True, return_counts=True
        )
        for rows in np.split(np.argsort(pattern_indices), np.cumsum(counts))[:-1]:
            threshold = self._find_exceeded_threshold(request, missing_masks[rows[0]], float(distances[rows].max()))
            if threshold is not None:
                yield from rows[distances[rows] > reach(THRESHOLD_FACTOR * threshold)].tolist()

    def _find_exceeded_threshold(self, request: Request, missing_mask: Bools, distance: float) -> float | None:
        """Return the threshold of the queries with these missing attributes, or None if `distance` is usual."""
        if request.where is not None or distance == 0:  # under a filter, a large distance says nothing of the query
            return None
        pattern = missing_mask.tobytes(), request.form, repr(request.weights) if request.weights else None
        # The quick sample is a subset of the full one, so its threshold is lower. Most queries stay below it.
        for sample_size in (QUICK_SAMPLE_SIZE, FULL_SAMPLE_SIZE):
            key = pattern, sample_size
            if (threshold := self._thresholds.get(key)) is None:
                threshold = self._thresholds.put(key, self._compute_threshold(request, missing_mask, sample_size))
            if distance <= reach(THRESHOLD_FACTOR * threshold):
                return None
        return threshold

    @cached_property
    def _sample_rows(self) -> Ints:
        return np.random.default_rng(0).permutation(self.cases.sample(FULL_SAMPLE_SIZE, 0))

    def _compute_threshold(self, request: Request, missing_mask: Bools, sample_size: int) -> float:
        """Return the largest nearest-neighbour distance in the sample, without its most isolated cases."""
        search = self.cycle.search
        rows = self._sample_rows[:sample_size]
        nearest_request = Request(1, request.form, request.weights)
        queries = mask_attributes(self.cases.table.take(rows), missing_mask)
        valid_indices = search.select_valid_queries(queries, nearest_request, {})[0]
        chunks = search.nearest(queries.take(valid_indices), nearest_request, rows[valid_indices])
        distances = np.sort(np.concatenate([[], *(chunk.settled(Form.NEAREST).distances for chunk in chunks)]))
        ignored_count = int(ISOLATED_SHARE * len(self._sample_rows))
        if len(distances) > ignored_count:
            return float(distances[-1 - ignored_count])
        return 1.0 if sample_size == FULL_SAMPLE_SIZE else 0.0
