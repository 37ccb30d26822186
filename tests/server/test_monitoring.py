import pytest
from fastapi.testclient import TestClient
from prometheus_client.parser import text_string_to_metric_families

import cbrkit
from cbrkit.server import create_app

TOKEN = "a-token-of-sixteen-characters"


@pytest.fixture
def metrics_client():
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": {"y": "category"}}, cases=[{"x": 1, "y": "a"}])
    return TestClient(create_app(engine, token=TOKEN), "http://localhost", headers={"Authorization": f"Bearer {TOKEN}"})


def test_metrics_count_requests_and_cases(metrics_client):
    for x in (1, 2, "many"):
        metrics_client.post("/solve", json={"query": {"x": x}})
    metrics_client.post("/learn", json={"problem": {"x": 2}, "solution": {"y": "b"}})
    metrics_client.get("/cases/confidential-id")
    text = metrics_client.get("/metrics").text
    samples = {
        (sample.name, *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(text)
        for sample in family.samples
    }
    assert samples["cbrkit_request_duration_seconds_count", "solve", "200"] == 2
    assert samples["cbrkit_request_duration_seconds_count", "solve", "422"] == 1
    assert samples["cbrkit_cases",] == 2
    assert samples["cbrkit_revision",] == 1
    assert "confidential" not in text


def test_metrics_need_the_token(metrics_client):
    assert metrics_client.get("/metrics", headers={"Authorization": ""}).status_code == 401
