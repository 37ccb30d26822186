"""One revision of a cluster's cases: those of the source, less the hidden ones, plus those that the client holds."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Self

import numpy as np

from cbrkit.cases import CaseBase, Table
from cbrkit.cluster.ids import ClusterIds, LookupCache
from cbrkit.cluster.protocols import CaseSource
from cbrkit.cluster.serialization import SerializedCases
from cbrkit.cluster.shard import CaseSummary
from cbrkit.core import Floats, Ints


@dataclass(frozen=True, eq=False)
class ClusterRevision:
    source: CaseSource
    empty_cases: CaseBase
    """Its table has the client's value codes."""
    ids: ClusterIds
    source_rows: LookupCache[int, tuple[SerializedCases, int]]
    """By sequence number, fetched cases that include this row of the files, and its index among them."""
    local_cases: CaseBase
    """The learned cases, and the source rows that the store or `update_source` has changed."""
    hidden: Ints = field(default_factory=lambda: np.empty(0, np.int64))
    """The sorted sequence numbers of the files' rows that are changed or forgotten."""

    @classmethod
    def from_source(cls, source: CaseSource, empty_table: Table) -> Self:
        def fetch_source_rows(sequence_numbers: list[int]) -> dict[int, tuple[SerializedCases, int]]:
            return {
                number: (cases, index)
                for cases in source.fetch_cases(np.array(sequence_numbers))
                for index, number in enumerate(cases.sequence_numbers.tolist())
            }

        ids = ClusterIds(source, empty_table.schema.id)
        return cls(
            source,
            CaseBase.from_table(empty_table),
            ids,
            LookupCache(fetch_source_rows),
            CaseBase.from_table(empty_table),
        )

    @property
    def empty_table(self) -> Table:
        return self.empty_cases.table

    @cached_property
    def summaries(self) -> Sequence[CaseSummary]:
        return self.source.summarize_cases(self.hidden)

    @cached_property
    def spans(self) -> Floats:
        spans = np.array([self.local_cases.spans, *(summary.spans for summary in self.summaries)])
        return np.array([spans[:, 0].min(axis=0), spans[:, 1].max(axis=0)])

    @cached_property
    def local_numbers(self) -> Ints:
        """The sorted sequence numbers of `local_cases`."""
        return self.local_cases.get_sequence_numbers(self.local_cases.rows)

    @cached_property
    def learned_count(self) -> int:
        return int(np.searchsorted(self.local_numbers, 0))

    @cached_property
    def forgotten_numbers(self) -> Ints:
        appended_numbers = np.arange(self.source.case_count, self.local_numbers.max(initial=0))
        return np.setdiff1d(np.append(self.hidden, appended_numbers), self.local_numbers)

    def get_numbers_by_rank(self, ranks: Ints) -> Ints:
        """Return the sequence numbers of the live cases that have these ranks in sequence order."""
        numbers = ranks - self.learned_count
        is_learned = numbers < 0
        live_counts_before_gaps = self.forgotten_numbers - np.arange(len(self.forgotten_numbers))
        numbers += np.searchsorted(live_counts_before_gaps, numbers, side="right")
        numbers[is_learned] = self.local_numbers[ranks[is_learned]]
        return numbers

    def is_hidden(self, sequence_number: int) -> bool:
        """Return whether the shards do not supply this source row. They lack those that `update_source` added."""
        index = self.hidden.searchsorted(sequence_number)
        return sequence_number >= self.source.case_count or sequence_number in self.hidden[index : index + 1]
