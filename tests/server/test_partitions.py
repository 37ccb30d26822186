"""The servers and the CLI with `partition_by`."""

import json
import subprocess
import sys

import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient

import cbrkit
from cbrkit.server import create_app, create_mcp
from cbrkit.server.partitions import create_header_resolver

CONFIG = {
    "cases": [
        {"id": f"{tenant}-{x}", "tenant": tenant, "x": x + offset, "kind": f"{tenant}-kind", "y": f"{tenant}-{x % 2}"}
        for tenant, offset in (("acme", 0), ("globex", 987650))
        for x in range(10)
    ],
    "id": "id",
    "partition_by": "tenant",
    "problem": {"x": "number", "kind": "category"},
    "solution": {"y": "category"},
    "info": {"tenant": {"type": "category", "values": ["acme", "globex"]}},
}
TOKEN = "0123456789abcdef"

pytestmark = pytest.mark.slow


@pytest.fixture
def engine(tmp_path):
    return cbrkit.load(CONFIG, store=tmp_path / "store.sqlite")


@pytest.fixture
def client(engine):
    def get_tenant(request):
        return request.path_params["tenant"] if request.path_params["tenant"] != "anonymous" else None

    app = FastAPI()
    app.mount("/{tenant}/cbr", create_app(engine, partition=get_tenant))
    with TestClient(app, base_url="http://localhost") as client:
        yield client


def test_no_response_shows_another_partition(client):
    lesson = {"problem": {"x": 987659, "kind": "globex-new"}, "solution": {"y": "globex-2"}, "id": "globex-new"}
    assert client.post("/globex/cbr/learn", json=lesson).json()["case"]["info"] == {"tenant": "globex"}
    assert client.post("/globex/cbr/record", json={"query": {"x": 987651}}).status_code == 200
    assert client.get("/globex/cbr/charts/map").status_code == client.get("/acme/cbr/charts/map").status_code
    query = {"query": {"x": 50, "kind": "globe-kind"}}
    paths = ["schema", "openapi.json", "cases", "history", "pending", "health", "charts/map"]
    responses = [client.get(f"/acme/cbr/{path}") for path in paths]
    responses += [client.post(f"/acme/cbr/{path}", json=query) for path in ("solve", "retrieve", "plausible")]
    responses += [client.post(f"/acme/cbr/{path}", json={}) for path in ("evaluate", "tune")]
    assert [response.url.path for response in responses if "globex" in response.text or "98765" in response.text] == []
    assert client.get("/acme/cbr/health").json()["revision"] == 0
    assert client.get("/acme/cbr/cases/globex-1").status_code == 404
    assert "cbrkit_cases" not in client.get("/acme/cbr/metrics").text


def test_workbench_title_names_the_partition(client):
    assert client.get("/acme/cbr/schema").json()["name"] == "cases: acme"


def test_request_without_a_partition_is_denied(client):
    assert client.get("/anonymous/cbr/cases").status_code == 403


@pytest.mark.parametrize("create_server", [create_app, create_mcp])
def test_server_without_a_partition_does_not_start(engine, create_server):
    with pytest.raises(cbrkit.PartitionError, match="--partition KEY"):
        create_server(engine)


def test_header_selects_a_partition_only_with_a_token(engine):
    with pytest.raises(cbrkit.ConfigError, match="token"):
        create_header_resolver("X-Tenant", None)
    app = create_app(engine, token=TOKEN, partition=create_header_resolver("X-Tenant", TOKEN))
    with TestClient(app, base_url="http://localhost", headers={"Authorization": f"Bearer {TOKEN}"}) as client:
        assert client.get("/cases/acme-1", headers={"X-Tenant": "acme"}).status_code == 200
        assert client.get("/cases/acme-1").status_code == 403
        assert client.get("/cases/acme-1", headers=[("X-Tenant", "acme"), ("X-Tenant", "globex")]).status_code == 403


def test_cli_works_in_the_given_partition(tmp_path):
    def run_cli(*arguments):
        command = [sys.executable, "-m", "cbrkit", arguments[0], "claims.yaml", *arguments[1:]]
        return subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)

    (tmp_path / "claims.yaml").write_text(json.dumps(CONFIG))
    assert "--partition KEY" in run_cli("solve", "x=1").stderr
    run_cli("learn", "x=77", "y=new", "--partition", "acme")
    answers = [
        json.loads(run_cli("solve", "x=77", "--partition", key, "--format", "json").stdout)
        for key in ("acme", "globex")
    ]
    assert [answer["solution"]["y"] == "new" for answer in answers] == [True, False]
