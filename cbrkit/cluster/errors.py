"""The error of an engine on a cluster."""

from typing import NoReturn

from cbrkit.core import Error


class ClusterError(Error):
    """The cluster failed, or the operation needs all the cases in one process."""


def raise_unsupported() -> NoReturn:
    raise ClusterError(
        "this operation needs all the cases in one process, which a cluster never has; "
        "`engine.sample(100_000)` returns an ordinary engine on some of them"
    )
