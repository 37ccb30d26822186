"""Diverse retrieval, the next question, and batches through the command line, as the case base grows."""

import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import cbrkit
from cbrkit.io import write_yaml
from tests.benchmarks import data
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

SIZES = (1_000, 100_000, 1_000_000)
BATCH, LONG_BATCH, JSON_BATCH = 2_000, 100_000, 10_000


def time_library(size):
    frame = data.generate_table("skewed", size + BATCH, 6)
    cases, queries = data.split_queries(frame, BATCH)
    engine = cbrkit.load(data.build_config(frame) | {"profiles": {"diverse": {"retrieve": "diverse"}}}, cases=cases)
    query = queries.iloc[0].to_dict()
    return [
        f"{size:,}",
        *(
            format_duration(time_best(partial(engine.retrieve_many, queries, profile=name)) / BATCH)
            for name in (None, "diverse")
        ),
        format_duration(time_best(partial(engine.retrieve, query, profile="diverse"))),
        *(
            format_duration(time_best(partial(engine.next_question, partial_query)))
            for partial_query in ({}, {"a0": query["a0"]})
        ),
    ]


def time_command_line(size, directory):
    frame = data.generate_table("skewed", size + LONG_BATCH, 6).round(4)
    cases, queries = data.split_queries(frame, LONG_BATCH)
    for name, table in {"cases": cases, "long": queries, "short": queries[:JSON_BATCH]}.items():
        table.to_parquet(directory / f"{name}.parquet")
    write_yaml({"cases": "cases.parquet", **data.build_config(frame)}, directory / "config.yaml")

    def time_command(verb, *arguments):
        command = [sys.executable, "-m", "cbrkit", verb, "config.yaml", *arguments]
        return format_duration(
            time_once(partial(subprocess.run, command, cwd=directory, stdout=subprocess.DEVNULL, check=True))
        )

    return [
        f"{size:,}",
        time_command("solve", *(f"{name}={value}" for name, value in queries.iloc[0].items())),
        *(time_command(verb, "--queries", "long.parquet", "--format", "csv") for verb in ("solve", "retrieve")),
        time_command("solve", "--queries", "short.parquet", "--format", "json"),
    ]


def main():
    header = [
        "Cases",
        "nearest, in a batch",
        "diverse, in a batch",
        "diverse, alone",
        "First question",
        "Second question",
    ]
    print_table(
        "Diverse retrieval and the dialogue: 6 numbers, k = 5, time per query", header, map(time_library, SIZES)
    )
    batches = [f"solve {LONG_BATCH:,} to CSV", f"retrieve {LONG_BATCH:,} to CSV", f"solve {JSON_BATCH:,} to JSON"]
    with tempfile.TemporaryDirectory() as directory:
        rows = (time_command_line(size, Path(directory)) for size in SIZES)
        print_table("The command line, from start to exit", ["Cases", "solve one", *batches], rows)
