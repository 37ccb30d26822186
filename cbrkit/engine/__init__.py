"""The engine, the functions that load one, and the results of its methods."""

from cbrkit.cycle import QueryOptions
from cbrkit.engine.answer import Answer, Answers
from cbrkit.engine.engine import Engine
from cbrkit.engine.learn import LearnResult
from cbrkit.engine.learn_many import LearnManyResult
from cbrkit.engine.loading import ConfigSource, ModelConfig, ModelTypes, load, resolve_config
from cbrkit.engine.partitioned_engine import PartitionedEngine
from cbrkit.engine.purge import PurgeResult
from cbrkit.engine.source_updates import SourceChanges

__all__ = [
    "Answer",
    "Answers",
    "ConfigSource",
    "Engine",
    "LearnManyResult",
    "LearnResult",
    "ModelConfig",
    "ModelTypes",
    "PartitionedEngine",
    "PurgeResult",
    "QueryOptions",
    "SourceChanges",
    "load",
    "resolve_config",
]
