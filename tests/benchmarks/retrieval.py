"""`retrieve_many` beside the exact peers, from a pandas frame to ids and distances."""

import itertools
import math
import statistics
import time
from functools import partial

import numpy as np

import cbrkit
from tests.benchmarks import data
from tests.benchmarks.baselines import CORES, PEERS, encode_for_peers, limit_threads
from tests.benchmarks.timing import print_table, time_best, time_once

PUBLIC = ("diamonds", "fertility", "flights", "flights' numbers", "letter", "magic", "optdigits", "satimage")


def run_cbrkit(engine, queries, k):
    ranking = engine.retrieve_many(queries, k=k)
    return ranking.ids, ranking.distances


def time_peer_per_query(peer, search, query_matrix, expected, k, threads):
    """A peer's time, once its distances are seen to equal ours. A slow tree is given a tenth of the queries."""
    if "tree" in peer.lower() and time_once(partial(search, query_matrix[:20], k, threads)) > 0.01:
        query_matrix, expected = query_matrix[:200], expected[:200]
    start, values = time.perf_counter(), search(query_matrix, k, threads).reshape(expected.shape)
    first = time.perf_counter() - start
    # Both scikit-learn's brute force and faiss expand the square, which costs them digits.
    np.testing.assert_allclose(values**2, expected**2, 1e-6, 2e-6 if "faiss" in peer else 1e-12)
    return (first if first > 0.3 else time_best(partial(search, query_matrix, k, threads), budget_seconds=0.05)) / len(
        query_matrix
    )


def compare_with_peers(name, frame, ks, ratios):
    cases, queries = data.split_queries(frame)
    engine, (points, query_matrix) = (
        cbrkit.load(data.build_config(frame), cases=cases),
        encode_for_peers(cases, queries),
    )
    searches = {peer: search for peer, build_index in PEERS.items() if (search := build_index(points))}
    for k, threads in itertools.product(ks, sorted({1, CORES})):
        with limit_threads(threads):
            arguments, own_seconds = (query_matrix, run_cbrkit(engine, queries, k)[1], k, threads), math.inf
            times = {peer: time_peer_per_query(peer, search, *arguments) for peer, search in searches.items()}
            fastest = min(times, key=times.get)
            for _ in range(2):  # in turns, since a shared machine's speed drifts
                time.sleep(0.15)  # the peers' idle threads spin for a while
                own_seconds = min(
                    own_seconds,
                    time_best(partial(run_cbrkit, engine, queries, k), budget_seconds=0.1, max_runs=40)
                    / len(query_matrix),
                )
                times[fastest] = min(times[fastest], time_peer_per_query(fastest, searches[fastest], *arguments))
        ratios.setdefault(threads, []).append(times[fastest] / own_seconds)
        peer_cells = [f"{times[peer] * 1e6:.1f}" if peer in times else "-" for peer in PEERS]
        size = f"{len(cases):,} × {queries.shape[1]}"
        yield (
            name,
            size,
            k,
            threads,
            f"{own_seconds * 1e6:.2f}",
            *peer_cells,
            f"**{times[fastest] / own_seconds:.1f}×**",
        )


def print_section(title, tables):
    ratios, header = {}, ["Table", "Cases", "k", "Threads", "cbrkit", *PEERS, "Against the fastest"]
    print_table(
        title, header, (row for name, frame, ks in tables for row in compare_with_peers(name, frame, ks, ratios))
    )
    means = (f"{statistics.geometric_mean(values):.1f}× on {threads}" for threads, values in ratios.items())
    print(f"\nGeometric mean, by threads: {', '.join(means)}.")


def main():
    uniform = [("uniform", data.generate_table("uniform", 102_000, columns), [10]) for columns in (4, 8, 32)]
    print_section("µs per query", [*((name, data.load_table(name), [10]) for name in PUBLIC), *uniform])
    skewed = [("skewed", data.generate_table("skewed", 202_000, columns), [1, 10, 100]) for columns in (3, 6, 10)]
    print_section("Skewed tables, µs per query", skewed)
