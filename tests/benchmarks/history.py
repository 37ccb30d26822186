"""The cost of ten times the history, with the same live cases."""

import gc
import random
import sqlite3
import tempfile
import time
import tracemalloc
from contextlib import contextmanager
from pathlib import Path
from unittest.mock import patch

import cbrkit
from tests.benchmarks.timing import format_duration, print_table

WINDOW = 300
STEP_COUNTS = (900, 9000)
QUERY_COUNT = 200
WORDS = [f"word{index}" for index in range(500)]
NUMBERS = {f"x{index}": "number" for index in range(10)}


def create_problem(rng, attributes):
    return {
        name: " ".join(rng.sample(WORDS, 8)) if type == "text" else rng.random() for name, type in attributes.items()
    }


def learn_case(engine, problem, label):
    engine.learn(problem, {"y": label})


def confirm_answer(engine, problem, label):
    if engine.cases:
        engine.confirm(engine.solve(problem), {"y": label})
    else:
        learn_case(engine, problem, label)


@contextmanager
def disable_disk_flushes():
    """The history is written through the engine, as in production, but without waiting for the disk."""

    class Connection(sqlite3.Connection):
        def execute(self, statement, *parameters):
            return super().execute(statement.replace("synchronous = EXTRA", "synchronous = OFF"), *parameters)

    connect = sqlite3.connect
    with patch("sqlite3.connect", lambda *arguments, **options: connect(*arguments, **options, factory=Connection)):
        yield


def measure_cpu_time(task, run_count=5):
    durations = []
    for _ in range(run_count):
        start = time.process_time()
        task()
        durations.append(time.process_time() - start)
    return min(durations)


def measure_memory(load_engine):
    gc.collect()
    tracemalloc.start()
    engine = load_engine()
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    engine.close()
    return peak


def iter_rows(name, attributes, write_lesson, path):
    config = {"problem": attributes, "solution": {"y": "category"}, "retain": {"use": "window", "size": WINDOW}}
    rng, engine = random.Random(0), cbrkit.load(config, store=path)
    queries = [create_problem(rng, attributes) for _ in range(QUERY_COUNT)]
    for step_count in STEP_COUNTS:
        with disable_disk_flushes():
            while engine.revision < step_count:
                write_lesson(engine, create_problem(rng, attributes), rng.choice("abc"))
        time.sleep(0.1)  # a query reads the file again for 50 ms after a write
        open_time = measure_cpu_time(lambda: cbrkit.load(config, store=path))
        memory = measure_memory(lambda: cbrkit.load(config, store=path))
        solve_time = measure_cpu_time(lambda: [engine.solve(query) for query in queries]) / QUERY_COUNT
        yield (
            name,
            f"{step_count:,}",
            format_duration(open_time),
            f"{memory / 1e6:.2f} MB",
            format_duration(solve_time),
        )


def main():
    workloads = {
        "ten numbers": (NUMBERS, learn_case),
        "text": ({"description": "text"}, learn_case),
        "ten numbers, confirmed answers": (NUMBERS, confirm_answer),
    }
    with tempfile.TemporaryDirectory() as directory:
        rows = [
            row for name, workload in workloads.items() for row in iter_rows(name, *workload, Path(directory, name))
        ]
    header = ["Cases", "Steps", "Open, CPU", "Peak memory of opening", "`solve` in the writer, CPU"]
    print_table(f"History behind {WINDOW} live cases, under a `window` in SQLite", header, rows)
