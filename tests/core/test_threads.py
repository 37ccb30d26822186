import os
import threading

import pytest

from cbrkit.core import ConfigError, Lock, set_threads
from cbrkit.core.threads import get_thread_count

requires_fork = pytest.mark.skipif(not hasattr(os, "fork"), reason="needs os.fork")


@pytest.mark.parametrize("count", [0, 1025, 1.5, True, "many"])
def test_invalid_thread_count_is_rejected(count):
    with pytest.raises(ConfigError, match="the number of threads must be an integer"):
        set_threads(count)


def test_environment_sets_default_thread_count(monkeypatch):
    set_threads(None)
    monkeypatch.setenv("CBRKIT_THREADS", "3")
    assert get_thread_count() == 3


@pytest.mark.slow
@requires_fork
@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_forked_child_can_use_locks_that_were_held():
    forking_thread_lock = Lock()
    other_thread_lock = Lock()
    is_acquired = threading.Event()
    is_forked = threading.Event()

    def hold_lock():
        with other_thread_lock:
            is_acquired.set()
            is_forked.wait()

    thread = threading.Thread(target=hold_lock)
    thread.start()
    is_acquired.wait()
    pid = None
    exit_code = 1
    try:
        with forking_thread_lock:
            pid = os.fork()
        if pid == 0:
            with other_thread_lock:
                exit_code = 0
    finally:
        if pid == 0:
            os._exit(exit_code)
        is_forked.set()
        thread.join()
    assert os.waitpid(pid, 0)[1] == 0
