"""Files written by cbrkit 0.1 must load completely in every later version. Never regenerate them; add others."""

import datetime
import shutil
from pathlib import Path

import pytest

import cbrkit
from cbrkit.retain import TrackRecord


@pytest.fixture
def fixture_directory(tmp_path):
    return shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "copy")


@pytest.mark.parametrize(("name", "prefix"), [("by_row", ""), ("by_id", "P-")])
def test_store_loads_completely(fixture_directory, name, prefix):
    engine = cbrkit.load(fixture_directory / f"{name}.yaml")
    assert not engine.notices
    solutions = {id.removeprefix(prefix): case.solution["fault"] for id, case in engine.cases.items()}
    assert solutions == dict.fromkeys(["2", "3", "4", "learned-right"], "bearing") | dict.fromkeys(
        ["5", "6", "new"], "seal"
    )
    problem = {"heat": 87, "maker": "Flöw", "installed": datetime.date(2022, 2, 2), "symptoms": {"drip"}}
    assert engine.cases["new"] == cbrkit.Case("new", problem, {"fault": "seal"}, {"site": "east"})
    assert engine.cases[f"{prefix}2"].info == {"site": None}

    history = engine.history()
    actions = "learn learn correct correct forget forget undo record confirm record reject record"
    assert " ".join(event.action for event in history) == actions
    assert {event.actor for event in history} == {"operator"}
    assert history[2].reason == "misread"
    assert history[5].undone_by == 7

    assert [(recorded.id, recorded.solution) for recorded in engine.pending()] == [("waiting", {"fault": "seal"})]
    assert engine.recorded("right").status == "confirmed"
    assert engine.recorded("wrong").status == "rejected"
    assert engine.track_record(f"{prefix}3") == TrackRecord(confirmed=1)
    assert engine.track_record(f"{prefix}4") == TrackRecord(rejected=1)
    assert [engine.solve({"heat": heat}).solution["fault"] for heat in (76, 77)] == ["seal", "bearing"]

    engine.undo(5)
    assert {f"{prefix}1", "slip"} <= set(cbrkit.load(fixture_directory / f"{name}.yaml").cases)


@pytest.mark.slow
def test_tuned_config_loads_completely(fixture_directory):
    """The flats are synthetic: 11 a square metre in the south, with noise."""
    engine = cbrkit.load(fixture_directory / "tuned.yaml")
    assert len(engine.cases) == 121
    assert engine.cases["loft"].solution == {"rent": 3200}
    assert engine.notices == []
    config = engine.config
    assert [attribute.weight for attribute in config.problem.values()] == [2.36, 0.509, 0.129]
    assert config.retrieve.k == 50
    assert config.reuse.name == "kriging"
    assert len(config.tuned.learned) == 6
    assert engine.solve({"area": 80, "district": "south", "floor": 2}).solution["rent"] == pytest.approx(880, rel=0.02)
    engine.save(fixture_directory / "saved.yaml")
    assert cbrkit.load(fixture_directory / "saved.yaml").config == config
