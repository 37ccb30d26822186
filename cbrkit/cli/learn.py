"""Commands that change the cases, record outcomes and show the history."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Annotated, Literal, NamedTuple

import typer

from cbrkit.cli.arguments import (
    ActorOption,
    Format,
    FormatOption,
    PairsArgument,
    ReasonOption,
    inject_engine,
    parse_values,
)
from cbrkit.cli.console import Row, print_csv, print_json, print_lines, print_table, print_to_stderr

if TYPE_CHECKING:
    from cbrkit.cases import Schema
    from cbrkit.engine import Engine, LearnManyResult
    from cbrkit.engine.learn import LearnResult
    from cbrkit.store.history import CaseChange, Event

commands = typer.Typer()

MAX_DETAILED_CHANGES = 3

CaseIdArgument = Annotated[str, typer.Argument(metavar="ID", help="A case's id.")]
AnswerIdArgument = Annotated[str, typer.Argument(metavar="ID", help="The id passed to `solve --record`.")]
ExpectedRevisionOption = Annotated[
    int | None, typer.Option("--expected-revision", min=0, help="Fail if a case has changed since this revision.")
]


class _SplitValues(NamedTuple):
    solution: dict[str, object]
    other: dict[str, object]


@commands.command("learn")
@inject_engine
def learn_case(
    engine: Engine,
    pairs: PairsArgument = None,
    id: Annotated[str | None, typer.Option("--id", help="The case's id, which makes a retry idempotent.")] = None,
    cases: Annotated[
        list[str] | None,
        typer.Option("--cases", metavar="FILE", help="Learn the rows of a file, directory or glob, in one revision."),
    ] = None,
    on_conflict: Annotated[
        Literal["error", "update", "skip"], typer.Option(help="With --cases: what to do if a row's id is in use.")
    ] = "error",
    skip_invalid: Annotated[bool, typer.Option("--skip-invalid", help="With --cases: learn the valid rows.")] = False,
    reason: ReasonOption = None,
    actor: ActorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Submit a solved case to the retention policy: its problem, its solution and any info."""
    if cases:
        if pairs or id is not None:
            raise typer.BadParameter("give either --cases, or one case as NAME=VALUE with its --id")
        result = engine.learn_many(
            cases, on_conflict=on_conflict, skip_invalid=skip_invalid, actor=actor, reason=reason
        )
        print_to_stderr(*result.notices)
        _print_learn_many_result(result, format)
        return
    if skip_invalid or on_conflict != "error":
        raise typer.BadParameter("--on-conflict and --skip-invalid need --cases")
    values = _split_values(engine.schema, parse_values(engine, pairs))
    _print_learn_result(engine.learn(values.other, values.solution, id=id, actor=actor, reason=reason), format)


@commands.command("correct")
@inject_engine
def correct_case(
    engine: Engine,
    id: CaseIdArgument,
    pairs: PairsArgument = None,
    reason: ReasonOption = None,
    actor: ActorOption = None,
    expected_revision: ExpectedRevisionOption = None,
) -> None:
    """Change some of a case's values; NAME= removes one. For a recorded answer, set its true solution."""
    from cbrkit.retain.outcomes import get_answer_note

    values = parse_values(engine, pairs)
    if values and expected_revision is None and id not in engine.cases and get_answer_note(engine.cases, id.strip()):
        solution, info = _split_values(engine.schema, values)
        _print_learn_result(engine.confirm(id, solution, info=info, actor=actor, reason=reason), Format.table)
    else:
        case = engine.correct(id, values, actor=actor, reason=reason, expected_revision=expected_revision)
        print_lines(f"Corrected case {case.id}.")


@commands.command("forget")
@inject_engine
def forget_cases(
    engine: Engine,
    ids: Annotated[list[str], typer.Argument(metavar="ID...", help="The cases' ids.")],
    reason: ReasonOption = None,
    actor: ActorOption = None,
    expected_revision: ExpectedRevisionOption = None,
) -> None:
    """Remove cases, in one revision. The case files are not modified."""
    engine.forget(ids, actor=actor, reason=reason, expected_revision=expected_revision)
    print_lines(f"Forgot {_format_case_ids(ids)}.")


@commands.command("pending")
@inject_engine
def list_pending_answers(engine: Engine, format: FormatOption = Format.table) -> None:
    """List the recorded answers that have no outcome yet."""
    records = [recorded.to_json() for recorded in engine.pending()]
    if format is Format.json:
        print_json(records)
        return
    rows = [
        [record["id"], record["time"], record["actor"], *map(_format_pairs, (record["problem"], record["solution"]))]
        for record in records
    ]
    _print_rows(["id", "time", "actor", "problem", "solution"], rows, format, empty_message="No answer is pending.")


@commands.command("confirm")
@inject_engine
def confirm_answer(
    engine: Engine,
    id: AnswerIdArgument,
    pairs: PairsArgument = None,
    reason: ReasonOption = None,
    actor: ActorOption = None,
    format: FormatOption = Format.table,
) -> None:
    """Confirm that a recorded answer was correct, or supply the true solution; the case is then learned."""
    solution, info = _split_values(engine.schema, parse_values(engine, pairs))
    _print_learn_result(engine.confirm(id, solution or None, info=info, actor=actor, reason=reason), format)


@commands.command("reject")
@inject_engine
def reject_answer(engine: Engine, id: AnswerIdArgument, reason: ReasonOption = None, actor: ActorOption = None) -> None:
    """Mark a recorded answer as wrong, so that it is not proposed again for that problem."""
    solution = engine.reject(id, reason, actor=actor).to_json()["solution"]
    if solution:
        print_lines(f"Rejected answer {id}: {_format_pairs(solution)} will not be proposed for that problem.")
    else:
        print_lines(f"Rejected answer {id}.")


@commands.command("history")
@inject_engine
def show_history(
    engine: Engine,
    id: Annotated[str | None, typer.Argument(metavar="[ID]", help="Only this case's changes.")] = None,
    limit: Annotated[int | None, typer.Option("--limit", "-n", min=1, help="Only the latest revisions.")] = None,
    before: Annotated[int | None, typer.Option("--before", min=1, help="Only the revisions below this one.")] = None,
    format: FormatOption = Format.table,
) -> None:
    """Show who changed which case, when and why."""
    events = engine.history(id, limit=limit, before=before)
    if format is Format.json:
        print_json([event.to_json() for event in events])
        return
    header = ["revision", "time", "actor", "action", "changes", "reason", "undone_by"]
    _print_rows(header, [_create_event_row(event) for event in events], format, empty_message="Nothing has changed.")
    if id is not None and format is Format.table and id in engine.cases:
        record = engine.track_record(id)
        print_lines(
            f"Track record: {record.confirmed} confirmed, {record.corrected} corrected, {record.rejected} rejected."
        )


@commands.command("undo")
@inject_engine
def undo_revision(
    engine: Engine,
    revision: Annotated[int | None, typer.Argument(help="As `history` shows it. By default, the latest.")] = None,
    reason: ReasonOption = None,
    actor: ActorOption = None,
) -> None:
    """Revert one revision."""
    event = engine.undo(revision, actor=actor, reason=reason)
    changes = f": {_format_changes(event)}" if event.ids else ""
    print_lines(f"Revision {event.revision} {event.reason}{changes}.")


def _split_values(schema: Schema, values: Mapping[str, object]) -> _SplitValues:
    """Separate the solution's values from the others, or raise a DataError for an unknown name."""
    from cbrkit.core import DataError, fold

    solution_roots = {fold(attribute.path[0]) for attribute in schema.solution}
    non_attribute_names = {*schema.nested_objects, fold(schema.id or "")}
    result = _SplitValues({}, {})
    for name, value in values.items():
        attribute = schema.get(name)
        if attribute is None and fold(name) not in non_attribute_names:
            try:
                schema.find(name)
            except ValueError as error:
                raise DataError(str(error)) from None
        is_solution = attribute.role == "solution" if attribute else fold(name) in solution_roots
        target = result.solution if is_solution else result.other
        target[name] = value
    return result


def _print_rows(header: Sequence[str], rows: Sequence[Row], format: Format, *, empty_message: str) -> None:
    if format is Format.csv:
        print_csv(header, rows)
    elif rows:
        print_table(header, rows)
    else:
        print_to_stderr(empty_message)


def _print_learn_many_result(result: LearnManyResult, format: Format) -> None:
    print_to_stderr(*(f"skipped {message}" for message in result.errors.values()))
    if format is Format.json:
        print_json(result.to_json())
        return
    counts = {
        "retained": result.retained_count,
        "updated": result.updated_count,
        "declined": result.declined_count,
        "skipped": result.skipped_count,
        "invalid": len(result.errors),
        "evicted": len(result.forgotten),
    }
    if format is Format.csv:
        print_csv(list(counts), [list(counts.values())])
        return
    details = "".join(f", {count:,} {name}" for name, count in counts.items() if count and name != "retained")
    print_lines(f"Retained {result.retained_count:,} of {len(result.ids):,} rows{details}.")


def _print_learn_result(result: LearnResult, format: Format) -> None:
    if format is Format.json:
        print_json(result.to_json())
    elif format is Format.csv:
        print_csv(["id", "retained", "reason"], [[result.case.id, result.retained, result.reason]])
    else:
        outcome = f"Learned case {result.case.id}" if result.retained else "Not retained"
        evictions = f" Forgot {_format_case_ids(result.forgotten)}." if result.forgotten else ""
        print_lines(f"{outcome}: {result.reason}.{evictions}")


def _create_event_row(event: Event) -> Row:
    time = event.time.isoformat(timespec="seconds")
    return [event.revision, time, event.actor, event.action, _format_changes(event), event.reason, event.undone_by]


def _format_pairs(values: Mapping[str, object] | None) -> str:
    return " ".join(f"{name}={value}" for name, value in (values or {}).items())


def _format_case_ids(ids: Sequence[str]) -> str:
    return f"case {ids[0]}" if len(ids) == 1 else f"{len(ids):,} cases"


def _format_changes(event: Event) -> str:
    if len(event.ids) > MAX_DETAILED_CHANGES:
        return _format_case_ids(event.ids)
    return "; ".join(map(_format_change, event.changes))


def _format_change(change: CaseChange) -> str:
    summary = f"{change.change} {change.id}"
    before, after = change.before, change.after
    if not before or not after:
        return summary
    differences = [
        f"{name} {before.get(name, 'none')} -> {after.get(name, 'none')}"
        for name in {**before, **after}
        if before.get(name) != after.get(name)
    ]
    return f"{summary} ({', '.join(differences)})" if differences else summary
