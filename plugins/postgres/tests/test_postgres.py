import contextlib
import os
import select
import socket
import subprocess
import sys
import tempfile
import threading
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import psycopg
import pytest
from cbrkit_postgres import PostgreSQL

import cbrkit
from cbrkit.store import copy_store
from cbrkit.testing import check_store
from cbrkit.testing.store_rewrites import check_killed_migration
from tests.store.interrupts import check_interrupt_safety

pytestmark = pytest.mark.slow

CONFIG = {"cases": [{"x": 0, "y": "a"}, {"x": 9, "y": "b"}], "problem": {"x": "number"}, "solution": {"y": "category"}}


def load_engine(store):
    return cbrkit.load(CONFIG, store=store)


def test_conformance(url):
    check_store(PostgreSQL(url=url))


def test_copy_round_trip_from_sqlite(url, tmp_path):
    engine = load_engine(tmp_path / "first.sqlite")
    engine.learn({"x": 1}, {"y": "c"}, id="one")
    engine.record(engine.solve({"x": 8}), "waiting")
    engine.forget("1")
    assert copy_store(tmp_path / "first.sqlite", url) == 3
    copied_engine = load_engine(url)
    copied_engine.undo()
    copied_engine.confirm("waiting")
    copy_store(url, tmp_path / "second.sqlite")
    assert list(load_engine(tmp_path / "second.sqlite").cases) == list(copied_engine.cases)
    assert list(copied_engine.cases)[:3] == ["1", "2", "one"]
    assert len(copied_engine.cases) == 4
    assert copied_engine.pending() == []


def test_case_bases_in_one_database_are_isolated(url):
    cars = load_engine(f"{url}&case_base=cars")
    boats = load_engine({"use": "postgres", "url": url, "case_base": "boats'; --"})
    cars.learn({"x": 1}, {"y": "car"}, id="one")
    boats.learn({"x": 1}, {"y": "boat"}, id="one")
    cars.forget("1")
    assert list(load_engine(f"{url}&case_base=cars").cases) == ["2", "one"]
    assert list(load_engine(url).cases) == ["1", "2"]
    assert len(boats.cases) == 3
    assert boats.cases["one"].solution == {"y": "boat"}


def test_reading_and_failed_writes_create_nothing(server, url):
    engine = load_engine(url)
    engine.solve({"x": 1})
    with pytest.raises(cbrkit.Error):
        engine.forget("absent")
    assert server.execute_sql("SELECT to_regclass('cbrkit_steps')") == [(None,)]


def test_concurrent_first_writes_all_succeed(server, url):
    """All writers queue for the lock before the first one creates the table."""
    writer_count = 4

    def wait_for_other_writers(case, answer, cases):
        deadline = time.monotonic() + 30
        while len(cases) == 2 and time.monotonic() < deadline:
            if server.execute_sql("SELECT count(*) FROM pg_locks WHERE NOT granted") == [(writer_count - 1,)]:
                break
        return True

    engines = [cbrkit.load(CONFIG | {"retain": wait_for_other_writers}, store=url) for _ in range(writer_count)]
    with ThreadPoolExecutor(writer_count) as executor:
        ids = list(executor.map(lambda engine: engine.learn({"x": 1}, {"y": "c"}).case.id, engines))
    assert sorted(load_engine(url).cases) == sorted(["1", "2", *ids])


def test_a_role_needs_only_select_and_insert(server, url):
    load_engine(url).learn({"x": 1}, {"y": "c"})
    server.execute_sql(f"CREATE ROLE writer LOGIN PASSWORD '{server.password}'; GRANT SELECT ON cbrkit_steps TO writer")
    engine = load_engine(server.get_url("writer"))
    with pytest.raises(cbrkit.StoreError, match="nothing has changed: permission denied"):
        engine.learn({"x": 2}, {"y": "d"})
    server.execute_sql("GRANT INSERT ON cbrkit_steps TO writer")
    engine.learn({"x": 2}, {"y": "d"})
    assert len(load_engine(url).cases) == 4


def test_calls_fail_during_an_outage_and_recover_after_it(server, url):
    engine, idle_engine = load_engine(url), load_engine(url)
    engine.learn({"x": 1}, {"y": "c"}, id="before")
    server.stop_immediately()
    try:
        with pytest.raises(cbrkit.StoreError, match="nothing has changed"):
            engine.learn({"x": 2}, {"y": "d"}, id="during")
        with pytest.raises(cbrkit.StoreError, match="cannot read the store postgresql://app@"):
            engine.solve({"x": 1})
    finally:
        server.start()
    idle_engine.learn({"x": 3}, {"y": "e"}, id="after")
    assert list(engine.cases) == ["1", "2", "before", "after"]


@pytest.mark.parametrize(
    ("statement", "message"),
    [
        ("UPDATE cbrkit_steps SET format = 99", "has format 99"),
        ("DELETE FROM cbrkit_steps WHERE revision = 1", "revision 1: the step is missing"),
        ("UPDATE cbrkit_steps SET step = '{}'", "is damaged"),
    ],
)
def test_corrupt_table_is_rejected(server, url, statement, message):
    for x in (1, 2):
        load_engine(url).learn({"x": x}, {"y": "c"})
    server.execute_sql(statement)
    with pytest.raises(cbrkit.StoreError, match=message):
        load_engine(url)


@pytest.mark.parametrize("statement", ["DELETE FROM cbrkit_steps", "DROP TABLE cbrkit_steps"])
def test_engines_reload_a_restored_database(server, url, statement):
    reader, writer = load_engine(url), load_engine(url)
    writer.learn({"x": 1}, {"y": "c"}, id="lost")
    assert "lost" in reader.cases
    server.execute_sql(statement)
    writer.learn({"x": 2}, {"y": "d"}, id="new")
    assert list(reader.cases) == ["1", "2", "new"]
    assert list(writer.cases) == ["1", "2", "new"]


@contextlib.contextmanager
def run_disconnecting_proxy(server, *, forwards_commit, accepts_reconnect=True):
    """Yield the socket directory of a proxy to the server that disconnects at the first COMMIT."""
    stop_event = threading.Event()
    disconnected_event = threading.Event()

    def relay_traffic(listener):
        peers = {}
        while not stop_event.is_set():
            readable_sockets, _, _ = select.select([listener, *peers], [], [], 0.02)
            for source in readable_sockets:
                if source is listener:
                    client, _ = listener.accept()
                    upstream = socket.socket(socket.AF_UNIX)
                    upstream.connect(f"{server.directory}/.s.PGSQL.5432")
                    peers |= {client: upstream, upstream: client}
                elif source in peers:
                    data = source.recv(65536)
                    is_first_commit = b"COMMIT\0" in data and not disconnected_event.is_set()
                    if data and (forwards_commit or not is_first_commit):
                        peers[source].sendall(data)
                    if is_first_commit:
                        disconnected_event.set()
                        if not accepts_reconnect:
                            os.unlink(listener.getsockname())
                    if is_first_commit or not data:
                        peers.pop(peers[source]).close()
                        peers.pop(source).close()
        for peer in peers:
            peer.close()

    with tempfile.TemporaryDirectory() as directory, socket.socket(socket.AF_UNIX) as listener:
        listener.bind(f"{directory}/.s.PGSQL.5432")
        listener.listen()
        thread = threading.Thread(target=relay_traffic, args=[listener])
        thread.start()
        try:
            yield directory
        finally:
            stop_event.set()
            thread.join()
    assert disconnected_event.is_set()


@pytest.mark.parametrize("forwards_commit", [True, False])
def test_unacknowledged_commit_is_stored_once(server, url, forwards_commit):
    with run_disconnecting_proxy(server, forwards_commit=forwards_commit) as directory:
        engine = load_engine(server.get_url(socket_directory=directory))
        id = engine.learn({"x": 1}, {"y": "c"}).case.id
        assert list(engine.cases) == ["1", "2", id]
        assert list(load_engine(url).cases) == ["1", "2", id]


def test_unresolved_commit_is_reported_and_can_be_retried(server, url):
    with run_disconnecting_proxy(server, forwards_commit=True, accepts_reconnect=False) as directory:
        engine = load_engine(
            {"use": "postgresql", "url": server.get_url(socket_directory=directory), "patience": "0.2"}
        )
        with pytest.raises(cbrkit.StoreError, match=r"\('new'\) is stored either whole or not at all"):
            engine.learn({"x": 1}, {"y": "c"}, id="new")
    load_engine(url).learn({"x": 1}, {"y": "c"}, id="new")
    assert server.execute_sql("SELECT count(*) FROM cbrkit_steps") == [(1,)]


LEARNER_SCRIPT = f"""
import sys, time, cbrkit
engine = cbrkit.load({CONFIG}, store=sys.argv[1])
count = 0
print(flush=True)
sys.stdin.readline()
while count < 100:
    try:
        print(engine.learn({{"x": count}}, {{"y": "c"}}).case.id, flush=True)
        count += 1
    except cbrkit.StoreError:
        print("refused", flush=True)
        time.sleep(0.05)
"""


def test_server_crash_loses_no_acknowledged_write(server, url):
    with contextlib.ExitStack() as stack:
        command = [sys.executable, "-c", LEARNER_SCRIPT, url]
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        learners = [stack.enter_context(subprocess.Popen(command, text=True, **pipes)) for _ in range(4)]
        for learner in learners:
            stack.callback(learner.kill)
            learner.stdout.readline()
        for learner in learners:
            learner.stdin.close()
        lines = [learner.stdout.readline().strip() for learner in learners for _ in range(5)]
        server.stop_immediately()
        time.sleep(0.2)
        server.start()
        lines += [line for learner in learners for line in learner.stdout.read().split()]
    acknowledged = [line for line in lines if line != "refused"]
    assert len(acknowledged) == 400
    assert "refused" in lines
    assert sorted(load_engine(url).cases) == sorted(["1", "2", *acknowledged])


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_opens_a_separate_connection(url):
    engine = load_engine(url)
    engine.learn({"x": 1}, {"y": "c"}, id="parent")
    if not (child_pid := os.fork()):
        try:
            engine.learn({"x": 2}, {"y": "d"}, id="child")
        finally:
            os._exit(0)
    os.waitpid(child_pid, 0)
    assert list(engine.cases) == ["1", "2", "parent", "child"]


@pytest.mark.parametrize(
    "url_template", ["postgresql://app:{}@/{}?host={}", "postgres://app@/{1}?password={0}&host={2}"]
)
def test_a_password_in_the_url_is_used_but_never_shown(server, url, monkeypatch, caplog, url_template):
    monkeypatch.delenv("PGPASSWORD")
    caplog.set_level("DEBUG")
    caplog.set_level("DEBUG", "psycopg")
    engine = load_engine(url_template.format(server.password, "postgres", server.directory) + "&port=5432")
    engine.learn({"x": 1}, {"y": "c"})
    store = engine.config.store
    outputs = [
        repr(engine.context.resolved_config),
        str(store),
        str(engine.config.to_config()),
        store.model_dump_json(),
        caplog.text,
    ]
    assert server.password not in "".join(outputs)
    monkeypatch.setenv("PGPASSWORD", server.password)
    assert len(cbrkit.load(engine.config.to_config()).cases) == 3


@pytest.mark.parametrize(
    "store",
    [
        "postgresql://app:s3cret@/postgres?host={}",
        "postgresql://app:s3cret@/postgres?host={}/absent",
        "postgresql://app:s3cret@/postgres?host={}&colour=red",
        "postgresql://app:s3cret@/postgres?host={}&sslmode=perhaps",
        "postgresql://app:s3cret@/postgres?host={}&case_base=",
        "postgresql://app:s3cret%zz@/postgres?host={}",
        "postgresql://app:a@s3cret@/postgres?host={}",
        "postgresql://app:1/s3cret@/postgres?host={}",
        "postgresql://app:s3cret/postgres?host={}",
        "postgresql://app@/postgres?host={}&password=a&s3cret",
        "postgresql+psycopg://app:s3cret@/postgres?host={}",
        "PostgreSQL://app:s3cret@/postgres?host={}",
        "{{use: postgresql, url: 'postgresql://app:s3cret@/postgres?host={}', patience: long}}",
        "{{use: postgresql, uri: 'postgresql://app:s3cret@/postgres?host={}', patience: long}}",
        "{{use: postgresql, url: 'host={} password=s3cret'}}",
        "{{use: postgresql, url: ['postgresql://app:s3cret@/postgres?host={}']}}",
        "['postgresql://app:s3cret@/postgres?host={}']",
        "'postgresql://app:s3cret@/postgres?host={}",
    ],
)
def test_no_error_shows_a_password(server, tmp_path, store):
    config = tmp_path / "config.yaml"
    config.write_text(f"problem: {{x: number}}\nstore: {store.format(server.directory)}\n")
    with pytest.raises(cbrkit.Error) as error_info:
        cbrkit.load(config).learn({"x": 1})
    assert "s3cret" not in "".join(traceback.format_exception(error_info.value))


def test_engines_share_a_pgbouncer_connection_in_transaction_mode(url, pooled_url):
    engines = [load_engine(pooled_url), load_engine(pooled_url)]
    for index in range(10):  # psycopg would prepare a statement after five executions
        for engine in engines:
            id = engine.learn({"x": index}, {"y": "c"}).case.id
            assert id in engine.cases
    assert len(load_engine(url).cases) == 22


def test_store_survives_an_interrupt_at_any_line(url):
    def is_store_locked():
        deadline = time.monotonic() + 5  # the server notices a disconnect asynchronously
        while connection.execute("SELECT count(*) FROM pg_locks WHERE locktype = 'advisory'").fetchone() != (0,):
            if time.monotonic() > deadline:
                return True
        return False

    with psycopg.connect(url, autocommit=True) as connection:
        check_interrupt_safety(url, "learn", is_store_locked, ("cbrkit_postgres.", "cbrkit.store.repository"))


def test_killed_migration_loses_nothing(server, url):
    config = {"problem": {"size": "number"}, "solution": {"label": "category"}}

    def write_format_1():
        server.execute_sql("DROP TABLE IF EXISTS cbrkit_steps")
        with cbrkit.load(config, store=url) as engine:
            engine.correct(engine.learn({"size": 1}, {"label": "a"}).case.id, {"size": 2})
        server.execute_sql("""UPDATE cbrkit_steps SET format = 1, step = split_part(step, ', "previous_', 1) || '}'""")

    check_killed_migration(partial(cbrkit.load, config, store=url), write_format_1)
    assert server.execute_sql("SELECT DISTINCT format FROM cbrkit_steps") == [(2,)]


def test_purge_leaves_no_byte_in_the_table_file(server, url):
    def read_table_file():
        server.execute_sql("CHECKPOINT")
        ((path,),) = server.execute_sql("SELECT pg_relation_filepath('cbrkit_steps')")
        return (server.directory / "data" / path).read_bytes()

    engine = load_engine(url)
    engine.learn({"x": 1}, {"y": "confidential"}, id="new")
    assert b"confidential" in read_table_file()
    engine.purge("new")
    assert b"confidential" not in read_table_file()


def test_partitions_share_one_connection(server, url):
    store = PostgreSQL(url=f"{url}&application_name=partitions")
    journals = [store.open_partition(f"tenant {index}") for index in range(200)]
    assert not any(journal.read(0) for journal in journals)
    assert server.execute_sql("SELECT count(*) FROM pg_stat_activity WHERE application_name = 'partitions'") == [(1,)]
