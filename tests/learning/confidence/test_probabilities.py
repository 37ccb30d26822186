"""Calibrated probabilities, against data whose true probabilities are known."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import cbrkit

CONFIG = {"problem": {"x": "number", "z": "number"}, "solution": {"y": "category"}}
REUSERS = ["vote", "nearest", "suggest", "kriging", {"adapt": "additive"}, {"balance": True}, {"weights": "triangular"}]


def generate_cases(count, seed=0, decimals=9):
    """The probability of "a" is x."""
    rng = np.random.default_rng(seed)
    x, z = rng.random((2, count)).round(decimals)
    return {"x": x, "z": z, "y": np.where(rng.random(count) < x, "a", rng.choice(["b", "c"], count))}


def to_queries(cases):
    return {name: cases[name] for name in CONFIG["problem"]}


def compute_calibration_error(probabilities, outcomes):
    bins = np.minimum((probabilities * 10).astype(int), 9)
    return np.abs(np.bincount(bins, probabilities - outcomes)).sum() / len(outcomes)


class CountingRetriever(cbrkit.Retriever):
    held_out_counts: list[int]

    def retrieve(self, search, queries, request, left_out):
        if left_out is not None:
            self.held_out_counts.append(len(left_out))
        return search.nearest(queries, request, left_out)


def load_counting_engine():
    engine = cbrkit.load(CONFIG | {"retrieve": CountingRetriever(held_out_counts=[])}, cases=generate_cases(200))
    return engine, engine.config.retrieve.held_out_counts


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("reuse", ["vote", "nearest", {"balance": True}])
def test_probabilities_match_frequencies(reuse, decimals):
    test = generate_cases(8000, 1, decimals)
    engine = cbrkit.load(CONFIG | {"reuse": reuse}, cases=generate_cases(3000, 0, decimals))
    answers = engine.solve_many(to_queries(test))
    assert compute_calibration_error(answers.solution_probabilities["y"], answers.solutions["y"] == test["y"]) < 0.03


def test_partial_query_has_its_own_calibration():
    engine = cbrkit.load(CONFIG, cases=generate_cases(2000))
    probabilities = engine.solve_many({"z": np.linspace(0.1, 0.9, 200)}).probabilities["y"]
    assert np.abs(probabilities["a"] - 0.5).mean() < 0.05


def test_sets_cover_in_each_third_by_confidence():
    test = generate_cases(1500, 1)
    answers = cbrkit.load(CONFIG, cases=generate_cases(2000)).solve_many(to_queries(test))
    is_covered = np.array(
        [label in answer.plausible(0.9)["y"] for answer, label in zip(answers, test["y"], strict=True)]
    )
    thirds = np.array_split(np.argsort(answers.solution_probabilities["y"]), 3)
    assert min(is_covered[rows].mean() for rows in thirds) >= 0.87


@pytest.mark.parametrize("decimals", [1, 9])
@pytest.mark.parametrize("reuse", REUSERS)
def test_batch_equals_single_queries(reuse, decimals):
    engine = cbrkit.load(CONFIG | {"reuse": reuse}, cases=generate_cases(300, 0, decimals))
    queries = [{"x": 0.2, "z": 0.5}, {"x": 0.93}, {"z": 0.3}, {"x": 0.77, "z": 0.01}]
    engine.reject(engine.solve(queries[0]))
    batch = engine.solve_many(queries).probabilities["y"]
    for row, query in enumerate(queries):
        expected = {label: column[row] for label, column in batch.items() if column[row]}
        assert engine.solve(query).probabilities["y"] == pytest.approx(expected)
    assert batch.to_array().sum(axis=1) == pytest.approx(1)


def test_batch_intervals_equal_single_queries():
    config = {"problem": {"x": "number"}, "solution": {"z": "number"}}
    cases = generate_cases(400, decimals=2)
    answers = cbrkit.load(config, cases={"x": cases["x"], "z": cases["z"]}).solve_many({"x": [0.2, 0.555]})
    low, high = answers.compute_intervals(0.8)["z"]
    expected = np.array([answer.plausible(0.8)["z"] for answer in answers])
    assert np.column_stack([low.cells, high.cells]) == pytest.approx(expected)


def test_row_without_a_vote_has_no_probability():
    answers = cbrkit.load(CONFIG, cases=generate_cases(50)).solve_many([{"x": 0.5}, {"x": None}])
    assert np.isnan(answers.probabilities["y"]["a"]).tolist() == [False, True]
    assert answers[1].probabilities == {}


def test_filter_on_the_solution_excludes_other_classes():
    answer = cbrkit.load(CONFIG, cases=generate_cases(100)).solve({"x": 0.5}, where={"y": "b"})
    assert answer.probabilities == {"y": {"b": 1}}


def test_groups_are_held_out():
    rng = np.random.default_rng(0)
    cases = {
        "x": rng.random(300).repeat(5),
        "patient": np.arange(300).repeat(5),
        "y": rng.choice(["a", "b"], 300).repeat(5),
    }
    cases["x"] += rng.normal(0, 1e-6, 1500)
    config = CONFIG | {"problem": {"x": "number"}, "info": ["patient"], "evaluation": {"group": "patient"}}
    answers = cbrkit.load(config, cases=cases).solve_many({"x": rng.random(200)})
    assert answers.solution_probabilities["y"].mean() < 0.6


def test_every_output_has_the_same_probabilities():
    answer = cbrkit.load(CONFIG, cases=generate_cases(200)).solve({"x": 0.9})
    assert answer.to_json()["probabilities"] == answer.probabilities
    assert f"Probability of y: a {answer.probabilities['y']['a']:.1%}" in answer.explain()
    assert pickle.loads(pickle.dumps(answer)).probabilities == answer.probabilities


def test_solve_does_not_calibrate():
    engine, held_out_counts = load_counting_engine()
    assert engine.solve({"x": 0.5, "z": 0.5}).votes
    assert held_out_counts == []


def test_threads_calibrate_once():
    engine, held_out_counts = load_counting_engine()
    with ThreadPoolExecutor(8) as executor:
        list(executor.map(lambda _: engine.solve({"x": 0.5, "z": 0.5}).probabilities, range(16)))
    assert held_out_counts == [200]


@pytest.mark.parametrize(("learned_count", "expected"), [(10, [200]), (11, [200, 211])])
def test_only_a_change_of_five_percent_recalibrates(learned_count, expected):
    engine, held_out_counts = load_counting_engine()
    for index in range(30):
        answer = engine.solve({"x": 0.5, "z": 0.5})
        answer.to_json()
        engine.record(answer)
        if index < learned_count:
            engine.learn({"x": index / 30, "z": 0}, {"y": "a"})
    assert held_out_counts == expected


def test_plugin_reuser_is_calibrated_only_on_request():
    calls = []

    class CopyNearest(cbrkit.Reuser):
        def reuse(self, query, neighbours):
            calls.append(query)
            return cbrkit.Proposal(neighbours.case(0).solution)

    answers = cbrkit.load(CONFIG | {"reuse": CopyNearest()}, cases=generate_cases(100)).solve_many({"x": [0.9]})
    answers[0].to_json()
    assert len(calls) == 1
    assert answers[0].probabilities["y"]["a"] == pytest.approx(answers.probabilities["y"]["a"][0])


@pytest.mark.parametrize("config", [{}, {"reuse": {"adapt": "additive"}}, {"evaluation": {"time": "z"}}])
@pytest.mark.parametrize("case_count", [1, 2])
def test_tiny_case_base_has_probabilities(case_count, config):
    cases = {"x": [1, 2][:case_count], "z": [0] * case_count, "y": ["a", "b"][:case_count]}
    probabilities = cbrkit.load(CONFIG | config, cases=cases).solve({"x": 1}).probabilities["y"]
    assert sum(probabilities.values()) == pytest.approx(1)
