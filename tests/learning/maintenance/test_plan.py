import pytest

import cbrkit
from tests.learning.samples import load_noisy_line_engine


@pytest.fixture
def engine():
    engine = load_noisy_line_engine()
    engine.learn({"x0": 8.5}, {"y": "rare"}, id="odd")
    return engine


def test_plan_describes_removals_without_applying_them(engine):
    plan = engine.maintain("enn")
    assert plan.forget == ["3", "5", "odd"]
    assert plan.size_before == 11
    assert plan.size_after == 8
    assert plan.reasons["odd"] == "its neighbours vote 'b', not 'rare'"
    assert plan.warnings == ["this removes the last case of the class 'rare'"]
    assert plan.score_before == engine.evaluate().score
    assert plan.score_after == 8 / 11
    assert len(engine.cases) == 11


def test_apply_is_one_idempotent_commit(engine):
    plan = engine.maintain("enn")
    plan.forget.remove("odd")
    assert plan.apply() == 2
    assert plan.apply() == 2
    assert len(engine.cases) == 9
    assert engine.history()[-1].action == "maintain"
    engine.undo()
    assert len(engine.cases) == 11


def test_apply_raises_after_a_case_was_forgotten():
    engine = load_noisy_line_engine()
    first_plan = engine.maintain("enn")
    second_plan = engine.maintain("cnn")
    engine.learn({"x0": 5}, {"y": "a"})
    first_plan.apply()
    with pytest.raises(cbrkit.DataError, match="make a new one"):
        second_plan.apply()


def test_unknown_method_raises(engine):
    with pytest.raises(cbrkit.QueryError, match="did you mean 'drop3'"):
        engine.maintain("drop")


@pytest.mark.parametrize(
    ("solution_type", "message"), [("number", "categorical solution"), ("category", "no case has a solution")]
)
def test_engine_without_labelled_cases_raises(solution_type, message):
    with pytest.raises(cbrkit.DataError, match=message):
        cbrkit.load({"problem": {"x": "number"}, "solution": {"y": solution_type}}).maintain("enn")
