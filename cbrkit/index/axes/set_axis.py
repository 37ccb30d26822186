"""The axis of a set attribute: the coordinate is the set's size, and a query is a list of items."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from cbrkit.cases import CaseBase, Column, Table
from cbrkit.cases.set_items import RaggedArray
from cbrkit.core import Bools, Floats, Ints, QueryError
from cbrkit.index.axes.base import Axis
from cbrkit.index.distance_terms import ITEM_SET
from cbrkit.index.lookup_tables import VALUE_COUNT, LookupBuffer, LookupCache, RowWriter
from cbrkit.index.sets.bounds import (
    BASELINE,
    FIRST_NEAREST_ITEM,
    ITEM_HEADER_SIZE,
    MAX_NEAREST_ITEMS,
    NEAREST_ITEM_COUNT,
)
from cbrkit.similarity.kernels.set_comparer import SetComparer

MAX_ITEM_PAIRS = 2**27  # one query's items times the distinct stored items


class SetAxis(Axis[SetComparer]):
    has_cell_coordinates = False

    def get_stored_sets(self, table: Table) -> RaggedArray:
        """Return the items of the stored sets, indexed by the sets' codes."""
        return self.criterion.run(self.comparer.item_vocabulary.get_stored_items, table.vocabularies[self.slot].values)

    def compute_coordinates(self, column: Column) -> Floats:
        starts = self.get_stored_sets(column.table).starts
        has_value = ~np.isnan(column.cells)
        codes = column.cells[has_value].astype(np.intp)
        sizes = np.full((len(column), 1), np.nan)
        sizes[has_value, 0] = starts[codes + 1] - starts[codes]
        return sizes

    def is_compatible_with(self, other: Axis) -> bool:
        return isinstance(other, SetAxis) and other.comparer.item_vocabulary is self.comparer.item_vocabulary

    def get_term_kind(self, cases: CaseBase) -> int:
        return ITEM_SET

    def is_exact(self, kind: int) -> bool:
        return True

    def estimate_slope(self, cases: CaseBase, lookup_cache: LookupCache) -> float:
        return 0.0

    def estimate_lookup_size(self, cases: CaseBase, queries: Table) -> int | Ints:
        if not self.comparer.compute_item_matrix:
            return 0
        column = queries.column(self.criterion.attribute)
        is_stored = column.cells >= 0
        is_unseen = column.cells < 0
        sizes = np.zeros(len(queries), np.int64)
        sizes[is_stored] = self.compute_coordinates(column.take(is_stored))[:, 0]
        if lazy_arrays := column.get_lazy_arrays():
            query_items, list_indices = lazy_arrays
            sizes[is_unseen] = np.diff(query_items.item_lists.starts)[list_indices]
        else:
            sizes[is_unseen] = [len(value) for value in column.take(is_unseen).values()]
        return sizes * len(self.comparer.item_vocabulary.items)

    def encode_queries(self, column: Column, buffer: LookupBuffer) -> tuple[RaggedArray, Ints]:
        """Return lists of items, and the index of each query's list. `column` must have no missing values.

        An item is its code or, if there is an item measure, the offset of its similarities in `buffer`.
        """
        is_unseen = column.cells < 0
        stored_lists = self.get_stored_sets(column.table).take_rows(column.cells[~is_unseen].astype(np.int64))
        unseen_lists, unknown_items = self._encode_unseen_sets(column, is_unseen)
        list_indices = np.cumsum(~is_unseen) - 1
        list_indices[is_unseen] = len(stored_lists.starts) - 1 + np.arange(len(unseen_lists.starts) - 1)
        starts, items = stored_lists.concatenate_with(unseen_lists)
        if self.comparer.compute_item_matrix:
            self._validate_query_size(int(np.diff(starts).max(initial=0)))
            items = self._get_item_row_offsets(items, unknown_items, buffer) + ITEM_HEADER_SIZE
        return RaggedArray(starts, items), list_indices

    def _encode_unseen_sets(self, column: Column, is_unseen: Bools) -> tuple[RaggedArray, Sequence[object]]:
        """Return the item codes of the sets that no case has, and the items that no case has."""
        vocabulary = self.comparer.item_vocabulary
        if column.table.vocabularies[self.slot].item_vocabulary is vocabulary and (
            lazy_arrays := column.get_lazy_arrays()
        ):
            query_items, list_indices = lazy_arrays
            if query_items.known_item_count == len(
                vocabulary.items
            ):  # no item was learned since the queries were parsed
                return query_items.item_lists.take_rows(list_indices), query_items.unseen_items
        values = [column.table.decode(column.attribute, cell) for cell in column.cells[is_unseen].tolist()]
        item_lists, unknown_items, _ = self.criterion.run(
            lambda: vocabulary.encode_query_items(*vocabulary.flatten_values(values))
        )
        return item_lists, unknown_items

    def _validate_query_size(self, query_size: int) -> None:
        item_count = len(self.comparer.item_vocabulary.items)
        if query_size * item_count > MAX_ITEM_PAIRS:
            sizes = f"a query has {query_size:,} items, and the cases have {item_count:,} different ones"
            raise QueryError(f"{self.criterion.attribute.name}: {sizes}; allowed: {MAX_ITEM_PAIRS:,} pairs of them")

    def _get_item_row_offsets(self, item_codes: Ints, unknown_items: Sequence[object], buffer: LookupBuffer) -> Ints:
        """Return the offset of each item's similarity row. A negative code c refers to unknown_items[~c]."""
        vocabulary = self.comparer.item_vocabulary
        compare_items = self.comparer.compute_item_matrix
        assert compare_items is not None
        item_count = len(vocabulary.items)
        offset_by_code = np.zeros(item_count + len(unknown_items), np.int64)
        offset_by_code[item_codes] = 1
        used_indices = np.flatnonzero(offset_by_code)
        codes = np.where(used_indices < item_count, used_indices, used_indices - len(offset_by_code)).tolist()
        get_key = vocabulary.key or (lambda item: item)
        keys = [code if code >= 0 else (get_key(unknown_items[~code]),) for code in codes]

        def create_rows(key_indices: Ints, stale_rows: object) -> tuple[int, RowWriter]:
            new_codes = map(codes.__getitem__, key_indices.tolist())
            items = [vocabulary.items[code] if code >= 0 else unknown_items[~code] for code in new_codes]
            similarities = self.criterion.run(compare_items, items, vocabulary.items[:item_count])
            return ITEM_HEADER_SIZE + item_count, partial(_write_item_rows, similarities)

        offset_by_code[used_indices] = buffer.get_row_offsets(self, keys, item_count, create_rows)
        return offset_by_code.take(item_codes)


def _write_item_rows(similarities: Floats, rows: Floats) -> None:
    """Write each item's similarities after a header: its nearest items, and a baseline that bounds all the others."""
    item_count = similarities.shape[1]
    rows[:, :ITEM_HEADER_SIZE] = 0
    rows[:, VALUE_COUNT] = item_count
    rows[:, ITEM_HEADER_SIZE:] = similarities
    if not item_count:
        return
    nearest = np.argpartition(-similarities, min(MAX_NEAREST_ITEMS, item_count - 1), axis=1)[:, : MAX_NEAREST_ITEMS + 1]
    nearest = np.take_along_axis(nearest, np.argsort(-np.take_along_axis(similarities, nearest, 1), axis=1), 1)
    top_similarities = np.take_along_axis(similarities, nearest, 1)
    rows[:, BASELINE] = top_similarities[:, -1]
    rows[:, NEAREST_ITEM_COUNT] = (top_similarities > top_similarities[:, -1:]).sum(axis=1)
    rows[:, FIRST_NEAREST_ITEM : FIRST_NEAREST_ITEM + nearest.shape[1] - 1] = nearest[:, :-1]
