"""Applies any measure to the items of a value: the elements of a set or a sequence, or the labels of a graph."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from cbrkit.cases import Attribute, AttributeType, CaseBase, Column, Quantity, Schema, Table
from cbrkit.core import Floats, Ints, Lock, Registry
from cbrkit.core.cache import BoundedCache
from cbrkit.similarity.comparers import Gap, Pairwise, to_distances
from cbrkit.similarity.kernels.cache import StoredValues, get_or_create_cached
from cbrkit.similarity.measure import Measure

ITEM_PAIRS_PER_BLOCK = 2**20
MAX_CACHED_ITEM_PAIRS = 2**22

type ItemSplitter = Callable[[Any], Iterable[object]]


class EncodedItems(NamedTuple):
    """The encoded items of several values. Value i has `cells[offsets[i]:offsets[i + 1]]`."""

    cells: Floats
    offsets: Ints


class SimilarityBlock(NamedTuple):
    """The item similarities of one query and consecutive cases, as `ItemMeasure.compute_scores` takes them."""

    similarities: Floats
    columns: Ints
    offsets: Ints


def resolve_measure(measure: Measure | None, type: AttributeType) -> Measure:
    """Return `measure` or the default measure of `type`. Raise ValueError if it does not support `type`."""
    resolved_measure = measure or Registry().find(Measure, type.default_measure)()
    assert isinstance(resolved_measure, Measure)
    resolved_measure.check(type)
    return resolved_measure


class ItemTable:
    """Encodes the items of an attribute's values in a separate one-column table. None is a missing item."""

    def __init__(self, type: AttributeType, split_items: ItemSplitter) -> None:
        self.table = Table(Schema([(("item",), type, "problem")]), np.empty((0, 1)))
        self.attribute = self.table.schema.attributes[0]
        self.split_items = split_items
        self._initialize_caches()

    def _initialize_caches(self) -> None:
        self._lock = Lock()
        self._entries_by_value_id: dict[int, tuple[object, Floats]] = {}
        self._stored_items = EncodedItems(np.empty(0), np.zeros(1, np.int64))

    def __getstate__(self) -> tuple[Table, Attribute, ItemSplitter]:
        return self.table, self.attribute, self.split_items  # another process has other stored values

    def __setstate__(self, state: tuple[Table, Attribute, ItemSplitter]) -> None:
        self.table, self.attribute, self.split_items = state
        self._initialize_caches()

    def encode_query(self, query: object) -> Column:
        """Encode a query's items without storing them. Encode the cases first, so that equal items get equal codes."""
        table = self.table.blank(0)
        cells = np.array([table.encode(self.attribute, item) for item in self.split_items(query)], float)
        return Column(table, self.attribute, cells)

    def encode_cases(self, values: Iterable[object]) -> EncodedItems:
        """Encode and store the items of case values."""
        cells = [(self._entries_by_value_id.get(id(value)) or self._add_entry(value))[1] for value in values]
        return EncodedItems(np.concatenate([np.empty(0), *cells]), np.cumsum([0, *map(len, cells)]))

    def _add_entry(self, value: object) -> tuple[object, Floats]:
        # The entry refers to the value, so that its id is not reused.
        return self._entries_by_value_id.setdefault(id(value), (value, self.encode_items(self.split_items(value))))

    def encode_items(self, items: Iterable[object]) -> Floats:
        """Encode and store items that occur in a case."""
        with self._lock:
            return np.array([self.table.encode(self.attribute, item, add=True) for item in items], float)

    def encode_stored_values(self, values: StoredValues) -> EncodedItems:
        """Return `encode_cases(values)`, encoding only the values appended since the previous call."""
        with self._lock:
            cells, offsets = self._stored_items
            if len(values) >= len(offsets):
                new_items = self.encode_cases(values[len(offsets) - 1 :])
                cells = np.concatenate([cells, new_items.cells])
                offsets = np.append(offsets, new_items.offsets[1:] + offsets[-1])
                self._stored_items = EncodedItems(cells, offsets)
        return EncodedItems(cells[: offsets[len(values)]], offsets[: len(values) + 1])

    def to_case_base(self, column: Column | None) -> CaseBase:
        """Return a case base with one case per item in `column`, to which a measure can be fitted."""
        values = [] if column is None else [value for value in column.values() if value is not None]
        cells = self.encode_cases(values).cells[:, None]
        return CaseBase.from_table(Table(self.table.schema, cells, self.table.vocabularies))


class BoundItemMeasure:
    """A measure bound to the items of an `ItemTable`."""

    def __init__(self, items: ItemTable, measure: Measure, cases: CaseBase) -> None:
        self.items = items
        self.comparer = measure.bind(items.attribute, cases)
        self.span = cases.spans[:, 0]
        self._rows_by_code: BoundedCache[float, Floats] = BoundedCache(MAX_CACHED_ITEM_PAIRS)

    @classmethod
    def get_or_create(
        cls, measure: Measure, items: ItemTable, attribute: Attribute, cases: CaseBase
    ) -> BoundItemMeasure:
        """Return a cached instance, unless the measure or its span depends on the live cases."""
        if not measure.fitted:
            # The entry refers to `measure`, so that its id is not reused.
            _, item_measure = get_or_create_cached(
                attribute,
                cases,
                (id(measure), id(items)),
                lambda: (measure, cls(items, measure, items.to_case_base(None))),
            )
            if not item_measure._is_span_fitted():
                return item_measure
        return cls(items, measure, items.to_case_base(cases.column(attribute)))

    def _is_span_fitted(self) -> bool:
        item_type = self.items.attribute.type
        is_span_used = isinstance(self.comparer, Gap) and self.comparer.unit is None
        return is_span_used and isinstance(item_type, Quantity) and item_type.range is None

    def compute_similarities(self, query_items: Column, cells: Floats) -> tuple[Floats, Ints]:
        """Return a (query items, distinct cells) matrix, and each cell's column in it. A missing item scores 0."""
        code_count = len(self.items.table.vocabularies[0])
        if query_items.attribute.numeric or code_count > len(cells) + 64:
            distinct_cells, columns = np.unique(cells, return_inverse=True)
            return self.compute_matrix(query_items, distinct_cells), columns
        rows = [self._get_row(query_items, index, code_count) for index in range(len(query_items))]
        return np.array(rows).reshape(len(query_items), code_count + 1), np.fmin(cells, code_count).astype(np.intp)

    def _get_row(self, query_items: Column, index: int, code_count: int) -> Floats:
        """Return the similarities of one query item to every code and, last, to a missing item."""
        code = float(query_items.cells[index])
        row = self._rows_by_code.get(code)
        if row is None or len(row) != code_count + 1:
            all_cells = np.append(np.arange(code_count), np.nan)
            row = self.compute_matrix(query_items.take(slice(index, index + 1)), all_cells)[0]
            if code >= 0:  # a negative code is valid only within its query
                self._rows_by_code.max_size = MAX_CACHED_ITEM_PAIRS // len(row) + 1
                self._rows_by_code.put(code, row)
        return row

    def compute_matrix(self, query_items: Column, cells: Floats) -> Floats:
        """Return a (query items, cells) matrix of similarities."""
        similarities = np.empty((len(query_items), len(cells)))
        block_size = ITEM_PAIRS_PER_BLOCK // (len(cells) + 1) + 1
        for start in range(0, len(query_items), block_size):
            block = slice(start, start + block_size)
            similarities[block] = self._compute_matrix_block(query_items.take(block), cells)
        return similarities

    def _compute_matrix_block(self, query_items: Column, cells: Floats) -> Floats:
        stored_items = self.items.table.vocabularies[0].values
        code_count = len(stored_items)
        compute_table = self.comparer.table if isinstance(self.comparer, Pairwise) else None
        if not compute_table or not 0 < code_count <= 2 * len(cells) or query_items.attribute.numeric:
            return self._compare_all_pairs(query_items, cells)
        is_present = ~np.isnan(query_items.cells)
        similarities = np.zeros((len(query_items), code_count + 1))
        values = query_items.take(is_present).values()
        if len(values):
            table = compute_table(values, stored_items[:code_count])
            similarities[is_present, :code_count] = 1 - to_distances(table, (len(values), code_count))
        return similarities.take(np.fmin(cells, code_count).astype(np.intp), axis=1)

    def _compare_all_pairs(self, query_items: Column, cells: Floats) -> Floats:
        query_cells = query_items.cells.repeat(len(cells))
        case_cells = np.tile(cells, len(query_items))
        similarities = np.zeros(len(case_cells))
        is_present = ~np.isnan(query_cells + case_cells)
        if is_present.any():
            query_column = Column(query_items.table, query_items.attribute, query_cells[is_present])
            case_column = Column(self.items.table, query_items.attribute, case_cells[is_present])
            similarities[is_present] = 1 - self.comparer.distances(query_column, case_column, self.span)
        return similarities.reshape(len(query_items), len(cells))

    def iter_blocks(self, query: object, case_items: EncodedItems) -> Iterator[SimilarityBlock]:
        """Yield the item similarities of `query` and the cases, in blocks of bounded size."""
        cells, offsets = case_items
        query_items = self.items.encode_query(query)
        start = 0
        while start < len(offsets) - 1:
            max_offset = offsets[start] + ITEM_PAIRS_PER_BLOCK // max(len(query_items), 1)
            stop = max(int(np.searchsorted(offsets, max_offset, side="right")) - 1, start + 1)
            similarities, columns = self.compute_similarities(query_items, cells[offsets[start] : offsets[stop]])
            yield SimilarityBlock(similarities, columns, offsets[start : stop + 1] - offsets[start])
            start = stop
