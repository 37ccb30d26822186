"""The journal of the in-memory store."""

from collections.abc import Callable, Sequence

from cbrkit.store.journal import Rewrite
from cbrkit.store.records import Step


class MemoryJournal:
    """A list of steps. A rewrite replaces the list, so that concurrent readers need no lock."""

    def __init__(self, steps: Sequence[Step] = ()) -> None:
        self._steps = list(steps)
        self._snapshot: Step | None = None

    def read(self, after: int) -> Sequence[Step]:
        steps = self._steps
        return steps[max(after + 1 - steps[0].revision, 0) :] if steps else []

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> None:
        if step := decide(self.read(after)):
            self._steps.append(step)

    def read_range(self, first: int, last: int, substrings: Sequence[str] = ()) -> Sequence[Step]:
        steps = self._steps
        offset = steps[0].revision if steps else 1
        return steps[max(first - offset, 0) : max(last + 1 - offset, 0)]

    def read_revision_range(self) -> range:
        steps = self._steps
        return range(steps[0].revision, steps[-1].revision + 1) if steps else range(1, 1)

    def read_snapshot(self) -> Step | None:
        return self._snapshot

    def rewrite(self, after: int, decide: Callable[[Sequence[Step]], Rewrite | None]) -> None:
        if (rewrite := decide(self.read(after))) is None:
            return
        steps = self._steps
        if rewrite.steps:
            steps_by_revision = {step.revision: step for step in (*steps, *rewrite.steps)}
            steps = [step for step in steps_by_revision.values() if step.revision >= rewrite.first_revision]
        self._steps, self._snapshot = steps, rewrite.snapshot

    def close(self) -> None:
        pass
