"""The `serve`, `mcp` and `report` commands."""

from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from cbrkit.cli.arguments import (
    ConfigArgument,
    ForceOption,
    NewLabelOption,
    PairsArgument,
    PartitionOption,
    StoreOption,
    TrustOption,
    list_case_files,
    open_engine,
    parse_values,
    validate_labels,
    validate_output_path,
)
from cbrkit.cli.console import print_to_stderr

commands = typer.Typer()


@commands.command("serve")
def run_http_server(
    config: ConfigArgument,
    port: Annotated[int, typer.Option(min=0, max=65535, help="The TCP port; 0 selects a free one.")] = 8000,
    host: Annotated[str, typer.Option(help="The address to listen on. Any but loopback needs a token.")] = "127.0.0.1",
    token: Annotated[
        str | None,
        typer.Option(envvar="CBRKIT_TOKEN", help="The token that clients must send as `Authorization: Bearer TOKEN`."),
    ] = None,
    allow_host: Annotated[
        list[str] | None, typer.Option(metavar="NAME", help="An additional hostname under which the server is reached.")
    ] = None,
    partition_header: Annotated[
        str | None,
        typer.Option(metavar="NAME", help="The header in which a trusted proxy names the partition. Needs a token."),
    ] = None,
    read_only: Annotated[bool, typer.Option("--read-only", help="Refuse every change to the cases.")] = False,
    store: StoreOption = None,
    trust: TrustOption = False,
    partition: PartitionOption = None,
) -> None:
    """Serve the REST API and the workbench. A changed config or case file is loaded without a restart."""
    from cbrkit.server import serve
    from cbrkit.server.partitions import create_header_resolver
    from cbrkit.server.runner import validate_bind_address

    validate_bind_address(host, token)
    resolver = None if partition_header is None else create_header_resolver(partition_header, token)
    with suppress(KeyboardInterrupt):
        load_engine = partial(open_engine, config, trust, store, partition=partition)
        serve(
            load_engine(),
            host,
            port,
            read_only=read_only,
            token=token,
            hosts=allow_host or (),
            load_engine=load_engine,
            partition=resolver,
        )


@commands.command("mcp")
def run_mcp_server(
    config: ConfigArgument,
    read_only: Annotated[
        bool, typer.Option("--read-only/--allow-writes", help="Whether agents may learn, correct and forget.")
    ] = True,
    store: StoreOption = None,
    trust: TrustOption = False,
    partition: PartitionOption = None,
) -> None:
    """Serve language-model agents over MCP, on standard input and output."""
    from cbrkit.server import serve_mcp

    serve_mcp(open_engine(config, trust, store, partition=partition), read_only=read_only)


@commands.command("report")
def write_html_report(
    config: ConfigArgument,
    pairs: PairsArgument = None,
    output: Annotated[
        Path | None, typer.Option("-o", "--output", help="By default, <stem>-report.html in the working directory.")
    ] = None,
    x: Annotated[
        str | None, typer.Option("-x", help="The attribute on the horizontal axis of the decision regions.")
    ] = None,
    y: Annotated[
        str | None, typer.Option("-y", help="The attribute on the vertical axis of the decision regions.")
    ] = None,
    store: StoreOption = None,
    trust: TrustOption = False,
    partition: PartitionOption = None,
    force: ForceOption = False,
    new_labels: NewLabelOption = None,
) -> None:
    """Write the charts of a case base as one HTML file. With NAME=VALUE, it also explains that query."""
    from cbrkit.explain.report import write_report

    output = output or Path(f"{config.stem}-report.html")
    if output.suffix.lower() not in (".html", ".htm"):
        raise typer.BadParameter("the name must end in .html", param_hint="-o")
    engine = open_engine(config, trust, store, partition=partition)
    validate_output_path(output, force, [config, *list_case_files(engine)])
    validate_labels(engine, pairs, None, new_labels)
    write_report(engine, output, parse_values(engine, pairs) or None, x=x, y=y)
    print_to_stderr(f"Wrote {output}")
