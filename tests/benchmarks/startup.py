"""What a new process costs: the commands, loading, indexing, and the memory that they take."""

import json
import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from tests.benchmarks import data
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

DEMO = ["solve", "examples/penguins/penguins.yaml", "bill_length_mm=45", "flipper_length_mm=195", "island=Dream"]
PEAK = """
import re, time
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) * 1024
"""
FLIGHTS = """
import json, sys
import cbrkit
cbrkit.load(json.loads(sys.argv[1])).solve(json.loads(sys.argv[2]))
print(peak())
"""
TEN_MILLION = """
import numpy as np
import cbrkit
columns = {f"a{at}": np.random.default_rng(at).random(10_000_000) for at in range(10)}
before, start = peak(), time.perf_counter()
cbrkit.load({"problem": dict.fromkeys(columns, "number")}, cases=columns).retrieve(dict.fromkeys(columns, 0.5))
own, used = time.perf_counter() - start, peak() - before
from scipy.spatial import cKDTree
points = np.column_stack(list(columns.values()))
start = time.perf_counter()
cKDTree(points)
print(own, used, time.perf_counter() - start)
"""


def run_python(*arguments, **environment):
    command = [sys.executable, *arguments]
    return subprocess.run(command, env=os.environ | environment, check=True, capture_output=True, text=True).stdout


def iter_rows(directory):
    yield "`cbrkit --help`", format_duration(time_best(partial(run_python, "-m", "cbrkit", "--help"))), "0.3 s"
    yield (
        "`cbrkit solve` on the demo",
        format_duration(time_best(partial(run_python, "-m", "cbrkit", *DEMO), budget_seconds=2)),
        "1 s",
    )
    first = time_once(partial(run_python, "-m", "cbrkit", *DEMO, NUMBA_CACHE_DIR=str(directory / "empty")))
    yield "the very first run, with compiling", format_duration(first), "10 s"

    flights = data.load_table("flights")
    flights.to_parquet(directory / "flights.parquet")
    config = json.dumps(data.build_config(flights) | {"cases": str(directory / "flights.parquet")})
    run = partial(run_python, "-c", PEAK + FLIGHTS, config, flights.drop(columns="target").iloc[0].to_json())
    yield (
        "a process loads flights and answers",
        f"{format_duration(time_best(run))}, {int(run()) / 1e6:.0f} MB",
        "2 s, 500 MB",
    )

    own_seconds, peak_bytes, peer_seconds = map(float, run_python("-c", PEAK + TEN_MILLION).split())
    yield (
        "10,000,000 × 10 loaded and indexed",
        format_duration(own_seconds),
        f"cKDTree builds in {format_duration(peer_seconds)}",
    )
    yield "its peak memory, besides the caller's 800 MB", f"{peak_bytes / 8e8:.1f}× the data", "3×"


def main():
    with tempfile.TemporaryDirectory() as directory:
        print_table("Starting", ["Work", "cbrkit", "Target"], iter_rows(Path(directory)))
