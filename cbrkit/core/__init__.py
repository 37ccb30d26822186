"""The foundations of all packages: errors, plugins, array aliases, threads and numeric tolerance."""

from cbrkit.core.arrays import Bools, Floats, Ints, Objects, objects
from cbrkit.core.errors import (
    ConfigError,
    ConflictError,
    DataError,
    Error,
    PluginError,
    QueryError,
    StoreError,
    blame,
    quote,
    unknown,
)
from cbrkit.core.normalization import fold, fold_text
from cbrkit.core.plugin import Examples, Options, Plugin
from cbrkit.core.registry import Registry
from cbrkit.core.threads import Lock, set_threads
from cbrkit.core.tolerance import ZERO, reach
from cbrkit.core.validation import validate_integer

__all__ = [
    "ZERO",
    "Bools",
    "ConfigError",
    "ConflictError",
    "DataError",
    "Error",
    "Examples",
    "Floats",
    "Ints",
    "Lock",
    "Objects",
    "Options",
    "Plugin",
    "PluginError",
    "QueryError",
    "Registry",
    "StoreError",
    "blame",
    "fold",
    "fold_text",
    "objects",
    "quote",
    "reach",
    "set_threads",
    "unknown",
    "validate_integer",
]
