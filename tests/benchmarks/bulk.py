"""`learn_many` beside `sqlite3.executemany`, and `update_source` beside a reload, at 100,000 cases."""

import itertools
import sqlite3
import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np

import cbrkit
from cbrkit.io import write_table
from tests.benchmarks.timing import format_duration, print_table

CASE_COUNT = 100_000
PROBLEM = {"amount": "number", "age": "integer", "mileage": "number", "region": "category"}
CONFIG = {"id": "id", "problem": PROBLEM, "solution": {"route": "category"}}
QUERY = {"amount": 500.0, "age": 40, "mileage": 0.5, "region": "north"}


def generate_columns():
    rng = np.random.default_rng(0)
    return {
        "id": [f"claim-{number}" for number in range(CASE_COUNT)],
        "amount": (1000 * rng.random(CASE_COUNT)).tolist(),
        "age": rng.integers(18, 90, CASE_COUNT).tolist(),
        "mileage": rng.random(CASE_COUNT).tolist(),
        "region": rng.choice(["north", "south", "east", "west"], CASE_COUNT).tolist(),
        "route": rng.choice(["pay", "review", "deny"], CASE_COUNT).tolist(),
    }


def measure_times(create_task, run_count):
    """Return the median wall and CPU time of the tasks that `create_task` returns."""
    times = []
    for _ in range(run_count):
        task = create_task()
        wall_start, cpu_start = time.perf_counter(), time.process_time()
        task()
        times.append((time.perf_counter() - wall_start, time.process_time() - cpu_start))
    return np.median(times, axis=0)


def format_row(name, times, baseline):
    return name, *map(format_duration, times), f"{times[1] / baseline[1]:.3g}"


def insert_rows(path, rows, key=""):
    with closing(sqlite3.connect(path)) as connection, connection:
        connection.execute(f"CREATE TABLE claims (id TEXT {key}, amount, age, mileage, region, route)")
        connection.executemany("INSERT INTO claims VALUES (?, ?, ?, ?, ?, ?)", rows)


def iter_learning_rows(columns, paths):
    rows = list(zip(*columns.values(), strict=True))
    records = [dict(zip(columns, row, strict=True)) for row in rows]
    baseline = measure_times(lambda: lambda: insert_rows(next(paths), rows), 5)
    yield format_row("sqlite3.executemany, no index", baseline, baseline)
    keyed_times = measure_times(lambda: lambda: insert_rows(next(paths), rows, "PRIMARY KEY"), 5)
    yield format_row("sqlite3.executemany, primary key", keyed_times, baseline)
    for name, table in {"columns": columns, "records": records}.items():

        def create_task(table=table):
            engine = cbrkit.load(CONFIG, store=next(paths))
            return lambda: engine.learn_many(table)

        yield format_row(f"learn_many, {name}", measure_times(create_task, 5), baseline)


def iter_update_rows(columns, source, paths):
    store = next(paths)
    engine = cbrkit.load(CONFIG, cases=source, store=store)
    engine.solve(QUERY)
    baseline = measure_times(lambda: lambda: cbrkit.load(CONFIG, cases=source, store=store).solve(QUERY), 5)
    yield format_row(f"{source.suffix}: load, solve", baseline, baseline)
    reload_times = measure_times(lambda: lambda: (engine.reload(), engine.solve(QUERY)), 5)
    yield format_row(f"{source.suffix}: reload, solve", reload_times, baseline)
    ids = iter(columns["id"])

    def update_and_solve():
        engine.update_source(upserts=[QUERY | {"id": next(ids), "route": "pay"}])
        engine.solve(QUERY)

    yield format_row(f"{source.suffix}: update_source, solve", measure_times(lambda: update_and_solve, 200), baseline)


def main():
    columns, header = generate_columns(), ["Operation", "Wall", "CPU", "CPU ratio"]
    with tempfile.TemporaryDirectory() as directory:
        paths = (Path(directory, f"{number}.sqlite") for number in itertools.count())
        print_table("Storing 100,000 cases durably", header, iter_learning_rows(columns, paths))
        sources = [next(paths), Path(directory, "claims.csv")]
        insert_rows(sources[0], zip(*columns.values(), strict=True))
        write_table(columns, sources[1])
        rows = (row for source in sources for row in iter_update_rows(columns, source, paths))
        print_table("Changing one of 100,000 source rows", header, rows)
