"""`cbrkit serve` as a subprocess, under concurrent load and under a fuzzer."""

import re
import subprocess
import sys

import pytest

import cbrkit
from tests.server.load_generator import generate_load
from tests.server.server_process import start_server_process

pytestmark = pytest.mark.slow


def test_concurrent_clients_lose_no_writes(config_path):
    with start_server_process(config_path) as url:
        learned_ids = generate_load(
            url, lambda index: {"miles": index + 0.5}, lambda index: {"verdict": f"v{index % 5}"}, duration_seconds=1
        )
    assert set(cbrkit.load(config_path).cases) == {*learned_ids, "a", "b", "c", "d/1", "e", "f"}


def test_port_in_use_exits_with_2(config_path):
    with start_server_process(config_path) as url:
        command = [sys.executable, "-m", "cbrkit", "serve", config_path, "--port", url.rpartition(":")[2]]
        result = subprocess.run(command, capture_output=True)
    assert result.returncode == 2
    assert b"try another --port" in result.stderr


def test_schemathesis_finds_no_failure(config_path):
    checks = "not_a_server_error,response_schema_conformance,status_code_conformance,content_type_conformance"
    options = ["--checks", checks, "--phases", "fuzzing", "--max-examples", "5", "--seed", "1"]
    with start_server_process(config_path) as url:
        command = [sys.executable, "-m", "schemathesis.cli", "run", f"{url}/openapi.json", *options]
        result = subprocess.run(command, capture_output=True, text=True, cwd=config_path.parent)
    assert result.returncode == 0, result.stdout
    assert int(re.search(r"Tested: (\d+)", result.stdout)[1]) >= 30
