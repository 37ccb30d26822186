import pytest

import cbrkit

CONFIG = {
    "problem": {"miles": "number", "litres": "number"},
    "solution": {"price": "number"},
    "cases": [{"miles": 10, "litres": 1.2, "price": 5}, {"miles": 150_000, "litres": 3, "price": 30_000}],
}
CALLS = {
    "solve": lambda engine, text: engine.solve({"miles": text}),
    "retrieve": lambda engine, text: engine.retrieve({"MILES": text}),
    "filter": lambda engine, text: engine.retrieve({"miles": 1}, where={"any": [{"miles": {"le": text}}]}),
    "learn": lambda engine, text: engine.learn({"miles": text}, {"price": 1}),
    "learn_solution": lambda engine, text: engine.learn({"miles": 1}, {"price": text}),
    "correct": lambda engine, text: engine.correct("1", {"miles": text}),
    "confirm": lambda engine, text: engine.confirm(engine.solve({"miles": 1}), {"price": text}),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_plausible_thousands_point_is_rejected(call):
    engine = cbrkit.load(CONFIG)
    with pytest.raises(cbrkit.Error, match=r"'20\.000' is ambiguous; write 20000, or 20\.0000"):
        call(engine, "20.000")
    assert engine.history() == []


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_unambiguous_text_is_accepted(call):
    for text in ("20.0000", "20000", "20.5", "0.125", "999.125"):
        call(cbrkit.load(CONFIG), text)
    call(cbrkit.load(CONFIG | {"read": {"decimal": "."}}), "20.000")


def test_point_is_decimal_in_a_column_of_small_numbers():
    assert cbrkit.load(CONFIG).solve({"litres": "1.598"}).query["litres"] == 1.598


@pytest.mark.parametrize("row_count", [1, 300])
def test_ambiguous_cell_invalidates_only_its_row(tmp_path, row_count):
    path = tmp_path / "queries.csv"
    path.write_text("miles,litres\n60.000,1.598\n" + "500,1.598\n" * row_count)
    errors = cbrkit.load(CONFIG).solve_many(path).errors
    assert list(errors) == [0]
    assert "'60.000' is ambiguous" in errors[0]


def test_other_cells_determine_the_decimal_mark():
    assert cbrkit.load(CONFIG).retrieve_many({"miles": ["60.000", "12.5"]}).errors == {}
