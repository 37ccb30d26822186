"""Commands that export, check and reduce a case base."""

from collections import Counter
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cbrkit.cli.arguments import (
    ActorOption,
    ForceOption,
    Format,
    FormatOption,
    ReasonOption,
    inject_local_engine,
    list_case_files,
    validate_output_path,
)
from cbrkit.cli.console import print_csv, print_json, print_lines, print_table, print_to_stderr

if TYPE_CHECKING:
    from cbrkit.engine import Engine

commands = typer.Typer()

MAX_TABLE_ROWS = 20  # of one kind; JSON and CSV are not truncated
CHECK_FAILED_EXIT_CODE = 1


@commands.command("export")
@inject_local_engine
def export_cases(
    engine: Engine,
    path: Annotated[Path | None, typer.Argument(help="A .csv, .parquet, .json, .jsonl, .yaml or .xlsx file.")] = None,
    output: Annotated[Path | None, typer.Option("--output", "-o", help="The same, as an option.")] = None,
    force: ForceOption = False,
) -> None:
    """Write the live cases to a file."""
    output_path = path or output
    if output_path is None or (path and output):
        raise typer.BadParameter("pass exactly one of PATH and --output")
    validate_output_path(output_path, force, [engine.context.resolved_config.path, *list_case_files(engine)])
    print_to_stderr(f"Wrote {engine.export(output_path):,} cases to {output_path}.")


@commands.command("maintain")
@inject_local_engine
def maintain_cases(
    engine: Engine,
    name: Annotated[str, typer.Argument(metavar="METHOD", help="enn, renn, cnn, bbnr, icf or drop3.")],
    apply: Annotated[bool, typer.Option("--apply", help="Forget them, in one revision that `undo` reverts.")] = False,
    k: Annotated[
        int | None, typer.Option("-k", "--k", help="The number of voting cases; by default the config's.")
    ] = None,
    reason: ReasonOption = None,
    actor: ActorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Show which cases a maintenance method would forget, and why."""
    plan = engine.maintain(name, k)
    summary = str(plan)
    rows = list(plan.reasons.items())
    revision = plan.apply(actor=actor, reason=reason) if apply else None
    if format is Format.json:
        print_json(plan.to_json() | {"revision": revision})
        print_to_stderr(*plan.warnings)
    elif format is Format.csv:
        print_csv(["id", "reason"], rows)
        print_to_stderr(*plan.warnings)
    else:
        if rows:
            print_table(["id", "reason"], rows[:MAX_TABLE_ROWS])
        _print_truncation_notice(len(rows), "cases")
        print_lines(summary)
    if rows and apply:
        print_to_stderr(f"Applied as revision {revision}; `undo` takes it back.")
    elif rows:
        print_to_stderr("Nothing changed; add --apply.")


@commands.command("check")
@inject_local_engine
def check_cases(
    engine: Engine,
    strict: Annotated[bool, typer.Option("--strict", help="Exit with 1 on any finding too.")] = False,
    format: FormatOption = Format.table,
) -> None:
    """Find duplicates, contradictions, likely mislabelled cases and outliers; exit with 1 if `expect:` fails."""
    findings = engine.check()
    verdicts = engine.expectations()
    failed_verdicts = [verdict for verdict in verdicts if not verdict.holds]
    if format is Format.json:
        expectations = [
            {"name": verdict.expectation.title, "holds": verdict.holds, "failures": list(verdict.failures)}
            for verdict in verdicts
        ]
        print_json({"findings": [finding.to_json() for finding in findings], "expectations": expectations})
    elif format is Format.csv:
        rows = [[finding.kind, finding.ids, finding.message] for finding in findings]
        rows += [["expectation", [], str(verdict)] for verdict in failed_verdicts]
        print_csv(["kind", "ids", "message"], rows)
    else:
        count_by_kind = Counter(finding.kind for finding in findings)
        for kind, count in count_by_kind.items():
            print_lines(*[finding for finding in findings if finding.kind == kind][:MAX_TABLE_ROWS])
            _print_truncation_notice(count, "of this kind")
        print_lines(*(f"failed expectation: {verdict}" for verdict in failed_verdicts))
        counts_text = ", ".join(f"{kind} {count:,}" for kind, count in count_by_kind.items()) or "nothing"
        summary = f"Checked {len(engine.cases):,} cases, and found: {counts_text}."
        if verdicts:
            summary += f" {len(verdicts) - len(failed_verdicts)} of {len(verdicts)} expectations hold."
        print_lines(summary)
    if failed_verdicts or (strict and findings):
        raise typer.Exit(CHECK_FAILED_EXIT_CODE)


def _print_truncation_notice(row_count: int, noun: str) -> None:
    if row_count > MAX_TABLE_ROWS:
        print_lines(f"... and {row_count - MAX_TABLE_ROWS:,} more {noun}; --format json or csv lists all")
