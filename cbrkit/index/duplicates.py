"""The mapping from the points that a search returns to the cases that they represent."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from cbrkit.cases import CaseBase
from cbrkit.core import Floats, Ints


class DuplicateArrays(NamedTuple):
    """Linked lists of rows, one per point. Pass the fields to a kernel separately: a named tuple dispatches slowly."""

    case_counts: Ints
    """Each point's number of eligible cases."""
    first_rows: Ints
    """Each point's first row."""
    next_rows: Ints
    """The next row in each row's group, or -1."""
    deleted_at: Ints
    """A row is eligible if its entry is at least `deletion_count`."""
    deletion_count: int
    sequence_numbers: Ints
    """Each row's rank among equally near cases."""


@dataclass(eq=False, slots=True)
class DuplicateGroups:
    """For each point, the group of cases that it represents. They are equally near to any query.

    A retriever does not create these: it passes them on from one `Candidates` to another.
    """

    arrays: DuplicateArrays
    sums: dict[int, Floats]
    """By slot, a cache of each point's sum and sum of absolute values."""

    @classmethod
    def from_rows(
        cls, cases: CaseBase, rows: Ints, counts: Ints | None, totals: Mapping[int, Floats] | None
    ) -> DuplicateGroups:
        """Create one point per row.

        Args:
            cases: The revision that `rows` refers to.
            rows: The row of each point.
            counts: The number of cases that each point represents, or None for 1 each.
            totals: By slot, the sum of those cases' numeric solutions.

        Returns:
            The groups, in which point i is rows[i].
        """
        first_rows = np.array(rows, np.int32)
        ones = np.ones(len(rows), np.int32)
        case_counts = ones if counts is None else np.array(counts, np.int32)
        sums = {slot: np.column_stack([total, ones]).astype(float) for slot, total in (totals or {}).items()}
        storage = cases.storage
        arrays = DuplicateArrays(
            case_counts, first_rows, first_rows[:0], storage.deleted_at, 0, storage.sequence_numbers
        )
        return cls(arrays, sums)
