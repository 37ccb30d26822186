"""Policies that combine other policies."""

from collections.abc import Iterable, Sequence
from typing import ClassVar

from pydantic import Field

from cbrkit.cases import Case, CaseBase, Schema
from cbrkit.cases.notes import NoteChanges
from cbrkit.core import Examples
from cbrkit.retain.attempt import Attempt
from cbrkit.retain.policy import Decision, Policy, call_policy


class _CompositePolicy(Policy):
    of: tuple[Policy, ...] = Field(min_length=1, description="The policies. Each is called for every case.")

    def check(self, schema: Schema) -> None:
        for policy in self.of:
            policy.check(schema)

    def make_room(self, decision: Decision, answer: Attempt, cases: CaseBase) -> Decision:
        for policy in self.of:
            decision = call_policy(policy, policy.make_room, decision, answer, cases)
        return decision

    def _collect_decisions(self, case: Case, answer: Attempt, cases: CaseBase) -> list[Decision]:
        return [call_policy(policy, policy.decide, case, answer, cases) for policy in self.of]


class AllOf(_CompositePolicy):
    """Retains a case if all of the policies do. A list of policies is shorthand for this."""

    name: ClassVar[str] = "all"
    examples: ClassVar[Examples] = ({"of": ["no_duplicates", {"use": "window", "size": 20}]},)

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        decisions = self._collect_decisions(case, answer, cases)
        # If the case is declined, the deletions that were to accompany it are dropped too.
        effective = [decision for decision in decisions if not decision.add] or decisions
        return _merge_decisions(case, notes_from=decisions, changes_from=effective, reasons_from=effective)

    def to_config(self) -> list[object]:
        return [policy.to_config() for policy in self.of]


class AnyOf(_CompositePolicy):
    """Retains a case if at least one of the policies does."""

    name: ClassVar[str] = "any"
    examples: ClassVar[Examples] = ({"of": ["on_error", "if_novel"]},)

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        decisions = self._collect_decisions(case, answer, cases)
        decisive = [decision for decision in decisions if decision.add] or decisions
        return _merge_decisions(case, notes_from=decisions, changes_from=decisions, reasons_from=decisive)


def _merge_decisions(
    new_case: Case, notes_from: Sequence[Decision], changes_from: Sequence[Decision], reasons_from: Sequence[Decision]
) -> Decision:
    """Combine decisions. If a policy adds a modified version of `new_case`, that version replaces it."""
    additions = [decision.add for decision in changes_from if decision.add]
    added_cases = {}
    if additions and all(any(case is new_case for case in addition) for addition in additions):
        added_cases[new_case.id] = new_case
    added_cases |= {case.id: case for addition in additions for case in addition if case is not new_case}
    return Decision(
        add=list(added_cases.values()),
        forget=list(dict.fromkeys(id for decision in changes_from for id in decision.forget)),
        reason="; ".join(decision.reason for decision in reasons_from if decision.reason),
        notes=_merge_notes(decision.notes for decision in notes_from),
        case_notes=_merge_notes(decision.case_notes for decision in notes_from),
    )


def _merge_notes(note_changes: Iterable[NoteChanges]) -> NoteChanges:
    merged: dict[str, dict[str, object]] = {}
    for changes in note_changes:
        for topic, notes in changes.items():
            merged.setdefault(topic, {}).update(notes)
    return merged
