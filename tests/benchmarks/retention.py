"""Maintenance beside imbalanced-learn, learning from a stream beside river, and opening a large store."""

import itertools
import os
import sqlite3
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import cbrkit
from cbrkit.learning.maintenance import METHODS
from cbrkit.store import Change, Step, StepRowCodec
from tests.benchmarks import data
from tests.benchmarks.timing import format_duration, print_table, time_best, time_once

MAJORITY = {"retrieve": {"k": 3}, "reuse": {"use": "vote", "weights": "uniform"}}
WINDOW, TURNS, PEER_TURN = 10_000, 10, 100
PEER_MAX_CASES = 4000  # cases given to imbalanced-learn's CNN, unless FULL is set; on all of magic it takes minutes


def compute_accuracy(engine, held_out):
    return float(np.mean(engine.solve_many(held_out).solutions["target"] == held_out["target"].to_numpy()))


def iter_reduction_rows():
    for name in ("satimage", "optdigits"):
        frame = data.load_table(name)
        held_out, cases = frame.iloc[: len(frame) // 4], frame.iloc[len(frame) // 4 :]
        engine = cbrkit.load(data.build_config(frame) | {"retrieve": {"k": 3}}, cases=cases)
        before = compute_accuracy(engine, held_out)
        for method in METHODS:
            plan = engine.maintain(method)
            plan.apply()
            yield (
                name,
                method,
                f"{len(engine.cases) / len(cases):.1%}",
                f"{before:.1%}",
                f"{compute_accuracy(engine, held_out):.1%}",
            )
            engine.undo()


def scale_features(frame):
    values = frame.drop(columns="target").to_numpy(float)
    return (values - values.min(axis=0)) / np.ptp(values, axis=0), pd.factorize(frame["target"])[0]


def compare_with_imbalanced_learn():
    from imblearn.under_sampling import CondensedNearestNeighbour, EditedNearestNeighbours

    def run_cbrkit(frame, method, k):
        """Loading and indexing count, as they do for the peer."""
        return cbrkit.load(data.build_config(frame) | MAJORITY, cases=frame).maintain(method, k).forget

    frame = data.load_table("magic")
    x, y = scale_features(frame)
    peer = EditedNearestNeighbours(sampling_strategy="all", kind_sel="mode", n_jobs=-1)
    peer_seconds, own_seconds = (
        time_best(lambda: peer.fit_resample(x, y)),
        time_best(lambda: run_cbrkit(frame, "enn", 3)),
    )
    removed = {str(row + 1) for row in np.setdiff1d(np.arange(len(x)), peer.sample_indices_)}
    note = f"of {len(removed):,} removed, {len(removed ^ set(run_cbrkit(frame, 'enn', 3)))} differ"
    yield (
        "enn",
        f"{len(frame):,}",
        format_duration(own_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / own_seconds:.1f}x",
        note,
    )

    frame = frame if os.environ.get("FULL") else frame.iloc[:PEER_MAX_CASES]
    x, y = scale_features(frame)
    peer = CondensedNearestNeighbour(random_state=0)
    peer_seconds, own_seconds = (
        time_once(lambda: peer.fit_resample(x, y)),
        time_best(lambda: run_cbrkit(frame, "cnn", 1)),
    )
    note = "the peer makes one pass over one class; ours repeats over all"
    yield (
        "cnn",
        f"{len(frame):,}",
        format_duration(own_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / own_seconds:.1f}x",
        note,
    )


def time_drop3():
    flights = data.load_table("flights").iloc[:100_000]
    plane = data.generate_table("uniform", 100_000, 2)
    tables = {
        "flights, late or not": flights.assign(target=np.where(flights["target"] > 15, "late", "on time")),
        "a plane cut by a circle": plane.assign(target=(plane["a0"] ** 2 + plane["a1"] ** 2 < 0.6).astype(str)),
    }
    for name, frame in tables.items():
        engine = cbrkit.load(data.build_config(frame) | {"retrieve": {"k": 3}}, cases=frame)
        start = time.perf_counter()
        plan = engine.maintain("drop3")
        yield name, format_duration(time.perf_counter() - start), f"{plan.size_after / plan.size_before:.1%}"


def generate_stream(count, columns, drift_index=None):
    """Points in a cube, labelled by a plane that turns through a right angle at `drift_at`."""
    points = np.random.default_rng(0).random((count, columns))
    for index, point in enumerate(points.tolist()):
        side = point[0] + point[1] > 1 if drift_index is None or index < drift_index else point[0] > point[1]
        yield {f"a{column}": value for column, value in enumerate(point)}, "yes" if side else "no"


def load_learner(columns, policy, cases=None):
    problem = {f"a{column}": {"type": "number", "range": [0, 1]} for column in range(columns)}
    return cbrkit.load({"problem": problem, "solution": {"target": "category"}, "retain": policy}, cases=cases)


def iter_drift_rows():
    policies = {
        "always": "always",
        "on_error": "on_error",
        "window of 500": {"use": "window", "size": 500},
        "ib3": "ib3",
    }
    for name, policy in policies.items():
        engine, is_correct = load_learner(2, policy), []
        for problem, label in generate_stream(5000, 2, drift_index=3000):
            answer = engine.solve(problem)
            is_correct.append(answer.solution == {"target": label})
            engine.learn(answer, {"target": label})
        yield (
            name,
            *(f"{np.mean(is_correct[index : index + 500]):.0%}" for index in range(2500, 5000, 500)),
            len(engine.cases),
        )


def iter_streams():
    """Drawn points of several widths, and the rows of magic, shuffled and scaled to [0, 1]."""
    for columns in (3, 5, 10, 30):
        yield f"a cube of {columns}", list(generate_stream(3 * WINDOW, columns))
    x, y = scale_features(data.load_table("magic").sample(frac=1, random_state=0))
    problems = ({f"a{column}": value for column, value in enumerate(row)} for row in x.tolist())
    yield "magic, 10", list(zip(problems, map(str, y), strict=True))


def compare_with_river(name, points):
    from river import neighbors

    initial_points, stream_points, columns = points[:WINDOW], points[WINDOW:], len(points[0][0])
    peer = neighbors.KNNClassifier(5, engine=neighbors.LazySearch(window_size=WINDOW))
    for problem, label in initial_points:
        peer.learn_one(problem, label)
    engine = load_learner(
        columns, {"use": "window", "size": WINDOW}, pd.DataFrame([p | {"target": t} for p, t in initial_points])
    )

    def run_river(problem, label):
        predictions = peer.predict_one(problem)
        peer.learn_one(problem, label)
        return predictions

    def run_cbrkit(problem, label):
        answer = engine.solve(problem)
        engine.learn(answer, {"target": label})
        return answer.solution["target"]

    def time_steps(step, points):
        start = time.perf_counter()
        return [step(*point) for point in points], time.perf_counter() - start

    # They take turns, since the machine's speed drifts. river gets the first part of the stream; cbrkit all of it.
    run_cbrkit(*stream_points[0]), run_river(*stream_points[0])
    size, own_times, peer_times = (len(stream_points) - 1) // TURNS, [], []
    for turn in range(TURNS):
        own_times.append(time_steps(run_cbrkit, stream_points[1 + turn * size :][:size]))
        peer_times.append(time_steps(run_river, stream_points[1 + turn * PEER_TURN :][:PEER_TURN]))
    predictions, expected = ([label for labels, _ in runs for label in labels] for runs in (own_times, peer_times))
    own_seconds, peer_seconds = (
        sum(t for _, t in own_times) / len(predictions),
        sum(t for _, t in peer_times) / len(expected),
    )
    agreement = np.mean([label == peer_label for label, peer_label in zip(predictions, expected, strict=False)])
    return (
        name,
        format_duration(own_seconds),
        format_duration(peer_seconds),
        f"{peer_seconds / own_seconds:.1f}x",
        f"{agreement:.0%}",
    )


def iter_store_rows(count=100_000):
    frame = data.load_table("flights").iloc[: 2 * count]
    with tempfile.TemporaryDirectory() as directory:
        frame.to_parquet(cases := Path(directory, "cases.parquet"))

        def load(store):
            return cbrkit.load(data.build_config(frame), cases=cases, store=Path(directory, store))

        yield "open, with no store", format_duration(time_best(lambda: load("none")))
        engine, records = load("learned"), frame.iloc[:count].to_dict("records")
        problems = itertools.cycle({name: value for name, value in r.items() if name != "target"} for r in records)
        yield "one durable learn", format_duration(time_best(lambda: engine.learn(next(problems), {"target": 1})))
        steps = (
            Step(index, str(index), 0, "", "learn", "", [Change(f"c{index}", index, "learned", record)])
            for index, record in enumerate(records, engine.context.repository.revision + 1)
        )
        with sqlite3.connect(
            Path(directory, "learned")
        ) as connection:  # as many learns would leave it, without the syncs
            rows = map(StepRowCodec("the store", None).encode_step, steps)
            connection.executemany(
                "INSERT INTO steps VALUES ('', ?, ?, ?)", ((r.revision, r.token, r.text) for r in rows)
            )
        connection.close()
        yield f"open, with {count:,} cases learned one by one", format_duration(time_once(lambda: load("learned")))
        engine = load("forgotten")
        yield (
            f"forget {count:,} rows in one step",
            format_duration(time_once(lambda: engine.forget(list(range(1, count + 1))))),
        )
        yield "open after that", format_duration(time_once(lambda: load("forgotten")))
        yield "undo it", format_duration(time_once(engine.undo))


def main():
    print_table(
        "Maintenance, k = 3, on held-out rows", ["Cases", "Method", "Kept", "Before", "After"], iter_reduction_rows()
    )
    header = ["Method", "Cases of magic", "cbrkit", "imbalanced-learn", "Ratio", "Note"]
    print_table("Maintenance beside imbalanced-learn", header, compare_with_imbalanced_learn())
    print_table("drop3 on 100,000 cases", ["Cases", "Time", "Kept"], time_drop3())
    header = ["Policy", "Last 500 before", "1 to 500 after", "to 1,000", "to 1,500", "to 2,000", "Cases at the end"]
    print_table("Accuracy on a stream whose concept changes", header, iter_drift_rows())
    header = ["Attributes", "cbrkit", "river, exact", "Ratio", "Same answers"]
    print_table(
        "Solve, then learn, in memory, under a window of 10,000",
        header,
        itertools.starmap(compare_with_river, iter_streams()),
    )
    print_table("A SQLite store over 200,000 flights", ["Work", "Time"], iter_store_rows())
