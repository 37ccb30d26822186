import random

import pytest

import cbrkit
from cbrkit.retain import case_note


def load_engine(policy, cases=((0, "a"), (1, "a"), (9, "b"), (10, "b")), solution="category", k=1, store=None):
    config = {"problem": {"x": "number"}, "solution": {"y": solution}, "retrieve": {"k": k}, "retain": policy}
    return cbrkit.load(config, cases=[{"x": x, "y": y} for x, y in cases], store=store)


def learn_cases(engine, *cases):
    return [engine.learn({"x": x}, {"y": y}).retained for x, y in cases]


def get_x_values(engine):
    return [case.problem["x"] for case in engine.cases.values()]


def test_on_error_retains_mispredicted_cases():
    assert learn_cases(load_engine("on_error"), (2, "A"), (3, "b"), (4, "b"), (4, "new")) == [False, True, False, True]
    assert learn_cases(load_engine("on_error", ()), (1, "a"), (1, "a")) == [True, False]


@pytest.mark.parametrize("option", [{"tolerance": "5"}, {"relative_tolerance": 0.05}])
def test_on_error_applies_numeric_tolerances(option):
    engine = load_engine({"use": "on_error", **option}, [(0, 100), (9, 0)], "number")
    assert learn_cases(engine, (1, 105), (1, 106)) == [False, True]


def test_policy_ignores_a_stale_or_filtered_answer():
    engine = load_engine("on_error")
    stale_answer = engine.solve({"x": 4})
    filtered_answer = engine.solve({"x": 2}, where={"y": "b"})
    assert not engine.learn(filtered_answer, {"y": "a"}).retained
    assert learn_cases(engine, (4.1, "b")) == [True]
    assert not engine.learn(stale_answer, {"y": "b"}).retained


def test_if_novel_compares_the_nearest_case():
    assert learn_cases(load_engine({"use": "if_novel", "below": 0.8}), (2, "z"), (3, "a"), (3.5, "a")) == [
        False,
        False,
        True,
    ]


def test_no_duplicates_compares_values():
    assert learn_cases(load_engine("no_duplicates"), (1, "A"), (1, "b"), (1, "b"), (2, "a")) == [
        False,
        True,
        False,
        True,
    ]
    engine = load_engine({"use": "no_duplicates", "replace": True})
    assert engine.learn({"x": 1}, {"y": "b"}).forgotten == ("2",)
    engine.forget("1")
    assert learn_cases(engine, (0, "a")) == [True]


@pytest.mark.slow
def test_window_retains_the_latest_cases_under_random_changes():
    rng = random.Random(0)
    engine = load_engine({"use": "window", "size": 3})
    ids = ["1", "2", "3", "4"]
    for index in range(1500):
        if (random_value := rng.random()) < 0.05:
            if len(ids) > 1:
                engine.forget(ids.pop(rng.randrange(len(ids))))
        elif random_value < 0.1:
            engine.correct(rng.choice(ids), {"x": index})
        elif random_value < 0.15:
            learn_cases(engine, (index, "a"))
            engine.undo()
        else:
            ids = [*ids, engine.learn({"x": index}, {"y": "a"}).case.id][-3:]
        assert list(engine.cases) == ids


def test_size_cap_evicts_noise_then_redundancy_but_no_singleton_class():
    cases = [(0, "a"), (1, "a"), (1.5, "b"), (2, "a"), (3, "a"), (20, "b"), (20.01, "b"), (22, "b"), (24, "b")]
    engine = load_engine({"use": "size_cap", "size": 10}, [*cases, (20.5, "rare")])
    assert engine.learn({"x": 4}, {"y": "a"}).forgotten == ("3",)
    assert engine.learn({"x": 5}, {"y": "a"}).forgotten in (("1",), ("2",), ("4",), ("5",), ("6",), ("7",))
    assert len(engine.cases) == 10
    assert 20.5 in get_x_values(engine)


def test_small_size_cap_preserves_accuracy():
    rng = random.Random(1)
    cases = [(x := rng.random(), "ab"[int(x * 6) % 2]) for _ in range(600)]
    engine = load_engine({"use": "size_cap", "size": 40}, cases)
    learn_cases(engine, (0.5, "b"))
    predictions = engine.solve_many([{"x": x} for x, _ in cases]).solutions["y"]
    assert len(engine.cases) == 40
    assert sum(label == y for label, (_, y) in zip(predictions, cases, strict=True)) >= 0.95 * len(cases)


def test_ib3_forgets_an_inaccurate_case_across_restarts(tmp_path):
    cases = [(0, "a"), (5, "b"), (20, "b")]
    for index in range(6):
        engine = load_engine("ib3", cases, store=tmp_path / "store")
        learn_cases(engine, (21, "b"), (5 + 0.1**index, "a"))
    assert "2" not in engine.cases
    assert "3" in engine.cases
    assert 21 not in get_x_values(engine)
    assert case_note(engine.cases, "ib3", "3") == {"right": 6, "wrong": 0}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "min_accuracy", "max_accuracy"), [("always", 0, 0.7), ("ib3", 0.85, 1), ("window", 0.85, 1)]
)
def test_accuracy_recovers_when_the_concept_drifts(policy, min_accuracy, max_accuracy):
    rng = random.Random(0)
    is_correct = []
    engine = load_engine({"use": "window", "size": 100} if policy == "window" else policy, (), k=3)
    for index in range(900):
        x = rng.random()
        answer = engine.solve({"x": x})
        truth = {"y": "ab"[(x < 0.5) != (index < 600)]}
        is_correct.append(answer.solution == truth)
        engine.learn(answer, truth)
    assert min_accuracy <= sum(is_correct[-100:]) / 100 <= max_accuracy


@pytest.mark.parametrize("order", [1, -1])
def test_policy_list_is_an_order_independent_conjunction(order):
    engine = load_engine(["on_error", {"use": "window", "size": 4}][::order])
    assert learn_cases(engine, (2, "a")) == [False]
    assert get_x_values(engine) == [0, 1, 9, 10]
    assert learn_cases(engine, (2, "b")) == [True]
    assert get_x_values(engine) == [1, 9, 10, 2]
    assert engine.config.to_config()["retain"] == ["on_error", {"use": "window", "size": 4}][::order]


def test_a_limit_counts_what_the_others_forget_and_an_overruled_policy_forgets_nothing():
    replacing_policy = {"use": "no_duplicates", "replace": True}
    assert load_engine([{"use": "window", "size": 4}, replacing_policy]).learn({"x": 9}, {"y": "c"}).forgotten == ("3",)
    assert load_engine([replacing_policy, "never"]).learn({"x": 9}, {"y": "c"}).forgotten == ()


def test_any_is_a_disjunction():
    engine = load_engine({"use": "any", "of": ["on_error", {"use": "if_novel", "below": 0.8}]})
    assert learn_cases(engine, (2, "a"), (2, "b"), (6.5, "b")) == [False, True, True]


def test_function_policy_may_store_a_modified_case():
    def retain_rounded_case(case, answer, cases):
        return cbrkit.Decision([cbrkit.Case(case.id, {"x": round(case.problem["x"])}, case.solution)])

    engine = load_engine([lambda case, answer, cases: answer.nearest()[0].similarity < 0.9, retain_rounded_case])
    assert learn_cases(engine, (1.2, "a"), (4.2, "a")) == [False, True]
    assert get_x_values(engine)[4:] == [4]


@pytest.mark.parametrize(
    ("policy", "message"),
    [(["on_eror"], "did you mean 'on_error'"), ([], "at least 1"), ("window", "size"), (["ib3"], "categorical")],
)
def test_a_wrong_policy_is_a_config_error(policy, message):
    with pytest.raises(cbrkit.ConfigError, match=message):
        load_engine(policy, (), "number")
