import numpy as np
import pytest

import cbrkit
from cbrkit.cycle import batch

CASES = {"x": [0, 1, 2, 3, 10, 20], "os": ["mac"] * 6, "fix": ["reboot"] * 4 + ["update", "replace"]}
QUERY = {"x": 0.5, "os": "mac"}


@pytest.fixture
def load_engine(tmp_path):
    def load_engine(cases=CASES, solution_type="category", **overrides):
        config = {
            "problem": {"x": "number", "os": "category"},
            "solution": {"fix": solution_type},
            "retrieve": {"k": 3},
        }
        return cbrkit.load(config | overrides, cases=cases, store=tmp_path / "store")

    return load_engine


def solve_fix(engine, query=QUERY):
    """Return the solution, and assert that a batch gives the same one."""
    answers = engine.solve_many([{"x": 99}, query, query])
    solution = engine.solve(query).solution
    assert [answer.solution for answer in answers][1:] == [solution, solution]
    assert answers.answered[1] == (solution is not None)
    assert solution is None or answers.solutions["fix"][2] == solution["fix"]
    return solution and solution["fix"]


def test_pending_answer_is_confirmed_in_another_engine(load_engine):
    answer = load_engine().solve(QUERY)
    assert load_engine().record(answer, id=17, actor="bot") == "17"
    assert load_engine().record(answer, id="17") == "17"
    (recorded,) = load_engine().pending()
    assert recorded.id == "17"
    assert recorded.problem == QUERY
    assert recorded.solution == {"fix": "reboot"}
    assert recorded.actor == "bot"
    result = load_engine().confirm("17")
    assert result.retained is True
    assert load_engine().cases[result.case.id].solution == {"fix": "reboot"}
    assert load_engine().pending() == []
    assert load_engine().recorded(17).status == "confirmed"
    assert load_engine().confirm("17", {"fix": "REBOOT"}).retained
    assert len(load_engine().history()) == 2


def test_outcome_is_credited_to_the_supporting_cases(load_engine):
    engine = load_engine(retain="never")
    engine.confirm(engine.solve({"x": 0.5}))
    engine.confirm(engine.solve({"x": 2.6}), {"fix": "update"})
    engine.reject(engine.solve({"x": 9}))
    records = [engine.track_record(id) for id in engine.cases]
    assert [(record.confirmed, record.corrected, record.rejected) for record in records] == [
        (1, 0, 0), (1, 1, 0), (1, 1, 0), (0, 1, 0), (0, 0, 1), (0, 0, 0),
    ]  # fmt: skip


def test_learning_a_recorded_answer_records_its_outcome(load_engine):
    engine = load_engine()
    id = engine.record(answer := engine.solve(QUERY))
    engine.learn(answer, {"fix": "update"})
    assert engine.recorded(id).status == "corrected"
    assert engine.recorded(id).truth == {"fix": "update"}


def test_rejected_solutions_are_skipped_until_the_engine_abstains(load_engine):
    for expected in ("reboot", "update", "replace"):
        assert solve_fix(load_engine()) == expected
        load_engine().reject(load_engine().record(load_engine().solve(QUERY), id="ticket"), reason="no luck")
    answer = load_engine().solve({"OS": " MAC", "x": "0.50"})
    assert solve_fix(load_engine()) is None
    assert answer.solution is None
    assert "rejected" in answer.reason
    assert solve_fix(load_engine(), {"x": 0.6, "os": "mac"}) == "reboot"
    assert solve_fix(load_engine(), {"x": 0.5}) == "reboot"
    load_engine().confirm("ticket", {"fix": "update"})
    assert solve_fix(load_engine()) == "update"
    assert load_engine().recorded("ticket").status == "corrected"


def test_a_rejection_is_explained_keeps_the_filter_and_does_not_help_evaluation(load_engine):
    engine = load_engine()
    score = engine.evaluate().score
    engine.reject(engine.solve({"x": 20, "os": "mac"}, where={"x": {"lt": 5}}))
    engine.reject(engine.solve(QUERY))
    answer = engine.solve(QUERY, where={"fix": {"ne": "update"}})
    assert answer.solution == {"fix": "replace"}
    assert [match.case.id for match in answer.matches] == ["6"]
    assert "reboot" in str(answer.explain())
    assert engine.evaluate().score == score


def test_a_rejected_number_or_repair_is_not_proposed_again(load_engine):
    cases = {"x": [0, 1, 2, 3, 4, 5, 6], "os": ["mac"] * 7, "fix": [11, 12, 13, 14, 15, 16, 4]}
    engine = load_engine(cases, "number", revise=[{"use": "bounds", "max": 10}])
    assert solve_fix(engine) == 10
    engine.reject(engine.solve(QUERY))
    assert solve_fix(engine) == 4


def test_a_problem_with_values_that_no_case_has_can_be_rejected(load_engine):
    engine = load_engine()
    query = {"x": 1, "os": "Linux"}
    engine.reject(engine.solve(query))
    assert solve_fix(load_engine(), {"x": 1, "os": "linux"}) == "update"
    assert solve_fix(engine, {"x": 1, "os": "bsd"}) == "reboot"


def test_policy_ignores_rejections_when_it_predicts(load_engine):
    engine = load_engine(retain="on_error")
    engine.reject(engine.solve(QUERY))
    assert engine.confirm(engine.solve(QUERY)).retained


def test_undoing_an_outcome_leaves_later_ones(load_engine):
    engine = load_engine(retain="never")
    for id in "abc":
        engine.record(engine.solve(QUERY), id=id)
    engine.reject("a")
    engine.reject(engine.solve(QUERY))
    engine.confirm("b", {"fix": "replace"})
    engine.confirm("c", {"fix": "replace"})
    engine.undo(4)
    engine.undo(6)
    assert [recorded.id for recorded in load_engine().pending()] == ["a", "b"]
    assert load_engine().track_record("1").corrected == 1
    assert load_engine().track_record("1").rejected == 0
    assert load_engine().solve(QUERY, where={"x": {"gt": 5}}).solution == {"fix": "replace"}
    assert solve_fix(load_engine()) == "reboot"


def test_invalid_outcomes_raise_errors(load_engine):
    engine = load_engine()
    engine.confirm(engine.record(engine.solve(QUERY), id="good"))
    engine.reject(engine.record(engine.solve({"x": 9}), id="bad"))
    engine.record(engine.solve({"x": 9}, where={"x": 77}), id="blank")
    for call, message in [
        (lambda: engine.confirm("nobody"), "no answer is recorded"),
        (lambda: engine.reject("good"), "already confirmed"),
        (lambda: engine.confirm("good", {"fix": "other"}), "already settled"),
        (lambda: engine.confirm("bad"), "was rejected"),
        (lambda: engine.confirm("blank"), "has no solution"),
        (lambda: engine.confirm("blank", {"fox": 1}), "did you mean 'fix'"),
        (lambda: engine.record(engine.solve({"x": 2}), id="blank"), "another answer"),
        (lambda: engine.record(QUERY), "takes an Answer"),
        (lambda: engine.record(engine.solve(QUERY), id=" "), "id must be text"),
    ]:
        with pytest.raises(cbrkit.Error, match=message):
            call()
    assert len(engine.history()) == 5


@pytest.mark.parametrize("cache_size", [batch.MAX_CACHED_POINTS, 0])
def test_iterating_over_batch_answers_needs_few_searches(load_engine, monkeypatch, cache_size):
    rng = np.random.default_rng(0)
    engine = load_engine(
        {"x": rng.integers(0, 99, 300), "os": rng.choice(["a", "b"], 300), "fix": rng.random(300)}, "number"
    )
    queries = [{"x": x} for x in rng.uniform(0, 99, 600).tolist()]
    expected = [engine.solve(query).matches for query in queries]
    monkeypatch.setattr(batch, "MAX_CACHED_POINTS", cache_size)
    monkeypatch.setattr("cbrkit.retrieve.batch_search.MAX_CHUNK_SIZE", 100)
    answers = engine.solve_many(queries)
    searches = []
    nearest = cbrkit.retrieve.Search.nearest

    def record_search(*arguments):
        searches.append(arguments)
        return nearest(*arguments)

    monkeypatch.setattr(cbrkit.retrieve.Search, "nearest", record_search)
    assert [answer.matches for answer in answers] == expected
    assert len(searches) <= (0 if cache_size else 12)
    assert answers[17].matches == expected[17]
