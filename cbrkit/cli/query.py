"""The `solve` and `retrieve` commands."""

from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from cbrkit.cli.arguments import (
    ForceOption,
    Format,
    FormatOption,
    PairsArgument,
    inject_engine,
    list_case_files,
    parse_pairs,
    parse_query,
    parse_where,
    validate_output_path,
)
from cbrkit.cli.console import USAGE_ERROR_EXIT_CODE, print_to_stderr

if TYPE_CHECKING:
    from cbrkit.cli.batch_output import SolvedBatch
    from cbrkit.engine import Answers, Engine, QueryOptions
    from cbrkit.io import Sheet

commands = typer.Typer()

MAX_REPORTED_ERRORS = 10

QueriesOption = Annotated[Path | None, typer.Option("--queries", help="A table of queries, instead of NAME=VALUE.")]
KOption = Annotated[int | None, typer.Option("-k", "--k", help="The number of cases; by default the config's.")]
WeightOption = Annotated[
    list[str] | None, typer.Option("--weight", metavar="NAME=WEIGHT", help="Override an attribute's weight.")
]
WhereOption = Annotated[
    list[str] | None,
    typer.Option(
        "--where",
        metavar="CONDITION",
        help="Only cases that meet this, such as fuel=diesel or 'price<=9000'; also !=, <, >, >=, ~ (contains), "
        "!~ and 'missing(NAME)'; or an expression, such as 'case.sold < query.sold'. All must hold, "
        "but repeating NAME=VALUE allows several values.",
    ),
]
ExplainOption = Annotated[bool, typer.Option("--explain", help="Explain how the cases led to the answer.")]
ProfileOption = Annotated[str | None, typer.Option("--profile", help="One of the config's `profiles`.")]


@commands.command("solve")
@inject_engine
def solve_queries(
    engine: Engine,
    pairs: PairsArgument = None,
    queries: QueriesOption = None,
    k: KOption = None,
    weight: WeightOption = None,
    where: WhereOption = None,
    profile: ProfileOption = None,
    explain: ExplainOption = False,
    plausible: Annotated[bool, typer.Option("--plausible", help="Add the plausible values or the interval.")] = False,
    level: Annotated[float, typer.Option(help="The coverage of --plausible, and of the intervals of --queries.")] = 0.9,
    rival: Annotated[bool, typer.Option("--rival", help="Add the nearest case with another solution.")] = False,
    counterfactual: Annotated[
        bool, typer.Option("--counterfactual", help="Add the smallest change to the query that gives another answer.")
    ] = False,
    to: Annotated[
        list[str] | None,
        typer.Option(
            metavar="CONDITION", help="The solution that --rival and --counterfactual aim for, as in --where."
        ),
    ] = None,
    fixed: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An attribute that --counterfactual must not change.")
    ] = None,
    record: Annotated[
        str | None, typer.Option(metavar="ID", help="Store the answer under this id, to confirm or reject it later.")
    ] = None,
    format: FormatOption = Format.table,
    output: Annotated[
        Path | None,
        typer.Option("-o", "--output", help="A table, such as .xlsx or .csv, for the answers to --queries."),
    ] = None,
    force: ForceOption = False,
) -> None:
    """Propose a solution from the most similar cases."""
    from cbrkit.cli import analyses, batch_output, results
    from cbrkit.engine.answer import collect_evidence

    query = _parse_query(engine, pairs, queries)
    options = parse_query_options(engine, weight, where, profile)
    for name, is_set in {"--record": record is not None, "--rival": rival, "--counterfactual": counterfactual}.items():
        if is_set and queries:
            raise typer.BadParameter("it cannot be combined with --queries", param_hint=name)
    if to and not (rival or counterfactual):
        raise typer.BadParameter("it requires --rival or --counterfactual", param_hint="--to")
    if fixed and not counterfactual:
        raise typer.BadParameter("it requires --counterfactual", param_hint="--fixed")
    if output and not queries:
        raise typer.BadParameter("it requires --queries", param_hint="-o")
    if queries is None:
        answer = engine.solve(query, k, **options)
        target = parse_where(engine, to) or None
        sections = analyses.describe_relaxations(engine, query, None, options) if where and not answer.matches else []
        if plausible:
            sections.append(analyses.describe_plausible_values(answer, level))
        if rival:
            sections.append(analyses.describe_rival(answer, target))
        if counterfactual:
            sections.append(analyses.describe_counterfactual(answer, target, fixed or ()))
        if record is not None:
            engine.record(answer, id=record)
        results.print_answer(answer, format, explain, sections)
        return

    notices: list[str] = []
    errors: list[str] = []

    def iter_batches(path: Path) -> Iterator[SolvedBatch]:
        for sheet, answers in _solve_file(engine, path, k, options):
            notices.extend(answers.notices)
            errors.extend(answers.errors.values())
            evidence = collect_evidence(answers, level, is_calibration_requested=plausible)
            yield batch_output.SolvedBatch(sheet, answers, evidence)

    batches = iter_batches(queries)
    if output:
        validate_output_path(output, force, [queries, engine.context.resolved_config.path, *list_case_files(engine)])
        row_count = batch_output.write_answers(batches, output, explain)
        print_to_stderr(f"Wrote {row_count:,} rows to {output}.")
    else:
        results.print_answers(batches, format, explain)
    _report_diagnostics(dict.fromkeys(notices), errors)


@commands.command("retrieve")
@inject_engine
def retrieve_cases(
    engine: Engine,
    pairs: PairsArgument = None,
    queries: QueriesOption = None,
    k: KOption = None,
    weight: WeightOption = None,
    where: WhereOption = None,
    profile: ProfileOption = None,
    like: Annotated[
        str | None,
        typer.Option(metavar="ID", help="Use this case as the query. NAME=VALUE replaces its values."),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Add each attribute's contribution to each distance.")
    ] = False,
    format: FormatOption = Format.table,
) -> None:
    """List the most similar cases, nearest first. A VALUE may be a range, LOW..HIGH, and a NAME may be repeated."""
    from cbrkit.cli import analyses, results

    query = _parse_query(engine, pairs, queries)
    options = parse_query_options(engine, weight, where, profile)
    if queries and (explain or like is not None):
        raise typer.BadParameter(
            "it cannot be combined with --queries", param_hint="--explain" if explain else "--like"
        )
    if queries is None:
        if like is None:
            matches = engine.retrieve(query, k, **options)
        else:
            matches = engine.retrieve_similar(like, k, query=query, **options)
        sections = analyses.describe_relaxations(engine, query, like, options) if where and not matches else []
        results.print_matches(matches, format, explain, sections)
        return
    ranking = engine.retrieve_many(queries, k, **options)
    results.print_ranking(ranking, format)
    _report_diagnostics(ranking.notices, list(ranking.errors.values()))


def parse_query_options(
    engine: Engine, weights: list[str] | None, where: list[str] | None, profile: str | None
) -> QueryOptions:
    return {"weights": parse_pairs(weights) or None, "where": parse_where(engine, where), "profile": profile}


def _parse_query(engine: Engine, pairs: list[str] | None, queries_path: Path | None) -> dict[str, object]:
    from cbrkit.core import QueryError

    if pairs and queries_path:
        raise QueryError("give either NAME=VALUE or --queries, not both")
    return parse_query(engine, pairs)


def _solve_file(engine: Engine, path: Path, k: int | None, options: QueryOptions) -> Iterator[tuple[Sheet, Answers]]:
    from cbrkit.io.sources import read_sheets

    if hasattr(engine, "solve_stream"):  # a Dask engine reads the file in chunks
        yield from engine.solve_stream(path, k, **options)
        return
    registry = engine.context.resolved_config.registry
    for queries in read_sheets(path, engine.config.read.for_queries(), registry=registry):
        yield queries, engine.solve_many(queries, k, **options)


def _report_diagnostics(notices: Iterable[str], errors: Sequence[str]) -> None:
    """Print a batch's notices and row errors, and exit with status 2 if there are errors."""
    print_to_stderr(*notices, *(f"error: {error}" for error in errors[:MAX_REPORTED_ERRORS]))
    if len(errors) > MAX_REPORTED_ERRORS:
        omitted_count = len(errors) - MAX_REPORTED_ERRORS
        print_to_stderr(f"... and {omitted_count:,} more invalid rows; the output has each one's reason")
    if errors:
        raise typer.Exit(USAGE_ERROR_EXIT_CODE)
