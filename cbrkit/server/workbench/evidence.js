// The table that compares the matches with the query, with a weight slider in each attribute's row.

import { caseBase, postJson } from "./api.js";
import { renderCaseLink } from "./case.js";
import { h, renderButton, renderScroller, setChildren, showDialog, showToast } from "./dom.js";
import { formatCount, formatPercent, formatRounded, getOwnProperty, getValue, renderValue } from "./values.js";

const MAX_COLUMNS = 100;
const MAX_ADJUSTMENTS = 3;
const MAX_YAML_ROWS = 18;
const COLOUR_SCALE_MIDPOINT = 0.75; // not 0.5, because the nearest cases have high similarities

export function createEvidenceTable(onWeightChange) {
  const changedWeights = new Map();
  const weightRowByName = new Map(); // reused between answers, because replacing a slider would end its drag
  const summarySection = h("thead");
  const comparedSection = h("tbody");
  const infoSection = h("tbody.info");
  const footnote = h("div");
  let defaultWeights = {};
  let latestRequest;

  const toolbar = h(
    "div.toolbar",
    {},
    renderButton("Reset weights", restoreDefaultWeights, "link"),
    renderButton("Weights as YAML", () => showYamlDialog(latestRequest), "link"),
  );
  const element = h(
    "section.card.flush",
    { hidden: true },
    h("header", {}, h("h2", {}, "Similar cases"), toolbar),
    renderScroller("Similar cases", h("table.evidence", {}, summarySection, comparedSection, infoSection)),
    h("footer.muted", {}, footnote, h("div.colour-scale", { "aria-hidden": "true" }, "unlike", h("i"), "alike")),
  );

  function resetWeights(weights) {
    defaultWeights = weights;
    changedWeights.clear();
    weightRowByName.clear();
  }

  function restoreDefaultWeights() {
    resetWeights(defaultWeights);
    return onWeightChange();
  }

  function renderWeightRow(name) {
    const weight = getOwnProperty(defaultWeights, name);
    const weights = Object.values(defaultWeights);
    const needsFineStep = !weights.every((value) => Number.isInteger(2 * value)); // true of learned weights
    const max = Math.max(needsFineStep ? 1 : 5, Math.ceil(2 * Math.max(...weights)));
    const step = needsFineStep ? 0.01 : 0.1;
    const slider = h("input", { type: "range", min: 0, max, step, value: weight, "aria-label": `Weight of ${name}` });
    const valueLabel = h("span.weight-value", {}, formatRounded(weight));
    slider.oninput = () => {
      changedWeights.set(name, slider.valueAsNumber);
      setChildren(valueLabel, slider.value);
      onWeightChange();
    };
    return h("tr", {}, h("th", { scope: "row" }, h("span.clamp", {}, name), h("div.weight", {}, slider, valueLabel)));
  }

  function updateWeightRow(name, cells) {
    if (!weightRowByName.has(name)) weightRowByName.set(name, renderWeightRow(name));
    const row = weightRowByName.get(name);
    while (row.children.length > 1) row.lastChild.remove();
    row.append(...cells);
    return row;
  }

  function updateComparedSection(attributes, query, matches) {
    const rows = new Set();
    for (const attribute of attributes) {
      for (let length = 1; length < attribute.path.length; length++) {
        const parentName = attribute.path.slice(0, length).join(".");
        rows.add(updateWeightRow(parentName, [h("td", { colspan: matches.length + 1 })]));
      }
      const queryCell = h("td.query-value", {}, renderValue(query[attribute.name]));
      rows.add(updateWeightRow(attribute.name, [queryCell, ...matches.map((match) => renderSimilarityCell(match, attribute))]));
    }
    const currentRows = comparedSection.children;
    const isUnchanged = rows.size === currentRows.length && [...rows].every((row, index) => currentRows[index] === row);
    if (!isUnchanged) setChildren(comparedSection, [...rows]);
  }

  /** If `answer` is null the sliders remain, because a weight may have caused the error. */
  function showMatches(request, answer) {
    latestRequest = request;
    const matches = answer?.matches.slice(0, MAX_COLUMNS) ?? [];
    element.hidden = !matches.length && !changedWeights.size;
    const query = { ...request.query, ...describeDerivedValues(request.query) };
    const isCompared = (attribute) => getOwnProperty(query, attribute.name) != null;
    const otherAttributes = [...caseBase.problem.filter((attribute) => !isCompared(attribute)), ...caseBase.info];
    setChildren(summarySection, renderSummaryRows(request, matches));
    updateComparedSection(caseBase.problem.filter(isCompared), query, matches);
    setChildren(infoSection, otherAttributes.map((attribute) => renderAttributeRow("tr", attribute, matches)));
    const omittedCount = (answer?.voters ?? 0) - matches.length;
    const tieText = answer?.tie ? ` The tie for the last place has ${answer.tie.text}.` : "";
    if (omittedCount > 0) setChildren(footnote, `Not shown: ${formatCount(omittedCount, "more case")} that also voted.${tieText}`);
    else setChildren(footnote, "Move a slider to change how much an attribute counts.");
  }

  return { element, showMatches, resetWeights, getWeights: () => Object.fromEntries(changedWeights) };
}

/** A derived attribute is compared if the query has its inputs, which are shown in its place. */
function describeDerivedValues(query) {
  const derivedNames = new Set(caseBase.attributes.filter((attribute) => attribute.inputs.length).map(({ name }) => name));
  const describeInputs = (attribute) => {
    const inputs = attribute.inputs.filter((name) => !derivedNames.has(name)).map((name) => getOwnProperty(query, name));
    return inputs.some((value) => value == null) ? null : `from ${inputs.join(", ")}`;
  };
  const attributes = caseBase.problem.filter(({ name }) => derivedNames.has(name));
  return Object.fromEntries(attributes.map((attribute) => [attribute.name, describeInputs(attribute)]));
}

function renderRow(tag, label, matches, renderCell) {
  return h(tag, {}, h("th", { scope: "row" }, label), h("td"), matches.map((match) => h("td", {}, renderCell(match))));
}

function renderAttributeRow(tag, attribute, matches) {
  return renderRow(tag, attribute.name, matches, (match) => renderValue(getValue(match[attribute.role], attribute)));
}

function renderSummaryRows(request, matches) {
  const caseHeaders = matches.map((match) => h("th", { scope: "col" }, renderCaseLink(match.id, request, matches[0].id)));
  const renderAdaptedRow = (attribute) =>
    renderRow("tr.solution-value", `${attribute.name}, adapted`, matches, (match) => renderAdaptedValue(match, attribute));
  return [
    h("tr", {}, h("th", { scope: "col" }, "Case"), h("th", { scope: "col" }, "Query"), caseHeaders),
    caseBase.solution.map((attribute) => renderAttributeRow("tr.solution-value", attribute, matches)),
    matches.some((match) => match.adapted) && caseBase.solution.map(renderAdaptedRow),
    renderRow("tr", "Similarity", matches, (match) => formatPercent(match.similarity)),
    matches.some((match) => match.share != null) && renderRow("tr", "Share of the answer", matches, renderShare),
  ];
}

function renderSimilarityCell(match, attribute) {
  const value = renderValue(getValue(match.problem, attribute));
  const similarity = getOwnProperty(match.local, attribute.name);
  if (similarity == null) return h("td.muted", {}, value);
  const title = `Similarity ${similarity.toFixed(3)}; it adds ${match.parts[attribute.name].toFixed(4)} to the distance`;
  const isLow = similarity < COLOUR_SCALE_MIDPOINT;
  const intensity = Math.abs(similarity - COLOUR_SCALE_MIDPOINT) / (isLow ? COLOUR_SCALE_MIDPOINT : 1 - COLOUR_SCALE_MIDPOINT);
  const label = h("small", {}, `${Math.round(100 * similarity)}%`);
  return h(isLow ? "td.similarity.low" : "td.similarity", { "--intensity": intensity, title }, value, label);
}

function renderShare({ share }) {
  return [formatPercent(share), h("div.meter", { "--share": Math.min(Math.max(share, 0), 1) })];
}

function renderAdaptedValue(match, attribute) {
  const adjustments = match.adjustments.filter((adjustment) => adjustment.attribute === attribute.name).slice(0, MAX_ADJUSTMENTS);
  return [renderValue(getValue(match.adapted, attribute)), adjustments.map(({ text }) => h("small", {}, text))];
}

async function showYamlDialog({ weights, profile }) {
  const { yaml } = await postJson("weights", { weights, profile });
  const rows = Math.min(yaml.split("\n").length, MAX_YAML_ROWS);
  const textarea = h("textarea.code", { readonly: true, rows, "aria-label": "YAML" }, yaml);

  async function copyYaml() {
    textarea.select();
    if (!navigator.clipboard) throw new Error("The text is selected; copy it with the keyboard.");
    await navigator.clipboard.writeText(yaml);
    showToast("Copied.");
  }

  const instructions = h("p.muted", {}, "To keep these weights, replace the same section of the config with this.");
  showDialog("Weights as YAML", [instructions, textarea], "Copy", copyYaml);
}
