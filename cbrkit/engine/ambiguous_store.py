"""The store of an engine whose YAML file declares one, but whose cases were replaced by the `cases` argument."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import ClassVar, NoReturn

from cbrkit.core import StoreError
from cbrkit.store import Journal, Step, Store


class AmbiguousStore(Store):
    """Empty, and refuses writes: an experiment must not reach the declared store, and real data must not be lost."""

    is_persistent: ClassVar[bool] = False

    config_path: Path

    def open(self) -> Journal:
        return _RefusingJournal(self.config_path)

    def open_partition(self, key: str) -> Journal:
        return self.open()


class _RefusingJournal:
    def __init__(self, config_path: Path) -> None:
        self._config_path = config_path

    def read(self, after: int) -> Sequence[Step]:
        return ()

    def write(self, after: int, decide: Callable[[Sequence[Step]], Step | None]) -> NoReturn:
        raise StoreError(
            f"{self._config_path.name} declares a store for its own cases, but `cases=` replaced them. Pass store= to "
            "`load`: the declared store's path or URL to keep changes there, or store='memory' for an experiment"
        )
