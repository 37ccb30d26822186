"""Converts one myCBR attribute description: its type, its values and its similarity functions."""

import re
from collections.abc import Sequence
from xml.etree.ElementTree import Element

from cbrkit.core import quote
from cbrkit.io import category_of, parse_java_date
from cbrkit_mycbr.elements import ConfigSection, MeasureConfig, Warn, get_number, get_text, is_true
from cbrkit_mycbr.numbers import convert_advanced_function, convert_standard_function
from cbrkit_mycbr.symbols import SPECIAL_VALUES, TaxonomyFunction, convert_table, read_similarity_table

NUMERIC_TYPES = {"Integer": "integer", "Float": "number", "Double": "number"}
SUPPORTED_TYPES = {
    **NUMERIC_TYPES,
    "Symbol": "category",
    "Boolean": "boolean",
    "String": "string",
    "Date": "datetime",
    "Interval": "interval",
}
MATCHED_SIDES = {"PARTNER_QUERY": "query", "PARTNER_CASE": "case"}


class AttributeDescription:
    """A <desc> element. `raw_values` has each case's value as it appears in the file."""

    def __init__(self, element: Element, raw_values: Sequence[str | None], warn: Warn) -> None:
        self.element = element
        self.warn = warn
        self.type_name = get_text(element, "type")
        self.is_multiple = is_true(element, "mult")
        self.values = list(map(self._parse_value, raw_values))
        self.items: list[str] = []
        for value in self.values:
            if value is not None:
                self.items += [value] if isinstance(value, str) else value
        if self.type_name == "Boolean":
            self.symbols = ["true", "false"]
        else:
            declared_symbols = [get_text(symbol, "value") for symbol in element.findall("symbol")]
            self.symbols = list(dict.fromkeys([*declared_symbols, *self.items]))

    def _parse_value(self, raw_value: str | None) -> str | list[str] | None:
        if raw_value is None or raw_value.strip().strip(";") in ("", *SPECIAL_VALUES):
            return None
        if not self.is_multiple:
            return self._parse_item(raw_value)
        return [self._parse_item(item) for item in raw_value.split(";") if item.strip() not in ("", *SPECIAL_VALUES)]

    def _parse_item(self, raw_item: str) -> str:
        if self.type_name == "Interval":
            return "..".join(bound.strip() for bound in re.split("[,;]", raw_item.strip("[] ")))
        if self.type_name != "Date":
            return raw_item.strip()
        return parse_java_date(raw_item, get_text(self.element, "format")).isoformat()

    def convert_type(self) -> ConfigSection:
        options: ConfigSection = {"type": SUPPORTED_TYPES[self.type_name]}
        if self.type_name == "Symbol" and self.symbols:
            options = dict(category_of(self.symbols))
        elif self.type_name == "String":
            options["case_sensitive"] = True
        elif self.type_name in NUMERIC_TYPES:
            low = get_number(self.element, "min")
            high = get_number(self.element, "max")
            if all(low <= float(item) <= high for item in self.items):
                options["range"] = [low, high]
            else:
                self.warn(f"some cases lie outside its range, {low} to {high}, which is left out")
        return {"type": "set", "of": {"use": options.pop("type"), **options}} if self.is_multiple else options

    def convert_function(self, name: str | None) -> MeasureConfig:
        """Return the measure for the similarity function called `name`."""
        function = next((function for function in self.element.findall("fct") if function.get("name") == name), None)
        if function is None:
            self.warn(f"it has no function {quote(name)}; equality is used instead")
            return "equality"
        item_measure = self._convert_item_function(function)
        return _convert_set_function(function, item_measure, self.warn) if self.is_multiple else item_measure

    def _convert_item_function(self, function: Element) -> MeasureConfig:
        function_type = get_text(function, "type")
        if self.type_name in NUMERIC_TYPES and function_type.removeprefix("Advanced") in NUMERIC_TYPES:
            span = get_number(self.element, "max") - get_number(self.element, "min")
            convert = convert_advanced_function if function_type.startswith("Advanced") else convert_standard_function
            return convert(function, span, self.warn) if span > 0 else "equality"
        if function_type in ("Symbol", "OrderedSymbol"):  # an order is saved with the table derived from it
            return convert_table(read_similarity_table(function), self.symbols)
        if function_type == "Taxonomy":
            return TaxonomyFunction(function, self.symbols).convert(self.warn)
        if function_type == "Date":
            self.warn("myCBR compares one field of a date and does not save which; the time difference is used instead")
            return "linear"
        variant = function.get("config", "EQUALITY") if function_type == "String" else function_type
        if variant == "LEVENSHTEIN":
            return "levenshtein"
        if variant == "NGRAM":
            return {"use": "ngrams", "n": get_number(function, "n"), "pad": False}
        if variant not in ("EQUALITY", "Interval"):
            self.warn(f"its function of the kind {quote(variant)} is not supported; equality is used instead")
        return "equality"


def _convert_set_function(function: Element, item_measure: MeasureConfig, warn: Warn) -> MeasureConfig:
    """Convert myCBR's options for sets: whose items are matched, whether items are reused, and the aggregation."""
    match_type = function.get("mt", "PARTNER_QUERY")
    reuse = function.get("r", "REUSE")
    aggregation = function.get("t", "MAX")
    options = {
        "method": "best_partner" if reuse == "REUSE" else "one_to_one",
        "over": MATCHED_SIDES.get(match_type, "both"),
    }
    if match_type == "WORST_MATCH":
        options = {"method": "worst_pair"}
    elif match_type == "BEST_MATCH" or (reuse, aggregation) == ("REUSE", "MAX"):
        options = {"method": "best_pair"}
    elif (reuse, aggregation) != ("REUSE", "AVG") or match_type not in MATCHED_SIDES:
        if aggregation == "MAX":
            options = {"method": "best_pair"}
        warn(
            f"pairing its values by {match_type}, {reuse} and {aggregation} has no exact counterpart; "
            f"`{options['method']}` is used instead"
        )
    return {"use": "matching", **options, "measure": item_measure}
