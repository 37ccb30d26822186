"""Detects labels that no case has, and the common labels of which they may be misspellings."""

import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from cbrkit.cases.attribute import Attribute
from cbrkit.cases.case_base import CaseBase
from cbrkit.cases.schema import Schema
from cbrkit.cases.types.collections import Collection
from cbrkit.cases.types.scalars import Category
from cbrkit.core import QueryError, fold_text, quote

FREQUENCY_SAMPLE_SIZE = 10_000
MIN_COMMON_COUNT = 3  # in the sample
MIN_COMMON_SHARE = 0.1  # the alternative criterion, for few cases
MIN_LENGTH_FOR_ONE_EDIT = 4
MIN_LENGTH_FOR_TWO_EDITS = 9
MAX_LABEL_LENGTH = 200


class Misspelling(NamedTuple):
    """A label that no case has, and the common label that it resembles."""

    attribute: Attribute
    label: str
    suggestion: str

    def __str__(self) -> str:
        return f"{format_new_label(self.attribute, self.label)}; did you mean {quote(self.suggestion)}?"


class NewLabelError(QueryError):
    """User input has a probable misspelling, which the user has not confirmed as a new label."""

    def __init__(self, message: str, label: str = "") -> None:
        super().__init__(message)
        self.label = label


def format_new_label(attribute: Attribute, label: object) -> str:
    return f"{attribute.name} {quote(label)} is new: no case has it"


def is_concept(schema: Schema, attribute: Attribute, label: str) -> bool:
    """Return whether the attribute's taxonomy has `label`, which a query may name although no case does."""
    list_subtree = schema.taxonomies.get(attribute.name)
    return bool(list_subtree and list_subtree(label))


def get_label_type(attribute: Attribute) -> Category | None:
    """Return the type of the attribute's labels or items, or None if it has none or declares all of them."""
    value_type = attribute.type.of if isinstance(attribute.type, Collection) else attribute.type
    return value_type if isinstance(value_type, Category) and value_type.values is None else None


class LabelChecker:
    """Compares labels with those of one revision's cases. It counts an attribute's labels at most once."""

    def __init__(self, cases: CaseBase) -> None:
        self._cases = cases
        self._common_labels: dict[int, dict[str, str]] = {}
        self._suggestions: dict[tuple[int, str], str | None] = {}

    def find_misspellings(self, values: Iterable[tuple[Attribute, object]]) -> Iterator[Misspelling]:
        """Yield the probable misspellings among unparsed or parsed values. Invalid values are skipped."""
        for attribute, raw_value in values:
            if get_label_type(attribute) is None:
                continue
            try:
                value = attribute.read(raw_value)
            except ValueError:
                continue
            for label in sorted(value) if isinstance(value, frozenset | tuple) else [value]:
                if isinstance(label, str) and (suggestion := self.suggest_label(attribute, label)):
                    yield Misspelling(attribute, label, suggestion)

    def validate_labels(
        self, values: Iterable[tuple[Attribute, object]], new_labels: Sequence[str], format_hint: Callable[[str], str]
    ) -> None:
        """Raise NewLabelError for a probable misspelling, unless it is in `new_labels`."""
        for misspelling in self.find_misspellings(values):
            if fold_text(misspelling.label) not in map(fold_text, new_labels):
                raise NewLabelError(f"{misspelling} {format_hint(misspelling.label)}".rstrip(), misspelling.label)

    def suggest_label(self, attribute: Attribute, label: str) -> str | None:
        """Return the common label that is closest to `label`. None if none is close, or if a case has `label`."""
        key = attribute.slot, label
        if key not in self._suggestions:
            self._suggestions[key] = self._compute_suggestion(attribute, label)
        return self._suggestions[key]

    def _compute_suggestion(self, attribute: Attribute, label: str) -> str | None:
        label_type = get_label_type(attribute)
        if label_type is None or label_type.key(label) in map(label_type.key, label_type.new_labels):
            return None
        if is_concept(self._cases.schema, attribute, label):
            return None
        is_collection = isinstance(attribute.type, Collection)
        if len(label) > MAX_LABEL_LENGTH or (not is_collection and self.has_label(attribute, label)):
            return None
        if attribute.slot not in self._common_labels:
            self._common_labels[attribute.slot] = self._list_common_labels(attribute)
        suggestion = _find_closest_label(label, self._common_labels[attribute.slot])
        return None if suggestion is None or (is_collection and self._has_item(attribute, label)) else suggestion

    def has_label(self, attribute: Attribute, label: str) -> bool:
        """Return whether a live case has a label that matches `label`."""
        vocabulary = self._cases.table.vocabularies[attribute.slot]
        codes = vocabulary.find_matching_codes(attribute.type.comparison_type.key(label))
        return any(self._cases.has_value_code(attribute, code) for code in codes)

    def _has_item(self, attribute: Attribute, label: str) -> bool:
        assert isinstance(attribute.type, Collection)
        get_key = attribute.type.of.comparison_type.key
        key = get_key(label)
        values = self._cases.table.vocabularies[attribute.slot].values
        return any(key in map(get_key, items) for items in values)

    def _list_common_labels(self, attribute: Attribute) -> dict[str, str]:
        """Return the common labels by their simplified form, the most frequent first."""
        rows = self._cases.sample(FREQUENCY_SAMPLE_SIZE)
        distinct, inverse = self._cases.table.column(attribute, rows).distinct()
        counts: dict[str, int] = {}
        for value, count in zip(distinct.values(), np.bincount(inverse).tolist(), strict=True):
            for label in set(value) if isinstance(value, frozenset | tuple) else [value]:
                if isinstance(label, str):
                    counts[label] = counts.get(label, 0) + count
        min_count = min(MIN_COMMON_COUNT, MIN_COMMON_SHARE * len(rows))
        common_labels: dict[str, str] = {}
        for _, label in sorted((-count, label) for label, count in counts.items() if count >= min_count):
            common_labels.setdefault(_simplify_label(label), label)
        return common_labels


def _simplify_label(label: str) -> str:
    return re.sub(r"[\s_]|(?<=\w)-(?=\w)", "", fold_text(label, ignore_accents=True))


def _find_closest_label(label: str, common_labels: dict[str, str]) -> str | None:
    """Labels with different numbers, such as A12 and A13, are not close. Short ones are close only by a swap."""
    from rapidfuzz import distance, process

    text = _simplify_label(label)
    matches = process.extract(text, list(common_labels), scorer=distance.OSA.distance, score_cutoff=2, limit=None)
    for candidate, edit_count, _ in matches:
        length = max(len(text), len(candidate))
        max_edits = (length >= MIN_LENGTH_FOR_ONE_EDIT) + (length >= MIN_LENGTH_FOR_TWO_EDITS)
        is_swap = edit_count == 1 and length > 2 and sorted(text) == sorted(candidate)
        if (edit_count <= max_edits or is_swap) and re.findall(r"\d+", text) == re.findall(r"\d+", candidate):
            return common_labels[candidate]
    return None
