"""`SearchBackend` on Dask."""

import math
import pickle
from collections.abc import Callable, Sequence
from itertools import batched

import cloudpickle  # type: ignore[import-untyped]

from cbrkit.cluster import FittedSimilarity, Shard, ShardCandidates, ShardRequest, merge_top_k
from cbrkit.core import Ints
from cbrkit_dask.shards import DaskShards

MERGE_FAN_IN = 16
MIN_ENTRIES_FOR_WORKER_MERGE = 2**15  # fewer are not worth another task


class DaskSearchBackend:
    def __init__(self, shards: DaskShards) -> None:
        self.shards = shards
        self.max_pending_searches = 2 + math.ceil(shards.thread_count / len(shards.futures))

    def serialize_plugins(self, value: object) -> bytes:
        return bytes(cloudpickle.dumps(value))

    def broadcast_similarity(self, similarity: FittedSimilarity) -> object:
        return self.shards.submit_task(pickle.loads, self.serialize_plugins(similarity))

    def submit_search(
        self, similarity_handle: object, request: ShardRequest, hidden: Ints
    ) -> Callable[[], Sequence[ShardCandidates]]:
        shards, k = self.shards, request.required_count
        futures = shards.submit_to_shards(
            _search_shard, similarity=similarity_handle, request=self.serialize_plugins(request), hidden=hidden
        )
        while len(futures) > 2 and len(futures) * request.query_count * k > MIN_ENTRIES_FOR_WORKER_MERGE:
            futures = [
                shards.submit_task(merge_top_k, k, *group) for group in batched(futures, MERGE_FAN_IN, strict=False)
            ]
        return lambda: [candidates for group in shards.gather_results(futures) for candidates in group]


def _search_shard(shard: Shard, similarity: FittedSimilarity, request: bytes, hidden: Ints) -> list[ShardCandidates]:
    return [shard.search(similarity, pickle.loads(request), hidden)]
