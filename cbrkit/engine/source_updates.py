"""Changes the source cases, which the application owns. The store is not written."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from cbrkit.cases import CaseBase, Schema
from cbrkit.core import ConfigError, DataError, quote
from cbrkit.engine.context import EngineContext
from cbrkit.engine.edits import parse_ids
from cbrkit.engine.source_diff import compare_sources, find_rows_by_values
from cbrkit.io.formats.database import is_result
from cbrkit.io.parsing.case_rows import CaseRows
from cbrkit.store import RowKeys
from cbrkit.store.source_updates import SourceUpdate, apply_source_update, replace_source


@dataclass(frozen=True, slots=True)
class SourceChanges:
    """What `update_source` or `reload` did.

    Example:
        >>> engine.reload().case_count
        6
    """

    source_count: int
    """The number of rows that the source now has."""
    case_count: int
    """The number of live cases, with the store's changes applied."""

    def to_json(self) -> dict[str, Any]:
        """Convert the result to JSON values.

        Returns:
            The object that the REST service returns.

        Example:
            >>> engine.reload().to_json()
            {'source_count': 6, 'case_count': 6}
        """
        return {"source_count": self.source_count, "case_count": self.case_count}


def update_source(context: EngineContext, upserts: object, deletes: object) -> SourceChanges:
    """Implement `Engine.update_source`."""
    deleted_ids = [] if deletes is None else parse_ids(deletes)
    return apply_rows(context, parse_upserts(context, upserts, deleted_ids), deleted_ids)


def require_id_column(schema: Schema) -> str:
    if not schema.id:
        raise ConfigError("update_source needs `id` in the config, because row numbers shift; or call `reload`")
    return schema.id


def parse_upserts(context: EngineContext, upserts: object, deleted_ids: Sequence[str]) -> CaseRows:
    """Return the validated rows of `upserts`, or raise DataError."""
    cases = context.repository.cases
    id_column = require_id_column(cases.schema)
    rows = context.read_case_rows([] if upserts is None else upserts, cases, cases.schema.attributes, id_column)
    _validate_ids(rows, set(deleted_ids), id_column)
    rows.raise_errors()
    return rows


def apply_rows(context: EngineContext, rows: CaseRows, deleted_ids: Sequence[str]) -> SourceChanges:
    """Apply the result of `parse_upserts`, and the deletions."""
    repository = context.repository
    with repository.lock_source():
        source = repository.source_cases
        ids = source.ids
        numbers = [
            number if number is not None and source.has_sequence_number(number) else None
            for number in ids.look_up_source_ids([*rows.ids, *deleted_ids])
        ]
        upserted_numbers, deleted_numbers = numbers[: len(rows.ids)], numbers[len(rows.ids) :]
        new_ids = [id for id, number in zip(rows.ids, upserted_numbers, strict=True) if number is None]
        new_numbers = iter(range(ids.file_case_count, ids.file_case_count + len(new_ids)))
        update = SourceUpdate(
            rows.table,
            [next(new_numbers) if number is None else number for number in upserted_numbers],
            new_ids,
            [number for number in dict.fromkeys(deleted_numbers) if number is not None],
        )
        apply_source_update(repository, update)
        return SourceChanges(len(repository.source_cases), len(repository.cases))


def _validate_ids(rows: CaseRows, deleted_ids: set[str], id_column: str) -> None:
    seen_ids = set()
    for row, id in enumerate(rows.ids):
        if not id:
            rows.add_error(row, f"it has no id in the column {quote(id_column)}")
        elif id in seen_ids:
            rows.add_error(row, f"the id {quote(id)} is also that of an earlier row")
        elif id in deleted_ids:
            rows.add_error(row, f"the id {quote(id)} is also in `deletes`")
        seen_ids.add(id)


def reload_source(context: EngineContext, new_source: tuple[CaseBase, RowKeys] | None = None) -> SourceChanges:
    """Implement `Engine.reload`. `new_source` is the result of `context.read_source`, if the caller has it."""
    repository = context.repository
    check_source_is_repeatable(context.resolved_config.config.cases)
    with repository.write_lock:  # so that a slow read cannot overwrite a later `update_source`
        new, keys = new_source or context.read_source()
        old = repository.source_cases
        diff = compare_sources(old, new)
        with repository.lock_source():
            if not old.schema.id and repository.keys.positions is not None:
                keys.positions = repository.keys.positions.remap_rows(
                    old.ids.file_case_count, lambda numbers: find_rows_by_values(old, new, numbers)
                )
            # Without ids, a stored change follows its row's content, which may have moved or changed.
            if diff is None or not (old.schema.id or repository.projection.resolves_equally(keys)):
                replace_source(repository, new, keys)
            else:
                is_new = diff.sequence_numbers >= old.ids.file_case_count
                update = SourceUpdate(
                    new.table.take(diff.changed_rows),
                    diff.sequence_numbers.tolist(),
                    new.ids_of(diff.changed_rows[is_new]).tolist(),
                    diff.deleted_numbers.tolist(),
                )
                apply_source_update(repository, update, None if old.schema.id else keys)
            cases = repository.sync()
            return SourceChanges(len(new), len(cases))


def check_source_is_repeatable(source: object) -> None:
    if source is None:
        raise ConfigError("reload: the config has no `cases` to read")
    is_cursor = isinstance(source, Iterator) or is_result(source) or hasattr(source, "fetchall")
    if is_cursor:
        raise DataError("reload: `cases` is a cursor or an iterator, which was consumed; use `update_source`, or a URL")
