"""The `evaluate` and `tune` commands."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbrkit.cli.arguments import ForceOption, Format, FormatOption, inject_engine, list_case_files, validate_output_path
from cbrkit.cli.console import print_json, print_lines, print_to_stderr

if TYPE_CHECKING:
    from cbrkit.engine import Engine

TUNED_CONFIG_MARKER = "Tuned by `cbrkit tune`"

commands = typer.Typer()

SeedOption = Annotated[int, typer.Option(help="The random seed for folds and samples.")]


@commands.command("evaluate")
@inject_engine
def evaluate_engine(
    engine: Engine,
    test: Annotated[Path | None, typer.Option(help="Evaluate on the solved rows of this table instead.")] = None,
    folds: Annotated[int | None, typer.Option(help="Cross-validate with this number of stratified folds.")] = None,
    group: Annotated[
        str | None, typer.Option(help="Keep the cases that share this column's value in one fold.")
    ] = None,
    time: Annotated[
        str | None, typer.Option(help="Answer each case from the cases with an earlier value in this column.")
    ] = None,
    metric: Annotated[
        str | None,
        typer.Option(help="The score: accuracy, balanced_accuracy, f1, auc, log_loss, expected_cost, r2, mae or mape."),
    ] = None,
    stream: Annotated[bool, typer.Option("--stream", help="Start empty; answer each case, then learn it.")] = False,
    sample: Annotated[int | None, typer.Option(help="Evaluate on a sample of this size.")] = None,
    refit: Annotated[bool, typer.Option(help="Repeat fitting and tuning in each fold.")] = True,
    compare: Annotated[bool, typer.Option("--compare", help="Compare with ID3, C4.5 and naive Bayes.")] = False,
    rival: Annotated[list[str] | None, typer.Option(help="A reuser to compare with, instead of those.")] = None,
    choose_k: Annotated[bool, typer.Option("--choose-k", help="Score every k up to -k (50).")] = False,
    gain: Annotated[bool, typer.Option("--gain", help="Rank the attributes by information gain.")] = False,
    judgements: Annotated[Path | None, typer.Option(help="Score retrieval against these judgements.")] = None,
    k: Annotated[int | None, typer.Option("-k", "--k", help="The number of cases; by default the config's.")] = None,
    profile: Annotated[str | None, typer.Option(help="One of the config's profiles.")] = None,
    seed: SeedOption = 0,
    format: FormatOption = Format.table,
) -> None:
    """Evaluate the answers on held-out cases; by default, leave-one-out."""
    from cbrkit.cli import reports
    from cbrkit.core import QueryError
    from cbrkit.engine.engine import DEFAULT_K_VALUES, DEFAULT_RIVALS

    exclusive_options: dict[str, object] = {
        "--compare": compare or rival,
        "--choose-k": choose_k,
        "--gain": gain,
        "--judgements": judgements,
    }
    if gain or judgements:  # these use no split
        exclusive_options |= {
            "--test": test,
            "--folds": folds,
            "--group": group,
            "--time": time,
            "--metric": metric,
            "--sample": sample,
        }
    exclusive_options["--stream"] = stream
    used_options = [name for name, value in exclusive_options.items() if value]
    if len(used_options) > 1:
        raise QueryError(f"{' and '.join(used_options)} cannot be combined")

    options: dict[str, Any] = {
        "folds": folds,
        "group": group,
        "time": time,
        "metric": metric,
        "refit": refit,
        "seed": seed,
        "profile": profile,
    }
    if sample is not None:
        options["sample"] = sample
    if gain:
        reports.print_information_gain(engine.information_gain(), format)
    elif judgements:
        reports.print_relevance(engine.evaluate_retrieval(judgements, k, profile=profile), format)
    elif choose_k:
        k_values = DEFAULT_K_VALUES if k is None else range(1, k + 1)
        reports.print_k_scores(engine.choose_k(k_values, test, **options), format)
    elif compare or rival:
        reports.print_comparison(engine.compare(rival or DEFAULT_RIVALS, test, k=k, **options), format)
    else:
        reports.print_evaluation(engine.evaluate(test, stream=stream, k=k, **options), format)


@commands.command("tune")
@inject_engine
def tune_engine(
    engine: Engine,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="The file for the tuned config; by default, stdout.")
    ] = None,
    best: Annotated[int | None, typer.Option(help="Keep only this number of attributes, by information gain.")] = None,
    report: Annotated[
        bool, typer.Option(help="Evaluate before and after, which takes up to five more tuning runs.")
    ] = True,
    seed: SeedOption = 0,
    force: ForceOption = False,
    format: FormatOption = Format.table,
) -> None:
    """Learn the scales, tables, weights, k, vote and adaptation from the cases, and write them as a config."""
    from cbrkit.cli import reports
    from cbrkit.engine.export import dump_config

    validate_output_path(output, force, list_case_files(engine))
    tuned_engine = engine.tune(seed=seed, best=best)
    tuning = tuned_engine.tuning
    summary_lines = [tuning.format_scores(), *tuning.format_recalls()] if report else []
    warnings = tuning.notices if report else []
    comment = "\n".join([": ".join([TUNED_CONFIG_MARKER, *summary_lines[:1]]) + ".", *warnings])
    warnings += [
        f"after tuning, an expectation fails: {verdict}" for verdict in tuned_engine.expectations() if not verdict.holds
    ]
    if output is None:
        print_lines(dump_config(tuned_engine.context.resolved_config, tuned_engine.cases, comment).rstrip())
        print_to_stderr(*summary_lines, *warnings)
        return
    tuned_engine.save(output, comment)
    if format is Format.json:
        result: dict[str, object] = {"config": str(output)}
        if report:
            result |= tuning.to_json()
        print_json(result | {"k": tuned_engine.config.retrieve.k, "weights": reports.get_sorted_weights(tuned_engine)})
    else:
        reports.print_tuning(tuned_engine, summary_lines, format)
    print_to_stderr(*warnings, f"Wrote {output}")
