import itertools
import random

import pytest

import cbrkit


def load_engine(rows, names, solution=None):
    problem = dict.fromkeys((name for name in names if name != solution), "category")
    cases = [dict(zip(names, row, strict=True)) for row in rows]
    return cbrkit.load({"cases": cases, "problem": problem, "solution": {solution: "category"} if solution else {}})


def test_hand_computed_gain_and_separation():
    # Of the 16 pairs, 8 differ in `fault`. All of those differ in `a`, and half of either kind in `b`.
    inquiry = load_engine(["xpF", "xqF", "ypG", "yqG"], ["a", "b", "fault"], "fault").inquire({})
    assert inquiry.doubt == 0.5
    questions = [
        (question.attribute, question.gain, question.separation, question.values) for question in inquiry.questions
    ]
    assert questions == [("a", 1, 0.5, ("x", "y")), ("b", 0, 0.5, ("p", "q"))]


def test_only_the_leading_cases_count():
    engine = load_engine(["Axp", "Ayp", "Bxp", "Bxq", "Bxr"], ["group", "a", "b"])
    assert [engine.next_question({"group": group}) for group in "AB"] == ["a", "b"]
    assert engine.next_question({}, where={"group": "A"}) == "a"


def test_no_uninformative_question_is_asked():
    engine = load_engine(["Axp", "Ayp", ("A", None, "p")], ["group", "a", "b"])
    assert engine.next_question({"group": "A"}) == "a"
    assert engine.next_question({"group": "A"}, skip=["A"]) is None
    assert engine.next_question({"group": "A"}, weights={"a": 0}) is None
    assert engine.next_question({"group": "A", "a": "x", "b": "p"}) is None
    assert engine.next_question({}, where={"group": "Z"}) is None
    assert engine.next_question({"group": "A"}, where={"group": "Z"}) is None
    with pytest.raises(cbrkit.QueryError, match="did you mean 'group'"):
        engine.next_question({}, skip=["gruop"])


def test_serial_number_separates_cases_but_not_solutions():
    rows = [(index, index % 2, "FG"[index % 2]) for index in range(200)]
    assert load_engine(rows, ["serial", "sign", "fault"], "fault").next_question({}) == "sign"
    assert load_engine([row[:2] for row in rows], ["serial", "sign"]).next_question({}) == "serial"


def test_number_is_ranked_by_its_gain_on_a_numeric_solution():
    rng = random.Random(0)
    cases = [{"noise": rng.random(), "size": (size := rng.random()), "price": 9 * size} for _ in range(500)]
    engine = cbrkit.load(
        {"cases": cases, "problem": {"noise": "number", "size": "number"}, "solution": {"price": "number"}}
    )
    assert engine.next_question({}) == "size"


def test_a_dialogue_asks_only_what_decides():
    rows = [(*bits, f"{bits[5]}{bits[2] if bits[5] else bits[4]}") for bits in itertools.product((0, 1), repeat=6)]
    engine = load_engine(rows, [*"abcdef", "fault"], "fault")
    for row in rows[::5]:
        query = {}
        while engine.inquire(query).doubt > 0.02:
            name = engine.next_question(query)
            query[name] = row["abcdef".index(name)]
        assert list(query) == ["f", "c" if row[5] else "e"]
        assert engine.solve(query).solution == {"fault": row[6]}
