"""A sequence whose items are computed on access."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import overload

MAX_REPR_ITEMS = 10


class LazySequence[Item](Sequence[Item]):
    """A read-only sequence that stores no items. A subclass defines `__len__` and `compute_item`."""

    @abstractmethod
    def compute_item(self, index: int) -> Item:
        """Return the item at `index`, which is in [0, len(self))."""

    @overload
    def __getitem__(self, index: int) -> Item: ...
    @overload
    def __getitem__(self, index: slice) -> list[Item]: ...
    def __getitem__(self, index: int | slice) -> Item | list[Item]:
        indices = range(len(self))
        if isinstance(index, slice):
            return [self.compute_item(item_index) for item_index in indices[index]]
        return self.compute_item(indices[index])

    def __repr__(self) -> str:
        omitted_count = len(self) - MAX_REPR_ITEMS
        suffix = f" and {omitted_count} more" if omitted_count > 0 else ""
        return repr(self[:MAX_REPR_ITEMS]) + suffix
