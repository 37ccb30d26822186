import subprocess
import sys

import pytest

pytestmark = pytest.mark.slow


def test_usage_error_exits_with_2_and_escapes_control_characters(tmp_path):
    (tmp_path / "cars.csv").write_text("\x1b[31ma,[bold]b\n1,2\n")
    command = [sys.executable, "-m", "cbrkit", "init", tmp_path / "cars.csv", "--solution", "c"]
    result = subprocess.run(command, capture_output=True)
    assert result.returncode == 2
    assert rb"\x1b[31ma, [bold]b" in result.stderr
    assert b"Traceback" not in result.stderr


def test_help_does_not_import_numpy():
    program = "import sys; sys.modules['numpy'] = None; from cbrkit.cli import main; main()"
    assert "solve" in subprocess.check_output([sys.executable, "-c", program, "--help"], text=True)
