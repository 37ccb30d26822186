"""Reading: a CSV file beside pyarrow's own read, other sources, and the typing of a table of queries."""

import tempfile
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
from pyarrow import csv, parquet

import cbrkit
from tests.benchmarks.timing import format_duration, print_table, time_best

NUMBERS, LABELS = [f"x{index}" for index in range(6)], [f"c{index}" for index in range(3)]
CONFIG = {
    "problem": dict.fromkeys(NUMBERS, "number") | dict.fromkeys(LABELS, "category"),
    "solution": {"y": "number"},
}


def generate_table(rows):
    rng = np.random.default_rng(0)
    columns = {name: rng.normal(100, 30, rows).round(index) for index, name in enumerate([*NUMBERS[:5], "y"])}
    columns["x5"] = rng.integers(0, 10_000, rows)
    for name, count in zip(LABELS, (3, 20, 200), strict=True):
        columns[name] = pa.array([f"label {index}" for index in range(count)]).take(rng.integers(0, count, rows))
    return pa.table(columns)


def iter_csv_rows(directory):
    for rows in (1000, 100_000, 1_000_000):
        table = generate_table(rows)
        ids = pa.array([f"case-{index}" for index in np.random.default_rng(0).permutation(rows)])
        styles = {"plain": (table, "none", {})}
        if rows == 1_000_000:
            styles["text in quotes"] = table, "needed", {}
            styles["with ids"] = table.append_column("id", ids), "none", {"id": "id"}
            styles["with a note each"] = table.append_column("note", ids), "none", {"info": ["note"]}
        for style, (content, quoting, config) in styles.items():
            path = directory / "cases.csv"
            csv.write_csv(content, path, csv.WriteOptions(quoting_style=quoting))
            peer_seconds = time_best(lambda path=path: csv.read_csv(path), budget_seconds=1, max_runs=4)
            own_seconds = time_best(
                lambda path=path, config=config: cbrkit.load(CONFIG | config, cases=path), budget_seconds=1, max_runs=4
            )
            yield (
                f"{rows:,}",
                style,
                format_duration(peer_seconds),
                format_duration(own_seconds),
                f"{own_seconds / peer_seconds:.1f}×",
            )


def iter_source_rows(directory):
    table = generate_table(1_000_000)
    parquet.write_table(table, directory / "cases.parquet")
    sources = {"Parquet": directory / "cases.parquet", "Arrow": table, "pandas": table.to_pandas()}
    for name, source in (sources | {"polars": pl.from_arrow(table)}).items():
        yield name, format_duration(time_best(lambda source=source: cbrkit.load(CONFIG, cases=source), max_runs=2))


def iter_query_rows():
    mixed = generate_table(2000)
    numbers = pa.table({f"x{index}": np.random.default_rng(index).random(2000) for index in range(10)})
    configs = {"problem": dict.fromkeys(numbers.column_names, "number")}, CONFIG
    engines = [cbrkit.load(config, cases=table) for config, table in zip(configs, (numbers, mixed), strict=True)]
    forms = {
        "NumPy": lambda table: {name: table[name].to_numpy() for name in table.column_names},
        "pandas": lambda table: pd.DataFrame(table.to_pydict()),
        "pandas, categorical": lambda table: table.to_pandas(strings_to_categorical=True),
        "polars": pl.from_arrow,
        "Arrow": lambda table: table,
    }
    for name, form in forms.items():
        pairs = zip(engines, map(form, (numbers, mixed)), strict=True)
        yield (
            name,
            *(
                format_duration(
                    time_best(
                        lambda engine=engine, queries=queries: engine.context.read_queries(queries, engine.cases),
                        max_runs=200,
                    )
                )
                for engine, queries in pairs
            ),
        )


def iter_memory_rows():
    rows = 10_000_000
    columns = dict.fromkeys((f"x{index}" for index in range(10)), np.random.default_rng(0).random(rows))
    config = {"problem": dict.fromkeys(columns, "number")}
    for name, source in {"NumPy": columns, "Arrow": pa.table(columns)}.items():
        tracemalloc.start()
        engine = cbrkit.load(config, cases=source)
        retained_bytes, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del engine
        yield name, f"{retained_bytes / 1e6:.0f} MB", f"{(peak - retained_bytes) / 1e6:.1f} MB"


def main():
    with tempfile.TemporaryDirectory() as name:
        header = ["Rows", "File", "pyarrow's read", "`load`", "Ratio"]
        print_table("A CSV file of 7 numbers and 3 categories", header, iter_csv_rows(Path(name)))
        print_table("A million such rows from other sources", ["Source", "`load`"], iter_source_rows(Path(name)))
    print_table("Typing 2,000 queries", ["Source", "10 numbers", "6 numbers, 3 categories"], iter_query_rows())
    print_table("Loading 10 million rows of 10 numbers", ["Source", "Kept", "Temporary"], iter_memory_rows())
