"""`CaseSource` on Dask."""

import math
from collections.abc import Iterator, Mapping, Sequence
from itertools import pairwise
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
from distributed import Client

from cbrkit import DataError
from cbrkit.cluster import CaseSummary, RowContent, SerializedCases, SerializedColumn, Shard, list_case_files
from cbrkit.config import ResolvedConfig
from cbrkit.core import Ints, quote
from cbrkit_dask.backend import DaskSearchBackend
from cbrkit_dask.shards import DaskShards

IDS_PER_UNIQUENESS_CHECK = 2**21
QUANTILES_PER_ID_RANGE = 4


def open_files(
    client: Client, resolved_config: ResolvedConfig, shard_count: int | None
) -> tuple[DaskCaseSource, DaskSearchBackend]:
    """Read the config's files into shards, and validate their ids."""
    shards = DaskShards(client, list_case_files(resolved_config), resolved_config, shard_count)
    source = DaskCaseSource(shards)
    if resolved_config.schema.id:
        source.check_ids_are_unique()
    return source, DaskSearchBackend(shards)


class DaskCaseSource:
    def __init__(self, shards: DaskShards) -> None:
        self.shards = shards
        self.case_count = int(shards.offsets[-1])
        self._latest_summaries: dict[tuple[int, bytes], CaseSummary] = {}
        """By shard index and the hidden rows of that shard."""

    def reopen_files(self) -> tuple[DaskCaseSource, DaskSearchBackend]:
        return open_files(self.shards.client, self.shards.resolved_config, self.shards.requested_count)

    def iter_vocabularies(self, slots: set[int]) -> Iterator[Mapping[int, Sequence[object]]]:
        all_slots = sorted(slots.union(*self.shards.run_on_shards(Shard.list_shared_slots)))
        for future in self.shards.submit_to_shards(Shard.get_vocabularies, slots=all_slots):
            yield from self.shards.gather_results([future])

    def summarize_cases(self, hidden: Ints) -> list[CaseSummary]:
        bounds = pairwise(hidden.searchsorted(self.shards.offsets).tolist())
        keys = [(index, hidden[start:stop].tobytes()) for index, (start, stop) in enumerate(bounds)]
        summaries = dict(self._latest_summaries)
        if stale_keys := [key for key in keys if key not in summaries]:
            results = self.shards.run_on_shards(
                Shard.summarize_cases, [index for index, _ in stale_keys], hidden=hidden
            )
            summaries.update(zip(stale_keys, results, strict=True))
        self._latest_summaries = {key: summaries[key] for key in keys}
        return [summaries[key] for key in keys]

    def fetch_cases(self, sequence_numbers: Ints) -> list[SerializedCases]:
        indices = self.shards.find_shard_indices(sequence_numbers)
        return (
            self.shards.run_on_shards(Shard.fetch_cases, indices, sequence_numbers=sequence_numbers) if indices else []
        )

    def fetch_column(self, slot: int) -> list[SerializedColumn]:
        return self.shards.run_on_shards(Shard.fetch_column, slot=slot)

    def fetch_ids(self, sequence_numbers: Ints) -> dict[int, str]:
        indices = self.shards.find_shard_indices(sequence_numbers)
        return _merge_dicts(self.shards.run_on_shards(Shard.fetch_ids, indices, sequence_numbers=sequence_numbers))

    def find_ids(self, ids: Sequence[str]) -> dict[str, int]:
        return _merge_dicts(self.shards.run_on_shards(Shard.find_ids, ids=ids))

    def fetch_contents(self, sequence_numbers: Ints) -> dict[int, RowContent]:
        indices = self.shards.find_shard_indices(sequence_numbers)
        return _merge_dicts(self.shards.run_on_shards(Shard.fetch_contents, indices, sequence_numbers=sequence_numbers))

    def find_contents(self, contents: Sequence[RowContent]) -> list[list[int]]:
        results = self.shards.run_on_shards(Shard.find_contents, contents=contents)
        return [[number for numbers in by_shard for number in numbers] for by_shard in zip(*results, strict=True)]

    def check_ids_are_unique(self) -> None:
        """Raise DataError if two shards have the same id. Each task checks one range of ids."""
        shards, range_count = self.shards, self.case_count // IDS_PER_UNIQUENESS_CHECK + 1
        if len(shards.futures) == 1:
            return
        samples = shards.run_on_shards(Shard.sample_id_quantiles, count=QUANTILES_PER_ID_RANGE * range_count)
        quantiles = sorted(id for ids in samples for id in ids)
        checks = [
            shards.submit_task(_find_duplicate_id, *shards.submit_to_shards(Shard.fetch_id_range, low=low, high=high))
            for low, high in pairwise([*quantiles[:: math.ceil(len(quantiles) / range_count)], None])
        ]
        for id in filter(None, shards.gather_results(checks)):
            rows = [numbers[id] + 1 for numbers in shards.run_on_shards(Shard.find_ids, ids=[id]) if numbers]
            raise DataError(f"the id {quote(id)} is that of both case {rows[0]} and case {rows[1]} of the files")


def _merge_dicts[Key, Value](parts: Sequence[Mapping[Key, Value]]) -> dict[Key, Value]:
    return {key: value for part in parts for key, value in part.items()}


def _find_duplicate_id(*id_arrays: Any) -> str | None:
    counts = pc.value_counts(pa.chunked_array(id_arrays))
    duplicates = counts.field("values").filter(pc.greater(counts.field("counts"), 1))
    return str(duplicates[0].as_py()) if len(duplicates) else None
