"""Derived attributes through the CLI, REST and MCP."""

import json

import pytest
from fastapi.testclient import TestClient
from mcp import Client
from typer.testing import CliRunner

import cbrkit
from cbrkit.cli import app
from cbrkit.server import create_app, create_mcp

CONFIG = """
id: id
problem:
  location: {type: place, source: [lat, lon]}
  age: {type: number, expression: sold - built}
solution: {price: number}
cases:
  - {id: a, lat: 52.5, lon: 13.4, sold: 2020, built: 2010, price: 100}
  - {id: b, lat: 48.1, lon: 11.6, sold: 2021, built: 1980, price: 200}
"""
QUERY = {"lat": 48.1, "lon": 11.6, "sold": 2024, "built": 1983}


@pytest.fixture
def config_path(tmp_path):
    path = tmp_path / "houses.yaml"
    path.write_text(CONFIG)
    return path


def invoke_app(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False).stdout


def test_cli_solves_from_inputs(config_path):
    output = invoke_app("solve", config_path, *(f"{name}={value}" for name, value in QUERY.items()), "--format", "json")
    assert json.loads(output)["solution"] == {"price": 200}


def test_cli_learns_and_corrects_inputs(config_path):
    invoke_app("learn", config_path, "id=c", "sold=2000", "built=1999", "price=5")
    invoke_app("correct", config_path, "c", "built=1990")
    assert cbrkit.load(config_path).cases["c"].problem["age"] == 10


def test_rest_example_is_a_query_of_inputs(config_path):
    with TestClient(create_app(cbrkit.load(config_path)), base_url="http://127.0.0.1") as client:
        example = client.get("/schema").json()["example"]
        assert example == {"lat": 52.5, "lon": 13.4, "sold": 2020, "built": 2010}
        assert client.post("/solve", json={"query": example}).json()["solution"] == {"price": 100}


@pytest.mark.anyio
async def test_mcp_tool_takes_inputs(config_path):
    async with Client(create_mcp(cbrkit.load(config_path))) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert tools["solve"].input_schema["properties"]["query"]["properties"].keys() >= QUERY.keys()
        assert (await client.call_tool("solve", {"query": QUERY})).structured_content["solution"] == {"price": 200}


@pytest.fixture
def anyio_backend():
    return "asyncio"
