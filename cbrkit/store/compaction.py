"""Replaces the oldest steps with their snapshot."""

from cbrkit.core import DataError
from cbrkit.core.validation import validate_integer
from cbrkit.store.history import UNDONE_TOPIC
from cbrkit.store.journal import Rewrite
from cbrkit.store.records import SNAPSHOT_ACTION
from cbrkit.store.repository import CaseRepository
from cbrkit.store.snapshots import SnapshotBuilder

DEFAULT_KEPT_REVISIONS = 1000


def compact_history(repository: CaseRepository, keep_revisions: int) -> int:
    """Implement `Engine.compact`."""
    keep_revisions = validate_integer("keep_revisions", keep_revisions, 0, error_type=DataError)

    def create_rewrite() -> tuple[Rewrite | None, int]:
        reader = repository.create_step_reader()
        cutoff = reader.last_revision - keep_revisions
        if cutoff < reader.first_revision:
            return None, 0
        builder, dropped_count = SnapshotBuilder(), 0
        for step in reader.iter_steps(1, cutoff):
            builder.add_step(step)
            dropped_count += step.action != SNAPSHOT_ACTION
        if not dropped_count:
            return None, 0
        first_step = builder.build_snapshot(includes_deferred_topics=True)
        first_step.notes = {topic: notes for topic, notes in first_step.notes.items() if topic != UNDONE_TOPIC}
        builder = SnapshotBuilder([first_step])
        for step in reader.iter_steps(cutoff + 1, reader.last_revision):
            builder.add_step(step)
        return Rewrite([first_step], builder.build_snapshot(), cutoff, reclaims_space=True), dropped_count

    return repository.rewrite_steps(create_rewrite)
