"""The context of an engine with `partition_by`, which opens the context of each partition on demand."""

from collections.abc import Callable, Sequence
from copy import copy
from dataclasses import replace
from typing import NoReturn, Self

from cbrkit.cases import CaseBase, IdRegistry, Schema
from cbrkit.cases.partition import PartitionError
from cbrkit.config import ResolvedConfig
from cbrkit.core import DataError, Lock, StoreError
from cbrkit.engine.context import EngineContext
from cbrkit.engine.label_validation import validate_config_labels
from cbrkit.io import Sheet, read_sheets
from cbrkit.io.partitioned_source import PartitionedSource, select_partition_rows
from cbrkit.store import CaseRepository, Memory, RowKeys, Step
from cbrkit.store.partitioned_store import PartitionedStore
from cbrkit.store.step_splitting import StepSplitter


class PartitionedContext(EngineContext):
    """It has no repository, so that no operation can reach the cases of several partitions by accident."""

    def __init__(self, resolved_config: ResolvedConfig) -> None:
        assert resolved_config.schema.partitioning is not None
        self.resolved_config = resolved_config
        self.partitioning = resolved_config.schema.partitioning
        self.contexts: dict[str, EngineContext] = {}
        """Those of the partitions that were opened."""
        self.lock = Lock()
        """Held while a partition is opened, and while the source changes."""
        self._is_closed = False
        self.source = self.read_partitioned_source()
        self.store = PartitionedStore(resolved_config.config.store or Memory(), self.create_splitter)

    @classmethod
    def open(cls, resolved_config: ResolvedConfig) -> Self:
        context = cls(resolved_config)
        validate_config_labels(resolved_config, CaseBase.from_table(context.source.table))
        return context

    def __getattr__(self, name: str) -> NoReturn:
        """Every operation starts by reading state that only the context of a partition has."""
        if name.startswith("__"):
            raise AttributeError(name)
        raise PartitionError(
            f"the config has `partition_by: {self.partitioning.attribute.name}`, so this needs a partition: "
            "call it on `engine.get_partition(key)`, or pass --partition KEY"
        )

    def __reduce__(self) -> tuple[Callable[..., EngineContext], tuple[object, ...]]:
        if not self._is_persistent:
            raise TypeError("a partitioned engine with a store in memory cannot be pickled; pickle its partitions")
        return self.open, (self.resolved_config,)

    @property
    def _is_persistent(self) -> bool:
        store = self.resolved_config.config.store
        return store is not None and store.is_persistent

    def close(self) -> None:
        with self.lock:
            self._is_closed = True
            for context in self.contexts.values():
                context.repository.close()
            self.store.close()

    def check_is_open(self) -> None:
        if self._is_closed:
            raise StoreError("the engine is closed; load a new one")

    def parse_key(self, key: object) -> str:
        try:
            return self.partitioning.parse_key(key)
        except ValueError as error:
            raise PartitionError(f"{self.partitioning.attribute.name}: {error}") from None

    def get_context(self, key: str) -> EngineContext:
        """Return the context of the partition with the parsed `key`."""
        with self.lock:
            self.check_is_open()
            if key not in self.contexts:
                self.contexts[key] = self.open_partition(key)
            return self.contexts[key]

    def open_partition(self, key: str) -> EngineContext:
        source_cases, row_keys = select_partition(self.source, self.create_schema(key))
        repository = CaseRepository(source_cases, row_keys, self.store.open_partition(key))
        return PartitionContext(self.resolved_config, repository)

    def create_schema(self, key: str) -> Schema:
        """Return a schema that gives `key` to every case. It shares all else with that of the config."""
        shared_schema = self.resolved_config.schema
        schema = copy(shared_schema)
        vars(schema).update(vars(shared_schema))  # with the cached properties, which `copy` omits
        schema.partitioning = replace(self.partitioning, key=key)
        return schema

    def list_keys(self) -> list[str]:
        """Return the sorted keys of the partitions that have source rows or steps."""
        self.check_is_open()
        repositories = {key: context.repository for key, context in list(self.contexts.items())}
        keys = {key for key in self.source.rows_by_key if key not in repositories}
        keys.update(key for key, repository in repositories.items() if len(repository.cases))
        return sorted(keys.union(self.list_stored_keys()))

    def list_stored_keys(self) -> list[str]:
        """Return the keys of the partitions that have steps, also in memory."""
        keys = {key for key, context in list(self.contexts.items()) if context.repository.revision}
        return sorted(keys.union(self.store.list_keys()))

    def read_partitioned_source(self) -> PartitionedSource:
        return _parse_sheets(self.resolved_config, _read_case_sheets(self.resolved_config))

    def create_splitter(self, steps: Sequence[Step]) -> StepSplitter:
        source = self.source
        ids = IdRegistry(len(source.table), source.source_ids)
        row_keys = RowKeys(ids, self.resolved_config.schema.id, source.canonical_columns)
        return StepSplitter(steps, CaseBase.from_table(source.table, ids), row_keys)


class PartitionContext(EngineContext):
    """The context of one partition. It has no reference to the others."""

    def with_config(self, resolved_config: ResolvedConfig) -> PartitionContext:
        return PartitionContext(resolved_config, self.repository)

    def read_source(self) -> tuple[CaseBase, RowKeys]:
        resolved_config, schema = self.resolved_config, self.repository.cases.schema
        sheets = _read_case_sheets(resolved_config)
        try:
            source = _parse_sheets(resolved_config, sheets)
        except DataError:  # an invalid row of another partition must neither fail this one nor appear in its message
            source = None
        if source is None:
            own_sheets = [select_partition_rows(sheet, schema, resolved_config.config.read) for sheet in sheets]
            source = _parse_sheets(resolved_config, own_sheets)
        return select_partition(source, schema)

    def __reduce__(self) -> tuple[Callable[..., EngineContext], tuple[object, ...]]:
        config, key = self.resolved_config.config, self.repository.cases.schema.partition_key
        if config.store and config.store.is_persistent and self.get_changed_source() is None:
            return _reopen_partition, (self.resolved_config, key)
        own_config = replace(self.resolved_config, config=config.model_copy(update={"cases": None}))
        open_parsed, (_, *arguments) = super().__reduce__()
        return open_parsed, (own_config, *arguments)


def check_store_is_unpartitioned(resolved_config: ResolvedConfig) -> None:
    """Raise StoreError if the store has partitions, whose cases a config without `partition_by` would ignore."""
    store = resolved_config.config.store
    if store is not None and store.list_partitions():
        raise StoreError("the store has partitions, but the config has no `partition_by`; add it, or use another store")


def select_partition(source: PartitionedSource, schema: Schema) -> tuple[CaseBase, RowKeys]:
    """Return the source cases of the partition that has `schema`, and their keys in its journal."""
    assert schema.partition_key is not None
    cases = source.build_cases(schema, schema.partition_key)
    return cases, RowKeys(cases.ids, schema.id, source.select_canonical_columns(schema.partition_key))


def _reopen_partition(resolved_config: ResolvedConfig, key: str) -> EngineContext:
    return PartitionedContext(resolved_config).get_context(key)


def _read_case_sheets(resolved_config: ResolvedConfig) -> list[Sheet]:
    config = resolved_config.config
    source = [] if config.cases is None else config.cases
    return read_sheets(source, config.read, resolved_config.config_directory, resolved_config.registry)


def _parse_sheets(resolved_config: ResolvedConfig, sheets: Sequence[Sheet]) -> PartitionedSource:
    config = resolved_config.config
    needs_row_keys = config.store is not None and config.store.is_persistent
    return PartitionedSource(sheets, resolved_config.schema, config.read, needs_row_keys=needs_row_keys)
