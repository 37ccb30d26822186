"""Delays a fork until writes on other threads end, so that the child inherits no open transaction."""

import os
import threading
import weakref
from typing import Protocol

FORK_LOCK_TIMEOUT_SECONDS = 30


class ForkParticipant(Protocol):
    write_lock: threading.RLock
    lock: threading.RLock

    def reset_locks(self) -> None: ...


_participants: weakref.WeakSet[ForkParticipant] = weakref.WeakSet()
_fork_state = threading.local()


def register_fork_participant(participant: ForkParticipant) -> None:
    """Hold the locks of `participant` during every fork, and reset them in the child."""
    _participants.add(participant)


def _acquire_locks_before_fork() -> None:
    participants = sorted(_participants, key=id)  # a fixed order prevents deadlock
    locks = [participant.write_lock for participant in participants] + [
        participant.lock for participant in participants
    ]
    _fork_state.acquired_locks = [lock for lock in locks if lock.acquire(timeout=FORK_LOCK_TIMEOUT_SECONDS)]


def _release_locks_in_parent() -> None:
    while _fork_state.acquired_locks:
        _fork_state.acquired_locks.pop().release()


def _reset_locks_in_child() -> None:
    for participant in _participants:
        participant.reset_locks()
    _fork_state.acquired_locks = []


if hasattr(os, "register_at_fork"):
    os.register_at_fork(
        before=_acquire_locks_before_fork,
        after_in_parent=_release_locks_in_parent,
        after_in_child=_reset_locks_in_child,
    )
