// The answer card: the solution, its confidence and the contrastive explanations.

import { caseBase, createSerialQueue, postJson } from "./api.js";
import { renderCaseLink } from "./case.js";
import { createLoader, h, renderButton, setChildren } from "./dom.js";
import { renderFeedbackButtons } from "./feedback.js";
import { formatCount, formatPercent, formatRounded, formatSolution, formatValue, getOwnProperty, getValue } from "./values.js";

const VOTE_COLOURS = ["#2456d6", "#e08a00", "#0b9673", "#c8468c", "#9aa3b2"];
const CONFIDENCE_LEVEL = 0.9;
const BLANK_KEY = "null";
const DEBOUNCE_MS = 250;
const MAX_HEADLINE_LENGTH = 28;
const enqueuePlausibleRequest = createSerialQueue();

export function renderAnswer(request, answer, { rerunQuery, solveProblem }) {
  const contrastContainer = h("div.contrast", { hidden: true });
  const loadContrasts = createLoader(contrastContainer, () => renderContrasts(request, solveProblem), "Trying other queries…");
  const showContrasts = () => {
    contrastContainer.hidden = false;
    return loadContrasts();
  };
  return [
    answer.solution
      ? h("div.solutions", {}, renderSolutions(request, answer))
      : h("div", {}, h("p.label", {}, "No answer"), h("p.value.long", {}, answer.reason)),
    answer.suggestions?.length > 1 && h("ol.suggestions", {}, answer.suggestions.map(renderSuggestion)),
    answer.remarks.map((text) => h("p.note", {}, text)),
    answer.notices.map((text) => h("p.note.warn", {}, text)),
    h(
      "footer",
      {},
      !caseBase.read_only && renderFeedbackButtons(request, answer, rerunQuery),
      answer.solution && renderButton("What would change it?", showContrasts, "link"),
    ),
    contrastContainer,
  ];
}

const renderSuggestion = ({ solution, share }) => h("li", {}, formatSolution(solution), " ", h("span.muted", {}, formatPercent(share)));

function renderSolutions(request, answer) {
  const plausibleElements = caseBase.solution.map(() => h("p.muted.plausible"));

  async function loadPlausibleValues() {
    if (!plausibleElements[0].isConnected) return; // a newer answer has replaced this one
    // This fails if there are too few cases to calibrate; then only the probabilities are shown.
    const { plausible } = await postJson("plausible", { ...request, level: CONFIDENCE_LEVEL }).catch(() => ({}));
    caseBase.solution.forEach((attribute, index) => {
      setChildren(plausibleElements[index], formatPlausibleValues(attribute, getOwnProperty(plausible, attribute.name)));
    });
  }

  setTimeout(() => enqueuePlausibleRequest(loadPlausibleValues), DEBOUNCE_MS);
  return caseBase.solution.map((attribute, index) => {
    const text = formatValue(getValue(answer.solution, attribute));
    const probabilities = getOwnProperty(answer.probabilities, attribute.name);
    const votes = getOwnProperty(answer.votes, attribute.name);
    const spread = getOwnProperty(answer.spread, attribute.name);
    const hasSpread = spread > 0 && ["number", "integer"].includes(attribute.json_type);
    return h(
      "div.solution",
      {},
      h("div", {}, h("p.label", {}, attribute.name), h(text.length > MAX_HEADLINE_LENGTH ? "p.value.long" : "p.value", {}, text)),
      h(
        "div.confidence",
        {},
        probabilities && !answer.suggestions && renderShares("Probability", probabilities, answer.tied),
        votes && !probabilities && !answer.suggestions && renderShares("The vote", votes, answer.tied),
        hasSpread && h("p", {}, `The ${formatCount(answer.voters, "case")} behind it vary by ±${formatRounded(spread)}.`),
        plausibleElements[index],
      ),
    );
  });
}

function formatPlausibleValues(attribute, values) {
  if (!values) return null;
  const prefix = `With ${formatPercent(CONFIDENCE_LEVEL)} confidence:`;
  if (attribute.span) return values.includes(null) ? null : `${prefix} between ${formatValue(values[0])} and ${formatValue(values[1])}.`;
  if (values.length > VOTE_COLOURS.length) return `${prefix} one of ${values.length} values.`;
  return `${prefix} ${values.map(formatValue).join(" or ")}.`;
}

function renderShares(title, shares, isTied) {
  const entries = Object.entries(shares).map(([key, share]) => ({ label: key === BLANK_KEY ? "(blank)" : key, share }));
  entries.sort((left, right) => right.share - left.share);
  if (entries.length > VOTE_COLOURS.length) {
    entries.splice(VOTE_COLOURS.length - 1);
    entries.push({ label: "others", share: entries.reduce((remainder, { share }) => remainder - share, 1) });
  }
  const segments = entries.map(({ share }, index) => h("i", { "--colour": VOTE_COLOURS[index], "--share": share }));
  const legendItems = entries.map(({ label, share }, index) =>
    h("li", { "--colour": VOTE_COLOURS[index] }, h("span.clamp", {}, label), h("b", {}, formatPercent(share))),
  );
  return [
    h("div.vote-bar", { "aria-hidden": "true" }, segments),
    h("ul.legend", { "aria-label": title, title }, legendItems, isTied && h("li.tied", {}, "a tie")),
  ];
}

async function renderContrasts(request, solveProblem) {
  const [counterfactual, rival] = await Promise.all([postJson("counterfactual", request), postJson("rival", request)]);
  return [renderCounterfactual(counterfactual, solveProblem), rival && renderRival(rival.match)];
}

function renderCounterfactual(counterfactual, solveProblem) {
  if (!counterfactual) return h("p", {}, "No change to these attributes was found that gives another answer.");
  const changes = Object.entries(counterfactual.changes).map(
    ([name, { from, to }]) => `${name} were ${formatValue(to)} instead of ${formatValue(from)}`,
  );
  const solution = h("b", {}, formatSolution(counterfactual.answer.solution));
  const tryButton = renderButton("Try it", () => solveProblem(counterfactual.query), "link");
  return h("p", {}, "It would be ", solution, ` if ${changes.join(" and ")}. `, tryButton);
}

function renderRival(match) {
  const summary = `: ${formatSolution(match.solution)}, ${formatPercent(match.similarity)} similar.`;
  return h("p", {}, "The nearest case with another solution is case ", renderCaseLink(match.id), summary);
}
