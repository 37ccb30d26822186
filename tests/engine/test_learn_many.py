import json

import numpy as np
import pytest
from typer.testing import CliRunner

import cbrkit
from cbrkit.cli import app

CONFIG = {"id": "id", "problem": {"x": "number"}, "solution": {"y": "category"}, "info": ["note"], "retrieve": {"k": 3}}
SOURCE = [{"id": "a", "x": 1, "y": "low", "note": "first"}, {"id": "b", "x": 9, "y": "high"}]


def generate_rows(count):
    rng = np.random.default_rng(0)
    numbers, is_flipped = rng.integers(0, 40, count).tolist(), (rng.random(count) < 0.2).tolist()
    return [
        {"id": f"n{row}", "x": x, "y": "high" if (x > 20) != is_flipped[row] else "low"}
        for row, x in enumerate(numbers)
    ]


def list_cases(engine):
    return list(engine.cases.values())


@pytest.fixture(params=["memory", "sqlite"])
def load_engine(request, tmp_path):
    store = tmp_path / "store.sqlite" if request.param == "sqlite" else "memory"
    return lambda **keys: cbrkit.load(CONFIG | keys, cases=SOURCE, store=store)


POLICIES = [
    "always",
    "never",
    "on_error",
    "if_novel",
    "ib3",
    {"use": "no_duplicates", "replace": True},
    {"use": "window", "size": 70},
    {"use": "size_cap", "size": 12},
]


@pytest.mark.parametrize("policy", POLICIES, ids=str)
def test_result_equals_learning_row_by_row(load_engine, policy):
    rows = generate_rows(160)
    expected = cbrkit.load(CONFIG | {"retain": policy}, cases=SOURCE)
    retained_count = sum(expected.learn(row).retained for row in rows)
    engine = load_engine(retain=policy)
    results = [engine.learn_many(rows[:80]), engine.learn_many(rows[80:])]
    assert sum(result.retained_count for result in results) == retained_count
    assert list_cases(engine) == list_cases(expected)


@pytest.mark.parametrize("policy", ["always", {"use": "window", "size": 70}], ids=str)
def test_one_undo_reverts_the_batch(load_engine, policy):
    engine = load_engine(retain=policy)
    before = list_cases(engine)
    engine.learn_many(generate_rows(100))
    assert len(engine.history()) == 1
    engine.undo()
    assert list_cases(engine) == before


def test_batch_is_durable(tmp_path):
    engine = cbrkit.load(CONFIG, store=tmp_path / "store.sqlite")
    engine.learn_many(generate_rows(100))
    assert list_cases(cbrkit.load(CONFIG, store=tmp_path / "store.sqlite")) == list_cases(engine)


INVALID_ROWS = [
    {"x": 2, "y": "low"},
    {"x": "many", "y": "low"},
    {"x": 3},
    {"y": "low"},
    {"id": "a", "x": 5, "y": "low"},
]


def test_invalid_row_fails_the_call(load_engine):
    engine = load_engine()
    with pytest.raises(cbrkit.DataError, match="row 2, column 'x'"):
        engine.learn_many(INVALID_ROWS)
    assert list(engine.cases) == ["a", "b"]


def test_invalid_rows_can_be_skipped(load_engine):
    result = load_engine().learn_many(INVALID_ROWS, skip_invalid=True)
    assert result.retained_count == 1
    assert list(result.errors) == [1, 2, 3, 4]


@pytest.mark.parametrize("policy", ["always", "no_duplicates"])
@pytest.mark.parametrize(
    ("action", "expected"), [("update", {"a": 2, "b": 9, "c": 4}), ("skip", {"a": 1, "b": 9, "c": 3})]
)
@pytest.mark.parametrize("has_repeated_id", [False, True])
def test_conflict_action(load_engine, policy, action, expected, has_repeated_id):
    engine = load_engine(retain=policy)
    rows = [{"id": id, "x": x, "y": "low"} for id, x in [("a", 2), ("c", 3), ("c", 4)]]
    for batch in [rows] if has_repeated_id else [rows[:2], rows[2:]]:
        engine.learn_many(batch, on_conflict=action)
    assert {id: case.problem["x"] for id, case in engine.cases.items()} == expected
    assert engine.cases["a"].info == {"note": "first"}


def test_conflict_fails_the_call(load_engine):
    engine = load_engine()
    with pytest.raises(cbrkit.DataError, match="row 2: case 'a' exists with x 1"):
        engine.learn_many([{"id": "c", "x": 3, "y": "low"}, {"id": "a", "x": 2, "y": "low"}])
    assert list(engine.cases) == ["a", "b"]


def test_retry_writes_nothing(load_engine):
    engine = load_engine()
    engine.learn_many(generate_rows(100))
    assert engine.learn_many(generate_rows(100)).revision is None


def test_failing_policy_changes_nothing(load_engine):
    def fail_at_fifth_case(case, answer, cases):
        return 1 / (len(cases) - 5) != 0 and answer.solution is not None

    engine = load_engine(retain=fail_at_fifth_case)
    with pytest.raises(cbrkit.PluginError):
        engine.learn_many(generate_rows(10))
    assert [match.case.id for match in engine.retrieve({"x": 30})] == ["b", "a"]


def test_true_solution_clears_its_rejection(load_engine):
    engine = load_engine()
    engine.reject(engine.solve({"x": 2}))
    engine.learn_many([{"x": 2, "y": "low"}])
    assert engine.solve({"x": 2}).solution == {"y": "low"}


def test_value_that_a_measure_rejects_is_invalid():
    config = {"problem": {"x": {"type": "vector"}}, "solution": {"y": "category"}}
    engine = cbrkit.load(config, cases=[{"x": [1, 2], "y": "a"}])
    assert list(engine.learn_many([{"x": [1, 2, 3], "y": "a"}], skip_invalid=True).errors) == [0]


def test_command_learns_files(tmp_path):
    (tmp_path / "config.yaml").write_text(json.dumps(CONFIG))
    for number in (1, 2):
        (tmp_path / f"new{number}.csv").write_text(f"id,x,y\nn{number},{number},low\n")
    arguments = ["learn", f"{tmp_path}/config.yaml", "--cases", f"{tmp_path}/new*.csv", "--format", "json"]
    assert json.loads(CliRunner().invoke(app, arguments).stdout)["ids"] == ["n1", "n2"]
    assert list(cbrkit.load(tmp_path / "config.yaml").cases) == ["n1", "n2"]
