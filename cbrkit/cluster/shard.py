"""A contiguous range of the files' cases, as a worker holds it."""

from bisect import bisect_left
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
import pyarrow.compute as pc

from cbrkit.cases import Attribute, AttributeType, CaseBase, Category, Schema
from cbrkit.cluster.merge import ShardCandidates
from cbrkit.cluster.row_contents import RowContent, compute_contents, find_rows_by_content
from cbrkit.cluster.serialization import SerializedCases, SerializedColumn, serialize_cases, serialize_column
from cbrkit.cluster.shard_search import FittedSimilarity, ShardRequest, ShardSearcher
from cbrkit.core import Floats, Ints, Lock
from cbrkit.io import Reading, Sheet, parse_cases

BYTES_PER_CELL = 12  # with the index
BYTES_PER_ROW = 40


@dataclass(frozen=True)
class CaseSummary:
    """What the client needs to know about a shard's live cases. A back end passes it on without reading it."""

    spans: Floats
    label_keys: dict[int, set[Hashable]]
    """By slot, the keys of the categories that some live case has."""


class Shard:
    """Parsed and indexed cases. Its methods are a back end's tasks; it may be pickled, dropped or rebuilt at any time.

    Sequence numbers count rows through all the files, and those of other shards are ignored. `hidden` has the sorted
    ones of the cases that the store has changed or removed.

    Example:
        >>> read_sheet = lambda: Sheet("flats", {"area": [40, 55]}, 2)
        >>> shard = Shard.from_sheets([read_sheet], 100, cbrkit.load({"problem": {"area": "number"}}).schema, Reading())
        >>> shard.fetch_cases(np.array([7, 101])).sequence_numbers.tolist()
        [101]
    """

    def __init__(
        self,
        cases: CaseBase,
        first_sequence_number: int,
        sheet_readers: Sequence[Callable[[], Sheet]],
        sheet_sizes: Sequence[int],
    ) -> None:
        self._cases = cases
        self._first_sequence_number = first_sequence_number
        self._sheet_readers = sheet_readers
        self._sheet_sizes = sheet_sizes
        self._searcher = ShardSearcher(first_sequence_number)
        self._lock = Lock()
        self._latest_revision = np.empty(0, np.int64), cases

    @classmethod
    def from_sheets(
        cls, sheet_readers: Sequence[Callable[[], Sheet]], first_sequence_number: int, schema: Schema, reading: Reading
    ) -> Self:
        """Parse the cases of some sheets.

        Args:
            sheet_readers: Picklable functions that each read a sheet of Arrow columns, and can read it again.
            first_sequence_number: The number of rows in the earlier shards.
            schema: The config's schema.
            reading: The config's `read`.

        Returns:
            The shard.

        Raises:
            DataError: A row does not fit the schema.
        """
        sheets = [read_sheet() for read_sheet in sheet_readers]
        sheet_sizes = [sheet.rows for sheet in sheets]
        return cls(parse_cases(sheets, schema, reading), first_sequence_number, sheet_readers, sheet_sizes)

    def __reduce__(self) -> tuple[type[Shard], tuple[object, ...]]:
        """The index is not pickled."""
        cases = self._cases.subset(np.arange(len(self._cases)))
        return Shard, (cases, self._first_sequence_number, self._sheet_readers, self._sheet_sizes)

    def __sizeof__(self) -> int:
        return len(self._cases) * (BYTES_PER_CELL * len(self._cases.schema.attributes) + BYTES_PER_ROW)

    def search(self, similarity: FittedSimilarity, request: ShardRequest, hidden: Ints) -> ShardCandidates:
        """Return this shard's candidates."""
        return self._searcher.find_candidates(self._get_live_cases(hidden), similarity, request)

    def summarize_cases(self, hidden: Ints) -> CaseSummary:
        """Return the ranges and the labels of the live cases."""
        cases = self._get_live_cases(hidden)
        label_keys: dict[int, set[Hashable]] = {
            attribute.slot: set(map(attribute.type.key, serialize_column(cases.column(attribute)).values))
            for attribute in cases.schema.attributes
            if isinstance(attribute.type, Category)
        }
        return CaseSummary(cases.spans, label_keys)

    def fetch_cases(self, sequence_numbers: Ints) -> SerializedCases:
        """Return these cases as the files have them."""
        return serialize_cases(self._cases, self._select_local_rows(sequence_numbers), self._first_sequence_number)

    def fetch_column(self, slot: int) -> SerializedColumn:
        """Return one attribute's values in all rows."""
        return serialize_column(self._cases.table.column(self._cases.schema.attributes[slot]))

    def list_shared_slots(self) -> set[int]:
        """Return the slots whose values the client must know: labels, solutions, and values with several spellings."""
        attributes = self._cases.schema.coded_attributes
        return {attribute.slot for attribute in attributes if self._is_shared(attribute)}

    def get_vocabularies(self, slots: Iterable[int]) -> dict[int, list[object]]:
        """Return the distinct values by slot, in file order."""
        return {slot: self._cases.table.vocabularies[slot].values for slot in slots}

    def fetch_ids(self, sequence_numbers: Ints) -> dict[int, str]:
        """Return the id column's value by sequence number."""
        rows = self._select_local_rows(sequence_numbers)
        ids = self._cases.ids.source_ids.take(rows).to_pylist()
        return dict(zip((rows + self._first_sequence_number).tolist(), ids, strict=True))

    def find_ids(self, ids: Sequence[str]) -> dict[str, int]:
        """Return the sequence number of each id that this shard has."""
        if not len(self._cases):
            return {}
        nearest_rows = {id: int(self._rows_by_id[min(self._find_id_rank(id), len(self._cases) - 1)]) for id in ids}
        return {id: self._first_sequence_number + row for id, row in nearest_rows.items() if self._get_id(row) == id}

    def sample_id_quantiles(self, count: int) -> list[str]:
        """Return at most `count` evenly spaced ids, in sorted order."""
        return [self._get_id(row) for row in self._rows_by_id[:: len(self._cases) // count + 1]]

    def fetch_id_range(self, low: str, high: str | None) -> Any:
        """Return an Arrow array of the ids in [low, high), with which to find duplicates across shards."""
        stop = None if high is None else self._find_id_rank(high)
        return self._cases.ids.source_ids.take(self._rows_by_id[self._find_id_rank(low) : stop])

    def fetch_contents(self, sequence_numbers: Ints) -> dict[int, RowContent]:
        """Return the content of these rows. It covers columns that are not in memory, so the files are read again."""
        contents: dict[int, RowContent] = {}
        for start, size, read_sheet in self._iter_sheets():
            selected = sequence_numbers[(sequence_numbers >= start) & (sequence_numbers < start + size)]
            if len(selected):
                contents.update(zip(selected.tolist(), compute_contents(read_sheet(), selected - start), strict=True))
        return contents

    def find_contents(self, contents: Sequence[RowContent]) -> list[list[int]]:
        """Return, for each content, the sequence numbers of the rows that have it."""
        matches: list[list[int]] = [[] for _ in contents]
        for start, _, read_sheet in self._iter_sheets():
            for sequence_numbers, rows in zip(matches, find_rows_by_content(read_sheet(), contents), strict=True):
                sequence_numbers += (start + rows).tolist()
        return matches

    def _iter_sheets(self) -> Iterator[tuple[int, int, Callable[[], Sheet]]]:
        """Yield each sheet's first sequence number, its size and its reader."""
        start = self._first_sequence_number
        for size, read_sheet in zip(self._sheet_sizes, self._sheet_readers, strict=True):
            yield start, size, read_sheet
            start += size

    def _select_local_rows(self, sequence_numbers: Ints) -> Ints:
        rows = sequence_numbers - self._first_sequence_number
        return rows[(rows >= 0) & (rows < len(self._cases))]

    def _get_live_cases(self, hidden: Ints) -> CaseBase:
        """Extend the latest revision where possible, so that its index is reused."""
        hidden = self._select_local_rows(hidden)
        with self._lock:
            latest_hidden, latest_cases = self._latest_revision
            if np.array_equal(hidden, latest_hidden):
                return latest_cases
            if len(hidden) > len(latest_hidden) and np.isin(latest_hidden, hidden).all():
                cases = _remove_cases(latest_cases, np.setdiff1d(hidden, latest_hidden))
                self._latest_revision = hidden, cases
                return cases
            return _remove_cases(self._cases, hidden) if len(hidden) else self._cases

    def _is_shared(self, attribute: Attribute) -> bool:
        if attribute.role == "solution" or isinstance(attribute.type, Category):
            return True
        values = self._cases.table.vocabularies[attribute.slot].values
        return not all(_has_one_spelling(value, attribute.type) for value in values)

    @cached_property
    def _rows_by_id(self) -> Ints:
        return np.asarray(pc.sort_indices(self._cases.ids.source_ids))

    def _get_id(self, row: int) -> str:
        return str(self._cases.ids.source_ids[row].as_py())

    def _find_id_rank(self, id: str) -> int:
        return bisect_left(self._rows_by_id, id, key=self._get_id)


def _remove_cases(cases: CaseBase, sequence_numbers: Ints) -> CaseBase:
    rows = [row for number in sequence_numbers.tolist() if (row := cases.find_row(number)) is not None]
    return cases.apply_changes(rows, cases.table.cells[:0], [])


def _has_one_spelling(value: object, attribute_type: AttributeType) -> bool:
    if isinstance(value, str):
        return all(attribute_type.key(spelling) == spelling for spelling in (value, value.swapcase()))
    parts = value if isinstance(value, tuple) else [value]
    return all(isinstance(part, np.ndarray | int | float) for part in parts)
