"""The structural rules that import-linter does not check."""

import ast
import importlib
import inspect
import subprocess
import sys
import typing
from pathlib import Path

import grimp
import networkx as nx
import pytest

import cbrkit
from cbrkit.cycle import Cycle, Phases

ROOT = Path(__file__).parents[2]
PLUGIN_PACKAGES = sorted(ROOT.glob("plugins/*/cbrkit_*/"))
PUBLIC_PACKAGES = ["cbrkit", "cbrkit.explain.charts"] + [
    f"cbrkit.{path.parent.name}"
    for path in sorted(ROOT.glob("cbrkit/*/__init__.py"))
    if path.parent.name not in ("cli", "cycle", "index")
]
HEAVY_MODULES = {"matplotlib", "networkx", "pandas", "scipy.linalg", "scipy.sparse", "sklearn", "fastapi"}


def list_exports():
    modules = map(importlib.import_module, PUBLIC_PACKAGES)
    return [getattr(module, name) for module in modules for name in module.__all__]


def iter_annotation_classes(annotation):
    if isinstance(annotation, type):
        yield annotation
    elif isinstance(origin := typing.get_origin(annotation), type):
        yield origin
    for argument in annotation if isinstance(annotation, list) else typing.get_args(annotation):
        yield from iter_annotation_classes(argument)


def iter_public_functions(export):
    if inspect.isfunction(export):
        yield export
    for name, member in list(vars(export).items()) if isinstance(export, type) else ():
        function = getattr(member, "fget", None) or getattr(member, "func", None) or getattr(member, "__func__", member)
        if not name.startswith("_") and inspect.isfunction(function):
            yield function


def list_imported_modules(*arguments):
    command = [sys.executable, "-X", "importtime", "-m", "cbrkit", *arguments]
    lines = subprocess.run(command, cwd=ROOT, check=True, capture_output=True, text=True).stderr.splitlines()
    return {line.rpartition("|")[2].strip() for line in lines}


def test_no_import_cycle_between_modules():
    imports = grimp.build_graph("cbrkit", cache_dir=None)
    graph = nx.DiGraph(
        (module, imported)
        for module in imports.modules
        for imported in imports.find_modules_directly_imported_by(module)
    )
    assert [component for component in nx.strongly_connected_components(graph) if len(component) > 1] == []


@pytest.mark.slow
def test_every_type_in_a_public_signature_is_exported():
    exports = list_exports()
    importable_classes = [*exports, Cycle, Phases]  # plugins only pass these on, so their methods are not public
    unexported = {
        (function.__qualname__, cls.__qualname__)
        for export in exports
        for function in iter_public_functions(export)
        for annotation in inspect.get_annotations(function).values()
        for cls in iter_annotation_classes(annotation)
        if cls.__module__.startswith("cbrkit") and not any(cls is other for other in importable_classes)
    }
    assert not unexported


@pytest.mark.parametrize("package", PLUGIN_PACKAGES, ids=lambda path: path.name)
def test_plugin_packages_use_only_the_public_api(package):
    imported_names = {
        (node.module, alias.name)
        for path in package.rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ImportFrom) and node.module.split(".")[0] == cbrkit.__name__
        for alias in node.names
    }
    private_names = [
        (module, name)
        for module, name in imported_names
        if name not in getattr(importlib.import_module(module), "__all__", ())
    ]
    assert imported_names
    assert not private_names


@pytest.mark.slow
def test_help_imports_no_engine():
    assert not list_imported_modules("--help") & {"numpy", "numba", *HEAVY_MODULES}


@pytest.mark.slow
def test_plain_solve_imports_nothing_heavy():
    arguments = "solve", "examples/penguins/penguins.yaml", "island=Dream", "body_mass_g=4000"
    list_imported_modules(*arguments)  # a first run may compile, which imports more
    assert not list_imported_modules(*arguments) & HEAVY_MODULES
