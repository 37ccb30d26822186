"""Every page of the docs runs from top to bottom, in a temporary directory that holds a copy of examples/.

- `python` blocks share a namespace; those with `>>>` are doctests.
- `sh` blocks run under `bash -e`.
- A block with `title="name"` is written to that file instead.
- A block with `tested="tests/path.py"` is left to that test. Any other block is only shown.
"""

import doctest
import os
import re
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pytest
from markdown_it import MarkdownIt

ROOT = Path(__file__).parents[2]
PATTERNS = ("README.md", "docs/**/*.md", "examples/*/README.md", "plugins/*/README.md")
PAGES = [page for pattern in PATTERNS for page in sorted(ROOT.glob(pattern))]
GENERATED_FILES = shutil.ignore_patterns("*.sqlite*", "__pycache__")


@pytest.fixture
def namespace(tmp_path, monkeypatch):
    """Provide a working directory, the command on PATH, and a module in which pydantic looks up names."""
    shutil.copytree(ROOT / "examples", tmp_path / "examples", ignore=GENERATED_FILES)
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    monkeypatch.setitem(sys.modules, "page", types.ModuleType("page"))
    return vars(sys.modules["page"])


def run_page(page, namespace):
    for block in MarkdownIt().parse(page.read_text(encoding="utf-8")):
        if block.type != "fence":
            continue
        language, tags = block.info.partition(" ")[0], dict(re.findall(r'(\w+)="([^"]*)"', block.info))
        line = block.map[0] + 1
        if "tested" in tags:
            assert (ROOT / tags["tested"]).is_file(), f"{page}:{line}: there is no {tags['tested']}"
        elif "title" in tags:
            Path(tags["title"]).parent.mkdir(parents=True, exist_ok=True)
            Path(tags["title"]).write_text(block.content, encoding="utf-8")
        elif language in ("sh", "bash"):
            run_shell(block.content, f"{page}:{line}")
        elif language in ("python", "pycon") and re.search(r"^>>>", block.content, re.MULTILINE):
            run_doctest(block.content, namespace, page, line)
        elif language == "python":
            exec(compile("\n" * line + block.content, str(page), "exec"), namespace)


def run_shell(script, location):
    process = subprocess.run(["bash", "-ec", script], input="", capture_output=True, text=True, timeout=600)
    if process.returncode:
        pytest.fail(
            f"{location}: exit {process.returncode}\n{script}\n{process.stdout[-2000:]}\n{process.stderr}",
            pytrace=False,
        )


def run_doctest(text, namespace, page, line):
    test, report = doctest.DocTestParser().get_doctest(text, {}, page.name, str(page), line), []
    test.globs = namespace
    runner = doctest.DocTestRunner(verbose=False, optionflags=doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE)
    if runner.run(test, out=report.append, clear_globs=False).failed:
        pytest.fail("".join(report), pytrace=False)


@pytest.mark.slow
@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_page(page, namespace):
    if page.parent.name == "embeddings":
        pytest.importorskip("cbrkit_embeddings", reason="onnxruntime has no build for this Python")
    run_page(page, namespace)


@pytest.mark.parametrize("block", ["sh\nfalse\ntrue", "python\n>>> 1 + 1\n3", "python\nassert False"])
def test_a_wrong_block_fails(block, namespace):
    Path("wrong.md").write_text(f"```{block}\n```\n")
    with pytest.raises((AssertionError, pytest.fail.Exception)):
        run_page(Path("wrong.md"), namespace)


def test_relative_targets_exist():
    targets = [
        (page, token.attrs.get("href") or token.attrs["src"])
        for page in PAGES
        for block in MarkdownIt().enable("table").parse(page.read_text(encoding="utf-8"))
        for token in block.children or ()
        if token.type in ("link_open", "image")
    ]
    broken = [
        f"{page.relative_to(ROOT)}: {target}"
        for page, target in targets
        if ":" not in target and not (page.parent / target.partition("#")[0]).exists()
    ]
    assert not broken
