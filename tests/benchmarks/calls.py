"""Single calls, votes, ties, learning and embeddings, each beside what it is held to."""

import itertools
import tempfile
import time
import tracemalloc
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor

import cbrkit
from tests.benchmarks import data
from tests.benchmarks.baselines import CORES, build_faiss_index, encode_for_peers, limit_threads
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

HEADER = ["Work", "cbrkit", "Beside", "Its time", "Ratio", "Target"]


def format_speedup_row(description, own_seconds, baseline, baseline_seconds, target):
    return (
        description,
        format_duration(own_seconds),
        baseline,
        format_duration(baseline_seconds),
        f"{baseline_seconds / own_seconds:.1f}× as fast",
        target,
    )


def format_cost_row(description, own_seconds, baseline, baseline_seconds, target):
    return (
        description,
        format_duration(own_seconds),
        baseline,
        format_duration(baseline_seconds),
        f"{own_seconds / baseline_seconds:.2f}× the time",
        target,
    )


def load_engine(name):
    cases, queries = data.split_queries(data.load_table(name))
    return cbrkit.load(data.build_config(cases), cases=cases), cases, queries


def time_single_solve(name):
    cases, queries = data.split_queries(data.load_table(name))
    records, (points, query_table) = queries[:500].to_dict("records"), encode_for_peers(cases, queries)
    peer_class = KNeighborsRegressor if pd.api.types.is_numeric_dtype(cases.target) else KNeighborsClassifier
    peer = peer_class(5, weights="distance").fit(points, cases.target)
    with tempfile.TemporaryDirectory() as directory:
        engine = cbrkit.load(data.build_config(cases), cases=cases, store=Path(directory, "store.sqlite"))
        engine.learn(records[0], {"target": cases.target[0]})
        own_seconds = time_best(lambda: [engine.solve(record).solution for record in records]) / len(records)
    baseline_seconds = time_best(lambda: [peer.predict(query_table[row : row + 1]) for row in range(30)]) / 30
    return format_speedup_row(
        f"one `solve`, store attached: {name}", own_seconds, "scikit-learn `predict`", baseline_seconds, "5×"
    )


def time_vote(name):
    engine, _, queries = load_engine(name)
    own_seconds, retrieval_seconds = (
        time_best(lambda: engine.solve_many(queries).solutions),
        time_best(lambda: engine.retrieve_many(queries).ids),
    )
    return format_cost_row(f"`solve_many`: {name}", own_seconds, "`retrieve_many`", retrieval_seconds, "1.5×")


def time_leave_one_out():
    frame = data.load_table("diamonds")
    engine = cbrkit.load(data.build_config(frame), cases=frame)
    own_seconds, retrieval_seconds = (
        time_best(lambda: engine.evaluate().score),
        time_best(lambda: engine.retrieve_many(frame, k=6).ids),
    )
    return format_cost_row("leave-one-out: diamonds", own_seconds, "`retrieve_many`, k + 1", retrieval_seconds, "1.5×")


def time_ties():
    cases, queries = data.split_queries(data.load_table("fertility"))
    small_engine, full_engine = (
        cbrkit.load(data.build_config(cases), cases=part) for part in (cases[: len(cases) // 10], cases)
    )
    for kind, query_table in (("whole", queries), ("partial", queries[["gender1", "age"]])):
        for call in ("retrieve_many", "solve_many"):
            small, large = (
                time_best(partial(getattr(engine, call), query_table)) for engine in (small_engine, full_engine)
            )
            tracemalloc.start()
            getattr(full_engine, call)(query_table)
            description = f"`{call}`, {kind} queries: fertility ({tracemalloc.get_traced_memory()[1] / 1e6:.1f} MB)"
            tracemalloc.stop()
            yield format_cost_row(description, large, "a tenth of the cases", small, "3×")


def time_learn_then_solve(size, steps=5000):
    """The mean over a run, so that any rebuilding is paid for."""
    frame = data.generate_table("skewed", size + steps, 6)
    engine = cbrkit.load(data.build_config(frame), cases=frame[steps:])
    records = frame[:steps].drop(columns="target").to_dict("records")
    engine.solve(records[0])

    def run_rounds():
        for problem, query in itertools.pairwise(records):
            engine.learn(problem, {"target": 1.0})
            engine.solve(query)

    return time_once(run_rounds) / steps


def time_embeddings(threads):
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(200, 384))
    vectors = (topics[rng.integers(200, size=101_000)] + 1.5 * rng.normal(size=(101_000, 384))).astype(np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    cases, queries = vectors[1000:], vectors[:1000]
    engine = cbrkit.load({"problem": {"text": {"type": "vector", "measure": "cosine"}}}, cases={"text": cases})
    peer = partial(build_faiss_index(cases), queries, 10, threads)
    with limit_threads(threads):
        # On unit vectors, (1 - cosine) / 2 is a quarter of the squared distance.
        np.testing.assert_allclose(engine.retrieve_many({"text": queries}, k=10).distances, peer() ** 2 / 4, atol=1e-5)
        baseline_seconds = time_best(peer)
        time.sleep(0.2)
        own_seconds = time_best(lambda: engine.retrieve_many({"text": queries}, k=10).ids)
    return format_speedup_row(
        f"1,000 queries on 100,000 × 384, threads: {threads}", own_seconds, "faiss flat", baseline_seconds, "1×; aim 2×"
    )


def iter_rows():
    with limit_threads(1):
        yield from map(time_single_solve, ("diamonds", "flights' numbers", "letter", "magic"))
        yield from map(time_vote, ("diamonds", "flights", "letter"))
        yield time_leave_one_out()
        yield from time_ties()
        small, large = time_learn_then_solve(10_000), time_learn_then_solve(1_000_000)
        yield format_cost_row("`learn` then `solve`: a million cases", large, "10,000 cases", small, "3×")
    yield from map(time_embeddings, sorted({1, CORES}))


def main():
    print_table("Calls", HEADER, iter_rows())
