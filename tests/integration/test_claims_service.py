import pytest
from fastapi.testclient import TestClient

from examples.claims_service.service import create_service

pytestmark = pytest.mark.slow

TENANTS_BY_API_KEY = {"north-key": "north", "south-key": "south"}
NORTH, SOUTH = {"X-API-Key": "north-key"}, {"X-API-Key": "south-key"}
CLAIM = {"kind": "glass", "amount": 400}


def create_client(directory):
    return TestClient(create_service(directory, TENANTS_BY_API_KEY), "http://localhost")


@pytest.fixture
def client(tmp_path):
    with create_client(tmp_path) as client:
        client.put("/claims/1", json=CLAIM | {"route": "pay"}, headers=NORTH).raise_for_status()
        client.put("/claims/1", json=CLAIM | {"route": "deny"}, headers=SOUTH).raise_for_status()
        yield client


def get_advice(client, headers, claim=CLAIM):
    return client.post("/triage", json=claim, headers=headers).raise_for_status().json()


def test_each_tenant_is_answered_from_its_own_claims(client):
    assert get_advice(client, NORTH) == {"triage": {"route": "pay"}, "precedents": ["north-1"], "revision": 0}
    assert get_advice(client, SOUTH)["triage"] == {"route": "deny"}


def test_mounted_api_is_partitioned_and_authenticated(client):
    assert [case["id"] for case in client.get("/cbr/cases", headers=SOUTH).json()["cases"]] == ["south-1"]
    assert client.get("/cbr/cases").status_code == 401


def test_stale_correction_is_a_conflict(client):
    def overrule(route):
        return client.patch("/precedents/north-1?revision=0", json={"route": route}, headers=NORTH)

    assert overrule("inspect").json() == {"route": "inspect"}
    assert overrule("deny").status_code == 409


def test_tenant_cannot_erase_the_case_of_another(client):
    assert client.delete("/precedents/south-1", headers=NORTH).status_code == 404
    assert get_advice(client, SOUTH)["precedents"] == ["south-1"]


def test_imports_and_erasures_survive_a_restart(client, tmp_path):
    theft = {"kind": "theft", "amount": 9000}
    assert client.post("/precedents", json=[theft | {"route": "inspect"}] * 2, headers=NORTH).json() == 2
    assert client.delete("/precedents/north-1", headers=NORTH).status_code == 204
    assert client.post("/maintenance", headers=NORTH).json() == 0
    with create_client(tmp_path) as restarted:
        assert get_advice(restarted, NORTH, theft)["triage"] == {"route": "inspect"}
        assert "north-1" not in get_advice(restarted, NORTH)["precedents"]
        assert get_advice(restarted, SOUTH)["precedents"] == ["south-1"]
