"""Replaces the served engine when its config or its case files change."""

import logging
import os
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from starlette.types import ASGIApp, Receive, Scope, Send

from cbrkit.core import Error
from cbrkit.engine import Engine
from cbrkit.engine.export import list_input_files

POLL_INTERVAL_SECONDS = 0.5

type FileVersions = dict[Path, tuple[int, int, int] | None]

_logger = logging.getLogger("cbrkit")


class ReloadingApp:
    """An ASGI app that forwards each request to the app of the latest valid engine. Running requests keep theirs."""

    def __init__(self, engine: Engine, load_engine: Callable[[], Engine], create_app: Callable[[Engine], ASGIApp]):
        self._engine = engine
        self._load_engine = load_engine
        self._create_app = create_app
        self._loaded_versions = self._read_file_versions()
        self._app = create_app(engine)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        await self._app(scope, receive, send)

    @contextmanager
    def watch_files(self) -> Iterator[None]:
        """Poll the files on a thread. Polling also works on network and container file systems."""
        stop_event = threading.Event()
        threading.Thread(target=self._poll_files, args=(stop_event,), name="cbrkit-reload", daemon=True).start()
        try:
            yield
        finally:
            stop_event.set()

    def _poll_files(self, stop_event: threading.Event) -> None:
        previous_versions = self._loaded_versions
        while not stop_event.wait(POLL_INTERVAL_SECONDS):
            versions = self._read_file_versions()
            if versions != self._loaded_versions and versions == previous_versions:  # no longer being written
                try:
                    self._reload_engine()
                except Exception as error:
                    _logger.warning("The files changed, but the previous engine stays in service: %s", error)
                # A new config may name other files. Those that changed during the load trigger another one.
                self._loaded_versions = {
                    path: versions.get(path, new) for path, new in self._read_file_versions().items()
                }
            previous_versions = versions

    def _reload_engine(self) -> None:
        store, config_path = self._engine.config.store, self._engine.context.resolved_config.path
        if store is None or not store.is_persistent:
            raise Error("a new engine would lose what was learned in memory; restart the server")
        engine = self._load_engine()
        self._app, self._engine = self._create_app(engine), engine
        _logger.info("Reloaded %s.", config_path)

    def _read_file_versions(self) -> FileVersions:
        versions: FileVersions = dict.fromkeys(list_input_files(self._engine.context.resolved_config))
        for path in versions:
            with suppress(OSError):
                status = os.stat(path)
                versions[path] = status.st_mtime_ns, status.st_size, status.st_ino
        return versions
