"""Arguments and options that several commands share."""

import annotationlib
import importlib.util
import inspect
import os
import shlex
from collections.abc import Callable, Iterable
from enum import StrEnum
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from cbrkit.cli.console import print_to_stderr

if TYPE_CHECKING:
    from cbrkit.cases.filters import Where
    from cbrkit.engine import Engine

type Command = Callable[..., None]


class Format(StrEnum):
    table = "table"
    json = "json"
    csv = "csv"


ConfigArgument = Annotated[
    Path, typer.Argument(metavar="CONFIG", help="The case base's YAML file.", show_default=False)
]
PairsArgument = Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="Values by attribute.")]
TrustOption = Annotated[
    bool, typer.Option("--trust", help="Let the config run the files that it lists under `plugins`.")
]
StoreOption = Annotated[str | None, typer.Option("--store", help="A store to use instead of the config's.")]
ClusterOption = Annotated[
    str | None, typer.Option("--cluster", metavar="ADDRESS", help="A Dask scheduler that holds the cases.")
]
PartitionOption = Annotated[
    str | None, typer.Option("--partition", metavar="KEY", help="The partition, if the config has `partition_by`.")
]
ActorOption = Annotated[
    str | None, typer.Option("--actor", help="The actor to record in the history. By default, your username.")
]
ReasonOption = Annotated[str | None, typer.Option("--reason", help="The reason to record in the history.")]
NewLabelOption = Annotated[
    list[str] | None,
    typer.Option("--new-label", metavar="LABEL", help="Accept a label that no case has and that resembles another."),
]
ForceOption = Annotated[bool, typer.Option("--force", help="Overwrite the output if it exists.")]
FormatOption = Annotated[Format, typer.Option("--format", help="The output format.")]


def open_engine(
    config: ConfigArgument,
    trust: TrustOption = False,
    store: StoreOption = None,
    cluster: ClusterOption = None,
    partition: PartitionOption = None,
) -> Engine:
    from cbrkit.core import ConfigError
    from cbrkit.engine import load
    from cbrkit.io import Reader

    table_extensions = Reader.built_ins.keys() - {"yaml", "yml", "json", "txt"}
    if config.suffix.lower().removeprefix(".") in table_extensions:
        command = f"cbrkit init {shlex.quote(str(config))} --solution COLUMN -o NAME.yaml"
        raise ConfigError(f"{config} is not a YAML config. For a table of cases, generate one with: {command}")
    if cluster is None:
        engine = load(config, store=store, trust=trust)
    elif importlib.util.find_spec("cbrkit_dask"):
        engine = importlib.import_module("cbrkit_dask").load(config, cluster, store=store, trust=trust)
    else:
        raise ConfigError("--cluster needs the dask plugin; in cbrkit's source: pip install ./plugins/dask")
    if partition is not None:
        engine = engine.get_partition(partition)
    print_to_stderr(*engine.notices)
    return engine


def inject_engine(command: Command, *, supports_cluster: bool = True) -> Command:
    """Replace a command's first parameter with those of `open_engine`, and pass it the opened engine."""
    engine_parameters = [
        parameter for parameter in _get_parameters(open_engine) if supports_cluster or parameter.name != "cluster"
    ]
    config_parameter, *engine_options = engine_parameters
    command_parameters = _get_parameters(command)[1:]
    if accepts_labels := any(parameter.name in ("pairs", "where") for parameter in command_parameters):
        command_parameters.append(_get_parameters(validate_labels)[-1])
    parameters = [config_parameter, *command_parameters, *engine_options]

    @wraps(command)
    def run_command(**arguments: Any) -> None:
        engine = open_engine(**{parameter.name: arguments.pop(parameter.name) for parameter in engine_parameters})
        if accepts_labels:
            conditions = [*(arguments.get("where") or ()), *(arguments.get("to") or ())]
            validate_labels(engine, arguments.get("pairs"), conditions, arguments.pop("new_labels"))
        command(engine, **arguments)

    run_command.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run_command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run_command


def inject_local_engine(command: Command) -> Command:
    """Like `inject_engine`, without --cluster, for a command that needs all cases in one process."""
    return inject_engine(command, supports_cluster=False)


def _get_parameters(function: Callable[..., object]) -> list[inspect.Parameter]:
    # `Engine` is not imported yet, so its annotation must stay a forward reference.
    signature = inspect.signature(function, annotation_format=annotationlib.Format.FORWARDREF)
    return list(signature.parameters.values())


def list_case_files(engine: Engine) -> list[Path]:
    from cbrkit.io import list_files

    cases = engine.config.cases
    sources = cases if isinstance(cases, list | tuple) else [cases]
    paths = [source for source in sources if isinstance(source, str | Path)]
    return list_files(paths, engine.context.resolved_config.config_directory)


def validate_output_path(output: Path | None, can_overwrite: bool, input_paths: Iterable[str | Path | None]) -> None:
    """Raise a ConfigError if `output` is an input file, or exists and must not be overwritten."""
    from cbrkit.core import ConfigError

    if output is None or not output.is_file():
        return
    if any(path and os.path.exists(path) and output.samefile(path) for path in input_paths):
        raise ConfigError(f"{output} is an input itself; choose another name")
    if not can_overwrite:
        raise ConfigError(f"{output} exists; choose another name, or pass --force to replace it")


def parse_values(engine: Engine, pairs: list[str] | None) -> dict[str, object]:
    """Parse NAME=VALUE arguments, applying the case files' read options to numbers and dates."""
    from cbrkit.io.parsing.user_input import normalize_record

    return normalize_record(parse_pairs(pairs), engine.cases, engine.config.read)


def parse_query(engine: Engine, pairs: list[str] | None) -> dict[str, object]:
    """Like `parse_values`, but a repeated NAME lists several preferred values."""
    from cbrkit.io.parsing.user_input import normalize_record

    return normalize_record(_group_pairs(pairs), engine.cases, engine.config.read)


def _group_pairs(pairs: list[str] | None) -> dict[str, object]:
    values_by_name: dict[str, list[str]] = {}
    for pair in pairs or ():
        ((name, value),) = parse_pairs([pair]).items()
        values_by_name.setdefault(name, []).append(value)
    return {name: values[0] if len(values) == 1 else {"in": values} for name, values in values_by_name.items()}


def parse_where(engine: Engine, conditions: list[str] | None) -> Where:
    """Parse the arguments of --where or --to."""
    from cbrkit.cli.conditions import parse_conditions
    from cbrkit.io.parsing.filters import normalize_where

    where: Where = normalize_where(parse_conditions(conditions or (), engine.schema), engine.cases, engine.config.read)
    return where


def validate_labels(
    engine: Engine, pairs: list[str] | None, where: list[str] | None, new_labels: NewLabelOption = None
) -> None:
    """Raise a QueryError if NAME=VALUE or --where has a probable misspelling that is not in `new_labels`."""
    from cbrkit.cases import Filter
    from cbrkit.cases.new_labels import LabelChecker
    from cbrkit.engine.label_validation import iter_filter_values, iter_record_values

    cases = engine.cases
    values = list(iter_record_values(_group_pairs(pairs), cases.schema))
    if where:
        values += iter_filter_values(Filter.read(parse_where(engine, where), cases.table))
    LabelChecker(cases).validate_labels(
        values, new_labels or (), lambda label: f"If it is correct, add --new-label {shlex.quote(label)}"
    )


def parse_pairs(pairs: list[str] | None) -> dict[str, Any]:
    """Split NAME=VALUE arguments. The values stay text, which the engine converts to the type that it expects."""
    from cbrkit.core import QueryError, quote

    values = {}
    for pair in pairs or ():
        name, separator, value = pair.partition("=")
        if not separator:
            raise QueryError(
                f"got {quote(pair)}; write NAME=VALUE with no space around the =, "
                "and quote it if it contains a space: 'a b=c d'"
            )
        if name in values:
            raise QueryError(f"{name} is given twice")
        values[name] = value
    return values
