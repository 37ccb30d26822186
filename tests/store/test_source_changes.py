"""Stored changes still apply after the case files or the config are edited."""

import random
import subprocess
import sys

import pytest

import cbrkit
from cbrkit.io import write_table

NEW_CASE = {"year": 2015, "fuel": "Electric"}, {"price": 3000}


@pytest.fixture(autouse=True, params=["scan", "index"])
def select_lookup_strategy(request, monkeypatch):
    monkeypatch.setattr("cbrkit.store.row_keys.MAX_SCAN_FRACTION", 9 if request.param == "scan" else 0)


@pytest.mark.slow
def test_row_key_survives_format_conversion_without_importing_pandas(project):
    columns = {"year": [2.0**60, 0.1, None, -0.0], "fuel": ["a", None, "007", "é"], "price": [1, 10**15 + 1, 3, None]}
    columns["miles"] = [1e-5, 123456789012.5, None, -3.0]
    for format in ("parquet", "csv"):
        write_table(columns, project.config_path.with_suffix(f".{format}"))
    project.edit_and_load(config=project.config_text.replace("csv", "parquet")).forget(["2", "3", "4"])
    project.config_path.write_text(project.config_text)
    code = f"import sys, cbrkit; print(list(cbrkit.load({str(project.config_path)!r}).cases), 'pandas' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "['1'] False\n"


def test_the_files_are_never_written_and_reading_creates_nothing(project):
    before = {path: path.read_bytes() for path in project.config_path.parent.iterdir()}
    engine = project.load_engine()
    engine.solve({"year": 2011})
    engine.pending()
    engine.history()
    engine.check()
    with pytest.raises(cbrkit.Error):
        engine.forget("9")
    assert not project.store_path.exists()
    engine.correct("1", {"price": 1})
    assert {path: path.read_bytes() for path in before} == before


def test_changes_survive_sorting_and_reformatting(project):
    engine = project.load_engine()
    engine.correct("1", {"price": 1100})
    engine.forget("3")
    engine = project.edit_and_load(
        ["2020.0,diesel,5e3", "2012, petrol ,2000", "1999,gas,1", "2012,petrol,2000", "2010,diesel,1000"]
    )
    assert project.get_prices(engine) == {"1": 5000, "2": 2000, "3": 1, "5": 1100}
    assert engine.notices == []


def test_changes_survive_new_and_reordered_columns(project):
    project.load_engine().forget("1")
    engine = project.edit_and_load(["5000,x,diesel,2020", "1000,y,diesel,2010"], header="Price,note,fuel,year")
    assert project.get_prices(engine) == {"1": 5000}


def test_numerically_equal_labels_are_not_swapped(project):
    project.edit_and_load(["2010,1.1,1", "2010,1.10,1"]).forget("2")
    assert [case.problem["fuel"] for case in project.edit_and_load(["2010,1.10,1", "2010,1.1,1"]).cases.values()] == [
        "1.1"
    ]


def test_orphaned_change_is_reported_and_applies_when_its_row_is_restored(project):
    project.load_engine().correct("1", {"price": 1100})
    engine = project.edit_and_load(["2010,diesel,999", *project.rows[1:]])
    assert project.get_prices(engine)["1"] == 999
    assert "no row" in engine.notices[0]
    assert engine.check()[0].kind == "store"
    assert project.get_prices(project.edit_and_load(project.rows))["1"] == 1100
    assert project.edit_and_load([]).notices


def test_orphaned_change_can_be_undone(project):
    project.load_engine().forget("1")
    engine = project.edit_and_load(project.rows[1:])
    engine.undo()
    assert engine.notices == []
    assert len(project.edit_and_load(project.rows).cases) == 4


def test_with_an_id_column_a_change_follows_the_id(project):
    header = "vin,year,fuel,price"
    config = project.config_text + "id: vin\n"
    project.edit_and_load(["a,2010,diesel,1", "b,2011,gas,2"], config, header).correct("a", {"price": 7})
    engine = project.edit_and_load(["b,2011,gas,2", "a,1990,diesel,1"], header=header)
    assert engine.cases["a"].problem["year"] == 1990
    assert project.get_prices(engine) == {"b": 2, "a": 7}
    assert project.get_prices(project.edit_and_load(config=project.config_text)) == {"1": 2, "2": 7}


def test_track_records_and_pending_answers_follow_their_rows(project):
    engine = project.edit_and_load(config=project.config_text + "retrieve: {k: 1}\nretain: never\n")
    engine.reject(engine.solve({"year": 2009}))
    engine.record(engine.solve({"year": 2010.5}), id="open")
    engine = project.edit_and_load(project.rows[::-1])
    engine.confirm("open")
    assert engine.track_record("4").to_json() == {"confirmed": 1, "corrected": 0, "rejected": 1, "success": 0.5}
    assert engine.track_record("1").success is None


def test_dropping_and_narrowing_attributes_loses_nothing(project):
    project.load_engine().learn(*NEW_CASE, id="new")
    engine = project.edit_and_load(config=project.config_text.replace(", fuel: category", ""))
    engine.correct("new", {"price": 3100})
    engine = project.edit_and_load(
        config=project.config_text.replace("category", "{type: category, values: [diesel, petrol]}")
    )
    assert engine.cases["new"].problem["fuel"] is None
    assert "Electric" in engine.notices[0]
    case = project.edit_and_load(config=project.config_text).cases["new"]
    assert case.problem == NEW_CASE[0]
    assert case.solution == {"price": 3100}


def test_a_column_that_the_config_ignored_is_still_part_of_a_rows_key(project):
    header = "year,fuel,price,colour"
    rows = ["2010,gas,1,red", "2010,gas,1,blue"]
    project.edit_and_load(rows, header=header).forget("2")
    engine = project.edit_and_load(rows[::-1], project.config_text + "info: [colour]\n", header)
    assert [case.info for case in engine.cases.values()] == [{"colour": "red"}]


def test_new_row_is_renamed_if_a_learned_case_has_its_id(project):
    engine = project.load_engine()
    engine.learn(*NEW_CASE, id="5")
    engine = project.edit_and_load([*project.rows, "2021,gas,7"])
    assert project.get_prices(engine)["5"] == 3000
    assert project.get_prices(engine)["row-5"] == 7
    assert "row-5" in engine.notices[0]
    engine.forget("5")
    assert project.get_prices(engine) == {"1": 1000, "2": 2000, "3": 2000, "4": 5000, "5": 7}
    assert project.get_prices(project.load_engine()) == {"1": 1000, "2": 2000, "3": 2000, "4": 5000, "5": 7}
    assert engine.notices == []
    with pytest.raises(cbrkit.DataError, match="taken the id"):
        engine.undo()


def test_learned_case_shadows_a_new_row_with_its_id(project):
    header = "vin,year,fuel,price"
    project.edit_and_load(["a,2010,diesel,1"], project.config_text + "id: vin\n", header).learn(*NEW_CASE, id="b")
    engine = project.edit_and_load(["a,2010,diesel,1", "b,2011,gas,2"], header=header)
    assert project.get_prices(engine) == {"a": 1, "b": 3000}
    engine.forget("b")
    assert list(engine.cases) == ["a"]
    assert list(project.load_engine().cases) == ["a"]
    engine.undo()
    assert project.get_prices(engine) == {"a": 1, "b": 3000}


@pytest.mark.parametrize("seed", range(2))
def test_random_changes_match_a_dict_model_and_a_fresh_engine(project, seed):
    rng = random.Random(seed)
    engine = project.load_engine()
    states = [project.get_prices(engine)]
    for _ in range(25):
        expected = dict(states[-1])
        id = str(rng.randint(1, 7))
        price = rng.randrange(10**6)
        if rng.random() < 0.25 and len(states) > 1:
            engine.undo()
            states.pop()
        elif id not in expected:
            engine.learn({"year": rng.randint(1990, 2030), "fuel": rng.choice(["Gas", "GAS"])}, {"price": price}, id=id)
            states.append(expected | {id: price})
        elif rng.random() < 0.5:
            engine.correct(id, {"price": price, "fuel": rng.choice(["gas", "gAs"])})
            states.append(expected | {id: price})
        else:
            engine.forget(id)
            states.append({key: value for key, value in expected.items() if key != id})
        fresh_engine = project.load_engine()
        assert project.get_prices(engine) == states[-1]
        assert list(engine.cases.items()) == list(fresh_engine.cases.items())
        assert engine.retrieve({"year": 2012}, 9) == fresh_engine.retrieve({"year": 2012}, 9)


def test_a_renamed_attribute_finds_its_column_and_its_stored_values_by_an_alias(project):
    project.load_engine().correct("1", {"price": 1100})
    engine = project.edit_and_load(
        config=project.config_text.replace("{price: number}", "{cost: {type: number, aliases: [price]}}")
    )
    assert [engine.cases[id].solution for id in "12"] == [{"cost": 1100}, {"cost": 2000}]
    engine.correct("1", {"cost": 1200})
    assert engine.cases["1"].solution == {"cost": 1200}
    assert project.load_engine().cases["1"].solution == {"cost": 1200}
    with pytest.raises(cbrkit.ConfigError, match="already an alias of 'a'"):
        cbrkit.load({"problem": {name: {"type": "number", "aliases": ["x"]} for name in "ab"}})
