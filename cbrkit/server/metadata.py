"""Describes the case base for the workbench's forms and for agents."""

from collections.abc import Sequence

import numpy as np

from cbrkit.cases import Attribute, CaseBase, Category, Ordinal
from cbrkit.cases.filters import Filter
from cbrkit.cases.filters.parser import parse_clauses
from cbrkit.core import fold
from cbrkit.engine import Engine
from cbrkit.explain.chart_specs import get_report_title
from cbrkit.explain.serialization import serialize_values
from cbrkit.io.parsing.derived_columns import add_inputs
from cbrkit.server.requests import Problem
from cbrkit.server.schemas import build_value_schema

MAX_LISTED_VALUES = 100
EXAMPLE_CANDIDATE_COUNT = 1000


def describe_case_base(engine: Engine) -> dict[str, object]:
    cases = engine.cases
    return {
        "name": get_report_title(engine),
        "attributes": [_describe_attribute(cases, attribute) for attribute in cases.schema.attributes],
        **_describe_profile(engine, None),
        "profiles": {profile: _describe_profile(engine, profile) for profile in engine.config.profiles},
        "filter_inputs": [attribute.name for attribute in list_configured_filter_inputs(engine)],
        "example": find_example_problem(engine),
        "notices": engine.notices,
    }


def list_configured_filter_inputs(engine: Engine) -> Sequence[Attribute]:
    """Return the attributes of a query that `retrieve.where` reads in any profile, with their own inputs."""
    retrievers = [engine.config.retrieve, *(profile.retrieve for profile in engine.config.profiles.values())]
    filters = [retriever.where for retriever in retrievers if retriever and retriever.where]
    attributes = Filter(tuple(parse_clauses(filters, engine.schema))).query_attributes
    return add_inputs(engine.schema, attributes)


def find_example_problem(engine: Engine) -> Problem | None:
    """Return the problem with the fewest missing values among the first cases, or None if there are no cases."""
    cases = engine.cases
    attributes = dict.fromkeys([*cases.schema.problem, *list_configured_filter_inputs(engine)])
    rows = cases.listed[:EXAMPLE_CANDIDATE_COUNT]
    if not len(rows):
        return None
    missing_counts = np.isnan(cases.table.cells[rows][:, [attribute.slot for attribute in attributes]]).sum(axis=1)
    row, schema = int(rows[missing_counts.argmin()]), cases.schema
    values = cases.table.record(row, add_inputs(schema, list(attributes)))
    return serialize_values(schema, schema.derivations.omit_computed_values(values) if schema.derivations else values)


def _describe_profile(engine: Engine, profile: str | None) -> dict[str, object]:
    resolved_config = engine.context.resolved_config
    return {
        "weights": dict(resolved_config.build_similarity(profile).weights),
        "k": resolved_config.build_phases(profile).retriever.k,
    }


def _describe_attribute(cases: CaseBase, attribute: Attribute) -> dict[str, object]:
    attribute_type = attribute.type
    values = list(attribute_type.declared())
    if isinstance(attribute_type, Category) and not values:
        values = _find_common_labels(cases, attribute)
    low, high = cases.spans[:, attribute.slot].tolist()
    value_range = None
    if attribute.numeric and low <= high:
        value_range = [attribute_type.plain(cases.table.decode(attribute, bound)) for bound in (low, high)]
    return {
        "name": attribute.name,
        "path": attribute.path,
        "role": attribute.role,
        "inputs": [other.name for other in add_inputs(cases.schema, [attribute])[1:]],
        "type": getattr(attribute_type, "name", "any"),
        "json_type": build_value_schema(attribute_type).get("type"),
        "ordered": attribute.numeric or isinstance(attribute_type, Ordinal),
        "values": [attribute_type.plain(value) for value in values],
        "closed": bool(attribute_type.declared()),
        "span": value_range,
    }


def _find_common_labels(cases: CaseBase, attribute: Attribute) -> list[str]:
    """Return the most frequent labels of a category, in alphabetical order."""
    codes = cases.table.cells[:, attribute.slot][cases.live]
    counts = np.bincount(codes[~np.isnan(codes)].astype(np.intp))
    label_count = min(np.count_nonzero(counts), MAX_LISTED_VALUES)
    common_codes = np.argsort(-counts, kind="stable")[:label_count]
    return sorted((cases.table.decode(attribute, code) for code in common_codes.tolist()), key=fold)
