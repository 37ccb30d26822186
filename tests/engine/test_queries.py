"""Filters, batches with bad rows, one state for a call, and plugins that fail."""

import math

import pytest

import cbrkit

CASES = [
    {"size": 1, "make": "Audi", "grade": "low", "price": 10, "lot": "7"},
    {"size": 2, "make": "BMW", "grade": "mid", "price": 20, "lot": "10"},
    {"size": 3, "make": None, "grade": "high", "price": 30, "lot": None},
    {"size": 11, "make": "Audi", "grade": None, "price": None, "lot": "9"},
]
PROBLEM = {"size": "number", "make": "category", "grade": {"type": "ordinal", "values": ["low", "mid", "high"]}}


def load_engine(**keys):
    return cbrkit.load({"cases": CASES, "problem": PROBLEM, "solution": {"price": "number"}, "info": ["lot"]} | keys)


@pytest.mark.parametrize(
    ("where", "ids"),
    [
        ({"MAKE": " audi"}, "14"),
        ({"make": {"in": ["bmw", "Fiat"]}}, "2"),
        ({"make": {"not_in": ["bmw"]}}, "134"),
        ({"make": {"in": []}}, ""),
        ({"price": {"gt": 10, "le": "30"}}, "23"),
        ({"price": {"not_in": [10]}}, "234"),
        ({"grade": {"ge": "mid"}}, "23"),
        ({"lot": {"lt": 10}}, "14"),
        ({"lot": 10}, "2"),
        ({"make": "Audi", "size": {"lt": 11}}, "1"),
    ],
)
def test_filter_selects_cases_without_changing_distances(where, ids):
    engine = load_engine()
    expected = [(id, pytest.approx((CASES[int(id) - 1]["size"] - 1) / 10)) for id in ids]
    assert [(match.case.id, match.distance) for match in engine.retrieve({"size": 1}, where=where)] == expected
    assert engine.retrieve_many([{"size": 1}] * 2, 3, where=where).ids[1].tolist() == [*ids, None, None, None][:3]


@pytest.mark.parametrize(
    ("where", "message"),
    [
        ({"maek": "Audi"}, "did you mean 'make'"),
        ({"size": {"lte": 3}}, "unknown operator 'lte'"),
        ({"make": {"lt": "B"}}, "order"),
        ({"make": {"in": "Audi"}}, "takes a list"),
        ({"size": {"lt": "small"}}, "not a number"),
        ({"make": None}, "needs a value"),
        ("size < 3", "case.NAME"),
    ],
)
def test_a_bad_filter_is_refused(where, message):
    with pytest.raises(cbrkit.QueryError, match=message):
        load_engine().solve({"size": 1}, where=where)


def test_invalid_row_gets_an_error_and_the_others_are_solved():
    rows = [{"size": 1, "price": "ignored", "other": 1}, {"size": "big"}, {}, {"grade": "top"}, {"size": 3}]
    engine = load_engine()
    answers, ranking = engine.solve_many(rows), engine.retrieve_many(rows, 1)
    assert [answer.solution for answer in answers] == [{"price": 10}, None, None, None, {"price": 30}]
    assert answers.solutions["price"].tolist() == pytest.approx([10, math.nan, math.nan, math.nan, 30], nan_ok=True)
    for row, message in {1: "'big' is not a number", 2: "compares nothing", 3: "unknown value 'top'"}.items():
        assert all(message in text and f"row {row + 1}" in text for text in (answers[row].reason, ranking.errors[row]))
        assert message in str(answers[row].explain())
        assert answers[row].to_json()["matches"] == []
    assert ranking.ids[:, 0].tolist() == ["1", None, None, None, "3"]
    assert ranking.distances[:, 0].tolist() == [0, math.inf, math.inf, math.inf, 0]
    assert [answer.solution for answer in engine.solve_many(rows[1:3])] == [None, None]


def test_lazy_results_use_the_revision_of_their_call():
    def make_calls(engine):
        query = {"size": 2.4, "make": "BMW"}
        batches = engine.solve_many([query] * 2), engine.retrieve_many([query] * 2)
        return engine.solve(query), engine.retrieve(query), *batches, engine.cases

    def materialize_results(answer, matches, answers, ranking, cases):
        explained_answers = [(item.to_json(), str(item.explain())) for item in (answer, answers[1])]
        return explained_answers, [(match.case, match.local) for match in matches], ranking.ids.tolist(), dict(cases)

    engine = load_engine()
    early_results = make_calls(engine)
    engine.forget("1")
    engine.correct("2", {"price": 99, "make": "Fiat"})
    for size in range(1500):
        engine.learn({"size": size, "make": "BMW"}, {"price": 0})
    assert engine.solve({"size": 2.4, "make": "BMW"}).solution == {"price": 0}
    assert materialize_results(*early_results) == materialize_results(*make_calls(load_engine()))


def test_returned_values_are_copies():
    engine = load_engine(cases=[{"size": 1, "price": 1, "lot": {"tags": ["a"]}}])
    engine.cases["1"].info["lot"]["tags"].append("b")
    engine.solve({"size": 1}).matches[0].case.problem["size"] = 5
    assert engine.cases["1"].info == {"lot": {"tags": ["a"]}}
    assert engine.cases["1"].problem["size"] == 1


def raise_key_error(*arguments):
    raise KeyError("oops")


def create_failing_plugin(base, method):
    return type("Failing", (base,), {"name": "failing", method: raise_key_error, "__module__": __name__})()


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        (
            {"problem": {"make": {"type": "category", "measure": raise_key_error}}},
            "make: the measure 'raise_key_error'.*'Audi'",
        ),
        (
            {"problem": {"make": {"type": "category", "measure": create_failing_plugin(cbrkit.Measure, "bind")}}},
            "make: the measure",
        ),
        ({"retrieve": create_failing_plugin(cbrkit.Retriever, "choose")}, "the retriever 'failing'"),
        ({"retrieve": create_failing_plugin(cbrkit.Retriever, "retrieve")}, "the retriever 'failing'"),
        ({"reuse": create_failing_plugin(cbrkit.Reuser, "reuse")}, "the reuser 'failing'"),
        ({"reuse": {"adapt": [raise_key_error]}}, "the adapter 'raise_key_error'"),
        ({"revise": [create_failing_plugin(cbrkit.Reviser, "revise")]}, "the reviser 'failing'"),
    ],
)
@pytest.mark.parametrize("batch", [False, True])
def test_a_plugins_exception_gains_context(keys, message, batch):
    engine, query = load_engine(**keys), {"make": "Audi"}
    with pytest.raises(cbrkit.PluginError, match=f"{message}.*KeyError: 'oops'") as raised:
        engine.solve_many([query] * 2) if batch else engine.solve(query)
    cause = raised.value
    while cause.__cause__:
        cause = cause.__cause__
    assert isinstance(cause, KeyError)


def test_a_failing_policy_stores_nothing():
    engine = load_engine(retain=create_failing_plugin(cbrkit.Policy, "decide"))
    with pytest.raises(cbrkit.PluginError, match="the policy 'failing'"):
        engine.learn({"size": 1}, {"price": 1})
    assert len(engine.cases) == len(CASES)


def test_a_failing_type_is_named():
    with pytest.raises(cbrkit.Error, match="oops"):
        load_engine(problem={"make": create_failing_plugin(cbrkit.AttributeType, "parse")})


@pytest.mark.parametrize("score", [1.5, -0.1, math.nan, None, "1"])
def test_a_wrong_score_is_never_used(score):
    engine = load_engine(problem={"make": {"type": "category", "measure": lambda query, case: score}})
    with pytest.raises(cbrkit.PluginError, match="from 0 to 1"):
        engine.retrieve({"make": "Audi"})


def test_an_empty_alias_does_not_count_as_a_value():
    engine = load_engine(problem=PROBLEM | {"size": {"type": "number", "aliases": ["bulk"]}})
    assert dict(engine.solve({"bulk": None, "size": 2.0}).query) == {"size": 2}
    with pytest.raises(cbrkit.QueryError, match="size: it is given twice"):
        engine.solve({"bulk": 1.0, "size": 2.0})
