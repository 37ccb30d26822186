"""The `cbrkit` command. The command modules import the engine only when a command runs, so `--help` is fast."""

from typing import Annotated

import typer

from cbrkit.cli import evaluate, files, interactive, learn, maintenance, plugins, query, serving, storage
from cbrkit.cli.console import print_lines, run_app

app = typer.Typer(
    help="Case-based reasoning: answers from the most similar past cases.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for module in (files, query, interactive, learn, maintenance, storage, evaluate, serving, plugins):
    app.add_typer(module.commands)


def _print_version(is_requested: bool) -> None:
    if is_requested:
        from importlib.metadata import version

        print_lines(f"cbrkit {version('cbrkit-engine')}")
        raise typer.Exit


@app.callback()
def _declare_global_options(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    pass


def main() -> None:
    run_app(app)
