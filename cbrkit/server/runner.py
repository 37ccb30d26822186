"""Serves the app with uvicorn."""

import gc
import logging
import socket
from collections.abc import Callable, Collection
from contextlib import nullcontext
from functools import partial

import uvicorn

from cbrkit.core import ConfigError, quote
from cbrkit.engine import Engine
from cbrkit.explain.chart_specs import get_report_title
from cbrkit.explain.text import escape_line
from cbrkit.server.access_control import is_loopback, validate_token
from cbrkit.server.app import create_app
from cbrkit.server.partitions import PartitionResolver
from cbrkit.server.reloading import ReloadingApp

LISTEN_BACKLOG = 2048
SHUTDOWN_TIMEOUT_SECONDS = 10


def validate_bind_address(host: str, token: str | None) -> None:
    validate_token(token)
    if token is None and not is_loopback(host):
        raise ConfigError(
            f"other machines could reach {quote(host)}, so it needs a token: set CBRKIT_TOKEN, or pass --token"
        )


def serve(
    engine: Engine,
    host: str = "127.0.0.1",
    port: int = 8000,
    *,
    read_only: bool = False,
    token: str | None = None,
    hosts: Collection[str] = (),
    load_engine: Callable[[], Engine] | None = None,
    partition: PartitionResolver | None = None,
) -> None:
    """Serve the REST API and the workbench until interrupted. The port opens once the kernels are loaded.

    Args:
        engine: The engine to serve.
        host: The address to bind. Any but a loopback address requires `token`.
        port: The TCP port; 0 selects a free one.
        read_only: Whether to respond with 403 to every change.
        token: The bearer token that clients must send.
        hosts: The hostnames, besides localhost and `host`, under which the server is reached.
        load_engine: Loads the engine again. With it, the server follows changes to the config and the case files.
        partition: As for `create_app`.

    Raises:
        ConfigError: If `token` is invalid or is required and missing, or if the address cannot be bound.

    Example:
        >>> serve(engine, port=8000, read_only=True)  # doctest: +SKIP
    """
    validate_bind_address(host, token)
    is_ipv6 = ":" in host
    build_app = partial(
        create_app, partition=partition, read_only=read_only, token=token, hosts=hosts if is_ipv6 else [*hosts, host]
    )
    app = ReloadingApp(engine, load_engine, build_app) if load_engine else build_app(engine)
    config = uvicorn.Config(
        app,
        log_level="warning",
        access_log=False,
        server_header=False,
        proxy_headers=False,
        ws="none",
        timeout_graceful_shutdown=SHUTDOWN_TIMEOUT_SECONDS,
    )
    with _open_listener(host, port, socket.AF_INET6 if is_ipv6 else socket.AF_INET) as listener:
        url_host = f"[{host}]" if is_ipv6 else host
        url = f"http://{url_host}:{listener.getsockname()[1]}"
        title = escape_line(get_report_title(engine))
        mode = ", read-only" if read_only else ""
        size = f"{len(engine.list_partitions()):,} partitions" if partition else f"{len(engine.cases):,} cases"
        logging.getLogger("cbrkit").info(f"Ready at {url} ({title}, {size}{mode}). Ctrl+C stops it.")
        gc.freeze()  # otherwise each full collection traverses every object that was loaded
        with app.watch_files() if isinstance(app, ReloadingApp) else nullcontext():
            uvicorn.Server(config).run([listener])


def _open_listener(host: str, port: int, family: socket.AddressFamily) -> socket.socket:
    try:
        listener = socket.create_server((host, port), family=family, backlog=LISTEN_BACKLOG)
    except OSError as error:
        raise ConfigError(f"cannot listen on {host}, port {port}: {error.strerror}; try another --port") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener
