import pytest
from fastapi.testclient import TestClient

import cbrkit
from cbrkit.server import create_app


@pytest.fixture
def client():
    engine = cbrkit.load({"problem": {"x": "number"}, "solution": {"y": "category"}}, cases={"x": [1], "y": ["a"]})
    engine.learn({"x": 7}, {"y": "b"}, id="new")
    with TestClient(create_app(engine), base_url="http://localhost") as client:
        yield client


def test_stale_expected_revision_is_a_conflict(client):
    body = {"values": {"x": 8}, "expected_revision": client.get("/cases/new").json()["revision"]}
    assert client.patch("/cases/new", json=body).status_code == 200
    assert client.patch("/cases/new", json=body).status_code == 409
    assert client.delete("/cases/new", params={"expected_revision": 1}).status_code == 409
    assert client.delete("/cases/new", params={"expected_revision": 2}).status_code == 200


def test_purge_and_compact(client):
    assert client.post("/purge", json={}).status_code == 422
    assert client.post("/purge", json={"where": {"x": 7}}).json()["ids"] == ["new"]
    assert client.post("/purge", json={"ids": ["new"]}).status_code == 404
    assert [event["action"] for event in client.get("/history", params={"before": 2}).json()] == ["learn"]
    assert client.post("/compact", json={"keep_revisions": 0}).json() == {"dropped_revisions": 2}
