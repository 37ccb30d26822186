"""Progress reporting for long operations. An interface such as the CLI installs the display."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from contextvars import ContextVar

type ProgressCallback = Callable[[int], None]
type ProgressDisplay = Callable[[str, int], AbstractContextManager[ProgressCallback]]

progress_display: ContextVar[ProgressDisplay | None] = ContextVar("progress_display", default=None)


@contextmanager
def track_progress(label: str, total: int) -> Iterator[ProgressCallback]:
    """Yield a callback that takes the number of newly completed units. Nested operations are not displayed."""
    display = progress_display.get()
    if display is None:
        yield lambda completed_count: None
        return
    token = progress_display.set(None)
    try:
        with display(label, total) as report_progress:
            yield report_progress
    finally:
        progress_display.reset(token)
