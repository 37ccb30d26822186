"""No write leaves an engine whose queries fail."""

import math

import pytest

import cbrkit
from cbrkit.similarity import Pairwise


def compare_logarithms(query, case):
    return 1 / (1 + abs(math.log(query) - math.log(case)))


class FittedQuotient(cbrkit.Measure):
    @property
    def fitted(self):
        return True

    def bind(self, attribute, cases):
        scale = 1 / min(cases.column(attribute).cells.tolist())
        return Pairwise(lambda query, case: 1 / (1 + scale * abs(query - case)))


def load_engine(measure, values=(1, 10), **keys):
    problem = {"x": {"type": "number", "measure": measure}}
    cases = {"x": list(values), "y": list(values)}
    return cbrkit.load({"problem": problem, "solution": {"y": "number"}, "cases": cases, **keys})


@pytest.mark.parametrize(
    ("measure", "value"),
    [
        (compare_logarithms, 0),
        (lambda query, case: min(query / case, case / query), 0),
        (lambda query, case: 1 - abs(query - case) / 100, 500),
        (FittedQuotient(), 0),
    ],
)
def test_a_value_that_its_measure_cannot_take_is_refused(measure, value):
    engine = load_engine(measure)
    for write in (lambda: engine.learn({"x": value}, {"y": 1}), lambda: engine.correct(1, {"x": value})):
        with pytest.raises(cbrkit.DataError, match=r"cannot be stored.*x: "):
            write()
    assert not engine.history()
    engine.learn({"x": 5}, {"y": 7})
    assert engine.solve({"x": 5}).solution == {"y": 7}


def test_the_first_case_and_a_profiles_measure_are_tried_too():
    for engine in (
        load_engine(compare_logarithms, ()),
        load_engine("linear", profiles={"log": {"problem": {"x": {"measure": compare_logarithms}}}}),
    ):
        with pytest.raises(cbrkit.DataError, match="cannot be stored"):
            engine.learn({"x": -1}, {"y": 1})


def test_a_bad_value_of_the_files_can_be_corrected():
    assert load_engine(compare_logarithms, (0, 10)).correct(1, {"x": 1}).problem == {"x": 1}


def test_a_case_weight_that_the_vote_cannot_take_is_refused():
    engine = load_engine("linear", (), info=["trust"], reuse={"case_weights": "trust"})
    with pytest.raises(cbrkit.DataError, match="trust"):
        engine.learn({"x": 1}, {"y": 1}, info={"trust": -1})
