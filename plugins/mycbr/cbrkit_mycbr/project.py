"""Converts a myCBR model of concepts, and their instances, to a config."""

from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple
from xml.etree.ElementTree import Element

from cbrkit.core import fold, quote
from cbrkit_mycbr.attributes import SUPPORTED_TYPES, AttributeDescription
from cbrkit_mycbr.elements import ConfigSection, get_number, get_text, is_true
from cbrkit_mycbr.symbols import SPECIAL_VALUES, make_unique_name, read_similarity_table

MAX_NESTING_DEPTH = 3

type Instance = dict[str, str | None]
"""The raw values of an instance, by attribute name."""


class ConvertedConcept(NamedTuple):
    attributes: ConfigSection
    cases: list[ConfigSection]
    profiles: ConfigSection


class AmalgamationEntry(NamedTuple):
    weight: float
    function_name: str | None


class ProjectConverter:
    """Converts the root elements of a project's .myCBR and .myCB files, and collects the warnings."""

    def __init__(self, model: Element, case_data: Element) -> None:
        self.model = model
        self.case_data = case_data
        self.warnings: list[str] = []
        self.concept_paths = {get_text(path[-1]): path for path in _iter_concept_paths(model.find("model"), [])}
        """The ancestors of each concept, followed by the concept itself, by name."""
        self.instances = self._read_instances()
        """The instances by concept name and id."""
        self.missing_similarity = self._read_missing_similarity()

    def add_warning(self, subject: str, message: str) -> None:
        if (warning := f"{subject}: {message}.") not in self.warnings:
            self.warnings.append(warning)

    def _read_instances(self) -> dict[str, dict[str, Instance]]:
        instances_by_concept: dict[str, dict[str, Instance]] = {name: {} for name in self.concept_paths}
        for group in self.case_data.findall("instances"):
            for element in group.findall("instance"):
                instances = instances_by_concept.setdefault(get_text(group), {})
                instance_id = get_text(element, "id")
                if instance_id in instances:
                    raise ValueError(f"the instance {quote(instance_id)} occurs twice")
                instances[instance_id] = {get_text(value): value.get("value") for value in element.findall("att")}
        return instances_by_concept

    def _read_missing_similarity(self) -> float:
        """Return the similarity of a query's value to a missing case value."""
        function = self.model.find("svs/fct")
        row = {} if function is None else read_similarity_table(function).get("_others_", {})
        if row.get("_unknown_", 0) != row.get("_undefined_", 0):
            self.add_warning(
                "Special values", "_unknown_ and _undefined_ are both missing here, and score as _unknown_ did"
            )
        for value in self.model.findall("svs/sv"):
            if get_text(value) not in SPECIAL_VALUES:
                self.add_warning("Special values", f"{quote(get_text(value))} is an ordinary value here")
        return row.get("_unknown_", 0)

    def build_config(self) -> ConfigSection:
        concept, instances = self._select_concept()
        attributes, cases, profiles = self._convert_concept(concept, list(instances.values()), (concept,))
        id_column = make_unique_name("id", set(map(fold, attributes)))
        self.add_warning(
            "Queries", "an attribute that a query leaves out is not compared; myCBR counted it as dissimilar"
        )
        return {
            "name": self.model.get("name"),
            "id": id_column,
            "problem": attributes,
            "retrieve": {"aggregate": self._convert_aggregate(self._list_amalgamations(concept)[0])},
            "profiles": profiles,
            "cases": [{id_column: case_id, **case} for case_id, case in zip(instances, cases, strict=True)],
        }

    def _select_concept(self) -> tuple[str, dict[str, Instance]]:
        """Return the concept with the most cases, and those cases: its instances that a case base lists."""
        if not self.concept_paths:
            raise ValueError("the model has no concept")
        ids_by_case_base = {
            get_text(case_base): {get_text(case) for case in case_base.findall("case")}
            for case_base in self.case_data.findall("cb")
        }
        case_ids = set().union(*ids_by_case_base.values())
        cases_by_concept = {
            name: {id: instance for id, instance in instances.items() if id in case_ids or not case_ids}
            for name, instances in self.instances.items()
        }
        concept = max(self.concept_paths, key=lambda name: len(cases_by_concept[name]))
        nested_concepts = {description.get("concept") for description in self._list_descriptions(concept)}
        for name, instances in self.instances.items():
            if name != concept and name not in nested_concepts:
                self.add_warning(
                    name, f"this concept and its {len(instances)} instances are left out; a config has one"
                )
        if unlisted_count := len(self.instances[concept]) - len(cases_by_concept[concept]):
            self.add_warning(concept, f"{unlisted_count} instances that are in no case base are left out")
        if sum(map(bool, ids_by_case_base.values())) > 1:
            self.add_warning("Case bases", f"{', '.join(ids_by_case_base)} are merged into one")
        return concept, cases_by_concept[concept]

    def _list_descriptions(self, concept: str) -> list[Element]:
        """Return the attribute descriptions of `concept`, including those that it inherits and does not override."""
        descriptions = {
            get_text(description): description
            for ancestor in self.concept_paths[concept]
            for description in ancestor.findall("desc")
        }
        return list(descriptions.values())

    def _list_amalgamations(self, concept: str, preferred_name: str | None = None) -> list[Element]:
        """Return the amalgamations of `concept`, starting with `preferred_name` or else the active one."""
        amalgamations = self.concept_paths[concept][-1].findall("amalgam") or [Element("amalgam", type="WEIGHTED_SUM")]
        return sorted(
            amalgamations,
            key=lambda element: (element.get("name", "") != preferred_name, not is_true(element, "active")),
        )

    def _convert_aggregate(self, amalgamation: Element) -> str:
        kind = amalgamation.get("type")
        aggregate = {"EUCLIDEAN": "euclidean", "MINIMUM": "worst"}.get(kind or "", "mean")
        if kind != "WEIGHTED_SUM":
            self.add_warning(
                amalgamation.get("name", ""), f"{kind} has no exact counterpart; `{aggregate}` is used instead"
            )
        return aggregate

    def _convert_concept(
        self,
        concept: str,
        instances: Sequence[Instance],
        nesting_path: tuple[str, ...],
        amalgamation_name: str | None = None,
    ) -> ConvertedConcept:
        """Convert the attributes and instances of `concept`. Its inactive amalgamations become profiles."""
        active_amalgamation, *other_amalgamations = self._list_amalgamations(concept, amalgamation_name)
        aggregates = {get_text(other): self._convert_aggregate(other) for other in other_amalgamations}
        overrides: dict[str, ConfigSection] = {profile_name: {} for profile_name in aggregates}
        attributes: ConfigSection = {}
        cases: list[ConfigSection] = [{} for _ in instances]
        for element in self._list_descriptions(concept):
            name = get_text(element)
            warn = partial(self.add_warning, name)
            raw_values = [instance.get(name) for instance in instances]
            weight, function_name = _find_entry(active_amalgamation, element)
            description = None
            values: Sequence[object]
            if element.get("type") in SUPPORTED_TYPES:
                try:
                    description = AttributeDescription(element, raw_values, warn)
                    declaration = description.convert_type()
                    declaration |= {"weight": weight, "measure": description.convert_function(function_name)}
                except ValueError as error:
                    raise ValueError(f"{name}: {error}") from None
                if self.missing_similarity:
                    declaration["missing"] = self.missing_similarity
                values = description.values
            elif nested_concept := self._convert_nested_concept(element, raw_values, nesting_path, function_name):
                declaration = {"attributes": nested_concept.attributes, "weight": weight}
                values = nested_concept.cases
            else:
                warn(f"it is left out; an attribute like this one, of type {element.get('type')}, is not supported")
                continue
            attributes[name] = declaration
            for case, value in zip(cases, values, strict=True):
                case[name] = value
            used_functions = {function_name, "default function"}
            for amalgamation in other_amalgamations:
                entry = _find_entry(amalgamation, element)
                used_functions.add(entry.function_name)
                override: object = entry.weight
                if description and entry.function_name != function_name:
                    override = {"weight": entry.weight, "measure": description.convert_function(entry.function_name)}
                overrides[get_text(amalgamation)][name] = override
            for unused_function in {function.get("name") for function in element.findall("fct")} - used_functions:
                warn(f"its function {quote(unused_function)} is left out, as no amalgamation uses it")
        self._warn_about_undeclared_attributes(concept, instances)
        profiles: ConfigSection = {
            profile_name: {"problem": overrides[profile_name], "retrieve": {"aggregate": aggregate}}
            for profile_name, aggregate in aggregates.items()
        }
        return ConvertedConcept(attributes, cases, profiles)

    def _warn_about_undeclared_attributes(self, concept: str, instances: Sequence[Instance]) -> None:
        declared_names = set(map(get_text, self._list_descriptions(concept)))
        for name in dict.fromkeys(name for instance in instances for name in instance):
            if name not in declared_names:
                self.add_warning(name, "some cases have it, but the model does not; it is left out")

    def _convert_nested_concept(
        self, element: Element, ids: Sequence[str | None], nesting_path: tuple[str, ...], amalgamation_name: str | None
    ) -> ConvertedConcept | None:
        """Convert an attribute whose values are instances of another concept. Return None if it is unsupported."""
        concept = element.get("concept", "")
        if concept not in self.concept_paths or is_true(element, "mult"):
            return None
        if concept in nesting_path or len(nesting_path) > MAX_NESTING_DEPTH:
            return None
        instances_by_id = self.instances[concept]
        if any(id not in instances_by_id and id not in (None, "", "_unknown_", "_undefined_") for id in ids):
            self.add_warning(
                get_text(element), f"some cases name an instance that {concept} lacks; it is missing in them"
            )
        instances = [instances_by_id.get(id or "", {}) for id in ids]
        converted_concept = self._convert_concept(concept, instances, (*nesting_path, concept), amalgamation_name)
        for name in converted_concept.profiles:
            self.add_warning(concept, f"its amalgamation {quote(name)} is left out")
        return converted_concept if converted_concept.attributes else None


def _iter_concept_paths(parent: Element | None, ancestors: list[Element]) -> Iterator[list[Element]]:
    if parent is None:
        return
    for concept in parent.findall("concept"):
        yield [*ancestors, concept]
        yield from _iter_concept_paths(concept, [*ancestors, concept])


def _find_entry(amalgamation: Element, description: Element) -> AmalgamationEntry:
    """Return an attribute's entry. An unlisted attribute has weight 1 and uses its first function."""
    for entry in amalgamation.findall("entry"):
        if get_text(entry) == get_text(description):
            return AmalgamationEntry(get_number(entry, "weight") if is_true(entry, "active") else 0, entry.get("fct"))
    return AmalgamationEntry(1, next((function.get("name") for function in description.findall("fct")), None))
