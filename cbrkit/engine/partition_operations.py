"""The operations of a partitioned engine that apply to all its partitions. There, an id must name one case."""

from collections import defaultdict
from collections.abc import Mapping, Sequence

from cbrkit.cases import UnknownCase
from cbrkit.core import DataError, QueryError, quote
from cbrkit.core.errors import format_list
from cbrkit.core.validation import validate_integer
from cbrkit.engine import source_updates
from cbrkit.engine.edits import parse_ids
from cbrkit.engine.partitions import PartitionedContext, select_partition
from cbrkit.engine.purge import PurgeResult, purge_cases
from cbrkit.engine.purge_targets import find_cases_by_id
from cbrkit.engine.source_updates import SourceChanges
from cbrkit.io import Sheet, read_sheets
from cbrkit.io.partitioned_source import group_sheet_rows, select_sheet_rows
from cbrkit.store.compaction import compact_history


def update_partitions(context: PartitionedContext, upserts: object, deletes: object) -> SourceChanges:
    """Implement `update_source`. The rows of all partitions are validated before any is applied."""
    source_updates.require_id_column(context.resolved_config.schema)
    sheets_by_key = _split_upserts(context, upserts)
    deleted_ids = [] if deletes is None else parse_ids(deletes)
    with context.lock:
        rows_by_key = {
            key: source_updates.parse_upserts(context.get_context(key), sheets, deleted_ids)
            for key, sheets in sheets_by_key.items()
        }
        upserted_keys: dict[str, list[str]] = defaultdict(list)
        for key, rows in rows_by_key.items():
            for id in rows.ids:
                upserted_keys[id].append(key)
        deletions = _plan_deletions(context, upserted_keys, deleted_ids)
        for key in deletions.keys() - rows_by_key.keys():
            rows_by_key[key] = source_updates.parse_upserts(context.get_context(key), None, [])
        for key, rows in rows_by_key.items():
            source_updates.apply_rows(context.get_context(key), rows, deletions.get(key, []))
        return count_cases(context)


def _split_upserts(context: PartitionedContext, upserts: object) -> dict[str, list[Sheet]]:
    resolved_config, sheets_by_key = context.resolved_config, defaultdict(list)
    reading = resolved_config.config.read.for_queries()
    for sheet in read_sheets([] if upserts is None else upserts, reading, registry=resolved_config.registry):
        rows_by_key, messages = group_sheet_rows(sheet, resolved_config.schema, reading)
        if messages:
            row = min(messages)
            raise DataError(f"{sheet.where(row)}, column {quote(context.partitioning.attribute.name)}: {messages[row]}")
        for key, rows in rows_by_key.items():
            sheets_by_key[key].append(select_sheet_rows(sheet, rows))
    return sheets_by_key


def _plan_deletions(
    context: PartitionedContext, upserted_keys: Mapping[str, Sequence[str]], deleted_ids: Sequence[str]
) -> dict[str, list[str]]:
    """Return the ids to delete by partition: `deleted_ids`, and the rows whose key has changed."""
    current_keys = _find_source_rows(context, [*upserted_keys, *deleted_ids])
    deletions = defaultdict(list)
    for id in deleted_ids:
        _check_id_is_unambiguous(id, current_keys[id])
        for key in current_keys[id]:
            deletions[key].append(id)
    context.source.has_repeated_ids |= any(len(keys) > 1 for keys in (*upserted_keys.values(), *current_keys.values()))
    for id, (new_key, *_) in upserted_keys.items() if not context.source.has_repeated_ids else ():
        for key in set(current_keys[id]) - {new_key}:
            deletions[key].append(id)
    return deletions


def _find_source_rows(context: PartitionedContext, ids: Sequence[str]) -> dict[str, list[str]]:
    """Return the keys of the partitions whose source has a row with each id."""
    changed_sources = {
        key: partition.repository.source_cases
        for key, partition in context.contexts.items()
        if partition.repository.source_version
    }
    keys_by_id = {
        id: [key for key in context.source.keys_by_id.get(id, ()) if key not in changed_sources] for id in ids
    }
    for key, source in changed_sources.items():
        for id, number in zip(keys_by_id, source.ids.look_up_source_ids(list(keys_by_id)), strict=True):
            if number is not None and source.has_sequence_number(number):
                keys_by_id[id].append(key)
    return keys_by_id


def _check_id_is_unambiguous(id: str, keys: Sequence[str]) -> None:
    if len(keys) > 1:
        raise DataError(
            f"the id {quote(id)} occurs in the partitions {format_list(map(quote, sorted(keys)))}; "
            "make the call on one of them"
        )


def reload_partitions(context: PartitionedContext) -> SourceChanges:
    """Implement `reload`. The source is read once, and a partition that was never opened needs no update."""
    source_updates.check_source_is_repeatable(context.resolved_config.config.cases)
    with context.lock:
        context.check_is_open()
        context.source = source = context.read_partitioned_source()
        for partition in context.contexts.values():
            source_updates.reload_source(partition, select_partition(source, partition.repository.cases.schema))
        return count_cases(context)


def count_cases(context: PartitionedContext) -> SourceChanges:
    """Only a partition with steps must be opened to count its cases."""
    for key in context.list_stored_keys():
        context.get_context(key)
    repositories = [partition.repository for partition in context.contexts.values()]
    unopened_count = sum(len(rows) for key, rows in context.source.rows_by_key.items() if key not in context.contexts)
    return SourceChanges(
        unopened_count + sum(len(repository.source_cases) for repository in repositories),
        unopened_count + sum(len(repository.cases) for repository in repositories),
    )


def purge_partitions(
    context: PartitionedContext, ids: object, where: object, actor: str | None, reason: str | None
) -> PurgeResult:
    """Implement `purge`. The arguments are validated for all partitions before the first is rewritten."""
    if (ids is None) == (where is None):
        raise QueryError("purge takes exactly one of `ids` and `where`")
    partitions = {key: context.get_context(key) for key in context.list_keys()}
    if ids is None:
        for partition in partitions.values():
            partition.parse_filter(where, partition.repository.sync())
        results = [purge_cases(partition, None, where, actor, reason) for partition in partitions.values()]
    else:
        ids_by_key = defaultdict(list)
        for id, keys in _find_cases(context, parse_ids(ids)).items():
            if not keys:
                raise UnknownCase(id)
            _check_id_is_unambiguous(id, keys)
            ids_by_key[keys[0]].append(id)
        results = [purge_cases(partitions[key], own_ids, None, actor, reason) for key, own_ids in ids_by_key.items()]
    return PurgeResult(*([item for result in results for item in getattr(result, name)] for name in _RESULT_FIELDS))


_RESULT_FIELDS = tuple(PurgeResult.__dataclass_fields__)


def _find_cases(context: PartitionedContext, ids: Sequence[str]) -> dict[str, list[str]]:
    """Return the keys of the partitions that have or had a case with each id."""
    keys_by_id: dict[str, list[str]] = {id: [] for id in ids}
    for key, partition in list(context.contexts.items()):
        partition.repository.sync()
        found_ids = find_cases_by_id(partition.repository.create_step_reader(), ids, must_exist=False).values()
        for id in set(found_ids):
            keys_by_id[id].append(key)
    return keys_by_id


def compact_partitions(context: PartitionedContext, keep_revisions: int) -> int:
    """Implement `compact`. Each partition keeps its own latest `keep_revisions`."""
    keep_revisions = validate_integer("keep_revisions", keep_revisions, 0, error_type=DataError)
    context.check_is_open()
    context.store.migrate_steps()
    return sum(
        compact_history(context.get_context(key).repository, keep_revisions) for key in context.list_stored_keys()
    )
