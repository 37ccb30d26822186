"""The REST service with its workbench (extra `server`), and the MCP server (extra `mcp`)."""

import importlib
from typing import TYPE_CHECKING

from cbrkit.core.optional_imports import require_extra

if TYPE_CHECKING:
    from cbrkit.server.app import create_app
    from cbrkit.server.mcp import create_mcp, serve_mcp
    from cbrkit.server.runner import serve

__all__ = ["create_app", "create_mcp", "serve", "serve_mcp"]

# Imported on first use, so that either extra works without the other.
_MODULE_BY_EXPORT = {"create_app": "app", "serve": "runner", "create_mcp": "mcp", "serve_mcp": "mcp"}


def _import_export(name: str) -> object:
    if name not in _MODULE_BY_EXPORT:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _MODULE_BY_EXPORT[name]
    require_extra("mcp" if module == "mcp" else "server")
    return getattr(importlib.import_module(f"{__name__}.{module}"), name)


if not TYPE_CHECKING:  # a type checker would accept any misspelt name
    __getattr__ = _import_export
