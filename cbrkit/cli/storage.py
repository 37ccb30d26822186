"""Commands that erase cases from a store, and that compact, copy and salvage one."""

from typing import TYPE_CHECKING, Annotated

import typer

from cbrkit.cli.arguments import ActorOption, Format, FormatOption, ReasonOption, inject_engine
from cbrkit.cli.console import print_csv, print_json, print_lines, print_to_stderr
from cbrkit.cli.query import WhereOption, parse_query_options

if TYPE_CHECKING:
    from cbrkit.engine import Engine
    from cbrkit.store import SalvageReport

commands = typer.Typer()

SourceArgument = Annotated[str, typer.Argument(metavar="FROM", help="A store's file or URL.")]


@commands.command("purge")
@inject_engine
def purge_cases(
    engine: Engine,
    ids: Annotated[list[str] | None, typer.Argument(metavar="[ID]...", help="Live or forgotten cases' ids.")] = None,
    where: WhereOption = None,
    reason: ReasonOption = None,
    actor: ActorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Erase cases from the store, its history and all caches. This cannot be undone."""
    conditions = parse_query_options(engine, None, where, None)["where"] if where else None
    result = engine.purge(ids or None, where=conditions, actor=actor, reason=reason)
    if format is Format.json:
        print_json(result.to_json())
    elif format is Format.csv:
        source_ids = set(result.source_ids)
        print_csv(["id", "in_source"], [[id, id in source_ids] for id in result.ids])
    else:
        print_lines(f"Purged cases: {len(result.ids):,}. Deleted recorded answers: {len(result.answer_ids):,}.")
    print_to_stderr(*result.notices)


@commands.command("compact")
@inject_engine
def compact_history(
    engine: Engine,
    keep_revisions: Annotated[int, typer.Option(min=0, help="The number of latest revisions to keep.")] = 1000,
) -> None:
    """Drop older history. The live cases, their ids and the outcomes stay."""
    print_lines(f"Dropped revisions: {engine.compact(keep_revisions):,}.")


@commands.command("copy-store")
def copy_store(
    source: SourceArgument,
    target: Annotated[str, typer.Argument(metavar="TO", help="A new store, or an earlier copy to update.")],
) -> None:
    """Copy a store, with its history, outcomes and partitions. The source may be in use."""
    from cbrkit import store

    print_lines(f"Copied {store.copy_store(source, target):,} steps.")


@commands.command("salvage")
def salvage_store(
    source: SourceArgument, target: Annotated[str, typer.Argument(metavar="TO", help="A new store.")]
) -> None:
    """Copy the intact steps of a damaged store to a new one, and list the lost revisions."""
    from cbrkit import store

    print_lines(*map(_format_salvage_report, store.salvage_store(source, target)))


def _format_salvage_report(report: SalvageReport) -> str:
    from cbrkit.core.errors import format_list

    text = f"Copied {report.intact_count:,} intact steps. Lost revisions: {format_list(report.lost_revisions)}."
    if report.recovered_revision:
        text += f" The snapshot restored their changes to cases up to revision {report.recovered_revision}."
    if not report.is_end_known:
        text += " The damage hides the last revision, so later steps may be lost too."
    return text if report.partition_key is None else f"Partition {report.partition_key!r}: {text}"
