"""Copies one store to another."""

import os
from collections.abc import Sequence
from contextlib import closing
from functools import partial
from itertools import batched

from pydantic import ValidationError

from cbrkit.core import ConfigError, StoreError
from cbrkit.core.plugin import extract_config_issues
from cbrkit.core.progress import track_progress
from cbrkit.store.basic_journal import BasicJournalAdapter
from cbrkit.store.journal import ExtendedJournal, Rewrite
from cbrkit.store.records import PURGE_ACTION, SNAPSHOT_ACTION, Step
from cbrkit.store.store import Store, open_journal

COPY_BATCH_SIZE = 5000
DIVERGED_MESSAGE = "the target store has changes that the source lacks; copy to a new or empty store"

type StoreSource = Store | str | os.PathLike[str]


def copy_store(source: StoreSource, target: StoreSource) -> int:
    """Copy the steps of a store and its partitions. Calling it again resumes an interrupted or outdated copy.

    Args:
        source: A store, a path or a URL. It may be in use.
        target: The same. Its steps must be a prefix of the source's. Purges and compactions are applied to it.

    Returns:
        The number of steps copied.

    Raises:
        ConfigError: If either store is invalid or in memory.
        StoreError: If the source is empty, or the target has steps that the source lacks.

    Example:
        >>> _ = cbrkit.load({"problem": {"x": "number"}}, store="first.sqlite").learn({"x": 1})
        >>> copy_store("first.sqlite", "second.sqlite")
        1
    """
    source_store, target_store = resolve_persistent_store(source), resolve_persistent_store(target)
    partition_keys = source_store.list_partitions()
    with closing(open_journal(source_store)) as journal:
        if not partition_keys and not journal.read_revision_range():
            raise StoreError("the store to copy is empty or does not exist")
    step_count = 0
    for key in (*partition_keys, None):
        with closing(open_journal(source_store, key)) as source_journal:
            steps = source_journal.read(0)
        with closing(open_journal(target_store, key)) as target_journal:
            step_count += copy_steps(steps, target_journal)
    return step_count


def copy_steps(steps: Sequence[Step], target: ExtendedJournal) -> int:
    """Make `target` equal to `steps`, which are a whole stream, and return the number of steps that it lacked."""
    target_steps = target.read(0)
    target_revision = target_steps[-1].revision if target_steps else 0
    first_revision = steps[0].revision if steps else 1
    if 0 < target_revision < first_revision:
        raise StoreError(
            f"the source was compacted up to revision {first_revision}, and the target ends at revision "
            f"{target_revision}, so they cannot be compared; copy to a new or empty store"
        )
    tokens = {step.revision: step.token for step in steps}
    if any(tokens.get(step.revision) != step.token for step in target_steps if step.revision >= first_revision):
        raise StoreError(DIVERGED_MESSAGE)
    new_steps = [step for step in steps if step.revision > target_revision]
    has_new_purge = target_steps and any(step.action == PURGE_ACTION for step in new_steps)
    if has_new_purge or (steps and steps[0].action == SNAPSHOT_ACTION and target_steps[:1] != steps[:1]):
        rewrite = Rewrite(steps, first_revision=first_revision, reclaims_space=True)
        target.rewrite(target_revision, partial(_require_no_unseen_steps, rewrite))
    else:
        _append_steps(new_steps, target)
    return len(new_steps)


def _append_steps(steps: Sequence[Step], target: ExtendedJournal) -> None:
    journal = target.journal if isinstance(target, BasicJournalAdapter) else target
    write_many = getattr(journal, "write_many", None)
    if journal is not target:
        steps = [step.expand_blocks() for step in steps]
    with track_progress("Copying", len(steps)) as advance:
        for batch in batched(steps, COPY_BATCH_SIZE if write_many else 1, strict=False):
            if write_many:
                write_many(batch[0].revision - 1, partial(_require_no_unseen_steps, batch))
            else:
                journal.write(batch[0].revision - 1, partial(_require_no_unseen_steps, batch[0]))
            advance(len(batch))


def resolve_persistent_store(store_config: object) -> Store:
    try:
        store = Store.model_validate(store_config)
    except ValidationError as error:
        raise ConfigError("; ".join(f"store: {message}" for _, message in extract_config_issues(error))) from None
    if not store.is_persistent:
        raise ConfigError("a store in memory can be neither copied nor copied to; name a file or a URL")
    return store


def _require_no_unseen_steps[Result](result: Result, unseen_steps: Sequence[Step]) -> Result:
    if unseen_steps:
        raise StoreError(DIVERGED_MESSAGE)
    return result
