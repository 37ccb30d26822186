"""Encodes the problems of some cases so that kernels can compute all their pairwise distances."""

from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from cbrkit.cases import Column
from cbrkit.core import Floats, Ints
from cbrkit.core.cache import BoundedCache
from cbrkit.core.jit import compile_inline
from cbrkit.similarity import Comparer, Equality, Gap, Metric

LINEAR_KIND = 0
EQUALITY_KIND = -1
MAX_CACHED_TABLE_SIZE = 512  # values of a vocabulary whose complete distance table is cached
MAX_CACHED_ENCODINGS = 32

_tables_by_comparer: WeakKeyDictionary[Comparer, Floats] = WeakKeyDictionary()
_encodings_by_metric: WeakKeyDictionary[Metric, BoundedCache[bytes, _Encoding]] = WeakKeyDictionary()


class DistanceInputs(NamedTuple):
    """The encoded problems. Each array except `tables` has a row for each selected attribute."""

    coordinates: Floats
    """For each case, its scaled number, its code, or its row in the attribute's distance table; NaN if missing."""
    sizes: Ints
    """LINEAR_KIND, EQUALITY_KIND, or the side length of the attribute's distance table."""
    offsets: Ints
    """The start of the attribute's distance table in `tables`."""
    tables: Floats
    missing: Floats
    """The distance of a missing value."""

    @classmethod
    def from_rows(cls, metric: Metric, slots: Ints, rows: Ints) -> DistanceInputs:
        if len(rows) > len(metric.cases.table):  # the neighbours of a batch repeat
            distinct_rows, inverse = np.unique(rows, return_inverse=True)
            inputs = cls.from_rows(metric, slots, distinct_rows)
            return inputs._replace(coordinates=inputs.coordinates.take(inverse, axis=1))
        encodings = _encodings_by_metric.setdefault(metric, BoundedCache(MAX_CACHED_ENCODINGS))
        encoding = encodings.get_or_compute(slots.tobytes(), lambda: _Encoding(metric, slots))
        coordinates = np.ascontiguousarray(metric.cases.table.cells.take(rows, axis=0).T[slots])
        for index, comparer in encoding.linear_comparers.items():
            coordinates[index] = comparer.scaled(coordinates[index])
        coordinates -= encoding.origins
        coordinates /= encoding.scales
        sizes = encoding.sizes.copy()
        offsets = encoding.offsets.copy()
        tables = encoding.tables
        for index in encoding.high_cardinality_indices:
            table = _tabulate_column(metric, int(slots[index]), coordinates[index])
            sizes[index] = max(len(table), 1)
            offsets[index] = len(tables)
            tables = np.append(tables, table)
        return cls(coordinates, sizes, offsets, tables, encoding.missing)


class _Encoding:
    """The part of `DistanceInputs` that depends on the metric and the attributes, but not on the selected cases."""

    def __init__(self, metric: Metric, slots: Ints) -> None:
        self.sizes = np.zeros(len(slots), np.int64)
        self.offsets = np.zeros(len(slots), np.int64)
        self.origins = np.zeros((len(slots), 1))
        self.scales = np.ones((len(slots), 1))
        self.linear_comparers: dict[int, Gap] = {}
        self.high_cardinality_indices: list[int] = []
        """The attributes with too many values for a complete distance table."""
        tables = [np.zeros(1)]
        for index, slot in enumerate(slots.tolist()):
            comparer = metric.comparer(slot)
            if isinstance(comparer, Equality):
                self.sizes[index] = EQUALITY_KIND
            elif isinstance(comparer, Gap) and _is_linear(comparer):
                low, high = comparer.ends(metric.cases.spans[:, slot]).tolist()
                self.origins[index] = low
                self.scales[index] = comparer.unit or high - low or 1
                self.linear_comparers[index] = comparer
            elif _has_small_vocabulary(metric, slot):
                table = _get_vocabulary_table(metric, slot)
                self.sizes[index] = max(len(table), 1)
                self.offsets[index] = sum(map(len, tables))
                tables.append(table.ravel())
            else:
                self.high_cardinality_indices.append(index)
        self.tables = np.concatenate(tables)
        self.missing = np.array([1 - metric.similarity.criteria[slot].missing for slot in slots.tolist()], float)


def is_compact(metric: Metric, slot: int) -> bool:
    """Return whether an attribute's part of `DistanceInputs` grows at most linearly with the number of cases."""
    comparer = metric.comparer(slot)
    if isinstance(comparer, Equality) or (isinstance(comparer, Gap) and _is_linear(comparer)):
        return True
    return _has_small_vocabulary(metric, slot)


def _is_linear(comparer: Gap) -> bool:
    return comparer.shape is None and comparer.up == comparer.down == 1


def _has_small_vocabulary(metric: Metric, slot: int) -> bool:
    type_name = metric.similarity.criteria[slot].attribute.type.name
    value_count = len(metric.cases.table.vocabularies[slot])
    return type_name in ("category", "ordinal", "boolean") and value_count <= MAX_CACHED_TABLE_SIZE


def _get_vocabulary_table(metric: Metric, slot: int) -> Floats:
    """Return the cached distances between all values of an attribute."""
    comparer = metric.comparer(slot)
    value_count = len(metric.cases.table.vocabularies[slot])
    table = _tables_by_comparer.get(comparer)
    if table is None or len(table) < value_count:
        table = _compute_distance_table(metric, slot, np.arange(value_count, dtype=float))
        _tables_by_comparer[comparer] = table
    return table


def _tabulate_column(metric: Metric, slot: int, cells: Floats) -> Floats:
    """Return the distances between the distinct `cells`, and replace each cell with its row in that table."""
    is_present = ~np.isnan(cells)
    distinct_cells, inverse = np.unique(cells[is_present], return_inverse=True)
    cells[is_present] = inverse
    return _compute_distance_table(metric, slot, distinct_cells)


def _compute_distance_table(metric: Metric, slot: int, cells: Floats) -> Floats:
    if not len(cells):
        return np.empty((0, 0))
    criterion = metric.similarity.criteria[slot]
    cases = metric.cases
    query_column = Column(cases.table, criterion.attribute, cells.repeat(len(cells)))
    case_column = Column(cases.table, criterion.attribute, np.tile(cells, len(cells)))
    distances = criterion.run(metric.comparer(slot).distances, query_column, case_column, cases.spans[:, slot])
    return distances.reshape(len(cells), -1)


@compile_inline
def compute_attribute_distances(
    inputs: DistanceInputs, attribute: int, case: int, start: int, count: int, out: Floats
) -> None:
    """Write to `out` one attribute's distances from `case`, as the query, to the `count` cases from `start`."""
    values = inputs.coordinates[attribute, start : start + count]
    missing_distance = inputs.missing[attribute]
    query_value = inputs.coordinates[attribute, case]
    size = inputs.sizes[attribute]
    one = out.dtype.type(1)  # keeps float32 loops in float32
    if query_value != query_value:
        for index in range(count):
            out[index] = missing_distance
    elif size == LINEAR_KIND:
        for index in range(count):
            distance = abs(values[index] - query_value)
            out[index] = missing_distance if distance != distance else min(distance, one)
    elif size == EQUALITY_KIND:
        for index in range(count):
            distance = one if values[index] != query_value else one - one
            out[index] = missing_distance if values[index] != values[index] else distance
    else:
        row = inputs.tables[inputs.offsets[attribute] + np.int64(query_value) * size :]
        for index in range(count):
            out[index] = missing_distance if values[index] != values[index] else row[np.uint32(values[index])]
