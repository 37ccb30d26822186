"""Dictionary encoding of one attribute's values."""

from collections.abc import Callable, Hashable, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from cbrkit.cases.set_items import ItemVocabulary
from cbrkit.cases.types.base import AttributeType, Value
from cbrkit.cases.types.collections import Collection
from cbrkit.cases.types.verbatim import VerbatimDateTime, VerbatimNumber, VerbatimValues
from cbrkit.core import Floats, Ints

if TYPE_CHECKING:  # it imports numba
    from cbrkit.cases.fingerprints import FingerprintTable


class Vocabulary:
    """The distinct values of one attribute. It is append-only, so a code is valid in every revision of the cases.

    Args:
        type: The attribute's type.

    Example:
        >>> vocabulary = Vocabulary(cbrkit.cases.Category())
        >>> vocabulary.add_value("red"), vocabulary.find_code("RED")
        (0, 0)
    """

    def __init__(self, type: AttributeType) -> None:
        self.type = type
        self.values: list[Value] = list(type.declared())
        """The values by code, each in its first spelling."""
        self.spellings: dict[str, int] = {}
        """A cache from input text to code, which lets most queries skip parsing."""
        self.item_vocabulary = ItemVocabulary(type.of.comparison_type.key) if isinstance(type, Collection) else None
        """The items of the values, if the values are collections."""
        self.unit: str | None = None
        """The unit in which the case files write a numeric attribute, such as kg."""
        self.verbatim_values = VerbatimValues(type) if isinstance(type, VerbatimNumber | VerbatimDateTime) else None
        """For a numeric attribute of an application model, the values that differ from their cells."""
        self._codes_by_comparison_key: dict[Hashable, set[int]] = {}
        self._comparison_key_count = 0
        self._fingerprints: FingerprintTable | None = None

    @cached_property
    def _codes_by_key(self) -> dict[Hashable, int]:
        return {self.type.key(value): code for code, value in enumerate(self.values)}

    def __getstate__(self) -> dict[str, object]:
        return vars(self) | {"_fingerprints": None}  # they depend on random salts, which are not pickled

    def __len__(self) -> int:
        return len(self.values)

    def find_code(self, value: Value) -> int | None:
        """Return the code of a parsed `value`, or None if it has none."""
        return self._codes_by_key.get(self.type.key(value))

    def find_code_by_key(self, key: Hashable) -> int | None:
        """Return the code of the value whose `AttributeType.key` is `key`, or None if there is none."""
        return self._codes_by_key.get(key)

    def find_matching_codes(self, key: Hashable) -> list[int]:
        """Return the codes of the values whose key under `AttributeType.comparison_type` is `key`."""
        comparison_type = self.type.comparison_type
        if comparison_type is self.type:
            return [] if (code := self._codes_by_key.get(key)) is None else [code]
        value_count = len(self.values)
        for code in range(self._comparison_key_count, value_count):  # idempotent, so threads need no lock
            self._codes_by_comparison_key.setdefault(comparison_type.key(self.values[code]), set()).add(code)
        self._comparison_key_count = value_count
        return sorted(self._codes_by_comparison_key.get(key, ()))

    def find_codes_by_fingerprint(
        self, fingerprints: Floats, compute_stored_fingerprints: Callable[[int, int], Floats]
    ) -> Ints:
        """Look up many values by 128-bit fingerprints.

        Args:
            fingerprints: An array of shape (values, 2) with 64-bit elements.
            compute_stored_fingerprints: Returns the fingerprints of the codes in [start, stop).

        Returns:
            The code of each value, or -1 if it has none.
        """
        from cbrkit.cases.fingerprints import FingerprintTable

        table = self._fingerprints or FingerprintTable()
        start, stop = len(table.fingerprints), len(self.values)
        if stop > start:
            table = table.with_fingerprints(compute_stored_fingerprints(start, stop))
            self._fingerprints = table
        return table.find_codes(fingerprints)

    def select_values(self, codes: Sequence[int], numeric_cells: Floats | None = None) -> Vocabulary:
        """Return a new vocabulary with only the values of `codes` or, for a numeric attribute, of `numeric_cells`."""
        selection = Vocabulary(self.type)
        selection.unit = self.unit
        if numeric_cells is None:
            selection.values = [self.values[code] for code in codes]
        elif self.verbatim_values:
            selection.verbatim_values = self.verbatim_values.select_cells(numeric_cells.tolist())
        return selection

    def add_value(self, value: Value) -> int:
        """Return the code of a parsed `value`, adding the value if it is new."""
        return self.add_with_key(self.type.key(value), value)

    def add_with_key(self, key: Hashable, value: Value) -> int:
        """Return the code for `key`, adding `value`, which must have that key, if it is new."""
        code = self._codes_by_key.get(key)
        if code is None:
            self.values.append(value)
            code = len(self.values) - 1
            self._codes_by_key[key] = code
            if type(value) is str and value.strip():  # in a query, blank text is missing
                self.spellings[value] = code
        return code
