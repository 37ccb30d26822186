"""The result of a retriever: scored cases, before ties are resolved and the list is cut to k."""

from collections.abc import Iterator, Mapping
from copy import copy

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.core import Bools, Floats, Ints, Lock
from cbrkit.core.sorting import MAX_RANK_SORT_SIZE, sort_by_distance
from cbrkit.index.duplicates import DuplicateGroups
from cbrkit.retrieve.neighbours import Neighbours
from cbrkit.retrieve.request import Form, Request
from cbrkit.retrieve.ties import BEYOND, DISTANCES, POINTS, ROWS, SHARES, STARTS, compute_group_means, resolve_ties

MAX_VOTERS_PER_PART = 2**18  # unless a single query has more
SMALL_K = 64  # below this, allocating k entries is cheaper than counting the cases
NO_LEFT_OUT = np.empty((0, 2), np.int64)

_group_sums_lock = Lock()


class Candidates:
    """For some queries of a batch: at least each one's k nearest cases, and all that tie with the k-th.

    A retriever gets candidates from `Search.nearest`, or creates them with `Candidates.of`.

    Args:
        cases: The revision that was searched.
        request: The parameters of the search.
        positions: The indices of the queries in the batch.
        scored_points: (starts, points, distances). Query i has the entries from starts[i] to starts[i + 1], nearest
            first.
        duplicate_groups: The cases that each point represents.
        left_out: For each query, the (row, point) of a case to exclude; or an empty array.
    """

    def __init__(
        self,
        cases: CaseBase,
        request: Request,
        positions: Ints,
        scored_points: tuple[Ints, Ints, Floats],
        duplicate_groups: DuplicateGroups,
        left_out: Ints = NO_LEFT_OUT,
    ) -> None:
        self.cases = cases
        self.request = request
        self.positions = positions
        """The indices of the queries in the batch."""
        self.starts, self.points, self.distances = scored_points
        self.duplicate_groups = duplicate_groups
        self.left_out = left_out
        self._neighbours_by_form: dict[Form, Neighbours] = {}

    @classmethod
    def of(
        cls,
        cases: CaseBase,
        request: Request,
        positions: Ints,
        starts: Ints,
        rows: Ints,
        distances: Floats,
        counts: Ints | None = None,
        totals: Mapping[int, Floats] | None = None,
    ) -> Candidates:
        """Create candidates from case rows.

        Args:
            cases: The revision that `rows` refers to.
            request: The parameters of the search.
            positions: The indices of the queries in the batch.
            starts: Query i has the entries from starts[i] to starts[i + 1], in any order.
            rows: Each entry's row in `cases.table`.
            distances: Each entry's distance.
            counts: The number of cases that each entry represents. If set, `settled` supports only `Form.POOLED`.
            totals: By slot, the sum of the numeric solutions of those cases.

        Returns:
            The candidates, sorted by distance.

        Example:
            >>> candidates = Candidates.of(engine.cases, Request(k=2), [0], [0, 3], [5, 0, 2], [0.4, 0.3, 0.1])
            >>> candidates.settled(Form.NEAREST).ids.tolist()
            ['3', '1']
        """
        groups = DuplicateGroups.from_rows(cases, rows, counts, totals)
        points = np.arange(len(rows), dtype=np.int32)
        scored_points = np.array(starts, np.int64), points, np.array(distances, np.float64)
        return cls(cases, request, np.asarray(positions), scored_points, groups).sorted()

    @classmethod
    def none(cls, cases: CaseBase, request: Request) -> Candidates:
        """Create the candidates of one query that has no eligible case.

        Args:
            cases: The revision that was searched.
            request: The parameters of the search.
        """
        return cls.of(cases, request, np.zeros(1, int), np.zeros(2, int), np.empty(0, int), np.empty(0))

    def __len__(self) -> int:
        return len(self.positions)

    def sorted(self) -> Candidates:
        """Sort each query's entries by distance in place, and return this object."""
        sort_by_distance(self.starts, self.points, self.distances, np.empty((2, MAX_RANK_SORT_SIZE)))
        return self

    def part(self, start: int, stop: int) -> Candidates:
        """Return the candidates of a range of these queries.

        Args:
            start: The index in `positions` of the first query.
            stop: The index after that of the last query.
        """
        if stop - start == len(self):
            return self
        starts = self.starts[start : stop + 1]
        entries = slice(starts[0], starts[-1])
        scored_points = starts - starts[0], self.points[entries], self.distances[entries]
        positions = self.positions[start:stop]
        left_out = self.left_out[start:stop]
        return Candidates(self.cases, self.request, positions, scored_points, self.duplicate_groups, left_out)

    def only(self, wanted: Bools) -> Candidates:
        """Return the candidates of a subset of these queries.

        Args:
            wanted: A mask over `positions`.
        """
        if wanted.all():
            return self
        sizes = np.diff(self.starts)
        entry_mask = np.repeat(wanted, sizes)
        scored_points = np.append(0, np.cumsum(sizes[wanted])), self.points[entry_mask], self.distances[entry_mask]
        positions = self.positions[wanted]
        left_out = self.left_out[wanted] if len(self.left_out) else NO_LEFT_OUT
        return Candidates(self.cases, self.request, positions, scored_points, self.duplicate_groups, left_out)

    def without_neighbours(self) -> Candidates:
        """Return a copy that does not keep the cached results of `settled` in memory."""
        candidates = copy(self)
        candidates._neighbours_by_form = {}
        return candidates

    def distance_at(self, place: int) -> Floats:
        """Return each query's distance to the case at one rank.

        Args:
            place: The rank, counted from 1.

        Returns:
            A distance per query, which is infinite if the query has fewer cases.
        """
        request = self.request._replace(k=place - 1)
        scored_points = self.starts, self.points, self.distances
        nearer = Candidates(self.cases, request, self.positions, scored_points, self.duplicate_groups, self.left_out)
        return nearer.settled(Form.NEAREST).beyond

    def parts(self, form: Form) -> Iterator[Candidates]:
        """Split the queries so that each part's neighbours fit in memory, however many cases tie.

        Args:
            form: The tie policy that the caller will pass to `settled`.

        Yields:
            The candidates of consecutive ranges of these queries.
        """
        if form != Form.VOTERS or len(self) == 1:
            yield self
            return
        case_offsets = np.append(0, np.cumsum(self.duplicate_groups.arrays.case_counts[self.points]))[self.starts]
        start = 0
        while start < len(self):
            max_offset = case_offsets[start] + MAX_VOTERS_PER_PART
            stop = max(int(np.searchsorted(case_offsets, max_offset, side="right")) - 1, start + 1)
            yield self.part(start, stop)
            start = stop

    def settled(self, form: Form) -> Neighbours:
        """Resolve ties, and cut each query's cases to k. The result is cached.

        Args:
            form: The tie policy.

        Returns:
            The neighbours of these queries, in the order of `positions`.
        """
        cache = self._neighbours_by_form
        return cache[form] if form in cache else self._resolve_ties(form, 0)

    def count_pooled_cases(self, neighbours: Neighbours) -> Ints:
        """Return the number of cases that each entry represents.

        Args:
            neighbours: A result of `settled` for which `is_pooled` is set.
        """
        counts = self.duplicate_groups.arrays.case_counts[neighbours.points]
        if len(self.left_out):
            counts = counts - (self.left_out[neighbours.owners, 1] == neighbours.points)
        return np.asarray(counts)

    def _resolve_ties(self, form: Form, extra_capacity: int) -> Neighbours:
        k = self.request.k
        query_count = len(self.positions)
        entries_per_query = k if k < SMALL_K else min(k, len(self.cases))
        capacity = len(self.points) + query_count * (entries_per_query + 1) + extra_capacity + 1
        int_buffer = np.empty((4, capacity), np.int64)
        float_buffer = np.empty((4, capacity))
        entry_count, is_pooled = resolve_ties(
            self.starts,
            self.points,
            self.distances,
            *self.duplicate_groups.arrays,
            self.left_out,
            k,
            1.0 - self.request.min_similarity,
            int(form),
            int_buffer,
            float_buffer,
        )
        if entry_count < 0:
            case_counts = self.duplicate_groups.arrays.case_counts[self.points]
            max_entry_counts = case_counts if form == Form.VOTERS else np.minimum(case_counts, k)
            return self._resolve_ties(form, extra_capacity + int(max_entry_counts.sum()))
        neighbours = Neighbours(
            self.cases,
            int_buffer[STARTS, : query_count + 1],
            int_buffer[ROWS, :entry_count],
            float_buffer[DISTANCES, :entry_count],
            float_buffer[SHARES, :entry_count],
            float_buffer[BEYOND, :query_count],
        )
        if is_pooled:
            neighbours.points = int_buffer[POINTS, :entry_count]
            neighbours.means = self._compute_means(neighbours, neighbours.points)
            neighbours.is_pooled = True
        self._neighbours_by_form[form] = neighbours
        return neighbours

    def _compute_means(self, neighbours: Neighbours, points: Ints) -> dict[int, Floats]:
        """Return, by slot, the mean numeric solution of the cases that each entry represents."""
        skipped_rows = np.empty(0, np.int64)
        if len(self.left_out):
            left_out_rows, left_out_points = self.left_out[neighbours.owners].T
            skipped_rows = np.where(left_out_points == points, left_out_rows, -1)
        arrays = self.duplicate_groups.arrays
        sums = self.duplicate_groups.sums
        means = {attribute.slot: np.empty(len(points)) for attribute in self.cases.schema.solution if attribute.numeric}
        for slot, slot_means in means.items():
            with _group_sums_lock:
                if slot not in sums:
                    sums[slot] = np.zeros((len(arrays.case_counts), 2))
                compute_group_means(
                    points,
                    neighbours.rows,
                    skipped_rows,
                    arrays.case_counts,
                    arrays.first_rows,
                    arrays.next_rows,
                    arrays.deleted_at,
                    arrays.deletion_count,
                    self.cases.table.cells,
                    slot,
                    sums[slot],
                    slot_means,
                )
        return means
