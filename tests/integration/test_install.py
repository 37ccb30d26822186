"""The built package, installed outside the checkout with nothing but its declared dependencies. No network is used."""

import json
import os
import shutil
import subprocess
import sys
import venv
import zipfile
from importlib import metadata
from pathlib import Path

import pytest
from packaging.requirements import Requirement

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
PIP = (sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check")


def run_command(*command, **options):
    process = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=900, **options)
    assert process.returncode == 0, process.stderr
    return process.stdout


def build_wheel(source, directory):
    run_command(
        *PIP, "wheel", "--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir", "-w", directory, source
    )
    return next(directory.glob("*.whl"))


def collect_dependencies(distribution, dependencies):
    for requirement in map(Requirement, distribution.requires or ()):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            dependency = metadata.distribution(requirement.name)
            if dependency.name not in dependencies:
                collect_dependencies(dependencies.setdefault(dependency.name, dependency), dependencies)
    return dependencies


class Environment:
    """A new environment. The dependencies are linked in from this one."""

    def __init__(self, directory, wheel):
        self.directory, self.python = directory, directory / "env/bin/python"
        venv.create(directory / "env", symlinks=True)
        self.install(wheel)
        (self.site,) = directory.glob("env/lib/*/site-packages")
        for dependency in collect_dependencies(*metadata.distributions(path=[str(self.site)]), {}).values():
            for top_level_name in {file.parts[0] for file in dependency.files} - {"..", "__pycache__"}:
                if not (self.site / top_level_name).exists():
                    (self.site / top_level_name).symlink_to(dependency.locate_file(top_level_name))
        # Permissions do not bind root, but nobody can make a directory where a file is.
        for package in self.site.glob("cbrkit/**/__init__.py"):
            package.with_name("__pycache__").touch()

    def install(self, wheel):
        run_command(*PIP, "--python", self.python, "install", "--no-deps", "--no-index", "--no-compile", wheel)

    def run_cli(self, *arguments):
        command, variables = [self.directory / "env/bin/cbrkit", *arguments], {"HOME": os.devnull}
        return subprocess.run(command, cwd=self.directory, env=variables, capture_output=True, text=True, timeout=900)


@pytest.fixture(scope="module")
def source(tmp_path_factory):
    directory = tmp_path_factory.mktemp("source")
    shutil.copytree(ROOT / "cbrkit", directory / "cbrkit", ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "README.md", ".gitignore"):
        shutil.copy(ROOT / name, directory)
    return directory


@pytest.fixture(scope="module")
def wheel(source, tmp_path_factory):
    return build_wheel(source, tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def environment(wheel, tmp_path_factory):
    environment = Environment(tmp_path_factory.mktemp("home"), wheel)
    shutil.copy(ROOT / "examples/penguins/penguins.csv", environment.directory)
    process = environment.run_cli("init", "penguins.csv", "--solution", "species", "-o", "penguins.yaml")
    assert process.returncode == 0, process.stderr
    return environment


def test_a_read_only_install_without_a_home_solves_with_a_new_plugin(environment):
    assert environment.run_cli("new-plugin", "prefix").returncode == 0
    environment.install(build_wheel(environment.directory / "cbrkit-prefix", environment.directory / "dist"))
    with (environment.directory / "penguins.yaml").open("a") as config:
        config.write("\nprofiles: {loose: {problem: {island: {measure: {use: prefix, length: 4}}}}}\n")
    process = environment.run_cli("solve", "penguins.yaml", "island=Torn", "--profile", "loose", "--format", "json")
    assert process.returncode == 0, process.stderr
    answer = json.loads(process.stdout)
    assert answer["solution"] == {"species": "Adelie"}
    assert answer["matches"][0]["similarity"] == 0.75


@pytest.mark.skipif(not shutil.which("git") and "CI" not in os.environ, reason="git is not installed")
def test_a_git_url_gives_the_same_package(source, wheel, tmp_path):
    git = ("git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.org")
    for arguments in (["init"], ["add", "."], ["commit", "--no-verify", "--no-gpg-sign", "-m", "All"]):
        run_command(*git, *arguments, env={"PATH": os.environ["PATH"]})

    def list_checksums(path):
        with zipfile.ZipFile(path) as archive:
            return {item.filename: item.CRC for item in archive.infolist()}

    checksums = list_checksums(build_wheel(f"git+{source.as_uri()}", tmp_path))
    assert checksums == list_checksums(wheel)
    assert {file.relative_to(source).as_posix() for file in source.glob("cbrkit/**/*.*")} <= checksums.keys()


@pytest.mark.parametrize(
    ("arguments", "hint"),
    [
        (["serve", "penguins.yaml"], "[server]"),
        (["mcp", "penguins.yaml"], "[mcp]"),
        (["report", "penguins.yaml", "-o", "report.html"], "[charts]"),
        (["solve", "penguins.yaml", "sex=male", "--cluster", "inproc://none"], "plugins/dask"),
        (["solve", "penguins.yaml", "sex=male", "--store", "postgresql:///?host={directory}"], "plugins/postgres"),
    ],
)
def test_a_missing_extra_says_how_to_install_it(environment, arguments, hint):
    process = environment.run_cli(*(argument.format(directory=environment.directory) for argument in arguments))
    assert process.returncode == 2, process.stderr
    assert "pip install" in process.stderr
    assert hint in process.stderr


def test_the_scikit_learn_module_says_how_to_install_it(environment):
    process = subprocess.run(
        [environment.python, "-c", "import cbrkit.sklearn"], cwd=environment.directory, capture_output=True, text=True
    )
    assert "pip install" in process.stderr.splitlines()[-1]
