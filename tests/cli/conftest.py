import io
import sys
from typing import NamedTuple

import pytest

from cbrkit.cli import main


class CommandResult(NamedTuple):
    exit_code: int
    stdout: str
    stderr: str


@pytest.fixture
def run_cli(capsys, monkeypatch, tmp_path):
    """Run `cbrkit` in this process, in a temporary directory."""
    monkeypatch.chdir(tmp_path)

    def run_cli(*arguments, stdin=""):
        monkeypatch.setattr(sys, "argv", ["cbrkit", *map(str, arguments)])
        monkeypatch.setattr(sys, "stdin", io.StringIO(stdin))
        with pytest.raises(SystemExit) as exception_info:
            main()
        return CommandResult(exception_info.value.code or 0, *capsys.readouterr())

    return run_cli
