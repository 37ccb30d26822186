"""Irreversible erasure: rewrites the store without some cases."""

import os
import time
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cache
from typing import Any

import numpy as np

from cbrkit.cases import Filter
from cbrkit.core import QueryError, quote
from cbrkit.engine.context import EngineContext
from cbrkit.engine.edits import parse_ids
from cbrkit.engine.purge_notes import ANSWER_TOPICS, NoteScrubber
from cbrkit.engine.purge_targets import find_cases_by_filter, find_cases_by_id, iter_changes, read_values
from cbrkit.engine.redaction import Redactor, Scalar, iter_scalars
from cbrkit.store import CaseRepository, Rewrite
from cbrkit.store.digest_keys import create_digest_key
from cbrkit.store.records import PURGE_ACTION, SNAPSHOT_ACTION, CaseKey, Change, JsonObject, Step, StoredKey
from cbrkit.store.repository import resolve_actor
from cbrkit.store.snapshots import SnapshotBuilder
from cbrkit.store.step_reader import StepReader

REDACTED_REASON = "(purged)"
MAX_LISTED_IDS = 5


@dataclass(frozen=True)
class PurgeResult:
    """What `purge` erased.

    Example:
        >>> result = engine.purge(engine.learn({"area": 75}, {"band": "high"}, id="flat-7").case.id)
        >>> result.ids, result.source_ids
        (['flat-7'], [])
    """

    ids: list[str]
    """The ids of the erased cases, live or forgotten."""
    source_ids: list[str]
    """Those whose rows are still in the case files or the source table, which cbrkit never writes."""
    answer_ids: list[str]
    """The recorded answers that were deleted with them."""
    notices: list[str]
    """What remains to be done."""

    def to_json(self) -> dict[str, Any]:
        """Return the result as JSON-compatible data."""
        return asdict(self)


def purge_cases(
    context: EngineContext, ids: object, where: object, actor: str | None, reason: str | None
) -> PurgeResult:
    """Implement `Engine.purge`."""
    if (ids is None) == (where is None):
        raise QueryError("purge takes exactly one of `ids` and `where`")
    repository = context.repository
    case_ids = [] if ids is None else parse_ids(ids)
    case_filter = None if where is None else context.parse_filter(where, repository.sync())
    if case_filter is not None and not case_filter.conditions:
        raise QueryError(f"where is {quote(where)}, which has no condition and would purge every case")

    def create_rewrite() -> tuple[Rewrite | None, PurgeResult]:
        reader = repository.create_step_reader()
        if case_filter is None:
            ids_by_key = find_cases_by_id(reader, case_ids)
        else:
            ids_by_key = find_cases_by_filter(reader, case_filter, _select_live_cases(repository, case_filter))
        if not ids_by_key:
            return None, PurgeResult([], [], [], [])
        eraser = _Eraser(repository, reader, ids_by_key)
        rewrite = eraser.create_rewrite(resolve_actor(actor), str(reason or ""))
        repository.prefetch_cases(rewrite.steps[-1:])
        context.purge_cached_texts(eraser.list_texts())  # first, because a kill after the commit would lose the texts
        return rewrite, _create_result(repository, ids_by_key, eraser.note_scrubber)

    result = repository.rewrite_steps(create_rewrite)
    context.get_cycle()  # releases the caches of the previous revision
    return result


def _create_result(
    repository: CaseRepository, ids_by_key: Mapping[CaseKey, str], note_scrubber: NoteScrubber
) -> PurgeResult:
    is_in_source = repository.source_cases.has_sequence_number
    source_ids = [id for key, id in ids_by_key.items() if isinstance(key, int) and key >= 0 and is_in_source(key)]
    notices = []
    if source_ids:
        listed_ids = ", ".join(map(quote, source_ids[:MAX_LISTED_IDS])) + ", ..." * (len(source_ids) > MAX_LISTED_IDS)
        subject = f"case {listed_ids} is" if len(source_ids) == 1 else f"{len(source_ids):,} cases ({listed_ids}) are"
        notices.append(
            f"{subject} still in the case file or source table, which cbrkit never writes; delete it there too"
        )
    return PurgeResult(
        list(dict.fromkeys(ids_by_key.values())), source_ids, sorted(note_scrubber.deleted_answer_ids), notices
    )


def _select_live_cases(repository: CaseRepository, case_filter: Filter) -> list[int]:
    return [
        number
        for table, numbers in repository.iter_live_tables()
        for number in numbers[case_filter.passes(table)].tolist()
    ]


def _iter_texts(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            yield from _iter_texts(item)


class _Eraser:
    """Computes the steps of a store without the cases in `ids_by_key`."""

    def __init__(self, repository: CaseRepository, reader: StepReader, ids_by_key: Mapping[CaseKey, str]) -> None:
        self._repository = repository
        self._reader = reader
        self._projection = reader.projection
        self._ids_by_key = ids_by_key
        self._numbers = [key for key in ids_by_key if isinstance(key, int)]
        self._stored_keys: dict[CaseKey, StoredKey] = dict(
            zip(self._numbers, self._projection.compute_stored_keys(self._numbers), strict=True)
        )
        self._versions: list[JsonObject] = [read_values(reader, number, None) for number in self._numbers]
        self._redactor = Redactor(self._collect_unique_scalars())
        self._has_value = cache(self._redactor.has_value)  # most steps share a few reasons
        self.note_scrubber = NoteScrubber(
            self._projection.cases.schema,
            self._redactor,
            set(ids_by_key.values()),
            self._versions,
            lambda key: self._projection.resolve_serialized_keys([key])[0] in ids_by_key,
            self._has_other_case,
        )
        for step in reader.iter_steps(1, reader.last_revision):
            self.note_scrubber.register_answers(step.notes)

    def list_texts(self) -> list[str]:
        return list(dict.fromkeys(_iter_texts(self._versions)))

    def create_rewrite(self, actor: str, reason: str) -> Rewrite:
        builder, changed_steps = SnapshotBuilder(), []
        for step in self._reader.iter_steps(1, self._reader.last_revision):
            scrubbed_step = self._scrub_step(step)
            builder.add_step(scrubbed_step)
            if scrubbed_step != step:
                changed_steps.append(scrubbed_step)
        # These changes keep the serial numbers from being reused, and the source rows out.
        changes = [
            Change("", key if isinstance(key, int) else create_digest_key(key), "forgotten")
            for key in self._stored_keys.values()
        ]
        purge_step = Step(
            self._reader.last_revision + 1,
            os.urandom(12).hex(),
            time.time(),
            actor,
            PURGE_ACTION,
            REDACTED_REASON if self._has_value(reason) else reason,
            changes,
            previous_revisions=[0] * len(changes),
        )
        builder.add_step(purge_step)
        steps = [*changed_steps, purge_step]
        return Rewrite(steps, builder.build_snapshot(), self._reader.first_revision, reclaims_space=True)

    def _collect_unique_scalars(self) -> set[Scalar]:
        """Return the values that only the purged cases have or had, and complete `_versions` and `_stored_keys`."""
        other_scalars: set[Scalar] = set()
        own_values: list[object] = [key.get("cells") for key in self._stored_keys.values() if not isinstance(key, int)]
        for _, changes in iter_changes(self._reader):
            for key, change in changes:
                cells = None if isinstance(change.key, int) else change.key.get("cells")
                if key in self._ids_by_key:
                    self._stored_keys.setdefault(key, change.key)
                    self._versions.append(read_values(self._reader, key, change))
                    own_values.append(cells)
                else:
                    other_scalars.update(iter_scalars([dict(change.values), cells, change.id]))
        has_row_numbers = self._projection.cases.ids.source_ids is None
        ids = [id for key, id in self._ids_by_key.items() if not has_row_numbers or (isinstance(key, int) and key < 0)]
        scalars = set(iter_scalars([self._versions, own_values, ids])) - other_scalars
        for table, numbers in self._repository.iter_live_tables():
            rows = np.flatnonzero((numbers >= 0) & ~np.isin(numbers, self._numbers))
            for attribute in table.schema.attributes:
                column = table.column(attribute, rows)
                if attribute.type.python_type in (float, int):
                    own_numbers = np.array([scalar for scalar in scalars if isinstance(scalar, float)])
                    scalars.difference_update(own_numbers[np.isin(own_numbers, column.cells)].tolist())
                else:
                    values = [value for value in column.distinct()[0].values() if value is not None]
                    scalars.difference_update(iter_scalars(list(map(attribute.type.plain, values))))
        return scalars

    def _has_other_case(self, problem: Mapping[str, Any]) -> bool:
        for table, numbers in self._repository.iter_live_tables():
            is_equal = ~np.isin(numbers, self._numbers)
            for attribute in table.schema.problem:
                cell, cells = (
                    table.blank(0).encode(attribute, problem.get(attribute.name)),
                    table.cells[:, attribute.slot],
                )
                is_equal &= np.isnan(cells) if np.isnan(cell) else cells == cell
            if is_equal.any():
                return True
        return False

    def _scrub_step(self, step: Step) -> Step:
        is_kept = [key not in self._ids_by_key for key in self._reader.resolve_case_keys(step.changes)]
        scrubbed_step = replace(step, notes=self.note_scrubber.scrub_notes(step.notes))
        if step.blocks:
            scrubbed_step = scrubbed_step.select_block_rows([-number for number in self._numbers], invert=True)
        if not all(is_kept):
            scrubbed_step.changes = _select_items(step.changes, is_kept)
            scrubbed_step.previous_revisions = step.previous_revisions and _select_items(
                step.previous_revisions, is_kept
            )
        # A reason may describe the step's cases or answers in any words.
        if (
            step.reason
            and step.action != SNAPSHOT_ACTION
            and (self._has_value(step.reason) or _is_smaller(scrubbed_step, step))
        ):
            scrubbed_step.reason = REDACTED_REASON
        return scrubbed_step


def _select_items[Item](items: Sequence[Item], mask: Sequence[bool]) -> list[Item]:
    return [item for item, is_selected in zip(items, mask, strict=True) if is_selected]


def _is_smaller(scrubbed_step: Step, step: Step) -> bool:
    def count_entries(counted_step: Step) -> int:
        answer_count = sum(len(counted_step.notes.get(topic, ())) for topic in ANSWER_TOPICS)
        return len(counted_step.changes) + sum(map(len, counted_step.blocks)) + answer_count

    return count_entries(scrubbed_step) < count_entries(step)
