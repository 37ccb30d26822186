"""The shards as the client sees them: futures, and the tasks that run on them."""

import math
import os
import pickle
import uuid
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager
from functools import partial
from typing import Any

import cloudpickle  # type: ignore[import-untyped]
import numpy as np
import pyarrow as pa
from distributed import Client, Future, KilledWorker

from cbrkit import set_threads
from cbrkit.cluster import ClusterError, ParquetSlice, Shard, partition_files
from cbrkit.config import ResolvedConfig
from cbrkit.core import Ints

MAX_CELLS_PER_SHARD = 2**24  # every shard is searched for every query, but indexing one needs memory for several
WORKER_TIMEOUT_SECONDS = 600


class DaskShards:
    """Dask may drop, move or rebuild a shard at any time, so each is a task and is not pinned to a worker."""

    def __init__(
        self, client: Client, files: Sequence[ParquetSlice], resolved_config: ResolvedConfig, shard_count: int | None
    ) -> None:
        self.client: Any = client
        self.resolved_config = resolved_config
        self.requested_count = shard_count
        schema, case_count = resolved_config.schema, sum(map(len, files))
        thread_counts = self._wait_for_workers()
        self.thread_count = sum(thread_counts)
        if shard_count is None:
            cells_per_worker = case_count * len(schema.attributes) / len(thread_counts)
            shard_count = len(thread_counts) * math.ceil(cells_per_worker / MAX_CELLS_PER_SHARD)
        partitions = partition_files(files, max(min(shard_count, case_count), 1))  # a tenant may have none
        self.offsets = np.cumsum([0, *(sum(map(len, slices)) for slices in partitions)])
        """The first sequence number of each shard, and then the number of cases."""
        task_group = _create_task_group("shard")
        self.futures: list[Future[Shard]] = []
        for index, slices in enumerate(partitions):
            arguments = cloudpickle.dumps((slices, int(self.offsets[index]), schema, resolved_config.config.read))
            self.futures.append(self.client.submit(_read_shard, arguments, os.getpid(), key=(task_group, index)))

    def _wait_for_workers(self) -> list[int]:
        """Return each worker's thread count. A cluster that is still starting would otherwise get too few shards."""
        cluster = self.client.cluster
        requested_count = len(getattr(cluster, "worker_spec", ())) or 1
        try:
            self.client.wait_for_workers(requested_count, timeout=WORKER_TIMEOUT_SECONDS)
        except TimeoutError as error:
            if not self.client.nthreads():
                raise ClusterError(f"no worker joined the cluster within {WORKER_TIMEOUT_SECONDS} s") from error
        return list(self.client.nthreads().values())

    def find_shard_indices(self, sequence_numbers: Ints) -> list[int]:
        """Return the indices of the shards that have these rows."""
        return [int(index) for index in np.unique(np.searchsorted(self.offsets, sequence_numbers, side="right") - 1)]

    def submit_to_shards[Result](
        self, task: Callable[..., Result], indices: Iterable[int] | None = None, **arguments: object
    ) -> list[Future[Result]]:
        """Start `task` on the shards with these indices, by default on all."""
        shards = self.futures if indices is None else [self.futures[index] for index in indices]
        task_group = _create_task_group(task.__name__)
        # `map` would store a large argument under its bare name, where the next call's would be mistaken for it.
        futures = {name: value for name, value in arguments.items() if isinstance(value, Future)}
        bound_task = partial(task, **{name: value for name, value in arguments.items() if name not in futures})
        keys = [(task_group, index) for index in range(len(shards))]
        with self._translate_errors():
            return list(self.client.map(bound_task, shards, key=keys, **futures))

    def run_on_shards[Result](
        self, task: Callable[..., Result], indices: Iterable[int] | None = None, **arguments: object
    ) -> list[Result]:
        return self.gather_results(self.submit_to_shards(task, indices, **arguments))

    def submit_task[Result](self, task: Callable[..., Result], *arguments: object) -> Future[Result]:
        with self._translate_errors():
            future: Future[Result] = self.client.submit(task, *arguments, key=(_create_task_group(task.__name__), 0))
        return future

    def gather_results[Result](self, futures: list[Future[Result]]) -> list[Result]:
        with self._translate_errors():
            return list(self.client.gather(futures))

    @contextmanager
    def _translate_errors(self) -> Iterator[None]:
        try:
            yield
        except KilledWorker as error:
            raise ClusterError(f"workers keep dying; they may need more memory, or smaller shards: {error}") from error
        except Exception as error:
            if isinstance(error, CancelledError | OSError) or self.client.status != "running":
                raise ClusterError(f"the cluster is gone; load the engine again once it is back: {error}") from error
            raise


def _read_shard(arguments: bytes, client_pid: int) -> Shard:
    slices, first_sequence_number, schema, reading = pickle.loads(arguments)
    if os.getpid() != client_pid:
        set_threads(1)  # Dask decides how many threads a worker runs
    shard = Shard.from_sheets([part.read_sheet for part in slices], first_sequence_number, schema, reading)
    pa.default_memory_pool().release_unused()
    return shard


def _create_task_group(name: str) -> str:
    """Dask treats many tasks of one group as root tasks, and schedules them without regard to their shards."""
    return f"cbrkit_{name}-{uuid.uuid4().hex}"
