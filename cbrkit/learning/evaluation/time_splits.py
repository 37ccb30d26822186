"""Splits in which each query is answered from strictly earlier cases, by plugins that were fitted to earlier cases."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.core import Bools, Floats, Ints
from cbrkit.cycle import Cycle
from cbrkit.learning.evaluation.hold_out import HoldOutKeys
from cbrkit.learning.evaluation.splits import EvaluationSplit, Refit, list_plugins, select_training_cases
from cbrkit.retrieve import Candidates, Form, Request, Retriever, Search
from cbrkit.retrieve.retriever import NearestCases
from cbrkit.similarity import Metric

MAX_BLOCK_COUNT = 100
BLOCK_GROWTH = 0.25  # the largest block, as a fraction of the cases before it
FETCH_GROWTH = 4
MAX_FETCHED_PAIRS = 2**21
MAX_TIED_CASES = 256  # per query; above this, discarding the later cases of a tie is too slow
TIE_SAMPLE_SIZE = 16


class HoldOutSearch(Search):
    """A search that excludes every case that is not eligible for a query's `left_out` row.

    It retrieves more than k cases and discards the ineligible ones, so most cases should be eligible.
    """

    def __init__(self, metric: Metric, keys: HoldOutKeys) -> None:
        super().__init__(metric)
        self._keys = keys

    def nearest(self, queries: Table, request: Request, left_out: Ints | None = None) -> Iterator[Candidates]:
        if left_out is None:
            return super().nearest(queries, request)
        fetch_count = 2 * (request.k + request.look_ahead) + 2
        return self._iter_candidates(queries, request, left_out, np.arange(len(queries)), fetch_count)

    def _iter_candidates(
        self, queries: Table, request: Request, left_out: Ints, positions: Ints, fetch_count: int
    ) -> Iterator[Candidates]:
        fetch_request = request._replace(k=fetch_count, form=Form.VOTERS, look_ahead=False)
        unresolved = [positions[:0]]
        for chunk in super().nearest(queries.take(positions), fetch_request):
            for part in chunk.parts(Form.VOTERS):
                fetched = part.settled(Form.VOTERS)
                part_positions = positions[part.positions]
                is_eligible = self._keys.is_eligible(left_out[part_positions][fetched.owners], fetched.rows)
                starts = np.append(0, np.cumsum(is_eligible))[fetched.starts]
                is_exhausted = np.diff(fetched.starts) < fetch_count
                is_resolved = is_exhausted | (np.diff(starts) >= request.k + request.look_ahead)
                unresolved.append(part_positions[~is_resolved])
                if is_resolved.any():
                    rows, distances = fetched.rows[is_eligible], fetched.distances[is_eligible]
                    yield Candidates.of(self.cases, request, part_positions, starts, rows, distances).only(is_resolved)
        if len(remaining := np.concatenate(unresolved)):
            yield from self._iter_candidates(queries, request, left_out, remaining, FETCH_GROWTH * fetch_count)


@dataclass(frozen=True)
class TimeSplitter:
    """Cuts the cases into consecutive blocks of time. Each block has a cycle that is fitted to the cases before it."""

    cases: CaseBase
    keys: HoldOutKeys
    create_refit: Callable[[], Refit]
    """Called once for each sequence of growing training sets."""
    block_count: int = MAX_BLOCK_COUNT

    def iter_splits(
        self, queries: Table, times: Floats, rows: Ints, is_training: Bools, *, is_frozen: bool
    ) -> Iterator[EvaluationSplit]:
        """Yield the splits of `rows`, which index `queries` and `times`, on the cases in the mask `is_training`.

        Unless `is_frozen`, `queries` is `cases.table`, and the earlier cases of a query's own block are retrieved
        too unless a plugin is fitted.
        """
        case_times = self.keys.times
        assert case_times is not None
        refit = self.create_refit()
        rows = rows[np.argsort(times[rows], kind="stable")]
        block_times = _find_block_starts(np.sort(case_times[is_training]), times[rows], self.block_count)
        for block_rows in np.split(rows, np.searchsorted(times[rows], block_times[1:])):
            first_time, last_time = times[block_rows[[0, -1]]]
            cycle = refit(select_training_cases(self.cases, is_training & (case_times < first_time)))
            if not is_frozen and first_time < last_time and can_skip_ineligible_cases(cycle):
                yield self._create_skipping_split(cycle, block_rows, is_training & (case_times <= last_time))
            else:
                yield EvaluationSplit(cycle, queries.take(block_rows), block_rows)

    def _create_skipping_split(self, cycle: Cycle, rows: Ints, is_included: Bools) -> EvaluationSplit:
        is_included[rows] = True
        source_rows = self.cases.rows[is_included[self.cases.rows]]  # in the order of the subset's rows
        subset_rows = np.zeros(len(is_included), np.int64)
        subset_rows[source_rows] = np.arange(len(source_rows))
        cycle = cycle.with_cases(select_training_cases(self.cases, is_included))
        cycle.search = HoldOutSearch(cycle.search.metric, self.keys.take(source_rows))
        return EvaluationSplit(cycle, self.cases.table.take(rows), rows, True, case_rows=subset_rows[rows])


def can_skip_ineligible_cases(cycle: Cycle) -> bool:
    """Return whether `cycle` reads cases only through its search, and its queries tie with few of them."""
    if type(cycle.phases.retriever).retrieve not in (Retriever.retrieve, NearestCases.retrieve):
        return False
    if cycle.phases.needs_confidence or any(plugin.fitted for plugin in list_plugins(cycle)):
        return False
    cases = cycle.cases
    if len(cases) ** 2 <= MAX_FETCHED_PAIRS:
        return True
    request = Request(1, Form.VOTERS)
    sample = cases.table.take(cases.sample(TIE_SAMPLE_SIZE))
    sample = sample.take(cycle.search.select_valid_queries(sample, request, {})[0])
    tie_count = sum(len(chunk.settled(Form.VOTERS)) for chunk in cycle.search.nearest(sample, request))
    return tie_count <= MAX_TIED_CASES * TIE_SAMPLE_SIZE


def _find_block_starts(case_times: Floats, query_times: Floats, block_count: int) -> Floats:
    """Return the first query time of each block. Both arguments are sorted."""
    distinct_times = np.unique(query_times)
    # Queries with the same number of earlier cases have the same earlier cases.
    earlier_counts, first_indices = np.unique(np.searchsorted(case_times, distinct_times), return_index=True)
    if len(earlier_counts) <= block_count:
        return np.asarray(distinct_times[first_indices])
    max_size = (earlier_counts[-1] - earlier_counts[0]) / block_count
    starts = []
    index = 0
    while index < len(earlier_counts):
        starts.append(index)
        limit = earlier_counts[index] + min(max_size, BLOCK_GROWTH * earlier_counts[index])
        index = int(np.searchsorted(earlier_counts, limit, side="right"))
    return np.asarray(distinct_times[first_indices[starts]])
