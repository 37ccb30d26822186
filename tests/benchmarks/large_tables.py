"""The score and the CPU times of a tuned engine, on the Parquet tables in the directory CBRKIT_LARGE_TABLES.

The solution is the column `target`. The test set is a table's first fifth, at most 5,000 rows. Without the variable,
a generated table is used.
"""

import os
import time
from collections.abc import Iterator
from pathlib import Path

import pandas as pd
from sklearn import datasets, metrics

import cbrkit

ROUND_COUNT = 200


def iter_tables() -> Iterator[tuple[str, pd.DataFrame]]:
    if directory := os.environ.get("CBRKIT_LARGE_TABLES"):
        for path in sorted(Path(directory).glob("*.parquet"), key=lambda path: path.stat().st_size):
            yield path.stem, pd.read_parquet(path)
    else:
        features, target = datasets.make_friedman1(20_000, noise=1, random_state=0)
        yield "friedman1", pd.DataFrame(features).add_prefix("x").assign(target=target)


def measure_rounds(engine: cbrkit.Engine, test: pd.DataFrame, *, learns: bool) -> float:
    """Return the mean CPU microseconds of `solve`, followed by `learn` if `learns`, after ten warm-up rounds."""
    cases = test[: ROUND_COUNT + 10].to_dict("records")
    queries = test[: ROUND_COUNT + 10].drop(columns="target").to_dict("records")
    for index, (query, case) in enumerate(zip(queries, cases, strict=True)):
        if index == 10:
            start = time.process_time()
        engine.solve(query)
        if learns:
            engine.learn(case)
    return (time.process_time() - start) / ROUND_COUNT * 1e6


def main() -> None:
    for name, table in iter_tables():
        test_count = min(len(table) // 5, 5000)
        train, test = table[test_count:].reset_index(drop=True), table[:test_count]
        config = cbrkit.infer(train, solution="target")
        start = time.process_time()
        tuned = cbrkit.load(config, cases=train).tune()
        tuning_seconds = time.process_time() - start
        compute_score = metrics.r2_score if table["target"].dtype.kind in "if" else metrics.accuracy_score
        score = compute_score(test["target"], tuned.solve_many(test.drop(columns="target")).solutions["target"])
        reuser = tuned.config.reuse
        adapters = [adapter.name for adapter in reuser.adapt]
        print(f"{name}: {score:.4f}, {reuser.name}, k={tuned.config.retrieve.k}, {adapters}, {tuning_seconds:.0f} s")
        engines = cbrkit.load(config, cases=train), tuned
        for label, learns in (("solve", False), ("solve and learn", True)):
            untuned_time, tuned_time = (measure_rounds(engine, test, learns=learns) for engine in engines)
            print(f"  {label}: untuned {untuned_time:.0f} µs, tuned {tuned_time:.0f} µs", flush=True)
