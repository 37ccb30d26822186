import os
import resource
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

import cbrkit

pytestmark = pytest.mark.slow

PROGRAM = """
import logging, cbrkit
logging.basicConfig(level=logging.INFO)
print(cbrkit.load({"problem": {"x": "number"}}, cases={"x": [1, 5]}).cases.spans.ravel().tolist())
"""


def run_kernel(cache_directory, python_path=None, **options):
    """Return whether the process had to compile."""
    environment = os.environ | {"NUMBA_CACHE_DIR": str(cache_directory), "PYTHONDONTWRITEBYTECODE": "1"}
    if python_path:
        environment["PYTHONPATH"] = str(python_path)
    command = [sys.executable, "-P", "-c", PROGRAM]
    process = subprocess.run(command, env=environment, capture_output=True, text=True, **options)
    assert process.stdout == "[1.0, 5.0]\n", process.stderr
    return "Compiling" in process.stderr


@pytest.mark.parametrize("suffix", ["nbc", "nbi"])
def test_truncated_cache_file_is_replaced(tmp_path, suffix):
    run_kernel(tmp_path)
    for path in tmp_path.rglob(f"*.{suffix}"):
        path.write_bytes(path.read_bytes()[:20])
    assert run_kernel(tmp_path)
    assert not run_kernel(tmp_path)


def test_failure_to_save_is_ignored(tmp_path):
    assert run_kernel(tmp_path, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)))


def test_package_runs_from_a_zip_file(tmp_path):
    package = Path(cbrkit.__file__).parent
    with zipfile.ZipFile(tmp_path / "cbrkit.zip", "w") as archive:
        for path in package.rglob("*.py"):
            archive.write(path, path.relative_to(package.parent))
    assert run_kernel(tmp_path / "cache", tmp_path / "cbrkit.zip")
