"""The libraries read their telemetry settings once per process, so each test runs a new interpreter."""

import os
import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow

OPT_OUT_VARIABLES = {"ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY", "DISABLE_TELEMETRY", "DO_NOT_TRACK"}

FORK_SCRIPT = """
import os, signal, sys, time
import cbrkit, cbrkit_embeddings

# Checked first, so that a regression fails without ever starting the telemetry.
assert "onnxruntime" not in sys.modules
assert os.environ["ORT_DISABLE_TELEMETRY"] == "1"
assert os.environ["HF_HUB_DISABLE_TELEMETRY"] == "1"

problem = {"symptom": {"type": "text", "measure": {"use": "embedding", "cache": False}}}
engine = cbrkit.load({"problem": problem, "cases": [{"symptom": "My invoice is wrong"}]})
engine.retrieve({"symptom": "billing mistake"})
time.sleep(1)  # the session's worker threads now wait on a condition variable
for queries in ([], ["leaking roof"]):
    if (child_pid := os.fork()) == 0:
        signal.alarm(60)  # terminates a child that hangs
        for query in queries:
            engine.retrieve({"symptom": query})
        sys.exit(0)
    print(os.waitstatus_to_exitcode(os.waitpid(child_pid, 0)[1]))
"""


def run_script(script, **variables):
    environment = {name: value for name, value in os.environ.items() if name not in OPT_OUT_VARIABLES} | variables
    result = subprocess.run(
        [sys.executable, "-c", script], env=environment, capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork")
def test_forked_child_exits_with_or_without_retrieving():
    assert run_script(FORK_SCRIPT).split() == ["0", "0"]


@pytest.mark.parametrize(
    "modules", ["cbrkit_embeddings, huggingface_hub.constants", "huggingface_hub.constants, cbrkit_embeddings"]
)
def test_hub_telemetry_is_disabled_in_either_import_order(modules):
    assert run_script(f"import {modules}; print(huggingface_hub.constants.HF_HUB_DISABLE_TELEMETRY)") == "True"


@pytest.mark.parametrize("variable", ["ORT_DISABLE_TELEMETRY", "HF_HUB_DISABLE_TELEMETRY"])
def test_explicit_setting_is_preserved(variable):
    assert run_script(f"import os, cbrkit_embeddings; print(os.environ[{variable!r}])", **{variable: "0"}) == "0"
