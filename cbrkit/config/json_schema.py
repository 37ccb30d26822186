"""The JSON Schema of a config, for editors. Pydantic generates the options; this module adds the short forms."""

from typing import Any

from pydantic.json_schema import GenerateJsonSchema, models_json_schema
from pydantic_core import core_schema

from cbrkit.config.attributes import OBJECT_TYPE, Declaration, SimilarityOptions
from cbrkit.config.catalogue import KINDS, CatalogueEntry, list_plugins, remove_doctest
from cbrkit.config.model import Config, Profile
from cbrkit.core import Options, Plugin, Registry

type JsonSchema = dict[str, Any]

TEXT_SCHEMA: JsonSchema = {"type": ["string", "number", "boolean"]}  # any YAML scalar can be read as text
NULL_SCHEMA: JsonSchema = {"type": "null"}


class _SchemaGenerator(GenerateJsonSchema):
    ignored_warning_kinds = frozenset({"skipped-choice", "non-serializable-default"})  # type: ignore[assignment]

    def str_schema(self, schema: core_schema.StringSchema) -> JsonSchema:
        return super().str_schema(schema) | TEXT_SCHEMA

    def bool_schema(self, schema: core_schema.BoolSchema) -> JsonSchema:
        return {"enum": [True, False, "yes", "no", "on", "off"]}

    def function_before_schema(self, schema: core_schema.BeforeValidatorFunctionSchema) -> JsonSchema:
        """Suggest the annotated form without requiring it, because the validator may accept any short form."""
        generated = super().function_before_schema(schema)
        if generated.get("type") == "array" and "$ref" in generated.get("items", ()):
            return {"anyOf": [generated, generated["items"], NULL_SCHEMA]}
        return generated if "json_schema_input_schema" in schema else {"anyOf": [generated, {}]}

    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchema:
        model = schema["cls"]
        generated = super().model_schema(schema)
        if "description" in generated:
            generated["description"] = remove_doctest(generated["description"])
        is_plain_options = issubclass(model, Options) and not issubclass(model, Plugin | Declaration)
        has_short_forms = is_plain_options and "_validate_input" in vars(model)
        return {"anyOf": [generated, {}]} if has_short_forms else generated

    def handle_invalid_for_json_schema(self, schema: object, error_info: str) -> JsonSchema:
        return {}

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def encode_default(self, default: object) -> object:
        return default.to_config() if isinstance(default, Options) else super().encode_default(default)


class _Definitions:
    """The `$defs` of the config's models and of the plugins in `entries`, indexed by model class."""

    def __init__(self, entries: list[CatalogueEntry]) -> None:
        self._plugins = [(entry, entry.plugin) for entry in entries if entry.plugin]
        models: list[type[Options]] = [Config, Profile, SimilarityOptions, Declaration, *KINDS.values()]
        models += [plugin for _, plugin in self._plugins]
        self._references, schema = models_json_schema(
            [(model, "validation") for model in dict.fromkeys(models)], schema_generator=_SchemaGenerator
        )
        self.by_name: dict[str, JsonSchema] = schema["$defs"]

    def get_reference(self, model: type[Options]) -> JsonSchema:
        return dict(self._references[model, "validation"])

    def __getitem__(self, model: type[Options]) -> JsonSchema:
        return self.by_name[_get_definition_name(self.get_reference(model)["$ref"])]

    def __setitem__(self, model: type[Options], schema: JsonSchema) -> None:
        self.by_name[_get_definition_name(self.get_reference(model)["$ref"])] = schema

    def build_plugin_forms(self, base: type[Plugin], name_key: str, common_properties: JsonSchema) -> list[JsonSchema]:
        """Return each plugin of a kind as a mapping with `name_key`, and as a bare name if no option is required."""
        forms: list[JsonSchema] = []
        for entry, plugin in self._plugins:
            if entry.kind != base.kind:
                continue
            options_schema = self[plugin]
            name_schema = {"const": entry.name, "description": entry.description}
            required_keys = options_schema.get("required", [])
            if not required_keys:
                forms.append(name_schema)
            overrides = {
                "title": entry.name,
                "properties": {name_key: name_schema, **options_schema.get("properties", {}), **common_properties},
                "required": required_keys if entry.name == base.default else [name_key, *required_keys],
            }
            forms.append(options_schema | overrides)
        return forms


def build_json_schema(registry: Registry | None = None) -> JsonSchema:
    """Return the schema of the YAML file, with every plugin that is installed or in `registry`."""
    definitions = _Definitions(list(list_plugins(registry)))
    for base in KINDS.values():
        definitions[base] = {"anyOf": definitions.build_plugin_forms(base, "use", {})}
    definitions[KINDS["store"]]["anyOf"].append({"type": "string", "description": "A path or a URL."})
    definitions[KINDS["policy"]]["anyOf"].append({"type": "array", "items": definitions.get_reference(KINDS["policy"])})

    properties = definitions[Declaration]["properties"]
    common_properties = {name: properties[name] for name in properties if name not in ("type", "attributes")}
    object_form = definitions[Declaration] | {
        "properties": properties | {"type": {"const": OBJECT_TYPE}},
        "required": ["attributes"],
    }
    type_forms = definitions.build_plugin_forms(KINDS["type"], "type", common_properties)
    definitions[Declaration] = {"anyOf": [*type_forms, object_form]}

    attributes = {"type": "object", "additionalProperties": definitions.get_reference(Declaration)}
    config_properties = definitions[Config]["properties"]
    config_properties["problem"]["anyOf"] = [attributes | {"minProperties": 1}]
    config_properties["solution"]["anyOf"] = [attributes, NULL_SCHEMA]
    config_properties["info"]["anyOf"] = [attributes, {"type": "array", "items": TEXT_SCHEMA}, TEXT_SCHEMA, NULL_SCHEMA]
    override = {"anyOf": [{"type": "number", "minimum": 0}, definitions.get_reference(SimilarityOptions)]}
    definitions[Profile]["properties"]["problem"]["anyOf"] = [{"type": "object", "additionalProperties": override}]

    root = definitions[Config] | {"title": "cbrkit config"}
    referenced: dict[str, JsonSchema] = {}
    _collect_references(root, definitions.by_name, referenced)
    return {"$schema": _SchemaGenerator.schema_dialect, **root, "$defs": referenced}


def _get_definition_name(reference: str) -> str:
    return reference.rpartition("/")[2]


def _collect_references(node: object, definitions: dict[str, JsonSchema], referenced: dict[str, JsonSchema]) -> None:
    """Add to `referenced` the definitions that `node` refers to, transitively."""
    if isinstance(node, dict):
        reference = node.get("$ref")
        if isinstance(reference, str) and (name := _get_definition_name(reference)) not in referenced:
            referenced[name] = definitions[name]
            _collect_references(definitions[name], definitions, referenced)
        node = list(node.values())
    if isinstance(node, list):
        for child in node:
            _collect_references(child, definitions, referenced)
