"""The `evaluate` and `tune` operations."""

import pytest
import yaml
from fastapi.testclient import TestClient

import cbrkit
from cbrkit.server import create_app

pytestmark = pytest.mark.slow


def test_evaluate_equals_the_library(config_path):
    engine = cbrkit.load(config_path)
    options = {"time": "year", "metric": "balanced_accuracy", "k": 2}
    with TestClient(create_app(engine), base_url="http://127.0.0.1") as client:
        assert client.post("/evaluate", json=options).json() == engine.evaluate(**options).to_json()
        assert "mae needs a numeric solution" in client.post("/evaluate", json={"metric": "mae"}).json()["detail"]


def test_tune_returns_the_learned_sections_and_changes_nothing(config_path):
    engine = cbrkit.load(config_path)
    with TestClient(create_app(engine), base_url="http://127.0.0.1") as client:
        response = client.post("/tune", json={}).json()
    expected = engine.tune()
    assert response["after"] == expected.tuning.after.to_json()
    assert engine.config.tuned is None
    config_path.write_text(
        yaml.safe_dump(yaml.safe_load(config_path.read_text()) | yaml.safe_load(response["yaml"]), sort_keys=False)
    )
    assert cbrkit.load(config_path).evaluate().to_json() == expected.evaluate().to_json()
