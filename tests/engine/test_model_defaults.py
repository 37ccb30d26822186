"""A model's defaults fill what older cases and files lack."""

import itertools

import pytest
from pydantic import BaseModel, Field, create_model

import cbrkit


class Contact(BaseModel):
    channel: str = "mail"


class Triage(BaseModel):
    route: str
    escalate: bool = False
    days: int | None = 5
    tags: list[str] = Field(default_factory=lambda: ["new"])
    label: str = Field(default_factory=lambda values: values["route"].upper())
    contact: Contact = Contact(channel="phone")
    backup: Contact | None = None


CONFIG = {"problem": {"x": "number"}, "solution": Triage}


def test_defaults_fill_stored_cases(tmp_path):
    store = tmp_path / "store.sqlite"
    cbrkit.load(CONFIG | {"solution": {"route": "category"}}, store=store).learn({"x": 1}, {"route": "pay"})
    assert cbrkit.load(CONFIG, store=store).solve({"x": 1}).solution == Triage(route="pay")


def test_defaults_fill_absent_columns_and_blank_cells(tmp_path):
    (tmp_path / "cases.csv").write_text("x,route,escalate\n1,pay,\n2,deny,yes\n")
    cases = cbrkit.load(CONFIG, cases=tmp_path / "cases.csv").cases
    assert [case.solution for case in cases.values()] == [Triage(route="pay"), Triage(route="deny", escalate=True)]


def test_misspelled_column_is_not_replaced_by_a_default(tmp_path):
    (tmp_path / "cases.csv").write_text("x,route,escalte\n1,pay,yes\n")
    with pytest.raises(cbrkit.DataError, match="did you mean 'escalte'"):
        cbrkit.load(CONFIG, cases=tmp_path / "cases.csv")


def test_explicit_none_differs_from_an_absent_key(tmp_path):
    records = [{"route": "pay", "days": None}, {"route": "pay"}]
    options = {"cases": [{"x": 1} | record for record in records], "store": tmp_path / "store.sqlite"}
    engine = cbrkit.load(CONFIG, **options)
    for record in records:
        engine.learn({"x": 2}, record)
    assert [case.solution.days for case in cbrkit.load(CONFIG, **options).cases.values()] == [None, 5, None, 5]


def test_default_factory_runs_for_each_case():
    model = create_model("Problem", x=float, serial=(int, Field(default_factory=itertools.count().__next__)))
    cases = cbrkit.load({"problem": model}, cases={"x": [1, 1, 1]}).cases
    assert len({case.problem.serial for case in cases.values()}) == 3


def test_query_gets_no_defaults():
    model = create_model("Problem", x=(float, Field(multiple_of=1)), y=(float, 0))
    engine = cbrkit.load({"problem": model}, cases={"x": [1, 2], "y": [9, 0]})
    assert engine.retrieve({"x": 1})[0].similarity == 1
    assert engine.retrieve_many({"x": [1]}).distances[0, 0] == 0


@pytest.mark.parametrize("pair_count", [1, 50])  # a large batch is stored in columnar form
def test_learn_many_keeps_an_explicit_none(pair_count, tmp_path):
    engine = cbrkit.load(CONFIG, store=tmp_path / "store.sqlite")
    result = engine.learn_many([{"x": 1, "route": "pay", "days": None}, {"x": 2, "route": "Pay"}] * pair_count)
    engine.correct(result.ids[0], {"x": 3})
    cases = cbrkit.load(CONFIG, store=tmp_path / "store.sqlite").cases
    assert [cases[id].solution for id in result.ids[:2]] == [Triage(route="pay", days=None), Triage(route="Pay")]
