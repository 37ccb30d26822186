"""Settings for every test, and the names that the docstring examples use."""

import logging
import os
from importlib.util import find_spec

import pytest

import cbrkit

os.environ["ORT_DISABLE_TELEMETRY"] = "1"

collect_ignore = [] if find_spec("onnxruntime") else ["plugins/embeddings"]


@pytest.fixture(autouse=True)
def prepare_doctest(request):
    """Run each docstring example in a temporary directory, with the engine of the `Engine` docstring."""
    if not isinstance(request.node, pytest.DoctestItem):
        return
    request.getfixturevalue("monkeypatch").chdir(request.getfixturevalue("tmp_path"))
    flats = {"area": [40, 55, 70, 90, 100, 120], "band": ["low"] * 3 + ["high"] * 3}
    config = {"problem": {"area": "number"}, "solution": {"band": "category"}, "retrieve": {"k": 3}}
    request.getfixturevalue("doctest_namespace").update(cbrkit=cbrkit, engine=cbrkit.load(config, cases=flats))


@pytest.fixture(autouse=True)
def restore_log_level():
    """Undo the level that the CLI sets, so that `caplog` does not depend on the order of the tests."""
    yield
    logging.getLogger("cbrkit").setLevel(logging.NOTSET)
    logging.getLogger("cbrkit").handlers.clear()
