"""What a back end implements. Each method combines the results of the `Shard` method of the same name."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

from cbrkit.cluster.merge import ShardCandidates
from cbrkit.cluster.row_contents import RowContent
from cbrkit.cluster.serialization import SerializedCases, SerializedColumn
from cbrkit.cluster.shard import CaseSummary
from cbrkit.cluster.shard_search import FittedSimilarity, ShardRequest
from cbrkit.core import Ints


class CaseSource(Protocol):
    """Read access to the cases of the files. A sequence number counts rows through all the files, from 0."""

    case_count: int
    """The number of rows in all shards."""

    def reopen_files(self) -> tuple[CaseSource, SearchBackend]:
        """Read the config's files again, into new shards."""

    def iter_vocabularies(self, slots: set[int]) -> Iterable[Mapping[int, Sequence[object]]]:
        """Yield each shard's distinct values by slot, in file order, for `slots` and for `Shard.list_shared_slots`."""

    def summarize_cases(self, hidden: Ints) -> Sequence[CaseSummary]:
        """Return each shard's summary, without the cases that have the sorted sequence numbers `hidden`."""

    def fetch_cases(self, sequence_numbers: Ints) -> Sequence[SerializedCases]:
        """Return these cases, in any grouping."""

    def fetch_column(self, slot: int) -> Sequence[SerializedColumn]:
        """Return each shard's values of one attribute, in file order."""

    def fetch_ids(self, sequence_numbers: Ints) -> Mapping[int, str]:
        """Return the id column's value by sequence number."""

    def find_ids(self, ids: Sequence[str]) -> Mapping[str, int]:
        """Return the sequence number of each id that exists."""

    def fetch_contents(self, sequence_numbers: Ints) -> Mapping[int, RowContent]:
        """Return the content by which a store identifies each of these rows."""

    def find_contents(self, contents: Sequence[RowContent]) -> Sequence[list[int]]:
        """Return, for each content, the ascending sequence numbers of the rows that have it."""


class SearchBackend(Protocol):
    """Runs `Shard.search` on every shard."""

    max_pending_searches: int
    """The number of submitted searches that keeps all workers busy."""

    def serialize_plugins(self, value: object) -> bytes:
        """Return a pickle of `value`, which may contain users' functions and closures."""

    def broadcast_similarity(self, similarity: FittedSimilarity) -> object:
        """Send `similarity` to the workers, and return the handle that `submit_search` takes."""

    def submit_search(
        self, similarity_handle: object, request: ShardRequest, hidden: Ints
    ) -> Callable[[], Sequence[ShardCandidates]]:
        """Start a search, and return a function that waits for its candidates. `merge_top_k` may reduce them first."""
