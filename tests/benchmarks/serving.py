"""The REST service on flights: its throughput relative to an empty FastAPI route, and 16 clients that also learn.

CROWD_SECONDS=60 runs the clients for a full minute.
"""

import itertools
import json
import multiprocessing
import os
import re
import selectors
import socket
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import httpx
import uvicorn
from fastapi import FastAPI

import cbrkit
from cbrkit.io import write_yaml
from tests.benchmarks import data
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once
from tests.server.load_generator import generate_load
from tests.server.server_process import start_server_process

CONNECTION_COUNT = 16
ROUND_COUNT = 3
MIN_SOLVE_RATIO = 0.7
THREADED_ROUTE = "an empty FastAPI route (`def`)"
SOLVE_ROUTE = "`/solve`, with its 5 matches"
CONTENT_LENGTH_PATTERN = re.compile(rb"content-length: (\d+)")


class Workload(NamedTuple):
    url: str
    path: str
    bodies: list[bytes]


def create_empty_app():
    app = FastAPI()

    @app.post("/empty")
    async def respond_on_event_loop():
        return {}

    @app.post("/threaded")
    def respond_on_thread():
        return {}

    return app


def run_empty_server(listener):
    uvicorn.Server(uvicorn.Config(create_empty_app(), log_level="warning", access_log=False)).run([listener])


@contextmanager
def start_empty_server():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        process = multiprocessing.get_context("spawn").Process(target=run_empty_server, args=(listener,))
        process.start()
        try:
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            httpx.post(f"{url}/empty", timeout=60).raise_for_status()
            yield url
        finally:
            process.kill()


def is_complete_response(buffer):
    header_end = buffer.find(b"\r\n\r\n")
    return header_end > 0 and len(buffer) == header_end + 4 + int(CONTENT_LENGTH_PATTERN.search(buffer)[1])


def measure_throughput(workload, duration_seconds=1.0):
    """Return requests per second over keep-alive connections. Raw sockets keep the client faster than the server."""
    header = f"POST {workload.path} HTTP/1.1\r\nHost: 127.0.0.1\r\nContent-Type: application/json\r\n".encode()
    requests = itertools.cycle(
        [b"%sContent-Length: %d\r\n\r\n%s" % (header, len(body), body) for body in workload.bodies]
    )
    selector = selectors.DefaultSelector()
    for _ in range(CONNECTION_COUNT):
        connection = socket.create_connection(("127.0.0.1", int(workload.url.rpartition(":")[2])))
        selector.register(connection, selectors.EVENT_READ, bytearray())
        connection.sendall(next(requests))
    response_count = 0
    start_time = time.perf_counter()
    while selector.get_map():
        for key, _ in selector.select():
            buffer = key.data
            buffer += key.fileobj.recv(2**18)
            if not is_complete_response(buffer):
                continue
            assert buffer.startswith(b"HTTP/1.1 200"), buffer
            response_count += 1
            buffer.clear()
            if time.perf_counter() - start_time < duration_seconds:
                key.fileobj.sendall(next(requests))
            else:
                selector.unregister(key.fileobj).fileobj.close()
    return response_count / (time.perf_counter() - start_time)


def write_case_base(frame, directory):
    """Write the cases and their config, and return the config's path."""
    frame.to_parquet(Path(directory, "cases.parquet"))
    config_path = Path(directory, "cases.yaml")
    write_yaml({"cases": "cases.parquet", **data.build_config(frame)}, config_path)
    return config_path


def print_throughput(url, queries):
    single_bodies = [json.dumps({"query": query}).encode() for query in queries]
    batch_bodies = [json.dumps({"queries": queries[:1000], "matches": False}).encode()]
    with start_empty_server() as empty_url:
        workloads = {
            "an empty FastAPI route (`async def`)": Workload(empty_url, "/empty", single_bodies),
            THREADED_ROUTE: Workload(empty_url, "/threaded", single_bodies),
            SOLVE_ROUTE: Workload(url, "/solve", single_bodies),
            "`/retrieve`": Workload(url, "/retrieve", single_bodies),
            "`/solve_many`, 1,000 queries, no matches": Workload(url, "/solve_many", batch_bodies),
        }
        rates = dict.fromkeys(workloads, 0.0)
        for _ in range(ROUND_COUNT):
            for name, workload in workloads.items():
                rates[name] = max(rates[name], measure_throughput(workload))
    rows = [(name, f"{rate:,.0f}", f"{rate / rates[THREADED_ROUTE]:.2f}") for name, rate in rates.items()]
    header = ["Route", "Requests a second", "Ratio to the `def` route"]
    print_table(f"Flights over HTTP, {CONNECTION_COUNT} connections", header, rows)
    solve_ratio = rates[SOLVE_ROUTE] / rates[THREADED_ROUTE]
    print(f"`/solve` reaches {solve_ratio:.2f} of the empty threaded route; the target is {MIN_SOLVE_RATIO}.\n")


def measure_latencies(case_count):
    """Return one row of the latency table."""
    frame = data.generate_table("skewed", case_count, 6)
    query = frame.drop(columns="target").iloc[0].mul(1.01).to_dict()
    page_parameters = {"sort": "a1", "offset": case_count // 4, "where": json.dumps({"a0": {"gt": 0.5}})}
    with tempfile.TemporaryDirectory() as directory, start_server_process(write_case_base(frame, directory)) as url:
        client = httpx.Client(base_url=url, timeout=60, event_hooks={"response": [httpx.Response.raise_for_status]})
        durations = [
            time_once(lambda: client.post("/solve", json={"query": query})),
            time_best(lambda: client.post("/solve", json={"query": query, "explain": True})),
            time_best(lambda: client.post("/counterfactual", json={"query": query})),
            time_best(lambda: client.post("/learn", json={"problem": query, "solution": {"target": 1}})),
            time_best(lambda: client.get("/cases")),
            time_best(lambda: client.get("/cases", params=page_parameters)),
        ]
    return f"{case_count:,}", *map(format_duration, durations)


def main():
    cases, query_frame = data.split_queries(data.load_table("flights"))
    queries = query_frame.to_dict("records")
    duration_seconds = float(os.environ.get("CROWD_SECONDS", 10))

    def create_problem(index):
        pass_index, query_index = divmod(index, len(queries))
        return queries[query_index] | {"dep_delay": 0.5 + pass_index, "distance": 100.5 + query_index}

    with tempfile.TemporaryDirectory() as directory:
        config_path = write_case_base(cases, directory)
        with start_server_process(config_path) as url:
            print_throughput(url, queries)
            learned_ids = generate_load(url, create_problem, lambda index: {"target": float(index)}, duration_seconds)
        stored_cases = cbrkit.load(config_path).cases
    lost_count = sum(case_id not in stored_cases for case_id in learned_ids)
    print_table(
        "16 clients each solve, learn and retrieve the learned case; then the server is killed",
        ["Duration", "Requests, none failed", "Learned cases", "Lost"],
        [(f"{duration_seconds:g} s", f"{3 * len(learned_ids):,}", f"{len(learned_ids):,}", lost_count)],
    )
    header = [
        "Cases",
        "First `/solve`",
        "`/solve`, explained",
        "`/counterfactual`",
        "`/learn`",
        "`/cases`",
        "`/cases`, filtered and sorted",
    ]
    print_table("One request at a time", header, map(measure_latencies, (1000, 100_000, 1_000_000)))
