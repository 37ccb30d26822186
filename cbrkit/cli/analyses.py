"""The optional sections of `solve` and `retrieve`: plausible values, rival, counterfactual and relaxations."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from cbrkit.cases.blanks import BLANK_LABEL
from cbrkit.engine import Answer, Engine, QueryOptions
from cbrkit.explain.prediction_sets import serialize_prediction_sets
from cbrkit.explain.text import format_json_value

MAX_PRINTED_RELAXATIONS = 10


class Section(NamedTuple):
    """A result that is printed after an answer, or added to its JSON object under `name`."""

    name: str
    text: str
    content: object


def describe_plausible_values(answer: Answer, level: float) -> Section:
    schema = answer.query.table.schema
    values_by_name = serialize_prediction_sets(schema, answer.plausible(level))
    lines = []
    for name, values in values_by_name.items():
        separator = " to " if schema.by_name[name].numeric else ", "
        text = separator.join(BLANK_LABEL if value is None else format_json_value(value) for value in values)
        lines.append(f"Plausible {name} at {100 * level:g}%: {text}")
    return Section("plausible", "\n".join(lines), values_by_name)


def describe_rival(answer: Answer, target: Any) -> Section:
    rival = answer.rival(target)
    return Section("rival", str(rival or "No case has such a solution."), rival and rival.to_json())


def describe_counterfactual(answer: Answer, target: Any, fixed: Sequence[str]) -> Section:
    counterfactual = answer.counterfactual(target, fixed)
    text = str(counterfactual or "No change to the query was found that gives such an answer.")
    return Section("counterfactual", text, counterfactual and counterfactual.to_json())


def describe_relaxations(
    engine: Engine, query: Mapping[str, object], like: str | None, options: QueryOptions
) -> list[Section]:
    """Return the section for a query without matches, unless no relaxation of --where helps."""
    from cbrkit.cluster import ClusterError

    try:
        relaxations = engine.suggest_relaxations(query, like=like, **options)
    except ClusterError:  # it needs every case in one process
        return []
    if not relaxations:
        return []
    lines = ["No case meets every condition. The smallest relaxations:"]
    lines += [f"  {relaxation}" for relaxation in relaxations[:MAX_PRINTED_RELAXATIONS]]
    if len(relaxations) > MAX_PRINTED_RELAXATIONS:
        lines.append(f"  ... and {len(relaxations) - MAX_PRINTED_RELAXATIONS:,} more")
    return [Section("relaxations", "\n".join(lines), [relaxation.to_json() for relaxation in relaxations])]
