import base64
import re
import subprocess
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest

import cbrkit
from cbrkit.explain.report import write_report

pytestmark = pytest.mark.slow

PENGUINS_CONFIG = Path(__file__).parents[2] / "examples/penguins/penguins.yaml"


def parse_svg_images(page):
    return [ElementTree.fromstring(base64.b64decode(data)) for data in re.findall(r'base64,([^"]+)"', page)]


def test_report_is_self_contained_and_escapes_user_text(tmp_path):
    unsafe_text = "$\\oops{$<script>\x1b_猫"
    labels = [unsafe_text, "_b"]
    config = {
        "name": unsafe_text,
        "problem": {unsafe_text: "number", "c": "category"},
        "solution": {"t": "category"},
        "cases": [{unsafe_text: index, "c": labels[index % 2], "t": labels[index > 5]} for index in range(12)],
    }
    write_report(cbrkit.load(config), tmp_path / "report.html", {unsafe_text: 3})
    page = (tmp_path / "report.html").read_text(encoding="utf-8")
    images = parse_svg_images(page)
    assert not re.search("<script|https?:", page)
    assert len(images) == 7
    assert sum("$\\oops{$<" in "".join(image.itertext()) for image in images) == 6


@pytest.mark.parametrize("count", [1, 2, 30])
def test_report_on_constant_cases(tmp_path, count):
    cases = {"x": [1] * count, "y": [2] * count, "z": [None] * count, "t": [3] * count}
    engine = cbrkit.load({"problem": dict.fromkeys("xyz", "number"), "solution": {"t": "number"}, "cases": cases})
    write_report(engine, tmp_path / "report.html")
    assert len(parse_svg_images((tmp_path / "report.html").read_text(encoding="utf-8"))) >= 4


def test_report_command_names_the_missing_extra(tmp_path):
    program = "import sys; sys.modules['matplotlib'] = None; from cbrkit.cli import main; main()"
    process = subprocess.run(
        [sys.executable, "-c", program, "report", PENGUINS_CONFIG], capture_output=True, text=True, cwd=tmp_path
    )
    assert process.returncode == 2
    assert "pip install '.[charts]'" in process.stderr
