"""The axis of a black-box measure: a lookup row of distances for each query value, where that is cheap."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np

from cbrkit.cases import CaseBase, Column, Table
from cbrkit.core import Error, Floats, Ints, Lock, Objects
from cbrkit.core.arrays import objects
from cbrkit.core.jit import compile_inline, compile_kernel
from cbrkit.index.axes.base import Axis
from cbrkit.index.distance_terms import (
    FALLING_STEP_COUNT,
    FIRST_BOUND_STEP,
    LOOKUP,
    LOOKUP_HEADER_SIZE,
    MAX_BOUND_STEPS,
    MIN_DISTANCE,
    RISING_STEP_COUNT,
    UNBOUNDED,
)
from cbrkit.index.lookup_tables import VALUE_COUNT, LookupBuffer, LookupCache, RowWriter
from cbrkit.similarity import Criterion, Pairwise
from cbrkit.similarity.comparers import SIMILARITY_TOLERANCE, to_distances, validate_similarities
from cbrkit.similarity.formulas import elementwise_max, elementwise_min

# Between these two numbers of distinct values, lookup rows are used if there are enough cases per value.
SMALL_VALUE_COUNT = 32
LARGE_VALUE_COUNT = 4096
MIN_CASES_PER_VALUE = 8

SLOPE_SAMPLE_SIZE = 12
NEAR_DISTANCE = 0.25
MAX_NEAR_VALUES = 16


class TableAxis(Axis[Pairwise]):
    """The coordinates are the values' codes, except for quantities and ordered values, which the axis numbers."""

    def __init__(self, criterion: Criterion, comparer: Pairwise) -> None:
        super().__init__(criterion, comparer)
        self.is_numeric = criterion.attribute.numeric
        self.has_cell_coordinates = self.is_scored_on_cells = not self.is_numeric and not comparer.order
        self._coordinate_by_cell: dict[float, int] = {}
        self._cells: list[float] = []
        self._values: list[object] = []
        self._lock = Lock()

    def compute_coordinates(self, column: Column) -> Floats:
        if self.has_cell_coordinates:
            return column.cells[:, None]
        distinct, inverse = column.distinct()
        cells = distinct.cells[~np.isnan(distinct.cells)].tolist()
        with self._lock:
            new_cells = [cell for cell in cells if cell not in self._coordinate_by_cell]
            values = [column.table.decode(column.attribute, cell) for cell in new_cells]
            for index in self._argsort_values(values):
                self._cells.append(new_cells[index])
                self._values.append(values[index])
                self._coordinate_by_cell[new_cells[index]] = len(self._values) - 1
        return np.array([*map(self._coordinate_by_cell.__getitem__, cells), np.nan])[inverse, None]

    def _argsort_values(self, values: Sequence[object]) -> Ints | range:
        get_sort_keys = self.comparer.order
        if not get_sort_keys or not values:
            return range(len(values))
        return self.criterion.run(lambda: np.argsort(np.reshape(get_sort_keys(values), len(values)), kind="stable"))

    def get_stored_values(self, cases: CaseBase) -> Sequence[object]:
        """Return the values, indexed by coordinate."""
        return cases.table.vocabularies[self.slot].values if self.has_cell_coordinates else self._values

    def get_term_kind(self, cases: CaseBase) -> int:
        super().get_term_kind(cases)  # validates the number of codes
        max_value_count = max(SMALL_VALUE_COUNT, min(LARGE_VALUE_COUNT, len(cases) // MIN_CASES_PER_VALUE))
        has_few_values = len(self.get_stored_values(cases)) <= max_value_count
        return LOOKUP if has_few_values or self.comparer.table or self.comparer.ceiling else UNBOUNDED

    def is_exact(self, kind: int) -> bool:
        return kind == LOOKUP and (bool(self.comparer.table) or not self.comparer.ceiling)

    def estimate_lookup_size(self, cases: CaseBase, queries: Table) -> int:
        return len(self.get_stored_values(cases)) if self.get_term_kind(cases) == LOOKUP else 0

    def estimate_slope(self, cases: CaseBase, lookup_cache: LookupCache) -> float:
        """Splitting unordered values helps only if leaves end up with one code, and few codes are near a query's."""
        values = self.get_stored_values(cases)
        if self.get_term_kind(cases) != LOOKUP or (len(values) > LARGE_VALUE_COUNT and not self.comparer.order):
            return 0.0
        if len(values) <= SMALL_VALUE_COUNT:
            return np.inf
        sample = range(0, len(values), len(values) // SLOPE_SAMPLE_SIZE)[:SLOPE_SAMPLE_SIZE]
        keys = sample if self.has_cell_coordinates else [self._cells[index] for index in sample]
        buffer = lookup_cache.get_buffer()
        starts = self._get_row_offsets(buffer, keys, lambda index: values[sample[index]], cases) + LOOKUP_HEADER_SIZE
        near_count = np.mean([(buffer.cells[start : start + len(values)] <= NEAR_DISTANCE).sum() for start in starts])
        if self.comparer.order:
            return float(1 / max(near_count, 1))
        return np.inf if near_count <= MAX_NEAR_VALUES else 0.0

    def encode_queries(self, column: Column, cases: CaseBase, buffer: LookupBuffer) -> Floats:
        """Return the offset of each query's lookup row in `buffer`, or NaN for a missing value."""
        distinct, inverse = (column, 0) if len(column) == 1 else column.distinct()
        cells = distinct.cells[~np.isnan(distinct.cells)].tolist()

        def get_value(index: int) -> object:
            return column.table.decode(column.attribute, cells[index])

        keys = cells
        if not self.is_numeric and cells and cells[0] < 0:  # a negative code is valid in this query table only
            get_key = column.attribute.type.key
            keys = [cell if cell >= 0 else (get_key(get_value(index)),) for index, cell in enumerate(cells)]
        return np.asarray(np.append(self._get_row_offsets(buffer, keys, get_value, cases), np.nan)[inverse])

    def _get_row_offsets(
        self, buffer: LookupBuffer, keys: Sequence[Hashable], get_value: Callable[[int], object], cases: CaseBase
    ) -> Ints:
        stored_values = self.get_stored_values(cases)
        value_count = len(stored_values)

        def create_rows(key_indices: Ints, stale_rows: Sequence[Floats | None]) -> tuple[int, RowWriter]:
            values = list(map(get_value, key_indices.tolist()))
            similarities = self._compute_similarities(values, stale_rows, stored_values[:value_count], cases)
            return self._create_row_writer(similarities, value_count)

        try:
            return buffer.get_row_offsets(self, keys, value_count, create_rows)
        except Error:
            if self.comparer.table or self.comparer.ceiling:
                raise
        # A measure that fails only on the value of a deleted case must not fail the query.
        codes = np.unique(self.compute_coordinates(cases.column(self.criterion.attribute)))
        live_codes = codes[~np.isnan(codes)].astype(int)
        live_values = [stored_values[code] for code in live_codes]
        values = list(map(get_value, range(len(keys))))
        similarities = np.zeros((len(keys), len(stored_values)))
        similarities[:, live_codes] = self._compute_similarities(values, [None] * len(keys), live_values, cases)
        return buffer.append_rows(len(keys), *self._create_row_writer(similarities, len(stored_values)))

    def _create_row_writer(self, similarities: Floats, value_count: int) -> tuple[int, RowWriter]:
        has_bound_steps = value_count <= LARGE_VALUE_COUNT or bool(self.comparer.order)

        def write_rows(rows: Floats) -> None:
            if not _write_lookup_rows(similarities, value_count, has_bound_steps, rows):
                self.criterion.run(to_distances, similarities, similarities.shape)  # raises, naming the invalid value

        return LOOKUP_HEADER_SIZE + similarities.shape[1], write_rows

    def _compute_similarities(
        self,
        values: list[object],
        stale_rows: Sequence[Floats | None],
        stored_values: Sequence[object],
        cases: CaseBase,
    ) -> Floats:
        """Return the (values, stored_values) matrix of similarities, or of their upper bounds."""
        if not stored_values:
            return np.zeros((len(values), 1))
        compute_matrix = self.comparer.table or self.comparer.ceiling
        if not compute_matrix:
            return self.criterion.run(self._extend_rows, values, stale_rows, objects(stored_values))
        columns: Ints | slice = slice(None)
        if not self.has_cell_coordinates and not self.is_numeric:  # `compute_matrix` requires the order of the codes
            columns = np.array(self._cells[: len(stored_values)], np.intp)
            stored_values = cases.table.vocabularies[self.slot].values[:]
        shape = len(values), len(stored_values)
        matrix = self.criterion.run(
            lambda: validate_similarities(compute_matrix(objects(values), stored_values), shape)
        )
        return np.ascontiguousarray(matrix[:, columns])

    def _extend_rows(self, values: list[object], stale_rows: Sequence[Floats | None], stored_values: Objects) -> Floats:
        """Return the similarities, calling the measure only for the stored values that a stale row lacks."""
        rows = []
        for value, row in zip(values, stale_rows, strict=True):
            cached_distances = np.empty(0) if row is None else row[LOOKUP_HEADER_SIZE:][: int(row[VALUE_COUNT])]
            new_values = stored_values[len(cached_distances) :]
            new_distances = self.comparer.between(objects([value]).repeat(len(new_values)), new_values)
            rows.append(np.concatenate([cached_distances, new_distances]))
        return np.asarray(1 - np.array(rows))


@compile_kernel
def _write_lookup_rows(similarities: Floats, value_count: int, has_bound_steps: bool, rows: Floats) -> bool:
    """Fill `rows` from `similarities`, and return whether all of those are in [0, 1]."""
    invalid_count = 0
    for row_index in range(len(rows)):
        row = rows[row_index]
        distances = row[LOOKUP_HEADER_SIZE:]
        row_similarities = similarities[row_index]
        for code in range(np.uint64(len(row_similarities))):
            invalid_count += not abs(row_similarities[code] - 0.5) <= 0.5 + SIMILARITY_TOLERANCE
            distances[code] = elementwise_min(elementwise_max(1 - row_similarities[code], 0.0), 1.0)
        for field in range(LOOKUP_HEADER_SIZE):
            row[field] = 0
        # Non-negative floats are ordered as their bit patterns are, and an integer minimum vectorizes.
        distance_bits = distances.view(np.int64)
        min_bits = 2**62
        for code in range(np.uint64(len(distance_bits))):
            min_bits = elementwise_min(min_bits, distance_bits[code])
        row[VALUE_COUNT] = value_count
        row[:LOOKUP_HEADER_SIZE].view(np.int64)[MIN_DISTANCE] = min_bits
        if has_bound_steps:
            _write_bound_steps(row)
    return invalid_count == 0


@compile_inline
def _write_bound_steps(row: Floats) -> None:
    """From each end of `row` to its minimum, record the last code with its running minimum in each eighth of [0, 1]."""
    last_code = len(row) - LOOKUP_HEADER_SIZE - 1
    for count_field, code, direction in ((FALLING_STEP_COUNT, 0, 1), (RISING_STEP_COUNT, last_code, -1)):
        start = FIRST_BOUND_STEP + (2 * MAX_BOUND_STEPS if count_field == RISING_STEP_COUNT else 0)
        step_count = 0
        running_min = 1.0
        band = MAX_BOUND_STEPS
        while row[LOOKUP_HEADER_SIZE + code] > row[MIN_DISTANCE]:
            running_min = min(running_min, row[LOOKUP_HEADER_SIZE + code])
            current_band = min(int(running_min * MAX_BOUND_STEPS), MAX_BOUND_STEPS - 1)
            if current_band < band:
                band = current_band
                step_count += 1
            row[start + 2 * step_count - 2] = code
            row[start + 2 * step_count - 1] = running_min
            code += direction
        row[count_field] = step_count
