"""Case-based reasoning: exact, fast and explained by its cases.

The public API is what this package and its sub-packages list in `__all__`.
"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from cbrkit.cases import AttributeType, Case
    from cbrkit.cases.partition import PartitionError
    from cbrkit.config.importing import import_file
    from cbrkit.config.inference.table_config import infer
    from cbrkit.core import (
        ConfigError,
        ConflictError,
        DataError,
        Error,
        PluginError,
        QueryError,
        StoreError,
        set_threads,
    )
    from cbrkit.engine import Engine, load
    from cbrkit.engine.answer import Answer, Answers
    from cbrkit.explain import Explanation
    from cbrkit.io import Importer, Reader
    from cbrkit.learning.evaluation import Evaluation
    from cbrkit.retain import Decision, Policy
    from cbrkit.retrieve import Match, Neighbours, Retriever
    from cbrkit.reuse import Adapter, Adjustment, Proposal, Reuser
    from cbrkit.revise import Reviser
    from cbrkit.similarity import Measure
    from cbrkit.store import Store

# Imported on first use, so that `cbrkit --help` needs neither NumPy nor numba.
_EXPORTS_BY_MODULE = {
    "engine.answer": ("Answer", "Answers"),
    "cases": ("AttributeType", "Case"),
    "cases.partition": ("PartitionError",),
    "config.importing": ("import_file",),
    "config.inference.table_config": ("infer",),
    "core": (
        "ConfigError",
        "ConflictError",
        "DataError",
        "Error",
        "PluginError",
        "QueryError",
        "StoreError",
        "set_threads",
    ),
    "engine": ("Engine", "load"),
    "explain": ("Explanation",),
    "io": ("Importer", "Reader"),
    "learning.evaluation": ("Evaluation",),
    "retain": ("Decision", "Policy"),
    "retrieve": ("Match", "Neighbours", "Retriever"),
    "reuse": ("Adapter", "Adjustment", "Proposal", "Reuser"),
    "revise": ("Reviser",),
    "similarity": ("Measure",),
    "store": ("Store",),
}

__all__ = [
    "Adapter",
    "Adjustment",
    "Answer",
    "Answers",
    "AttributeType",
    "Case",
    "ConfigError",
    "ConflictError",
    "DataError",
    "Decision",
    "Engine",
    "Error",
    "Evaluation",
    "Explanation",
    "Importer",
    "Match",
    "Measure",
    "Neighbours",
    "PartitionError",
    "PluginError",
    "Policy",
    "Proposal",
    "QueryError",
    "Reader",
    "Retriever",
    "Reuser",
    "Reviser",
    "Store",
    "StoreError",
    "import_file",
    "infer",
    "load",
    "set_threads",
]


def _import_export(name: str) -> object:
    for module, names in _EXPORTS_BY_MODULE.items():
        if name in names:
            globals()[name] = getattr(importlib.import_module(f"cbrkit.{module}"), name)
            return globals()[name]
    raise AttributeError(f"module 'cbrkit' has no attribute {name!r}")


if not TYPE_CHECKING:  # a type checker would accept any misspelt name
    __getattr__ = _import_export


def __dir__() -> list[str]:
    return __all__
