"""The MCP server, called by the SDK's client."""

import sys

import pytest
from mcp import Client, MCPError, StdioServerParameters, types

import cbrkit
from cbrkit.server import create_mcp
from tests.server.conftest import QUERY

pytestmark = pytest.mark.anyio


@pytest.mark.slow
async def test_stdio_client_solves_and_cannot_write(config_path):
    server = StdioServerParameters(command=sys.executable, args=["-m", "cbrkit", "mcp", str(config_path)])
    async with Client(server) as client:
        tools = {tool.name: tool for tool in (await client.list_tools()).tools}
        assert all(tool.annotations.read_only_hint for tool in tools.values())
        assert "condition" in tools["solve"].input_schema["properties"]["query"]["properties"]
        result = await client.call_tool("solve", {"query": QUERY})
        assert result.structured_content == cbrkit.load(config_path).solve(QUERY).to_json()
        result = await client.call_tool("solve", {"query": {"mils": 1}})
        assert result.is_error
        assert "did you mean 'miles'" in result.content[0].text
        assert (await client.call_tool("solve_many", {"queries": str(config_path.with_suffix(".csv"))})).is_error
        with pytest.raises(MCPError, match="unknown tool 'forget'"):
            await client.call_tool("forget", {"id": "a"})
    assert not config_path.with_suffix(".sqlite").exists()


async def test_agent_learns_when_writes_are_allowed(config_path):
    async with Client(create_mcp(cbrkit.load(config_path), read_only=False)) as client:
        await client.call_tool("learn", {"problem": QUERY, "solution": {"verdict": "steal"}})
        history = (await client.call_tool("history")).structured_content["result"]
    assert [event["actor"] for event in history] == ["agent"]
    assert cbrkit.load(config_path).solve(QUERY).solution == {"verdict": "steal"}


async def test_unknown_tool_is_protocol_error(config_path):
    async with Client(create_mcp(cbrkit.load(config_path))) as client:
        with pytest.raises(MCPError, match="did you mean 'solve'") as exception_info:
            await client.call_tool("slove", {"query": QUERY})
    assert exception_info.value.code == types.INVALID_PARAMS


async def test_only_additive_writes_are_annotated_as_non_destructive(config_path):
    async with Client(create_mcp(cbrkit.load(config_path), read_only=False)) as client:
        tools = (await client.list_tools()).tools
    write_hints = {
        tool.name: tool.annotations.destructive_hint for tool in tools if not tool.annotations.read_only_hint
    }
    assert write_hints == {"record": False} | dict.fromkeys(
        ("learn", "learn_many", "confirm", "reject", "correct", "forget", "undo"), True
    )
