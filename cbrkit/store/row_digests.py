"""Normalises source rows so that rewriting a file preserves their content, and groups the rows with equal content."""

import zlib
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from cbrkit.cases.arrow import to_arrow_numbers
from cbrkit.core import Floats, Ints
from cbrkit.io.arrays import find_true_rows, to_numpy_numbers

NUMBER_PATTERN = r"^[+-]?((0|[1-9]\d{0,14})(\.\d+)?|\.\d+)([eE][+-]?\d{1,2})?$"  # excludes 007 and long codes
MIN_MAGNITUDE, MAX_MAGNITUDE = 1e-99, 1e15  # the text of a number in this range always matches NUMBER_PATTERN
EMPTY_CELL_CODE = hash("")

type ArrowArray = Any
type Cell = str | float


def hash_text(text: str) -> int:
    """Return a hash that, unlike the built-in one, is the same in every process. That of "" is 0 too."""
    return zlib.crc32(text.encode())


def compute_cell_codes(cells: Sequence[Cell], hash_function: Callable[[str], int] = hash) -> Ints:
    """Return a 64-bit code per cell. By default, equal cells have equal codes only within one process."""
    text_indices = [index for index, cell in enumerate(cells) if type(cell) is str]
    numbers = [0.0 if type(cell) is str else cell for cell in cells] if text_indices else cells
    codes = np.array(numbers, float).view(np.int64)
    codes[text_indices] = [hash_function(str(cells[index])) for index in text_indices]
    return codes


class NormalizedColumn:
    """An Arrow column as cells: numbers as floats, other text trimmed, and nulls as ""."""

    def __init__(self, column: ArrowArray) -> None:
        self._distinct_texts: ArrowArray = None
        numbers = _convert_numeric_column(column)
        if numbers is None:
            self._parse_as_text(column)
        else:
            self._numbers = numbers
            self.codes: Ints = np.where(np.isnan(numbers), EMPTY_CELL_CODE, numbers.view(np.int64))

    @cached_property
    def stable_codes(self) -> Ints:
        """The codes under `hash_text`."""
        if self._distinct_texts is None:
            return self.codes
        text_codes = np.array([hash_text(text or "") for text in self._distinct_texts.to_pylist()], np.int64)
        return np.where(np.isnan(self._numbers), text_codes[self._text_indices], self.codes)

    def get_cells(self, rows: Ints) -> list[Cell]:
        cells = self._numbers[rows].astype(object)
        is_text = np.isnan(self._numbers[rows])
        cells[is_text] = "" if self._distinct_texts is None else self._get_texts(self._text_indices[rows[is_text]])
        return list(cells)

    def compute_spelling_ranks(self) -> Ints | None:
        """Return the sort rank of each row's text, or None if no number has two spellings."""
        import pyarrow.compute as pc

        if self._distinct_texts is None or np.diff(np.sort(self._number_per_spelling)).all():
            return None
        return to_numpy_numbers(pc.rank(self._distinct_texts), np.uint64)[self._text_indices]

    def _parse_as_text(self, column: ArrowArray) -> None:
        import pyarrow as pa
        import pyarrow.compute as pc

        texts = column.cast(pa.large_string())
        if hasattr(texts, "chunks"):
            texts = pa.concat_arrays([*texts.chunks, pa.nulls(0, texts.type)])
        encoded = pc.dictionary_encode(pc.utf8_trim_whitespace(texts), null_encoding="encode")
        self._distinct_texts = encoded.dictionary
        self._text_indices = to_numpy_numbers(encoded.indices, np.int32)

        numeric_indices = find_true_rows(pc.match_substring_regex(self._distinct_texts, NUMBER_PATTERN))
        numeric_texts = self._distinct_texts.take(to_arrow_numbers(numeric_indices))
        self._number_per_spelling = to_numpy_numbers(numeric_texts.cast(pa.float64()), np.float64) + 0.0  # no -0.0
        numbers = np.full(len(self._distinct_texts), np.nan)
        numbers[numeric_indices] = self._number_per_spelling
        codes = numbers.view(np.int64).copy()
        other_indices = np.flatnonzero(np.isnan(numbers))
        codes[other_indices] = list(map(hash, self._get_texts(other_indices)))
        self._numbers = numbers[self._text_indices]
        self.codes = codes[self._text_indices]

    def _get_texts(self, indices: Ints) -> list[str]:
        return [text or "" for text in self._distinct_texts.take(to_arrow_numbers(indices)).to_pylist()]


def _convert_numeric_column(column: ArrowArray) -> Floats | None:
    """Return the column as floats if it is numeric and parsing its text would give the same result."""
    if not str(column.type).startswith(("int", "uint", "double")):
        return None
    numbers = to_numpy_numbers(column.cast("float64", safe=False), np.float64) + 0.0
    magnitudes = np.abs(numbers)
    is_out_of_range = (magnitudes >= MAX_MAGNITUDE) | ((magnitudes < MIN_MAGNITUDE) & (magnitudes > 0))
    return None if is_out_of_range.any() else numbers


class RowGroups(NamedTuple):
    """Rows sorted by the digest of their content."""

    rows: Ints
    sequence_numbers: Ints
    digests: Ints
    occurrence_by_row: Ints
    """The number of preceding rows with equal content, in the unsorted order."""


class RowMatches(NamedTuple):
    """The rows that match content i are `sequence_numbers[starts[i] : stops[i]]`."""

    sequence_numbers: Ints
    starts: Ints
    stops: Ints


class RowSet:
    """A subset of the source rows. A row index is an index into `sequence_numbers`."""

    def __init__(
        self, read_column: Callable[[str], ArrowArray], sequence_numbers: Ints, *, is_complete: bool = False
    ) -> None:
        self.sequence_numbers = sequence_numbers
        self._read_column = read_column
        self._is_complete = is_complete
        self._columns: dict[str, NormalizedColumn] = {}
        self._groups: dict[tuple[str, ...], RowGroups] = {}

    def get_column(self, name: str) -> NormalizedColumn:
        if name not in self._columns:
            column = self._read_column(name)
            if not self._is_complete:
                column = column.take(to_arrow_numbers(self.sequence_numbers))
            self._columns[name] = NormalizedColumn(column)
        return self._columns[name]

    def filter_rows(self, codes_by_column: Mapping[str, Ints]) -> RowSet:
        """Return the rows that have one of the codes in each column. Later columns are read for those rows only."""
        row_set = self
        for name, codes in codes_by_column.items():
            mask = np.isin(row_set.get_column(name).codes, codes)
            row_set = RowSet(self._read_column, row_set.sequence_numbers[mask])
        return row_set

    def group_rows(self, column_names: tuple[str, ...]) -> RowGroups:
        if column_names not in self._groups:
            columns = [self.get_column(name) for name in column_names]
            digests = compute_digests([column.codes for column in columns])
            # Rows that differ only in the spelling of a number (1.1, 1.10) get the same order in any file order.
            tie_breakers = [ranks for column in columns if (ranks := column.compute_spelling_ranks()) is not None]
            rows = np.lexsort([*tie_breakers, digests])
            digests = digests[rows]
            occurrence_by_row = np.empty(len(rows), np.int64)
            occurrence_by_row[rows] = np.arange(len(rows)) - digests.searchsorted(digests)
            self._groups[column_names] = RowGroups(rows, self.sequence_numbers[rows], digests, occurrence_by_row)
        return self._groups[column_names]

    def find_matches(self, codes_by_column: Mapping[str, Ints]) -> RowMatches:
        column_names = tuple(sorted(codes_by_column))
        groups = self.group_rows(column_names)
        digests = compute_digests([codes_by_column[name] for name in column_names])
        starts = groups.digests.searchsorted(digests)
        stops = groups.digests.searchsorted(digests, side="right")
        if len(groups.rows):
            first_rows = groups.rows.take(starts, mode="clip")
            for name in column_names:  # excludes digest collisions
                stops = np.where(self.get_column(name).codes[first_rows] == codes_by_column[name], stops, starts)
        return RowMatches(groups.sequence_numbers, starts, stops)


def compute_digests(columns: Sequence[Ints]) -> Ints:
    digests = np.zeros(len(columns[0]), np.uint64)
    for codes in columns:
        digests ^= codes.view(np.uint64)
        for multiplier in (0xBF58476D1CE4E5B9, 0x94D049BB133111EB):  # the constants of SplitMix64
            digests ^= digests >> 31
            digests *= np.uint64(multiplier)
    return digests
