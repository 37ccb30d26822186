"""Keys that identify a source row after its file was edited or sorted."""

from collections.abc import Mapping, Sequence
from functools import cache, cached_property

import numpy as np

from cbrkit.cases.ids import IdRegistry
from cbrkit.core import Ints, fold
from cbrkit.io.arrays import to_arrow_strings
from cbrkit.store.digest_keys import find_rows_by_digest, is_id_digest, select_digest_rows
from cbrkit.store.records import RowKey
from cbrkit.store.row_digests import (
    EMPTY_CELL_CODE,
    ArrowArray,
    Cell,
    NormalizedColumn,
    RowMatches,
    RowSet,
    compute_cell_codes,
)
from cbrkit.store.row_positions import RowPositions

# A CLI command looks up a few rows once or twice, so the first small lookups scan instead of indexing all rows.
MAX_SCAN_COUNT = 4
MAX_SCAN_FRACTION = 0.02


class RowKeys:
    """Translates between source rows and their keys in the journal.

    With `id:` in the config, a key is `{"column": name, "id": id}`. Otherwise it is `{"cells": content by column,
    "occurrence": number of preceding equal rows}`; it covers every column of the file, so that it is independent of
    the config. An in-memory store without `id:` uses `RowPositions`.

    Args:
        ids: The ids of the source cases.
        id_column: The name of the id column, if any.
        columns: The files' columns as Arrow arrays, or None for an in-memory store.
    """

    def __init__(self, ids: IdRegistry, id_column: str | None, columns: Mapping[str, ArrowArray] | None) -> None:
        self.ids = ids
        self._id_column = id_column and fold(id_column)
        self._row_count = ids.file_case_count
        self.positions = RowPositions() if columns is None and not id_column else None
        self._lookup_count = 0
        source_columns = columns or {}
        original_names = {fold(name): name for name in source_columns}
        self._column_names = tuple(sorted(original_names))
        self._read_column = cache(lambda name: source_columns[original_names[name]])

    def compute_keys(self, sequence_numbers: Sequence[int]) -> list[RowKey]:
        """Return the key of each source row."""
        if self.positions is not None:
            return self.positions.issue_keys(sequence_numbers)
        if not sequence_numbers:
            return []
        source_rows = np.array(sequence_numbers)
        if self._id_column:
            return [{"column": self._id_column, "id": id} for id in self.ids.get_source_ids(source_rows)]
        names = self._column_names
        row_set = self._all_rows
        if self._should_scan(len(source_rows)):
            requested_rows = RowSet(self._read_column, source_rows)
            row_set = row_set.filter_rows({name: requested_rows.get_column(name).codes for name in names})
        indices = row_set.sequence_numbers.searchsorted(source_rows)
        contents = zip(*(row_set.get_column(name).get_cells(indices) for name in names), strict=True)
        occurrences = row_set.group_rows(names).occurrence_by_row[indices].tolist()
        return [
            {"cells": dict(zip(names, cells, strict=True)), "occurrence": occurrence}
            for cells, occurrence in zip(contents, occurrences, strict=True)
        ]

    def find_sequence_numbers(self, keys: Sequence[RowKey]) -> list[int | None]:
        """Return the source row that each key matches, or None."""
        sequence_numbers: list[int | None] = [None] * len(keys)
        indices_by_column_names: dict[tuple[str, ...], list[int]] = {}
        digest_keys: dict[int, RowKey] = {}
        for index, key in enumerate(keys):
            if self.positions is not None:
                sequence_numbers[index] = self.positions.find_row(key["place"]) if "place" in key else None
            elif "place" in key:
                sequence_numbers[index] = key.get("place")
            elif "digest" in key:
                digest_keys[index] = key
            elif "cells" in key:
                indices_by_column_names.setdefault(tuple(key["cells"]), []).append(index)
            elif key["column"] == self._id_column:
                sequence_numbers[index] = self.ids.find_file_sequence_number(key["id"])
            else:
                sequence_numbers[index] = self._find_by_former_id(key["column"], key["id"])
        if digest_keys:
            for index, source_row in zip(digest_keys, self._find_purged_rows([*digest_keys.values()]), strict=True):
                sequence_numbers[index] = source_row
        for names, indices in indices_by_column_names.items():
            matches = self._find_matches(names, [keys[index]["cells"] for index in indices])
            offsets = matches.starts + [keys[index]["occurrence"] for index in indices]
            is_match = offsets < matches.stops
            source_rows = matches.sequence_numbers[offsets[is_match]].tolist()
            for index, source_row in zip(np.array(indices)[is_match].tolist(), source_rows, strict=True):
                sequence_numbers[index] = source_row
        return sequence_numbers

    def find_rows_by_content(self, cells: Mapping[str, Cell]) -> Ints:
        """Return the source rows with this content, in order of occurrence."""
        matches = self._find_matches(tuple(cells), [cells])
        return matches.sequence_numbers[matches.starts[0] : matches.stops[0]]

    def find_rows_by_digest(self, keys: Sequence[RowKey]) -> list[Ints]:
        """Return, for each key of a purged row, the source rows with its content, in order of occurrence."""
        return find_rows_by_digest(self._all_rows, self._column_names, keys)

    def _find_purged_rows(self, keys: Sequence[RowKey]) -> list[int | None]:
        id_keys = [key for key in keys if is_id_digest(key, self._id_column)]
        other_keys = [key for key in keys if not is_id_digest(key, self._id_column)]
        rows_by_digest = {}
        for key, rows in zip(other_keys, self.find_rows_by_digest(other_keys), strict=True):
            rows_by_digest[key["digest"]] = rows.tolist()
        if id_keys:
            id_rows = RowSet(lambda _: self.ids.source_ids, np.arange(len(self.ids.source_ids)), is_complete=True)
            for key, rows in zip(id_keys, find_rows_by_digest(id_rows, [str(self._id_column)], id_keys), strict=True):
                rows_by_digest[key["digest"]] = rows.tolist()
        return select_digest_rows(keys, [rows_by_digest[key["digest"]] for key in keys], self.ids, self._id_column)

    def _find_by_former_id(self, column_name: str, id: str) -> int | None:
        """Match a key from a config whose `id:` has since been removed or changed."""
        (cell,) = NormalizedColumn(to_arrow_strings([id])).get_cells(np.zeros(1, int))
        source_rows = self.find_rows_by_content({column_name: cell})
        return int(source_rows[0]) if len(source_rows) == 1 else None

    def _find_matches(self, names: tuple[str, ...], contents: Sequence[Mapping[str, Cell]]) -> RowMatches:
        codes = {name: compute_cell_codes([cells[name] for cells in contents]) for name in names}
        present_codes = {name: codes[name] for name in names if name in self._column_names}
        if not present_codes or not self._row_count:
            return RowMatches(np.empty(0, int), np.zeros(len(contents), int), np.zeros(len(contents), int))
        row_set = self._all_rows.filter_rows(present_codes) if self._should_scan(len(contents)) else self._all_rows
        sequence_numbers, starts, stops = row_set.find_matches(present_codes)
        # A key with a value in a removed column is ambiguous: other rows may have differed only in that column.
        for name in codes.keys() - present_codes.keys():
            stops = np.where(codes[name] == EMPTY_CELL_CODE, stops, starts)
        return RowMatches(sequence_numbers, starts, stops)

    @cached_property
    def _all_rows(self) -> RowSet:
        return RowSet(self._read_column, np.arange(self._row_count), is_complete=True)

    def _should_scan(self, key_count: int) -> bool:
        self._lookup_count += 1
        return self._lookup_count <= MAX_SCAN_COUNT and key_count <= MAX_SCAN_FRACTION * self._row_count
