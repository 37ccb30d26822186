"""The keys by which an in-memory store identifies source rows that have no id."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from cbrkit.store.records import RowKey


@dataclass
class RowPositions:
    """A key is `{"place": offset + sequence number}`. Each version of the source has its own range of positions."""

    offset: int = 0
    sequence_numbers: dict[int, int | None] = field(default_factory=dict)
    """The current row of each position that was issued, or None if the row is no longer in the source."""

    def issue_keys(self, sequence_numbers: Sequence[int]) -> list[RowKey]:
        self.sequence_numbers.update((self.offset + number, number) for number in sequence_numbers)
        return [{"place": self.offset + number} for number in sequence_numbers]

    def find_row(self, position: int) -> int | None:
        return position - self.offset if position >= self.offset else self.sequence_numbers.get(position)

    def remap_rows(self, row_count: int, find_rows: Callable[[list[int]], list[int | None]]) -> RowPositions:
        """Return the positions for a new source. `find_rows` maps some of the `row_count` current rows to its rows."""
        current = {position: number for position, number in self.sequence_numbers.items() if number is not None}
        new_rows = find_rows([*current.values()]) if current else []
        return RowPositions(self.offset + row_count, dict(zip(current, new_rows, strict=True)))
