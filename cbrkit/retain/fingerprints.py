"""Equality of problems and solutions across processes and configs."""

import json
from collections.abc import Container, Mapping
from contextlib import suppress
from functools import lru_cache
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from cbrkit.cases import Attribute, AttributeType, CaseBase, Category, Quantity, Schema, String
from cbrkit.cases.notes import NoteHistory
from cbrkit.cases.types.collections import Collection, Set
from cbrkit.core import Lock, fold
from cbrkit.retain.attempt import are_close

type Solution = Mapping[str, Any]

MAX_CACHED_FINGERPRINTS = 2**16

_indexes_by_history: WeakKeyDictionary[NoteHistory, dict[tuple[Schema, str], FingerprintIndex]] = WeakKeyDictionary()
_index_lock = Lock()


def compute_fingerprint(schema: Schema, values: Mapping[str, object]) -> str:
    """Return text that is the same for equal parsed values, in any process and for any attribute order."""
    canonical_values = {
        fold(name): canonicalize_value(schema.by_name[name], value)
        for name, value in values.items()
        if value is not None
    }
    return json.dumps(canonical_values, sort_keys=True)


def canonicalize_value(attribute: Attribute, value: object) -> float | str:
    if isinstance(attribute.type, Quantity):
        return float(attribute.type.to_number(value)) + 0.0  # the sum turns -0.0 into 0.0
    try:
        return json.dumps(_get_key_type(attribute).key(value), default=_serialize_set)
    except TypeError:
        return json.dumps(attribute.type.plain(value), sort_keys=True)


def _get_key_type(attribute: Attribute) -> AttributeType:
    """Problems are equal if they match, whereas each verbatim solution is a different one."""
    return attribute.type.comparison_type if attribute.role == "problem" else attribute.type


def _serialize_set(key: object) -> list[str]:
    if not isinstance(key, frozenset):
        raise TypeError
    return sorted(json.dumps(item, default=_serialize_set) for item in key)


class FingerprintIndex:
    """The problem fingerprints that are keys of one topic, in any revision. Each is parsed once."""

    def __init__(self) -> None:
        self.aliases: dict[str, list[str]] = {}
        """By fingerprint, the keys that are equal to it, but were stored under a stricter folding."""
        self.values_by_slot: dict[int, set[float | str | None]] = {}
        """The canonical values of each problem attribute, with None if a problem lacks it."""
        self.aliased_key_count = 0
        self.parsed_key_count = 0


def list_stored_fingerprints(cases: CaseBase, topic: str, fingerprint: str) -> list[str]:
    """Return `fingerprint` and the keys in `topic` that are equal to it, but were stored under a stricter folding."""
    with _index_lock:
        index = _get_index(cases, topic)
        new_keys = cases.notes.list_keys(topic, index.aliased_key_count)
        for key in new_keys:
            if "\\u" in key and (refolded_key := refold_fingerprint(cases.schema, key)) != key:
                index.aliases.setdefault(refolded_key, []).append(key)
        index.aliased_key_count += len(new_keys)
        return [fingerprint, *index.aliases.get(fingerprint, ())]


def collect_stored_values(cases: CaseBase, topic: str) -> Mapping[int, Container[float | str | None]]:
    """Return `FingerprintIndex.values_by_slot` for `topic`."""
    with _index_lock:
        index = _get_index(cases, topic)
        problems = [
            json.loads(refold_fingerprint(cases.schema, key))
            for key in cases.notes.list_keys(topic, index.parsed_key_count)
        ]
        for attribute in cases.schema.problem:
            name = fold(attribute.name)
            index.values_by_slot.setdefault(attribute.slot, set()).update(problem.get(name) for problem in problems)
        index.parsed_key_count += len(problems)
        return index.values_by_slot


def _get_index(cases: CaseBase, topic: str) -> FingerprintIndex:
    indexes = _indexes_by_history.setdefault(cases.notes.history, {})
    return indexes.get((cases.schema, topic)) or indexes.setdefault((cases.schema, topic), FingerprintIndex())


@lru_cache(MAX_CACHED_FINGERPRINTS)
def refold_fingerprint(schema: Schema, fingerprint: str) -> str:
    """Apply the schema's folding to the labels in a stored fingerprint, which may predate `ignore_accents`."""
    values = json.loads(fingerprint)
    for name, value in values.items():
        if (attribute := schema.get(name)) and isinstance(value, str):
            values[name] = json.dumps(_refold_key(_get_key_type(attribute), json.loads(value)))
    return json.dumps(values, sort_keys=True)


def _refold_key(value_type: AttributeType, key: object) -> object:
    if isinstance(value_type, Category | String) and isinstance(key, str):
        return value_type.key(key)
    if isinstance(value_type, Collection) and isinstance(key, list):
        if not isinstance(value_type, Set):
            return [_refold_key(value_type.of, item) for item in key]
        with suppress(TypeError, ValueError):  # the attribute had another type
            return sorted({json.dumps(_refold_key(value_type.of, json.loads(item))) for item in key})
    return key


def is_same_solution(schema: Schema, first: Solution, second: Solution) -> bool:
    """Return whether two parsed solutions are equal. Numbers may differ by rounding, and a blank equals a blank."""
    for attribute in schema.solution:
        is_blank = first.get(attribute.name) is None
        if is_blank != (second.get(attribute.name) is None):
            return False
        if is_blank:
            continue
        first_value = canonicalize_value(attribute, first[attribute.name])
        second_value = canonicalize_value(attribute, second[attribute.name])
        if first_value == second_value:
            continue
        if not (attribute.numeric and are_close(np.array(first_value), np.array(second_value))):
            return False
    return True
