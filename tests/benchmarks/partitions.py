"""A thousand small partitions, beside one engine with the same cases."""

import gc
import tempfile
import time
import tracemalloc
from pathlib import Path

import numpy as np
import pyarrow as pa

import cbrkit
from tests.benchmarks.timing import format_duration, print_table

PARTITION_COUNT = 1000
CASES_PER_PARTITION = 100
CONFIG = {
    "id": "id",
    "problem": {"amount": "number", "age": "number", "days": "number", "kind": "category"},
    "solution": {"route": "category"},
    "info": {"tenant": "category"},
}
QUERY = {"amount": 0.5, "age": 0.5, "days": 0.5, "kind": "fire"}
KEYS = [f"tenant-{index}" for index in range(PARTITION_COUNT)]


def create_cases():
    generator, count = np.random.default_rng(0), PARTITION_COUNT * CASES_PER_PARTITION
    columns = {name: generator.random(count) for name in ("amount", "age", "days")}
    labels = {"kind": ["fire", "flood", "theft"], "route": ["pay", "deny"], "tenant": KEYS}
    columns |= {name: generator.choice(values, count) for name, values in labels.items()}
    return pa.table(columns | {"id": np.arange(count)})


def run_stages(cases, store, is_partitioned):
    """Yield after each stage. Without partitions, each query filters on its tenant."""
    engine = cbrkit.load(CONFIG | {"partition_by": "tenant" if is_partitioned else None}, cases=cases, store=store)
    yield "load"
    for stage in ("first solve of each tenant", "second solve of each tenant"):
        for key in KEYS:
            engine.get_partition(key).solve(QUERY) if is_partitioned else engine.solve(QUERY, where={"tenant": key})
        yield stage


def measure_stages(cases, store, is_partitioned):
    seconds, start = {}, time.process_time()
    for stage in run_stages(cases, store, is_partitioned):
        seconds[stage], start = time.process_time() - start, time.process_time()
    gc.collect()
    tracemalloc.start()
    for _ in run_stages(cases, store, is_partitioned):
        byte_count, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return {stage: format_duration(value) for stage, value in seconds.items()} | {
        "memory": f"{byte_count / 1e6:.0f} MB"
    }


def main():
    cases = create_cases()
    with tempfile.TemporaryDirectory() as directory:
        store = Path(directory) / "store.sqlite"
        for is_partitioned in (False, True):
            list(run_stages(cases[:5000], store, is_partitioned))  # loads the kernels
        partitioned, single = (measure_stages(cases, store, is_partitioned) for is_partitioned in (True, False))
    title = f"{PARTITION_COUNT:,} tenants of {CASES_PER_PARTITION} cases, CPU time"
    rows = [(stage, partitioned[stage], single[stage]) for stage in partitioned]
    print_table(title, ["Work", "partition_by", "One engine and a filter"], rows)
