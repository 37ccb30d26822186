"""A seeded mix of all kinds of write, run by several threads in each of several processes."""

import multiprocessing
import os
import random
import warnings
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from functools import partial

from cbrkit.engine import Engine
from cbrkit.testing.assertions import assert_true
from cbrkit.testing.store_rewrites import EngineLoader

PROCESS_COUNT = 2
THREAD_COUNT = 2
OPERATION_COUNT = 25
OPERATIONS = ("learn", "learn", "learn_many", "correct", "forget", "purge", "snapshot", "compact")


def check_mixed_writes(load_engine: EngineLoader, engine: Engine) -> None:
    """keep every change while threads and processes learn, correct, forget, purge and compact at once"""
    expected = _read_labels(engine, "")
    context = multiprocessing.get_context("fork" if hasattr(os, "fork") else "spawn")
    with (
        warnings.catch_warnings(action="ignore", category=DeprecationWarning),  # a fork beside idle threads
        ProcessPoolExecutor(PROCESS_COUNT, context) as executor,
    ):
        for labels in executor.map(partial(_run_threads, load_engine), range(PROCESS_COUNT)):
            expected |= labels
    assert_true(_read_labels(engine, "") == expected, "a running engine has other cases")
    assert_true(list(load_engine().cases.items()) == list(engine.cases.items()), "a new engine has other cases")


def _run_threads(load_engine: EngineLoader, process_index: int) -> dict[str, str]:
    prefixes = [f"mixed {process_index} {thread_index} " for thread_index in range(THREAD_COUNT)]
    with load_engine() as engine, ThreadPoolExecutor(THREAD_COUNT) as executor:
        results = executor.map(partial(_run_operations, engine), prefixes)
        return {id: label for labels in results for id, label in labels.items()}


def _run_operations(engine: Engine, prefix: str) -> dict[str, str]:
    """Change only the cases whose ids start with `prefix`, and return their expected labels."""
    rng, labels = random.Random(prefix), dict[str, str]()
    for index in range(OPERATION_COUNT):
        operation, new_id = rng.choice(OPERATIONS) if labels else "learn", f"{prefix}{index}"
        id, label = rng.choice([*labels] or [new_id]), f"label of {new_id}"
        match operation:
            case "learn":
                engine.learn({"size": index}, {"label": label}, id=new_id)
                labels[new_id] = label
            case "learn_many":
                result = engine.learn_many([{"size": index, "colour": "red", "label": label}])
                engine.forget(result.ids)
            case "correct":
                engine.correct(id, {"label": label}, expected_revision=engine.revision)
                labels[id] = label
            case "forget" | "purge":
                getattr(engine, operation)(id)
                del labels[id]
            case "snapshot":
                engine.context.repository.write_snapshot()
            case _:
                engine.compact(keep_revisions=rng.randrange(4))
        assert_true(_read_labels(engine, prefix) == labels, f"the cases differ after {operation}")
    return labels


def _read_labels(engine: Engine, prefix: str) -> dict[str, str]:
    return {id: case.solution["label"] for id, case in engine.cases.items() if id.startswith(prefix)}
