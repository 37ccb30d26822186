import json
import math
import pickle
import re

import numpy as np
import pytest

import cbrkit
from tests.explain.samples import PLANE_CONFIG, generate_engine_and_query
from tests.learning import samples


def parse_table_row(text, label):
    return re.findall(rf"^ *{label}  +(.*)", text, re.MULTILINE)[-1].split()


def test_explanation_matches_worked_example():
    # The cases lie 5, 10 and 10 from the origin, so the distances are 0.5, 1 and 1 over √2, and the votes 2 : 1 : 1.
    explanation = cbrkit.load(PLANE_CONFIG).solve({"x": 0, "y": 0}).explain()
    assert [voter.share for voter in explanation.voters] == pytest.approx([0.5, 0.25, 0.25])
    assert explanation.voters[0].parts == pytest.approx({"x": 0.18 / math.sqrt(2), "y": 0.32 / math.sqrt(2)})
    assert explanation.splitlines()[:3:2] == ["Answer: side = left", "  The vote on side: left 75%, right 25%"]
    assert parse_table_row(explanation, "share of the answer") == ["50%", "25%", "25%"]
    assert parse_table_row(explanation, "total") == ["0.3536", "0.7071", "0.7071"]


@pytest.mark.parametrize("aggregate", ["euclidean", "mean", "worst", {"use": "minkowski", "p": 3}])
@pytest.mark.parametrize("seed", range(5))
def test_parts_sum_to_the_distance_in_data_and_text(aggregate, seed):
    engine, query = generate_engine_and_query(seed, retrieve={"k": 4, "aggregate": aggregate})
    explanation = engine.solve(query).explain()
    assert sum(voter.share for voter in explanation.voters) + explanation.others_share == pytest.approx(1)
    printed_sums = np.array([parse_table_row(explanation, name) for name in query], float).sum(axis=0)
    assert printed_sums == pytest.approx(np.array(parse_table_row(explanation, "total"), float), abs=1e-12)
    for voter, printed_sum in zip(explanation.voters, printed_sums, strict=True):
        assert sum(voter.parts.values()) == pytest.approx(voter.match.distance, rel=1e-12)
        assert printed_sum == pytest.approx(voter.match.distance, abs=0.51e-4)


def test_explanation_behaves_as_a_string():
    explanation = cbrkit.load(PLANE_CONFIG).solve({"x": 0}).explain()
    assert "LEFT" in explanation.upper()
    assert json.loads(json.dumps(explanation)) == repr(explanation)
    assert pickle.loads(pickle.dumps(explanation)) == repr(explanation)


def test_user_text_is_escaped():
    unsafe_text = "\x1b[2J<b>\u202e\nAnswer: no"
    cases = [
        {"id": unsafe_text, unsafe_text: unsafe_text, "t": unsafe_text},
        {"id": "2", unsafe_text: "plain", "t": "other"},
    ]
    engine = cbrkit.load(
        {"id": "id", "problem": {unsafe_text: "string"}, "solution": {"t": "category"}, "cases": cases}
    )
    answer = engine.solve({unsafe_text: unsafe_text})
    for text in (answer.explain(), answer.rival(), answer.counterfactual(), answer.compare("2", unsafe_text)):
        lines = text.split("\n")
        assert r"\x1b[2J<b>" in text
        assert all(line.isprintable() for line in lines)
        assert not any(line.startswith("Answer: no") for line in lines)
        assert "<b>" not in text._repr_html_()


def test_tied_voters_beyond_k_are_counted_not_listed():
    cases = {"c": ["a"] * 5000, "t": ["x"] * 5000}
    engine = cbrkit.load({"problem": {"c": "category"}, "solution": {"t": "category"}, "cases": cases})
    explanation = engine.solve({"c": "a"}).explain()
    assert len(explanation.voters) == 5
    assert explanation.others == 4995
    assert "Not shown: 4,995 more cases, with 99.9% of the answer" in explanation


def test_abstention_is_explained_by_its_reason():
    answer = cbrkit.load(PLANE_CONFIG).solve({"x": 1}, where={"side": "middle"})
    assert answer.explain() == f"No answer: {answer.reason}"
    assert answer.rival() is None
    assert answer.counterfactual() is None


def test_adjustments_are_listed():
    config = {
        "problem": {"area": "number"},
        "solution": {"rent": "number"},
        "reuse": {"use": "vote", "adapt": [{"use": "scale", "by": "area"}]},
        "cases": [{"area": 50, "rent": 500}, {"area": 90, "rent": 900}],
    }
    explanation = cbrkit.load(config).solve({"area": 60}, k=1).explain()
    assert "Case 1 is adapted to the query, and counts as rent = 600:\n  +100 because" in explanation
    assert explanation.to_json()["matches"][0]["adjustments"][0]["amount"] == pytest.approx(100)


def test_negative_share_is_explained():
    engine = samples.load_car_engine(100, reuse={"use": "kriging", "smoothing": 0.01})
    answers = [engine.solve(query, k=20) for query in samples.to_queries(samples.generate_cars(500, seed=1))[:5]]
    has_negative_share = [answer.proposal.support.min() < 0 for answer in answers]
    assert any(has_negative_share)
    assert ["negative share" in answer.explain() for answer in answers] == has_negative_share
