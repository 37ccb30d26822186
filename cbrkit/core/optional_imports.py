"""Checks for optional dependencies."""

import importlib.util

from cbrkit.core.errors import Error

LIBRARIES_BY_EXTRA = {
    "charts": ("matplotlib",),
    "server": ("fastapi", "uvicorn"),
    "mcp": ("mcp",),
    "sql": ("sqlalchemy",),
}


class MissingExtra(Error, ImportError):
    """An optional dependency is not installed."""


def require_extra(extra: str) -> None:
    """Raise MissingExtra unless every library of the package extra `extra` is installed."""
    for library in LIBRARIES_BY_EXTRA[extra]:
        if importlib.util.find_spec(library) is None:
            raise MissingExtra(
                f"this needs {library}, which comes with the extra `{extra}`. "
                f"In cbrkit's source directory, run: pip install '.[{extra}]'"
            )
