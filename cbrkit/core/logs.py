"""The operational log: children of the logger `cbrkit`, at level INFO. Messages never contain case values."""

import logging
import time
from collections.abc import Iterator, Sized
from contextlib import AbstractContextManager, contextmanager, nullcontext

from cbrkit.core.plugin import Plugin


@contextmanager
def log_duration(component: str, message: str, *arguments: object) -> Iterator[None]:
    """Log `message` to `cbrkit.<component>` with the block's duration, if the block succeeds."""
    start = time.perf_counter()
    yield
    logging.getLogger(f"cbrkit.{component}").info(f"{message} in %.3f s", *arguments, time.perf_counter() - start)


def log_fit(plugin: Plugin, is_fitted: bool, cases: Sized) -> AbstractContextManager[None]:
    """Log the block as the fit of `plugin`, unless its `bind` reads no cases."""
    return log_duration("fit", "Fitted %s to %d cases", plugin.label, len(cases)) if is_fitted else nullcontext()
