"""The same filters select the same cases through the command line, REST and MCP."""

import json

import pytest
from fastapi.testclient import TestClient
from jsonschema import validate
from mcp import Client

import cbrkit
from cbrkit.server import create_app, create_mcp
from tests.cli.conftest import run_cli  # noqa: F401

CONFIG = """\
id: sale
cases:
  - {sale: a, area: 50, sold: 2020-01-01, tags: [lift], price: 1, account: 1800000000000000001}
  - {sale: b, area: 52, sold: 2020-02-01, tags: [lift, garden], price: 2, account: 1800000000000000002}
  - {sale: c, area: 70, sold: 2020-03-01, price: 3}
  - {sale: d, area: 50, sold: 2021-01-01, tags: [garden], price: 4}
problem: {area: number, tags: set}
solution: {price: number}
info: {sold: date, account: any}
retrieve: {where: case.sold < query.sold}
"""
QUERY = {"area": 50, "sold": "2020-06-01"}
FILTERS = [
    ({"tags": {"ne": "garden"}}, ["tags!=garden"], ["a", "c"]),
    ({"account": 1800000000000000002}, ["account=1800000000000000002"], ["b"]),
    ("case.area > query.area", ["area>query.area"], ["b", "c"]),
    (
        ["case.area <= 1.1 * query.area", {"tags": {"contains": "garden"}}],
        ["area<=1.1*query.area", "tags~garden"],
        ["b"],
    ),
    ({"any": [{"tags": {"missing": True}}, {"price": 1}]}, ["missing(case.tags) or case.price == 1"], ["a", "c"]),
]


@pytest.fixture
def config_path(tmp_path):
    (tmp_path / "sales.yaml").write_text(CONFIG)
    return tmp_path / "sales.yaml"


def list_ids(result):
    return [match["id"] for match in result["matches"]]


@pytest.mark.parametrize(("_", "conditions", "expected"), FILTERS, ids=str)
def test_command_line(run_cli, config_path, _, conditions, expected):  # noqa: F811
    options = [f"--where={condition}" for condition in conditions]
    result = run_cli("retrieve", config_path, "area=50", "sold=2020-06-01", "--format=json", *options)
    assert list_ids(json.loads(result.stdout)) == expected


def test_dialogue_asks_for_the_value_that_the_filter_needs(run_cli, config_path):  # noqa: F811
    result = run_cli("ask", config_path, "area=50", "--format=json", stdin="2020-01-15\n")
    assert json.loads(result.stdout)["solution"] == {"price": 1}


@pytest.mark.slow
def test_rest(config_path):
    client = TestClient(create_app(cbrkit.load(config_path)), base_url="http://localhost")
    results = [client.post("/retrieve", json={"query": QUERY, "where": where}).json() for where, *_ in FILTERS]
    assert list(map(list_ids, results)) == [expected for *_, expected in FILTERS]
    assert client.get("/cases", params={"where": "case.area == 50"}).json()["total"] == 2
    assert "no query" in client.get("/cases", params={"where": "case.area == query.area"}).text


@pytest.mark.slow
@pytest.mark.anyio
async def test_mcp(config_path):
    async with Client(create_mcp(cbrkit.load(config_path))) as client:
        (tool,) = (tool for tool in (await client.list_tools()).tools if tool.name == "retrieve")
        for where, _, expected in FILTERS:
            validate({"query": QUERY, "where": where}, tool.input_schema)
            result = await client.call_tool("retrieve", {"query": QUERY, "where": where})
            assert list_ids(result.structured_content) == expected
