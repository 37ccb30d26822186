import logging

import pytest

import cbrkit

CONFIG = {"problem": {"x": "number"}, "solution": {"y": "category"}}
CASES = [{"x": 1, "y": "a"}]


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "config.yaml"
    path.write_text("problem: {x: number}\nsolution: {y: category}\nstore: declared.sqlite\n")
    return path


def test_store_of_a_mapping_is_used_with_the_cases_argument(tmp_path):
    config = CONFIG | {"store": tmp_path / "store.sqlite"}
    cbrkit.load(config, cases=CASES).learn({"x": 2}, {"y": "b"}, id="new")
    assert list(cbrkit.load(config, cases=CASES).cases) == ["1", "new"]


def test_write_asks_for_a_store_if_the_yaml_file_declares_one(config_path):
    engine = cbrkit.load(config_path, cases=CASES)
    assert engine.solve({"x": 1}).solution == {"y": "a"}
    with pytest.raises(cbrkit.StoreError, match="store="):
        engine.learn({"x": 2}, {"y": "b"})
    assert list(config_path.parent.iterdir()) == [config_path]


def test_store_argument_resolves_the_ambiguity(config_path):
    assert cbrkit.load(config_path, cases=CASES, store="memory").learn({"x": 2}, {"y": "b"}).retained


def test_engine_with_replaced_cases_can_be_streamed_and_saved(config_path):
    engine = cbrkit.load(config_path, cases=CASES * 3)
    assert engine.evaluate(stream=True).cases == 3
    engine.save(config_path.with_name("copy.yaml"))
    assert len(cbrkit.load(config_path.with_name("copy.yaml")).cases) == 3


def test_operations_are_logged_without_case_values(caplog):
    with caplog.at_level(logging.INFO, "cbrkit"):
        config = {"problem": {"note": "text"}, "solution": {"y": "category"}}
        engine = cbrkit.load(config, cases=[{"note": "confidential leak", "y": "confidential"}])
        engine.learn({"note": "confidential noise"}, {"y": "confidential"}, id="confidential", reason="confidential")
        engine.solve({"note": "confidential"})
    assert {"cbrkit.engine", "cbrkit.fit", "cbrkit.store"} <= {record.name for record in caplog.records}
    assert "confidential" not in caplog.text
