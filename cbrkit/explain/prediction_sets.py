"""Prediction sets and intervals as JSON values."""

from collections.abc import Iterable, Mapping

from cbrkit.cases import Schema


def serialize_prediction_sets(schema: Schema, sets: Mapping[str, Iterable[object]]) -> dict[str, list[object]]:
    """Convert the result of `Answer.plausible`: a set becomes a sorted list, and an interval [low, high]."""
    values_by_name = {}
    for name, values in sets.items():
        attribute = schema.by_name[name]
        json_values = [None if value is None else attribute.type.plain(value) for value in values]
        values_by_name[name] = json_values if attribute.numeric else sorted(json_values, key=str)
    return values_by_name
