// Form controls for attribute values and filter conditions.

import { caseBase } from "./api.js";
import { h, renderButton, renderField, renderOption, setChildren } from "./dom.js";
import { formatValue, getValue } from "./values.js";

const PLACEHOLDER_BY_TYPE = new Map([
  ["set", "a; b; c"],
  ["sequence", "a; b; a"],
  ["interval", "10..20"],
  ["place", "latitude, longitude"],
  ["vector", "0.1; 0.7; …"],
  ["graph", "JSON"],
  ["time", "12:30"],
]);
const EQUALITY_OPERATORS = { eq: "is", ne: "is not" };
const ORDERING_OPERATORS = { le: "at most", ge: "at least", lt: "below", gt: "above" };
const CONTAINMENT_OPERATORS = { contains: "contains", not_contains: "does not contain" };
const MISSING_OPERATORS = { missing: "is missing", not_missing: "is not missing" };
const COLLECTION_TYPES = ["set", "sequence"];
const TEXT_TYPES = ["string", "text", "category", "any"];

let datalistCount = 0;

function toInputText(value) {
  if (value == null) return "";
  return typeof value === "object" ? JSON.stringify(value) : String(value);
}

function renderInput(attribute, options, datalistId) {
  if (attribute.closed) return h("select", {}, renderOption("", "–"), options);
  const rangeText = attribute.span?.map((bound) => formatValue(bound).replaceAll(",", "")).join(" to ");
  const placeholder = rangeText ?? PLACEHOLDER_BY_TYPE.get(attribute.type);
  if (["text", "graph"].includes(attribute.type) || attribute.json_type === "object") return h("textarea", { rows: 3, placeholder });
  const type = attribute.type === "date" ? "date" : "text";
  return h("input", { type, placeholder, list: datalistId, autocomplete: "off", autocapitalize: "off" });
}

/** Create the control for one attribute. The server parses its text as it parses a cell of a case file. */
function createControl(attribute) {
  const options = attribute.values.map((value) => renderOption(toInputText(value), formatValue(value)));
  const hasSuggestions = !attribute.closed && options.length > 0;
  const datalist = hasSuggestions ? h("datalist", { id: `values-${++datalistCount}` }, options) : null;
  const input = renderInput(attribute, options, datalist?.id);
  let initialValue = null;
  let initialText = "";

  const isChanged = () => input.value !== initialText;

  function setValue(value) {
    input.value = toInputText(value);
    initialValue = value;
    initialText = input.value;
  }

  function readValue() {
    // As text, an unchanged 1.125 could be parsed as having a thousands separator.
    if (typeof initialValue === "number" && initialText && !isChanged()) return initialValue;
    const text = input.value.trim();
    if (attribute.json_type === "string" || !/^[[{]/.test(text)) return text || null;
    try {
      return JSON.parse(text);
    } catch {
      return text;
    }
  }

  return { attribute, input, datalist, isChanged, setValue, readValue };
}

/** Create a field for each attribute that the engine does not derive. The values that are read are keyed by the attribute's dotted name. */
export function createFields(attributes, initialRecord) {
  const controls = attributes.filter((attribute) => !attribute.inputs.length || attribute.role === "solution").map(createControl);
  const rows = controls.map(({ attribute, input, datalist }) => {
    input.ariaLabel = attribute.name;
    return [renderField(attribute.name, input), datalist];
  });
  const readValues = (predicate) =>
    Object.fromEntries(controls.filter(predicate).map((control) => [control.attribute.name, control.readValue()]));
  const setValues = (record) => controls.forEach((control) => control.setValue(getValue(record, control.attribute)));
  setValues(initialRecord);
  return {
    element: h("div.fields", {}, rows),
    setValues,
    getValues: () => readValues((control) => control.readValue() != null),
    getChangedValues: () => readValues((control) => control.isChanged()),
  };
}

function listOperators({ type, ordered, closed }) {
  if (COLLECTION_TYPES.includes(type)) return { ...CONTAINMENT_OPERATORS, ...MISSING_OPERATORS };
  return {
    ...EQUALITY_OPERATORS,
    ...((ordered || type === "any") && ORDERING_OPERATORS),
    ...(TEXT_TYPES.includes(type) && !closed && CONTAINMENT_OPERATORS),
    ...MISSING_OPERATORS,
  };
}

/** Create an editor for the conditions of `where`. */
export function createFilterEditor(onRemove) {
  const conditionByRow = new Map();
  const rowContainer = h("div");
  const addButton = renderButton("+ Add a filter", addRow, "link");
  const modeOptions = [renderOption("all", "Match all filters"), renderOption("any", "Match any filter")];
  const modeSelect = h("select", { "aria-label": "Combine the filters", hidden: true }, modeOptions);

  function addRow() {
    const attributeOptions = caseBase.attributes.map((attribute, index) => renderOption(index, attribute.name));
    const attributeSelect = h("select", { "aria-label": "Attribute" }, attributeOptions);
    const comparison = h("div.comparison");
    const removeButton = h("button.quiet", { type: "button", "aria-label": "Remove the filter" }, "✕");
    const row = h("div.condition", {}, attributeSelect, comparison, removeButton);
    removeButton.onclick = () => {
      conditionByRow.delete(row);
      row.remove();
      modeSelect.hidden = conditionByRow.size < 2;
      addButton.focus();
      onRemove();
    };
    attributeSelect.onchange = () => {
      const attribute = caseBase.attributes[attributeSelect.value];
      const operatorOptions = Object.entries(listOperators(attribute)).map(([operator, label]) => renderOption(operator, label));
      const operatorSelect = h("select", { "aria-label": "Operator" }, operatorOptions);
      const control = createControl(attribute);
      control.input.ariaLabel = "Value";
      operatorSelect.onchange = () => (control.input.hidden = operatorSelect.value in MISSING_OPERATORS);
      setChildren(comparison, operatorSelect, control.input, control.datalist);
      conditionByRow.set(row, { operatorSelect, control });
    };
    attributeSelect.onchange();
    rowContainer.append(row);
    modeSelect.hidden = conditionByRow.size < 2;
    attributeSelect.focus();
  }

  /** Return a list of filters. Several "is" conditions on one attribute cannot all hold, so they are alternatives. */
  function getWhere() {
    const filters = [];
    const allowedValues = new Map();
    for (const { operatorSelect, control } of conditionByRow.values()) {
      const { name } = control.attribute;
      const operator = operatorSelect.value;
      const value = control.readValue();
      if (operator in MISSING_OPERATORS) filters.push({ [name]: { missing: operator === "missing" } });
      else if (value == null) continue;
      else if (operator !== "eq") filters.push({ [name]: { [operator]: value } });
      else if (allowedValues.has(name)) allowedValues.get(name).push(value);
      else {
        allowedValues.set(name, [value]);
        filters.push({ [name]: { in: allowedValues.get(name) } });
      }
    }
    return modeSelect.value === "any" && filters.length > 1 ? [{ any: filters }] : filters;
  }

  return { element: h("div.filters", {}, modeSelect, rowContainer, addButton), getWhere };
}
