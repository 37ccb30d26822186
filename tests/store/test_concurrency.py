"""Threads, forks and processes that are killed."""

import itertools
import multiprocessing
import os
import random
import signal
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

import cbrkit
from cbrkit.store.backends import sqlite

pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork"),
    pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning"),
]


def start_process(target, *arguments):
    process = multiprocessing.get_context("fork").Process(target=target, args=arguments, daemon=True)
    process.start()
    return process


def test_threads_share_one_engine_or_one_store(project):
    engines = [project.load_engine(), project.load_engine()]

    def learn_and_retrieve(index):
        engine = engines[index % 2]
        id = engine.learn({"year": 3000 + index}, {"price": index}).case.id
        engine.learn({"year": 1}, {"price": 1}, id="shared")
        return engines[1 - index % 2].retrieve({"year": 3000 + index})[0].case.id == id

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(learn_and_retrieve, range(24)))
    assert len(project.load_engine().cases) == 4 + 24 + 1


def test_child_forked_during_a_write_can_write(project):
    def policy(case, answer, cases):
        if case.id == "slow":
            policy_started.set()
            time.sleep(0.2)
        return True

    config = {"problem": {"x": "number"}, "retain": policy}
    policy_started = threading.Event()
    engine = cbrkit.load(config, store=project.store_path)
    engine.learn({"x": 0}, id="first")
    thread = threading.Thread(target=lambda: engine.learn({"x": 1}, id="slow"))
    thread.start()
    policy_started.wait()
    child = start_process(lambda: engine.learn({"x": 2}, id="child"))
    thread.join()
    child.join(30)
    assert child.exitcode == 0
    assert list(engine.cases) == ["first", "slow", "child"]


def test_random_kills_lose_no_acknowledged_case(project, tmp_path):
    def learn_forever(name):
        engine = project.load_engine()
        log_descriptor = os.open(tmp_path / "acknowledgements", os.O_WRONLY | os.O_APPEND | os.O_CREAT)
        for index in itertools.count():
            id = engine.learn({"year": index, "fuel": name}, {"price": index}).case.id
            os.write(log_descriptor, f"{id} {name} {index}\n".encode())

    def read_acknowledgements():
        return [line.split() for line in (tmp_path / "acknowledgements").read_text().splitlines()]

    (tmp_path / "acknowledgements").touch()
    rng = random.Random(0)
    names = (f"p{index}" for index in itertools.count())
    deadline = time.monotonic() + 60
    learners = [start_process(learn_forever, next(names)) for _ in range(3)]
    kill_count = 0
    while (kill_count < 20 or len(read_acknowledgements()) < 50) and time.monotonic() < deadline:
        time.sleep(rng.uniform(0.01, 0.2))
        killed_process = learners.pop(rng.randrange(3))
        killed_process.kill()
        killed_process.join()
        assert killed_process.exitcode == -signal.SIGKILL
        learners.append(start_process(learn_forever, next(names)))
        kill_count += 1
    for learner in learners:
        learner.kill()
        learner.join()
    cases = project.load_engine().cases
    assert len(read_acknowledgements()) >= 50
    assert all(cases[id].problem == {"year": int(index), "fuel": name} for id, name, index in read_acknowledgements())
    assert len(cases) <= 4 + len(read_acknowledgements()) + kill_count + 3


WRITE_OPERATIONS = {
    "learn under a window": lambda engine: engine.learn({"x": 99}, {"y": "c"}, id="new"),
    "correct": lambda engine: engine.correct("1", {"x": 5, "y": "c"}),
    "forget": lambda engine: engine.forget(list(engine.cases)),
    "record": lambda engine: engine.record(engine.solve({"x": 7}), id="other"),
    "confirm": lambda engine: engine.confirm("open", {"y": "c"}),
    "reject": lambda engine: engine.reject("open"),
    "undo": lambda engine: engine.undo(),
    "maintain": lambda engine: engine.maintain("cnn").apply(),
}


@pytest.mark.parametrize("write", WRITE_OPERATIONS)
def test_write_is_atomic_under_a_kill(tmp_path, write):
    """The writer is killed before each SQL statement in turn. With a cache of one page, a long step spills to disk."""

    def load_engine():
        config = {"problem": {"x": "number"}, "solution": {"y": "category"}, "retain": {"use": "window", "size": 200}}
        return cbrkit.load(config, cases={"x": range(600), "y": ["a"] * 300 + ["b"] * 300}, store=tmp_path / "store")

    def read_state():
        engine = load_engine()
        return {
            "cases": dict(engine.cases),
            "solution": engine.solve({"x": 3}).solution,
            "pending": {recorded.id: recorded.solution for recorded in engine.pending()},
            "status": engine.recorded("open").status,
            "revision": len(engine.history()),
        }

    def write_until_killed(statement_index):
        def connect_with_trace(*arguments, **options):
            connection = original_connect(*arguments, **options)
            connection.execute("PRAGMA cache_size = 1")
            connection.set_trace_callback(trace_statement)
            return connection

        def trace_statement(statement):
            if (
                statement.startswith(("BEGIN IMMEDIATE", "INSERT", "COMMIT"))
                and next(statement_counter) == statement_index
            ):
                os.kill(os.getpid(), signal.SIGKILL)

        original_connect = sqlite.sqlite3.connect
        statement_counter = itertools.count()
        sqlite.sqlite3.connect = connect_with_trace
        WRITE_OPERATIONS[write](load_engine())
        os.kill(os.getpid(), signal.SIGKILL)

    engine = load_engine()
    engine.forget(list(range(500, 600)))
    engine.record(engine.solve({"x": 3}), id="open")
    engine.maintain("cnn")
    original_bytes = (tmp_path / "store").read_bytes()
    before = read_state()
    outcomes = []
    WRITE_OPERATIONS[write](engine)
    after = read_state()
    for statement_index in range(4):
        (tmp_path / "store").write_bytes(original_bytes)
        (child := start_process(write_until_killed, statement_index)).join()
        assert child.exitcode == -signal.SIGKILL
        outcomes.append(read_state())
    assert before != after
    assert outcomes == [before, before, before, after]
