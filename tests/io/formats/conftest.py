import json

import pytest
from typer.testing import CliRunner

import cbrkit
from cbrkit.cli import app


@pytest.fixture(params=["library", "library, as a large file", pytest.param("command", marks=pytest.mark.slow)])
def load_cases(request, tmp_path, monkeypatch):
    """A function that writes a file and a config, and returns the cases as JSON, through the library or the CLI."""

    def write_and_load(content, config, query, name="cases.csv", **read_options):
        data = content if isinstance(content, bytes) else content.encode()
        (tmp_path / name).write_bytes(data)
        (path := tmp_path / "config.yaml").write_text(json.dumps({"cases": name, "read": read_options, **config}))
        if request.param == "command":
            pairs = [f"{key}={value}" for key, value in query.items()]
            result = CliRunner().invoke(app, ["retrieve", str(path), *pairs, "-k", "99", "--format", "json"])
            if result.exception:
                raise result.exception
            matches = json.loads(result.stdout)["matches"]
            return {match["id"]: match["problem"] | match["solution"] for match in matches}
        if "large" in request.param:
            monkeypatch.setattr("cbrkit.io.formats.csv.MIN_ARROW_BYTES", 0)
        cases = cbrkit.load(path).cases
        return json.loads(json.dumps({id: case.problem | case.solution for id, case in cases.items()}, default=str))

    return write_and_load
