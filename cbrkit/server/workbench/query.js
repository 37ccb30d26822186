// The Ask view: the query form and its results.

import { renderAnswer } from "./answer.js";
import { caseBase, postJson } from "./api.js";
import { h, renderButton, renderEmptyState, renderError, renderField, renderOption, renderSpinner, setChildren } from "./dom.js";
import { createEvidenceTable } from "./evidence.js";
import { createFields, createFilterEditor } from "./forms.js";

export function createQueryView() {
  const canSolve = caseBase.solution.length > 0;
  const queryFields = createFields(caseBase.queryAttributes);
  const filterEditor = createFilterEditor(() => submittedRequest && submitQuery());
  const kInput = h("input", { type: "number", min: 1, max: 100, placeholder: caseBase.k });
  const profileNames = Object.keys(caseBase.profiles);
  const profileSelect = h("select", {}, renderOption("", "default"), profileNames.map((name) => renderOption(name)));
  const evidenceTable = createEvidenceTable(rerunQuery);
  const answerCard = h("section.card", { "aria-label": "Answer", "aria-live": "polite" });
  const results = h("div.results", {}, answerCard, evidenceTable.element);
  let submittedRequest = null;
  let isRunning = false;
  let isStale = false;
  let displayedRevision = caseBase.revision;

  /** While a slider moves, at most one request is in flight, and the last one has the final position. */
  async function rerunQuery() {
    isStale = true;
    if (isRunning) return;
    isRunning = true;
    results.ariaBusy = "true";
    while (isStale && submittedRequest) {
      isStale = false;
      await loadResults({ ...submittedRequest, weights: evidenceTable.getWeights() });
    }
    isRunning = false;
    results.ariaBusy = null;
  }

  async function loadResults(request) {
    try {
      const answer = await postJson(canSolve ? "solve" : "retrieve", { ...request, explain: true });
      if (!submittedRequest) return; // the form was cleared meanwhile
      evidenceTable.showMatches(request, answer);
      if (canSolve) setChildren(answerCard, renderAnswer(request, answer, { rerunQuery, solveProblem }));
      else if (answer.matches.length) setChildren(answerCard, answer.notices.map((text) => h("p.note.warn", {}, text)));
      else setChildren(answerCard, renderEmptyState("No case matches", "Try fewer filters."));
      answerCard.hidden = !canSolve && answer.matches.length > 0 && answer.notices.length === 0;
    } catch (error) {
      setChildren(answerCard, h("div.state", {}, h("h2", {}, "No answer"), renderError(error), renderButton("Try again", submitQuery)));
      answerCard.hidden = false;
      evidenceTable.showMatches(request, null);
    }
  }

  async function submitQuery() {
    if (!submittedRequest) setChildren(answerCard, renderSpinner("Searching the cases…"));
    submittedRequest = {
      query: queryFields.getValues(),
      k: kInput.valueAsNumber || null,
      where: filterEditor.getWhere(),
      profile: profileSelect.value || null,
    };
    await rerunQuery();
    const { top } = results.getBoundingClientRect();
    if (top < 0 || top > innerHeight / 2) results.scrollIntoView();
  }

  function solveProblem(problem) {
    queryFields.setValues(problem);
    return submitQuery();
  }

  function clearQuery() {
    submittedRequest = null;
    queryFields.setValues({});
    evidenceTable.element.hidden = true;
    answerCard.hidden = false;
    const exampleButton = caseBase.example && renderButton("Try an example", () => solveProblem(caseBase.example));
    const text = caseBase.cases
      ? "Fill in what you know and leave the rest empty. The most similar past cases will show here."
      : "There are no cases yet. Add the first under Cases.";
    setChildren(answerCard, renderEmptyState("Describe a problem", text, exampleButton));
  }

  function onActivate() {
    if (submittedRequest && displayedRevision !== caseBase.revision) rerunQuery();
    displayedRevision = caseBase.revision;
  }

  const form = h(
    "form.card.query",
    { "aria-label": "Query" },
    h("h2", {}, "Query"),
    queryFields.element,
    h(
      "details",
      {},
      h("summary", {}, "Options"),
      renderField("Number of cases (k)", kInput),
      profileNames.length > 0 && renderField("Profile", profileSelect),
      filterEditor.element,
    ),
    h("footer", {}, h("button.primary", {}, canSolve ? "Solve" : "Find similar cases"), renderButton("Clear", clearQuery, "quiet")),
  );
  form.onsubmit = (event) => {
    event.preventDefault();
    submitQuery();
  };
  profileSelect.onchange = () => {
    const profile = profileSelect.value ? caseBase.profiles[profileSelect.value] : caseBase;
    kInput.placeholder = profile.k;
    evidenceTable.resetWeights(profile.weights);
    if (submittedRequest) submitQuery();
  };
  addEventListener("solveproblem", (event) => {
    location.hash = "ask";
    solveProblem(event.detail);
  });
  evidenceTable.resetWeights(caseBase.weights);
  clearQuery();
  return { element: h("div.query-view", {}, form, results), onActivate };
}
