"""Rejects a probably misspelt label where a person typed it: in a config, on the command line or in a form."""

from collections.abc import Iterable, Iterator, Mapping

from cbrkit.cases import Attribute, CaseBase, Category, Filter, Schema
from cbrkit.cases.expressions.labels import iter_label_literals
from cbrkit.cases.filters.expressions import ExpressionClause
from cbrkit.cases.new_labels import LabelChecker
from cbrkit.config import ResolvedConfig
from cbrkit.core import ConfigError

type AttributeValue = tuple[Attribute, object]


def iter_record_values(record: Mapping[str, object], schema: Schema) -> Iterator[AttributeValue]:
    """Yield the unparsed values of a record's attributes. Other names are skipped."""
    for name, value in record.items():
        if attribute := schema.get(name):
            preferred_values = value.get("in") if isinstance(value, Mapping) else value
            if isinstance(attribute.type, Category) and isinstance(preferred_values, list):
                yield from ((attribute, item) for item in preferred_values)
            else:
                yield attribute, value


def iter_filter_values(where: Filter) -> Iterator[AttributeValue]:
    """Yield the constants that a filter compares with attributes."""
    for condition in where.iter_conditions():
        yield from ((condition.attribute, value) for value in condition.values)
    for leaf in where.iter_leaves():
        if isinstance(leaf, ExpressionClause):
            yield from iter_label_literals(leaf.expression.tree, None)


def validate_config_labels(resolved_config: ResolvedConfig, cases: CaseBase) -> None:
    """Raise ConfigError if `retrieve.where`, a rule or a constraint has a probable misspelling."""
    config, checker = resolved_config.config, LabelChecker(cases)
    values_by_key: dict[str, list[AttributeValue]] = {}
    plugins = {"reuse": config.reuse} | {f"revise.{index}": reviser for index, reviser in enumerate(config.revise)}
    for key, plugin in plugins.items():
        expressions = plugin.list_expressions(cases.schema)
        values_by_key[key] = [value for item in expressions for value in iter_label_literals(item.tree, item.target)]
    retrievers = {f"profiles.{name}.retrieve": profile.retrieve for name, profile in config.profiles.items()}
    for key, retriever in {"retrieve": config.retrieve, **retrievers}.items():
        if retriever is not None and retriever.where:
            values_by_key[f"{key}.where"] = list(iter_filter_values(Filter.read(retriever.where, cases.table)))
    messages = [
        f"{key}: {misspelling} If it is correct, add `new_labels: [{misspelling.label}]` to the attribute"
        for key, values in values_by_key.items()
        for misspelling in checker.find_misspellings(_select_unseen_labels(values, cases))
    ]
    if messages:
        raise ConfigError("\n".join(dict.fromkeys(messages)))


def _select_unseen_labels(labels: Iterable[AttributeValue], cases: CaseBase) -> Iterator[AttributeValue]:
    """Skip the labels of forgotten cases too, so that a `forget` cannot make the config invalid."""
    vocabularies = cases.table.vocabularies
    for attribute, label in labels:
        if not isinstance(attribute.type, Category) or vocabularies[attribute.slot].find_code(str(label)) is None:
            yield attribute, label
