"""The engine that `load` returns for a config with `partition_by`."""

from typing import Any

from cbrkit.cases import Schema
from cbrkit.engine import partition_operations
from cbrkit.engine.engine import Engine
from cbrkit.engine.partitions import PartitionedContext
from cbrkit.engine.purge import PurgeResult
from cbrkit.engine.source_updates import SourceChanges
from cbrkit.store.compaction import DEFAULT_KEPT_REVISIONS


class PartitionedEngine[Problem = Any, Solution = Any](Engine[Problem, Solution]):
    """Owns the source and the store. The methods that it does not override raise `PartitionError`."""

    context: PartitionedContext

    def __init__(self, context: PartitionedContext, partition_class: type[Engine[Problem, Solution]] = Engine) -> None:
        super().__init__(context)
        self._partition_class = partition_class
        self._partitions: dict[str, Engine[Problem, Solution]] = {}

    def __repr__(self) -> str:
        name = f" {self.config.name!r}" if self.config.name else ""
        return f"<Engine{name} partitioned by {self.config.partition_by!r}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return PartitionedEngine, (self.context, self._partition_class)

    @property
    def schema(self) -> Schema:
        return self.context.resolved_config.schema

    @property
    def notices(self) -> list[str]:
        return list(self.context.store.notices)

    def get_partition(self, key: object) -> Engine[Problem, Solution]:
        self.context.check_is_open()
        if type(key) is str and (engine := self._partitions.get(key)):
            return engine
        parsed_key = self.context.parse_key(key)
        if parsed_key not in self._partitions:
            self._partitions.setdefault(parsed_key, self._partition_class(self.context.get_context(parsed_key)))
        return self._partitions[parsed_key]

    def list_partitions(self) -> list[str]:
        return self.context.list_keys()

    def update_source(self, upserts: object = None, deletes: object = None) -> SourceChanges:
        return partition_operations.update_partitions(self.context, upserts, deletes)

    def reload(self) -> SourceChanges:
        return partition_operations.reload_partitions(self.context)

    def purge(
        self, ids: object = None, *, where: object = None, actor: str | None = None, reason: str | None = None
    ) -> PurgeResult:
        return partition_operations.purge_partitions(self.context, ids, where, actor, reason)

    def compact(self, keep_revisions: int = DEFAULT_KEPT_REVISIONS) -> int:
        return partition_operations.compact_partitions(self.context, keep_revisions)
