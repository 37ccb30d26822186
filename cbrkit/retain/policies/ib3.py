"""IB3 (Aha, Kibler and Albert, 1991): retains misclassified cases, and removes cases that cause errors."""

import math
from statistics import NormalDist
from typing import ClassVar, NamedTuple

from pydantic import Field

from cbrkit.cases import Case, CaseBase, Schema
from cbrkit.core import Examples, reach
from cbrkit.retain.attempt import Attempt
from cbrkit.retain.fingerprints import compute_fingerprint, list_stored_fingerprints
from cbrkit.retain.policy import Decision, Policy, get_row_note

TOPIC = "ib3"
TOTAL_KEY = "all"
IGNORE_NUMBERS = math.inf  # a tolerance with which only categorical attributes are compared


class Interval(NamedTuple):
    lower: float
    upper: float


def compute_wilson_interval(successes: float, total: float, z_score: float) -> Interval:
    """Return the Wilson score interval of a proportion.

    >>> [round(bound, 3) for bound in compute_wilson_interval(8, 10, 1.96)]
    [0.49, 0.943]
    """
    if not total:
        return Interval(0.0, 1.0)
    z_squared = z_score * z_score
    centre = successes + z_squared / 2
    radius = z_score * math.sqrt(successes * (total - successes) / total + z_squared / 4)
    return Interval((centre - radius) / (total + z_squared), (centre + radius) / (total + z_squared))


class IB3(Policy):
    """As `on_error`, but also forgets a case once its accuracy is significantly below the frequency of its class."""

    name: ClassVar[str] = "ib3"
    examples: ClassVar[Examples] = ({}, {"drop": 0.9, "memory": 100})

    accept: float = Field(0.9, gt=0, lt=1, description="The confidence level at which a case is accepted as reliable.")
    drop: float = Field(0.7, gt=0, lt=1, description="The confidence level at which an inaccurate case is forgotten.")
    memory: int = Field(20, ge=4, description="A case's counts are halved at this total, so that old results decay.")

    def check(self, schema: Schema) -> None:
        if all(attribute.numeric for attribute in schema.solution):
            raise ValueError("`ib3` needs a categorical solution; for numbers use `on_error` with `window`")

    def decide(self, case: Case, answer: Attempt, cases: CaseBase) -> Decision:
        accept_z_score, drop_z_score = (NormalDist().inv_cdf((1 + level) / 2) for level in (self.accept, self.drop))
        label_attributes = [attribute for attribute in cases.schema.solution if not attribute.numeric]
        true_label = compute_fingerprint(cases.schema, answer.truth.record(0, label_attributes))
        true_label_count = _get_label_count(cases, true_label) + 1
        total_count = _get_label_count(cases, TOTAL_KEY) + 1
        neighbours = answer.matches.neighbours
        rows = neighbours.rows[: 4 * answer.k]
        agreements = answer.agrees(rows, IGNORE_NUMBERS).tolist()
        case_notes = {}
        forgotten_ids = []
        max_distance = math.inf  # that of the nearest accepted neighbour
        for row, distance, is_correct in zip(rows.tolist(), neighbours.distances.tolist(), agreements, strict=False):
            if distance > max_distance:
                break
            label_count = true_label_count
            if not is_correct:
                label = compute_fingerprint(cases.schema, cases.table.record(row, label_attributes))
                label_count = _get_label_count(cases, label)
            note = get_row_note(cases, TOPIC, row, {})
            correct_count, error_count = note.get("right", 0), note.get("wrong", 0)
            accuracy = compute_wilson_interval(correct_count, correct_count + error_count, accept_z_score)
            if accuracy.lower > compute_wilson_interval(label_count, total_count, accept_z_score).upper:
                max_distance = min(max_distance, reach(distance))
            if correct_count + error_count >= self.memory:
                correct_count //= 2
                error_count //= 2
            if is_correct:
                correct_count += 1
            else:
                error_count += 1
                accuracy = compute_wilson_interval(correct_count, correct_count + error_count, drop_z_score)
                if accuracy.upper < compute_wilson_interval(label_count, total_count, drop_z_score).lower:
                    forgotten_ids.append(cases.get_id(row))
            case_notes[cases.get_id(row)] = {"right": correct_count, "wrong": error_count}
        is_predicted = answer.is_right(IGNORE_NUMBERS)
        reason = "the engine already gets it right" if is_predicted else "the engine would have got it wrong"
        if forgotten_ids:
            reason += f"; {len(forgotten_ids)} with a poor record forgotten"
        notes = {true_label: {"seen": true_label_count}, TOTAL_KEY: {"seen": total_count}}
        return Decision([] if is_predicted else [case], forgotten_ids, reason, {TOPIC: notes}, {TOPIC: case_notes})


def _get_label_count(cases: CaseBase, label: str) -> int:
    """The note under `label` itself supersedes those under its earlier fingerprints."""
    note = cases.notes.get(TOPIC, label)
    if note is not None:
        return int(note["seen"])
    keys = list_stored_fingerprints(cases, TOPIC, label)
    return sum(cases.notes.get(TOPIC, key, {"seen": 0})["seen"] for key in keys)
