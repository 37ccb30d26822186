// The dialog for one case: view, correct or forget it, or use its problem as a query.

import { caseBase, getJson, postJson, sendChange } from "./api.js";
import { h, renderButton, showDialog, showToast } from "./dom.js";
import { createFields } from "./forms.js";
import { renderRecord } from "./values.js";

/** With a request and the id of its nearest case, the dialog also explains why that case ranks higher. */
export function renderCaseLink(id, request, nearestId) {
  const link = renderButton(id, () => showCaseDialog(id, request, nearestId), "link");
  link.title = `Case ${id}`;
  link.ariaLabel = link.title;
  return link;
}

export async function showCaseDialog(id, request, nearestId) {
  const path = `cases/${encodeURIComponent(id)}`;
  const comparisonResponse = request && nearestId !== id && postJson("compare", { ...request, ids: [nearestId, id] });
  const [storedCase, comparison] = await Promise.all([getJson(path), comparisonResponse]);
  const values = { ...storedCase.problem, ...storedCase.solution, ...storedCase.info };
  const fields = createFields(caseBase.attributes, values);

  async function correctCase() {
    const changedValues = fields.getChangedValues();
    if (!Object.keys(changedValues).length) return;
    await sendChange("PATCH", path, { values: changedValues });
    notifyChange(`Corrected case ${id}.`);
  }

  async function forgetCase() {
    await sendChange("DELETE", path);
    dialog.close();
    notifyChange(`Forgot case ${id}.`);
  }

  function confirmForget() {
    const warning = h("p", {}, "It will no longer be used. You can undo this under History.");
    showDialog(`Forget case ${id}?`, warning, "Forget", forgetCase, { variant: "danger" });
  }

  function useAsQuery() {
    dialog.close();
    dispatchEvent(new CustomEvent("solveproblem", { detail: { ...storedCase.info, ...storedCase.problem } }));
  }

  const content = [
    comparison && renderComparison(comparison),
    renderTrackRecord(storedCase.track_record),
    caseBase.read_only ? renderRecord(caseBase.attributes, values) : fields.element,
  ];
  const secondaryActions = h(
    "div.secondary-actions",
    {},
    renderButton("Ask with it", useAsQuery, "link"),
    !caseBase.read_only && renderButton("Forget", confirmForget, "link.destructive"),
  );
  const dialog = showDialog(`Case ${id}`, content, "Save", caseBase.read_only ? null : correctCase, { secondaryActions });
}

function notifyChange(message) {
  showToast(message);
  dispatchEvent(new Event("casechange"));
}

function renderComparison({ explanation }) {
  const [summary, ...reasons] = explanation.split("\n\n")[0].split("\n");
  return h("div.note", {}, h("b", {}, summary), h("ul", {}, reasons.map((reason) => h("li", {}, reason))));
}

function renderTrackRecord({ confirmed, corrected, rejected }) {
  if (confirmed + corrected + rejected === 0) return null;
  return h("p.muted", {}, `Answers that it supported: ${confirmed} confirmed, ${corrected} corrected, ${rejected} rejected.`);
}
