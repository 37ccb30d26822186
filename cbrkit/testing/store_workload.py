"""A seeded workload of every kind of write, on partitions, from threads and a process, checked against a model."""

import multiprocessing
import os
import random
import warnings
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, NamedTuple

from cbrkit.engine import Engine, load
from cbrkit.io import write_table
from cbrkit.store import Store
from cbrkit.testing.assertions import assert_close, assert_true

TENANTS = ("north", "North", "south")
COLOURS = ("red", "green", "blue")
WORKER_COUNT = 3  # the last one is a process, and the others are threads that share an engine
ROUND_COUNT = 4
WRITES_PER_WORKER = 12
SOURCE_ROWS_PER_WORKER = 3
TIMEOUT_SECONDS = 120

type CaseKey = tuple[str, str]
"""(tenant, id)"""
type Record = dict[str, Any]


class _Write(NamedTuple):
    tenant: str
    method: str
    arguments: tuple[object, ...]


class _Model:
    """The expected cases, as plain dicts. Each worker writes only its own ids, so the interleaving does not matter."""

    def __init__(self, seed: int) -> None:
        self.rng = random.Random(seed)
        self.id_count = 0
        self.source: dict[CaseKey, Record] = {}
        for tenant in TENANTS:
            for worker in [*range(WORKER_COUNT)] * SOURCE_ROWS_PER_WORKER:
                record = self.generate_record(tenant, worker)
                self.source[tenant, record["id"]] = record
        self.cases = {key: dict(record) for key, record in self.source.items()}

    def generate_record(self, tenant: str, worker: int) -> Record:
        self.id_count += 1
        values = {"size": float(self.rng.randrange(50)), "colour": self.rng.choice(COLOURS)}
        return {"id": f"{worker}-{self.id_count}", "tenant": tenant, **values, "label": self.rng.choice("abc")}

    def generate_write(self, worker: int) -> _Write:
        """Choose a write, and apply it to `cases`."""
        tenant = self.rng.choice(TENANTS)
        ids = [id for case_tenant, id in self.cases if case_tenant == tenant and id.startswith(f"{worker}-")]
        methods = ["learn", "learn_many", "compact", *(["correct", "correct", "forget", "purge"] if ids else [])]
        match method := self.rng.choice(methods):
            case "learn" | "learn_many":
                records = [self.generate_record(tenant, worker) for _ in range(1 if method == "learn" else 4)]
                self.cases |= {(tenant, record["id"]): dict(record) for record in records}
                return _Write(tenant, method, (records[0] if method == "learn" else records,))
            case "correct":
                id, values = self.rng.choice(ids), {"label": self.rng.choice("xyz")}
                self.cases[tenant, id] |= values
                return _Write(tenant, method, (id, values))
            case "compact":
                return _Write(tenant, method, (self.rng.randrange(4),))
            case _:
                id = self.rng.choice(ids)
                del self.cases[tenant, id]
                return _Write(tenant, method, (id,))

    def edit_source(self) -> tuple[list[Record], list[str]]:
        """Change, add and delete one row of the source. Return the upserts and the deleted ids."""
        changed_key, deleted_key = self.rng.sample([key for key in self.source if key in self.cases], 2)
        self.source[changed_key]["size"] = self.cases[changed_key]["size"] = float(self.rng.randrange(50, 99))
        del self.source[deleted_key], self.cases[deleted_key]
        added = self.generate_record(self.rng.choice(TENANTS), 0)
        self.source[added["tenant"], added["id"]] = added
        self.cases[added["tenant"], added["id"]] = dict(added)
        return [self.source[changed_key], added], [deleted_key[1]]


def check_mixed_workload(store: Store, directory: Path, seed: int = 0) -> None:
    """keep every partition equal to a freshly loaded engine, under concurrent writes of every kind"""
    model, source_path = _Model(seed), directory / "workload.csv"
    config = {
        "cases": source_path,
        "id": "id",
        "partition_by": "tenant",
        "problem": {"size": "number", "colour": "category"},
        "solution": {"label": "category"},
        "store": store,
    }
    write_table(list(model.source.values()), source_path)
    engine = load(config)
    for round_index in range(ROUND_COUNT):
        writes = [[model.generate_write(worker) for _ in range(WRITES_PER_WORKER)] for worker in range(WORKER_COUNT)]
        _run_concurrently(engine, config, writes)
        upserts, deleted_ids = model.edit_source()
        write_table(list(model.source.values()), source_path)
        if round_index % 2:
            engine.reload()
        else:
            engine.update_source(upserts, deleted_ids)
        fresh_engine = load(config)
        for tenant in TENANTS:
            _assert_partition_is_correct(
                engine.get_partition(tenant), fresh_engine.get_partition(tenant), model, tenant
            )


def _run_concurrently(engine: Engine, config: Record, writes: Sequence[Sequence[_Write]]) -> None:
    context: Any = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    process = context.Process(target=_load_and_write, args=(config, writes[-1]), daemon=True)
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # a fork beside idle threads
        process.start()
    try:
        with ThreadPoolExecutor(WORKER_COUNT) as pool:
            for future in [pool.submit(_apply_writes, engine, worker_writes) for worker_writes in writes[:-1]]:
                future.result()
        process.join(TIMEOUT_SECONDS)
    finally:
        process.kill()
    assert_close(process.exitcode, 0, "the exit code of the writing process")


def _load_and_write(config: Record, writes: Sequence[_Write]) -> None:
    _apply_writes(load(config), writes)


def _apply_writes(engine: Engine, writes: Sequence[_Write]) -> None:
    for tenant, method, arguments in writes:
        partition = engine.get_partition(tenant)
        getattr(partition, method)(*arguments)
        partition.solve({"size": 25, "colour": "red"})


def _assert_partition_is_correct(partition: Engine, fresh_partition: Engine, model: _Model, tenant: str) -> None:
    actual = {id: {"id": id, **case.info, **case.problem, **case.solution} for id, case in partition.cases.items()}
    expected = {id: record for (case_tenant, id), record in model.cases.items() if case_tenant == tenant}
    differing_ids = [id for id in actual | expected if actual.get(id) != expected.get(id)]
    assert_true(not differing_ids, f"in the partition {tenant!r}, these cases are wrong: {differing_ids}")
    assert_close(list(partition.cases), list(fresh_partition.cases), "the order of the cases")
    for size in (0, 17.5, 60):
        answers = [one.solve({"size": size, "colour": "blue"}).to_json() for one in (partition, fresh_partition)]
        for key in ("solution", "votes", "matches"):
            assert_close(answers[0][key], answers[1][key], f"the answer's {key!r}")
