"""Encodes a column of sets, sequences, geo points or vectors in a few passes, rather than value by value.

The private functions raise a bare ValueError for any input that needs the value-by-value path, which reports it.
"""

from collections.abc import Hashable, Iterable, Sequence
from functools import partial
from itertools import chain, compress, repeat
from typing import Any

import numpy as np

from cbrkit.cases import Attribute, Place, Table, Vector
from cbrkit.cases.types.base import JsonValue, is_missing
from cbrkit.cases.types.collections import Position, Series, Set
from cbrkit.core import Floats, Ints
from cbrkit.io import limits
from cbrkit.io.arrays import Cell, RawColumn

MIN_BULK_VALUES = 8  # fewer values are encoded faster one by one


def try_encode_collections(table: Table, attribute: Attribute, cells: RawColumn, *, add: bool) -> Floats | None:
    """Return the result of `Table.encode` for each list item or matrix row, or None unless all are clearly valid."""
    encode = _ENCODERS.get(type(attribute.type))
    if encode is None or len(cells) < MIN_BULK_VALUES:
        return None
    cell_types: set[type] = {*map(type, cells)} if isinstance(cells, list) else {np.ndarray}
    present_rows: slice | Ints = slice(None)
    codes = np.full(len(cells), np.nan)
    if cell_types & {type(None), float} or (cell_types == {str} and "" in cells):
        is_present = ~np.fromiter(map(is_missing, cells), bool, len(cells))
        present_rows = is_present
        cells = list(compress(cells, is_present))
        cell_types = {*map(type, cells)}
    if cell_types == {str} and max(map(len, cells)) > limits.MAX_CELL_LENGTH:
        return None
    try:
        codes[present_rows] = encode(table, attribute, cells, cell_types, add)
    except ValueError, TypeError, RecursionError:
        return None
    return codes


def _encode_points(table: Table, attribute: Attribute, cells: RawColumn, cell_types: set[type], add: bool) -> Floats:
    attribute_type = attribute.type
    vocabulary = table.vocabularies[attribute.slot]
    if cell_types == {str}:
        matrix = _parse_number_rows(cells)
    elif cell_types <= {list, tuple, Position, np.ndarray}:
        matrix = np.asarray(cells)
    else:
        raise ValueError
    if matrix.ndim != 2 or matrix.dtype.kind not in "fiu":
        raise ValueError
    # Both types limit only each coordinate's magnitude, so validating the largest ones is enough. NaN fails too.
    reducible = matrix if matrix.shape[1] > 2 else np.asfortranarray(matrix)
    extremes = np.array([reducible.min(axis=0), reducible.max(axis=0)], float)
    largest_point = attribute_type.parse(np.abs(extremes).max(axis=0))
    if vocabulary.values:
        attribute_type.check_beside(largest_point, vocabulary.values[0])
    matrix = np.add(matrix, 0.0, dtype=np.float64, order="C")  # a copy, without -0.0
    if type(attribute_type) is Vector:
        vectors = list(matrix)
        return _encode_keyed_values(table, attribute, map(attribute_type.key, vectors), vectors, add)
    if add:
        points = list(map(partial(tuple.__new__, Position), zip(*matrix.T.tolist(), strict=True)))
        return _encode_keyed_values(table, attribute, points, points, add)

    def compute_stored_fingerprints(start: int, stop: int) -> Floats:
        return np.asarray(np.fromiter(chain.from_iterable(vocabulary.values[start:stop]), float).reshape(-1, 2) + 0.0)

    known_codes = vocabulary.find_codes_by_fingerprint(matrix, compute_stored_fingerprints)
    return table.add_lazy_values(known_codes, matrix, lambda index: Position(*matrix[index].tolist()))


def _parse_number_rows(texts: Sequence[str]) -> Floats:
    """Parse texts that all have the same separator and the same count of numbers."""
    separator = ";" if ";" in texts[0] else ","
    joined = separator.join(texts)
    if "_" in joined or len({*map(str.count, texts, repeat(separator))}) > 1:
        raise ValueError
    return np.fromiter(map(float, joined.split(separator)), float).reshape(len(texts), -1)


def _encode_item_collections(
    table: Table, attribute: Attribute, cells: RawColumn, cell_types: set[type], add: bool
) -> Floats:
    attribute_type = attribute.type
    assert isinstance(attribute_type, Set | Series)
    is_set = type(attribute_type) is Set
    if cell_types == {str}:
        rows = _split_texts(cells, attribute_type.separator)
    elif cell_types == {np.ndarray} and all(row.ndim == 1 and row.dtype.kind in "OUiu" for row in cells):
        rows = list(map(np.ndarray.tolist, cells))
    elif cell_types <= ({list, tuple, set, frozenset} if is_set else {list, tuple}):
        rows = cells
    else:
        raise ValueError
    # As JSON values, 1 and True have different keys, although they are equal.
    is_verbatim = attribute_type.comparison_type is not attribute_type
    if is_set and not add and not is_verbatim and type(attribute_type.of) is not JsonValue:
        return _encode_query_sets(table, attribute, rows)
    if not {*map(type, chain.from_iterable(rows))} <= {str, int}:  # 1, 1.0 and True would be one dict key
        raise ValueError
    items = {raw_item: _parse_item(attribute, raw_item) for raw_item in set(chain.from_iterable(rows))}
    item_keys = {raw_item: attribute_type.of.key(item) for raw_item, item in items.items()}
    container: Any = frozenset if is_set else tuple
    # Nested maps, because a comprehension measurably slows a large batch of queries.
    keys = values = list(map(container, map(map, repeat(item_keys.__getitem__), rows)))
    if any(type(key) is not type(items[raw_item]) or key != items[raw_item] for raw_item, key in item_keys.items()):
        values = list(map(container, map(map, repeat(items.__getitem__), rows)))
    if sum(map(len, values)) != sum(map(len, keys)):  # a set has one item in two spellings
        values = list(map(attribute_type.parse, rows))
    return _encode_keyed_values(table, attribute, keys, values, add)


def _parse_item(attribute: Attribute, raw_item: Cell) -> Cell:
    try:
        item = attribute.type.of.read(raw_item)  # type: ignore[attr-defined]
        hash(item)
    except Exception as error:
        raise ValueError from error
    if item is None:
        raise ValueError
    return item


def _encode_query_sets(table: Table, attribute: Attribute, rows: Sequence[Cell]) -> Floats:
    vocabulary = table.vocabularies[attribute.slot]
    item_vocabulary = vocabulary.item_vocabulary
    assert item_vocabulary is not None
    item_vocabulary.get_stored_items(vocabulary.values)  # assigns codes to the items of new cases
    offsets, items = item_vocabulary.flatten_values(rows)
    query_items = item_vocabulary.encode_query_items(offsets, items, partial(_parse_item, attribute))
    query_items = query_items._replace(item_lists=query_items.item_lists.sort_rows(unique=True))

    def compute_stored_fingerprints(start: int, stop: int) -> Floats:
        stored_items = item_vocabulary.get_stored_items(vocabulary.values)
        return item_vocabulary.compute_fingerprints(stored_items.take_rows(np.arange(start, stop)))

    fingerprints = item_vocabulary.compute_fingerprints(query_items.item_lists)
    known_codes = vocabulary.find_codes_by_fingerprint(fingerprints, compute_stored_fingerprints)
    return table.add_lazy_values(
        known_codes, query_items, lambda index: attribute.read(items[offsets[index] : offsets[index + 1]])
    )


def _split_texts(texts: Sequence[str], separator: str | None) -> list[list[str]]:
    """Split as the attribute type does, for texts that have no brackets and share one separator."""
    joined = "".join(texts)
    separators = [separator] if separator else [candidate for candidate in ";|," if candidate in joined]
    separator = separators[0] if separators else ","
    if len(separators) > 1 or any(bracket in joined for bracket in "[({") or separator != separator.strip():
        raise ValueError
    return [[*map(str.strip, text.split(separator))] for text in texts]


def _encode_keyed_values(
    table: Table, attribute: Attribute, keys: Iterable[Hashable], values: list[Cell], add: bool
) -> Floats:
    vocabulary = table.vocabularies[attribute.slot]
    if add:
        return np.fromiter(map(vocabulary.add_with_key, keys, values, strict=False), float, len(values))
    known_codes = np.array(list(map(vocabulary.find_code_by_key, keys)), float)
    return table.add_lazy_values(np.nan_to_num(known_codes, nan=-1), None, values.__getitem__)


_ENCODERS = {
    Set: _encode_item_collections,
    Series: _encode_item_collections,
    Place: _encode_points,
    Vector: _encode_points,
}
