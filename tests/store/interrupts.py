"""Raises KeyboardInterrupt at each line of a write in turn. The tests of every store use it."""

import inspect
import linecache
import pickle
import sys
import threading
from itertools import count

import cbrkit
from cbrkit.retain import track_record

CONFIG = {
    "cases": [{"x": 0, "y": "a"}, {"x": 5, "y": "a"}, {"x": 9, "y": "b"}],
    "problem": {"x": "number"},
    "solution": {"y": "category"},
    "retain": {"use": "window", "size": 5},
}

WRITE_OPERATIONS = {
    "learn": lambda engine, index: engine.learn({"x": index}, {"y": f"label {index}"}),
    "correct": lambda engine, index: engine.correct(next(iter(engine.cases)), {"x": index}),
    "confirm": lambda engine, index: engine.confirm(engine.solve({"x": index}), {"y": "b"}),
    "undo": lambda engine, index: engine.undo(),
}

# The line events of these statements are outside the enclosing handler. Only the repository guards against that.
SKIPPED_STATEMENTS = ("with ", "try:")
GUARDED_FUNCTIONS = ("CaseRepository.sync", "CaseRepository._run_write")


def is_finalizer(frame):
    """Python ignores an exception in `__del__`, and in a generator that it closes."""
    return frame.f_code.co_name == "__del__" or frame.f_code.co_flags & inspect.CO_GENERATOR


def interrupt_at_new_line(function, visited_lines, module_prefixes):
    """Call `function`, interrupt it at the first line not in `visited_lines`, and return that line or None."""
    interrupted_lines = []

    def trace_line(frame, event, argument):
        if not frame.f_globals.get("__name__", "").startswith(module_prefixes) or is_finalizer(frame):
            return None
        line = (frame.f_code.co_filename, frame.f_lineno)
        location = (*line, frame.f_lasti)  # distinguishes the entry of a `with` statement from its exit
        if event == "line" and location not in visited_lines:
            visited_lines.add(location)
            is_guarded = frame.f_code.co_qualname in GUARDED_FUNCTIONS and "lock:" in linecache.getline(*line)
            if is_guarded or not linecache.getline(*line).lstrip().startswith(SKIPPED_STATEMENTS):
                interrupted_lines.append(line)
                raise KeyboardInterrupt
        return trace_line

    previous_trace = sys.gettrace()
    sys.settrace(trace_line)
    try:
        function()
    except KeyboardInterrupt:
        if not interrupted_lines:
            raise
    finally:
        sys.settrace(previous_trace)
    return interrupted_lines[0] if interrupted_lines else None


def is_repository_locked(engine):
    repository = engine.context.repository
    return is_locked(repository.lock) or is_locked(repository.write_lock)


def is_locked(lock):
    acquired_event = threading.Event()

    def acquire_lock():
        if lock.acquire(blocking=False):
            lock.release()
            acquired_event.set()

    thread = threading.Thread(target=acquire_lock)
    thread.start()
    thread.join()
    return not acquired_event.is_set()


def read_state(engine):
    cases = engine.cases
    return {
        "cases": list(cases.items()),
        "matches": [(match.case.id, match.similarity) for match in engine.retrieve({"x": 3})],
        "history": [event.to_json() for event in engine.history(limit=3)],
        "track_records": [track_record(cases, id) for id in cases],
    }


def check_interrupt_safety(store, operation, is_store_locked, module_prefixes):
    """Assert that after every interrupt no lock is held, and that the engine can write and equals a fresh one."""
    engine = cbrkit.load(CONFIG, store=store)
    visited_lines = set()
    WRITE_OPERATIONS["learn"](engine, -1)
    read_state(engine)  # loads the kernels
    for index in count():
        line = interrupt_at_new_line(
            lambda index=index: WRITE_OPERATIONS[operation](engine, index), visited_lines, module_prefixes
        )
        if line is None:
            break
        assert not is_repository_locked(engine), line
        assert not is_store_locked(), line
        if index % 2:  # recovery by a read; otherwise by the write below
            assert read_state(engine) == read_state(pickle.loads(pickle.dumps(engine))), line
        assert engine.learn({"x": index}, {"y": "c"}).retained, line
        assert read_state(engine) == read_state(pickle.loads(pickle.dumps(engine))), line
    assert index > 20
