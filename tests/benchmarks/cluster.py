"""A Dask cluster on this machine: what a second worker gains, and what a case and a query cost.

CLUSTER_CASES=30000000 sets the size of the large case base, which is written to a temporary directory.
"""

import os
import resource
import tempfile
import time
from contextlib import contextmanager
from functools import partial
from pathlib import Path

import cbrkit_dask
import numpy as np
from distributed import Client, LocalCluster

import cbrkit
from tests.benchmarks.data import build_config, generate_table
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

CASES, FILE_ROWS, COLUMNS = int(os.environ.get("CLUSTER_CASES", 3_000_000)), 1_000_000, 6


@contextmanager
def start_cluster(count, directory, limit=0):
    settings = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "local_directory": directory}
    with (
        LocalCluster(n_workers=count, threads_per_worker=1, memory_limit=limit, **settings) as cluster,
        Client(cluster) as client,
    ):
        yield client


def measure_cpu_time(client, task, count=1):
    """For each of `count` items: the time, and the processor time of the workers and of client and scheduler."""

    def read_clocks():
        return np.array([time.perf_counter(), sum(client.run(time.process_time).values()), time.process_time()])

    before = read_clocks()
    task()
    return "{} (processor: workers {}, client {})".format(*map(format_duration, (read_clocks() - before) / count))


def write_cases(directory, rows, columns):
    directory.mkdir()
    for index, start in enumerate(range(0, rows, FILE_ROWS)):
        frame = generate_table("uniform", min(FILE_ROWS, rows - start), columns, seed=index + 1)
        frame.to_parquet(directory / f"{index:04}.parquet", use_dictionary=False, compression=None)
    return build_config(frame) | {"cases": str(directory)}


def time_second_worker(directory, rows, columns, query_count):
    config, queries = (
        write_cases(directory / f"wide{columns}", rows, columns),
        generate_table("uniform", query_count, columns),
    )
    size = f"{rows:,} × {columns}", f"{query_count:,}"
    cbrkit.set_threads(1)
    engine = cbrkit.load(config)
    engine.solve_many(queries[:1000])
    single_process_seconds = time_once(lambda: engine.solve_many(queries))
    cbrkit.set_threads(None)
    yield *size, "none: one process, one thread", format_duration(single_process_seconds), ""
    times = []
    for count in (1, 2):
        with start_cluster(count, directory) as client:
            engine = cbrkit_dask.load(config, client)
            engine.solve_many(queries[:1000])
            times.append(time_once(partial(engine.solve_many, queries)))
        yield *size, count, format_duration(times[-1]), f"{times[0] / times[-1]:.2f}×"


def scan_nearest_ids(directory, query, k):
    """The ids of the nearest cases by a plain scan. All columns span 0 to 1, to within a millionth."""
    import pandas as pd

    files = (pd.read_parquet(file, columns=list(query)) for file in sorted(directory.iterdir()))
    distances = np.concatenate([((frame - query) ** 2).sum(axis=1).to_numpy() for frame in files])
    nearest = np.argpartition(distances, k)[:k]
    return [str(row + 1) for row in nearest[np.argsort(distances[nearest])]]


def iter_cost_rows(directory):
    config, queries = (
        write_cases(directory / "large", CASES, COLUMNS),
        generate_table("uniform", 20_000, COLUMNS).drop(columns="target"),
    )
    count, limit = int(os.environ.get("CLUSTER_WORKERS", 2)), os.environ.get("CLUSTER_LIMIT", 0)
    query, engines = queries.iloc[0].to_dict(), []
    with start_cluster(count, directory, limit) as client:
        yield "cases, workers, memory limit of each", f"{CASES:,}, {count}, {limit or 'none'}"
        yield "reading and indexing", measure_cpu_time(client, lambda: engines.append(cbrkit_dask.load(config, client)))
        (engine,) = engines
        yield "shards", len(engine.context.backend.shards.futures)
        yield "one query", format_duration(time_best(lambda: engine.solve(query)))
        engine.solve_many(queries[:100])
        yield "a query of a batch", measure_cpu_time(client, lambda: engine.solve_many(queries), len(queries))
        yield "learning a case", format_duration(time_best(lambda: engine.learn(query, {"target": 1})))
        memory_by_worker = client.run(lambda dask_worker: dask_worker.monitor.get_process_memory())
        peaks = client.run(lambda: resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024)
        yield "memory of each worker", ", ".join(f"{size / 1e9:.2f} GB" for size in memory_by_worker.values())
        yield "at its peak", ", ".join(f"{size / 1e9:.2f} GB" for size in peaks.values())
        query = queries.iloc[1].to_dict()
        actual_ids = [match.case.id for match in engine.retrieve(query)]
    yield "the same cases as a plain scan", actual_ids == scan_nearest_ids(directory / "large", query, len(actual_ids))


def main():
    with tempfile.TemporaryDirectory() as directory:
        if "CLUSTER_CASES" not in os.environ:
            sizes = (300_000, 32, 32_768), (1_000_000, 64, 16_384)
            rows = (row for size in sizes for row in time_second_worker(Path(directory), *size))
            print_table("Workers on wide, uniform data", ["Cases", "Queries", "Workers", "Time", "Speed-up"], rows)
        print_table(
            f"Costs on a cluster: uniform cases × {COLUMNS}, k = 5", ["", "Measured"], iter_cost_rows(Path(directory))
        )
