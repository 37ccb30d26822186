"""The statistics behind confidence, cached across revisions of the cases."""

from collections.abc import Iterator
from itertools import chain, filterfalse

import numpy as np

from cbrkit.cases import CaseBase, Query, Table
from cbrkit.core import Floats, Lock
from cbrkit.cycle import BatchResult, Cycle
from cbrkit.learning.confidence.calibration import Calibration, SplitFactory
from cbrkit.learning.confidence.novelty import (
    DistanceDistribution,
    OutlierBounds,
    compute_outlier_bounds,
    describe_outliers,
)
from cbrkit.learning.confidence.query_patterns import mask_solutions
from cbrkit.learning.confidence.results import QueryConfidence, TableConfidence
from cbrkit.learning.confidence.votes import VoteTable, collect_votes
from cbrkit.retrieve import Candidates, Neighbours, Request
from cbrkit.reuse import Proposal

MAX_CHANGED_SHARE = 0.05  # of the cases, before a statistic is recomputed
MAX_CALIBRATION_COUNT = 2  # so that an answer from an old revision does not evict the current one
MIN_NOVELTY_CASE_COUNT = 10


class ConfidenceEstimator:
    """Calibrates on first use, and again when MAX_CHANGED_SHARE of the cases have changed."""

    def __init__(self, create_splits: SplitFactory, *, needs_refitting: bool = False) -> None:
        self.needs_refitting = needs_refitting
        """Whether its splits must be folds, because they hold out groups or later cases."""
        self._create_splits = create_splits
        self._calibrations: list[Calibration] = []
        """The most recently used first."""
        self._lock = Lock()
        self._distance_distribution: DistanceDistribution | None = None
        # One tuple, so that another thread never reads bounds that belong to other ranges.
        self._ranges_and_bounds: tuple[Floats | None, list[OutlierBounds]] = None, []

    def assess_vote(
        self, cycle: Cycle, query: Query, request: Request, vote: Proposal, neighbours: Neighbours
    ) -> QueryConfidence:
        """Return the confidence in `vote`, the reuser's proposal from the unpooled `neighbours`."""
        return QueryConfidence(self._get_calibration(cycle), query, request, vote, neighbours)

    def assess_candidates(
        self, cycle: Cycle, queries: Table, request: Request, candidates: Candidates
    ) -> TableConfidence:
        """Return the confidence in the votes of `queries`, which has one row per query of `candidates`."""
        votes = VoteTable(queries.schema, len(queries))
        votes.add_candidates(cycle, request, queries, np.arange(len(queries)), candidates)
        return TableConfidence(self._get_calibration(cycle), queries, request, votes)

    def assess_batch(self, batch: BatchResult) -> TableConfidence:
        """Return the confidence in the votes of a solved batch."""
        calibration, queries = self._get_calibration(batch.cycle), mask_solutions(batch.table)
        return TableConfidence(calibration, queries, batch.request, collect_votes(batch), batch.rows_with_rejections)

    def _get_calibration(self, cycle: Cycle) -> Calibration:
        """Return a calibration whose cases differ from those of `cycle` by at most MAX_CHANGED_SHARE."""
        cases, reuser = cycle.cases, cycle.phases.reuser  # tuning tries several reusers on one cycle
        if self._calibrations and (latest := self._calibrations[0]).cases is cases and latest.reuser is reuser:
            return latest
        with self._lock:
            reusable = (
                calibration
                for calibration in self._calibrations
                if calibration.reuser is reuser and not _is_stale(calibration.cases, cases)
            )
            calibration = next(reusable, None)
            if calibration is None:
                calibration = Calibration(cycle.unwrap().create_batch_cycle(None)[0], self._create_splits)
            others = [other for other in self._calibrations if other is not calibration]
            self._calibrations = [calibration, *others][:MAX_CALIBRATION_COUNT]
        return calibration

    def describe_novelty(self, cycle: Cycle, request: Request, cells: list[float], distance: float) -> list[str]:
        """Return warnings if the query with these cells, whose nearest case is at `distance`, is unlike any case."""
        if len(cycle.cases) < MIN_NOVELTY_CASE_COUNT:
            return []
        bounds = self._get_outlier_bounds(cycle.cases)
        outlier_columns = [column for column, low, high in bounds if cells[column] < low or cells[column] > high]
        if outlier_columns and (
            warnings := describe_outliers(cycle.search.metric_for(request), cells, outlier_columns)
        ):
            return warnings
        return self._get_distance_distribution(cycle).describe_novelty(request, np.isnan(cells), distance)

    def iter_novel_rows(
        self, cycle: Cycle, request: Request, cells: Floats, distances: Floats
    ) -> Iterator[tuple[int, list[str]]]:
        """Yield each row for which `describe_novelty` has warnings, with them. Infinite distances are skipped."""
        if len(cycle.cases) < MIN_NOVELTY_CASE_COUNT:
            return
        rows = np.flatnonzero(np.isfinite(distances))
        cells, distances = cells[rows], distances[rows]
        cells[:, len(cycle.cases.schema.problem) :] = np.nan
        is_outlier = np.zeros(len(rows), bool)
        for column, low, high in self._get_outlier_bounds(cycle.cases):
            is_outlier |= (cells[:, column] < low) | (cells[:, column] > high)
        distant_indices = self._get_distance_distribution(cycle).iter_distant_rows(request, np.isnan(cells), distances)
        for index in chain(np.flatnonzero(is_outlier).tolist(), filterfalse(is_outlier.item, distant_indices)):
            if warnings := self.describe_novelty(cycle, request, cells[index].tolist(), distances.item(index)):
                yield rows.item(index), warnings

    def _get_outlier_bounds(self, cases: CaseBase) -> list[OutlierBounds]:
        ranges, bounds = self._ranges_and_bounds
        if ranges is not cases.spans:
            bounds = compute_outlier_bounds(cases)
            self._ranges_and_bounds = cases.spans, bounds
        return bounds

    def _get_distance_distribution(self, cycle: Cycle) -> DistanceDistribution:
        cases, distribution = cycle.cases, self._distance_distribution
        if distribution is None or (distribution.cases is not cases and _is_stale(distribution.cases, cases)):
            distribution = self._distance_distribution = DistanceDistribution(cycle)
        return distribution


def _is_stale(cached_cases: CaseBase, cases: CaseBase) -> bool:
    if cases.table.vocabularies is not cached_cases.table.vocabularies:  # the value codes differ
        return True
    return cases.count_changes_since(cached_cases) > MAX_CHANGED_SHARE * len(cases)
