"""`partition_by` on a cluster: each partition gets its own shards when it is first used."""

from collections.abc import Callable, Sequence
from copy import copy
from typing import Any, NoReturn

from cbrkit.cases import Schema
from cbrkit.cases.partition import Partitioning
from cbrkit.cluster.context import open_cluster_context
from cbrkit.cluster.engine import ClusterEngine
from cbrkit.cluster.errors import ClusterError
from cbrkit.cluster.parquet import list_case_files
from cbrkit.cluster.protocols import CaseSource, SearchBackend
from cbrkit.config import ResolvedConfig
from cbrkit.engine import SourceChanges
from cbrkit.engine.context import EngineContext
from cbrkit.engine.partition_operations import count_cases
from cbrkit.engine.partitioned_engine import PartitionedEngine
from cbrkit.engine.partitions import PartitionedContext
from cbrkit.io.partitioned_source import PartitionedSource
from cbrkit.store import Step

type SourceOpener = Callable[[ResolvedConfig], tuple[CaseSource, SearchBackend]]


class _ClusterPartitionedContext(PartitionedContext):
    """The client reads only the key column."""

    def __init__(self, resolved_config: ResolvedConfig, open_source: SourceOpener) -> None:
        self._open_source = open_source
        super().__init__(resolved_config)

    def read_partitioned_source(self) -> PartitionedSource:
        attribute, schema = self.partitioning.attribute, self.resolved_config.schema
        sheets = [file.read_key_column(schema) for file in list_case_files(self.resolved_config)]
        key_schema = Schema([((attribute.name,), attribute.type, "problem")])
        key_schema.partitioning = Partitioning(key_schema.attributes[0], self.partitioning.allowed_keys)
        return PartitionedSource(sheets, key_schema, self.resolved_config.config.read, needs_row_keys=False)

    def open_partition(self, key: str) -> EngineContext:
        resolved_config = copy(self.resolved_config)
        vars(resolved_config)["schema"] = self.create_schema(key)  # `list_case_files` selects the rows by it
        return open_cluster_context(
            resolved_config, *self._open_source(resolved_config), self.store.open_partition(key)
        )

    def create_splitter(self, steps: Sequence[Step]) -> NoReturn:
        raise ClusterError(
            "the store has changes from before `partition_by`, which a cluster cannot assign to partitions; "
            "run `cbrkit compact CONFIG` once without --cluster"
        )


class _ClusterPartitionedEngine(PartitionedEngine[Any, Any]):
    def __reduce__(self) -> NoReturn:
        raise TypeError("a partitioned engine on a cluster cannot be pickled; load one in each process")

    def update_source(self, upserts: object = None, deletes: object = None) -> NoReturn:
        raise ClusterError("on a cluster, call `update_source` on `engine.get_partition(key)`")

    def reload(self) -> SourceChanges:
        with self.context.lock:
            self.context.source = self.context.read_partitioned_source()
            for key in list(self.context.contexts):
                partition = self.get_partition(key)
                partition.reload()
                self.context.contexts[key] = partition.context
            return count_cases(self.context)


def connect_partitioned_engine(resolved_config: ResolvedConfig, open_source: SourceOpener) -> PartitionedEngine:
    """Create the engine of a config with `partition_by`. Its partitions are instances of `ClusterEngine`.

    Args:
        resolved_config: The result of `cbrkit.engine.resolve_config`.
        open_source: Creates the shards for `list_case_files` of the config that it receives.

    Returns:
        The engine.

    Raises:
        DataError: A row has no valid partition key.
    """
    return _ClusterPartitionedEngine(_ClusterPartitionedContext(resolved_config, open_source), ClusterEngine)
