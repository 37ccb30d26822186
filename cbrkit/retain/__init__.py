"""Retain: policies that decide how a solved case changes the case base, and the outcomes of recorded answers."""

from cbrkit.retain.attempt import Attempt, Solver
from cbrkit.retain.outcomes import Recorded, TrackRecord, UnknownAnswer, track_record
from cbrkit.retain.policy import Decision, Policy, case_note

__all__ = [
    "Attempt",
    "Decision",
    "Policy",
    "Recorded",
    "Solver",
    "TrackRecord",
    "UnknownAnswer",
    "case_note",
    "track_record",
]
