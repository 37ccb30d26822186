// The Cases view. The server filters, sorts and paginates.

import { caseBase, getJson, sendChange } from "./api.js";
import { renderCaseLink, showCaseDialog } from "./case.js";
import { createLoader, h, renderButton, renderEmptyState, renderPager, renderScroller, showDialog, showErrorToast } from "./dom.js";
import { showLearnResult } from "./feedback.js";
import { createFields, createFilterEditor } from "./forms.js";
import { getValue, renderValue } from "./values.js";

const PAGE_SIZE = 25;

export function createCasesView() {
  const container = h("div");
  const filterEditor = createFilterEditor(() => updatePage({ offset: 0 }));
  const attributes = [...caseBase.solution, ...caseBase.problem, ...caseBase.info];
  const page = { offset: 0, sort: null, descending: false };
  const loadPage = createLoader(container, renderPage);

  function updatePage(changes) {
    Object.assign(page, changes);
    return loadPage();
  }

  function renderColumnHeader(label, sort) {
    const isSorted = page.sort === sort;
    const onclick = () => updatePage({ sort, descending: isSorted && !page.descending, offset: 0 });
    const sortOrder = isSorted && (page.descending ? "descending" : "ascending");
    const button = h("button.sort", { type: "button", "data-key": `sort ${sort}`, onclick }, label);
    return h("th", { scope: "col", "aria-sort": sortOrder }, button);
  }

  function renderRow(storedCase) {
    const cells = attributes.map((attribute) =>
      h(attribute.role === "solution" ? "td.solution-value" : "td", {}, renderValue(getValue(storedCase[attribute.role], attribute))),
    );
    return h("tr", {}, h("th", { scope: "row" }, renderCaseLink(storedCase.id)), cells);
  }

  async function renderPage() {
    const where = filterEditor.getWhere();
    const { total, cases } = await getJson("cases", { ...page, limit: PAGE_SIZE, where: JSON.stringify(where) });
    if (!total && where.length) return renderEmptyState("No case matches", "Change or remove a filter.");
    if (!total) return renderEmptyState("No cases yet", "Cases come from the config's files, and from what the engine learns.");
    if (!cases.length) return updatePage({ offset: 0 });
    const headers = [renderColumnHeader("Case", null), attributes.map(({ name }) => renderColumnHeader(name, name))];
    const table = h("table.list", {}, h("thead", {}, h("tr", {}, headers)), h("tbody", {}, cases.map(renderRow)));
    return [renderScroller("Cases", table), renderPager(page.offset, PAGE_SIZE, total, (offset) => updatePage({ offset }))];
  }

  function showNewCaseDialog() {
    const [problem, solution, info] = ["problem", "solution", "info"].map((role) => createFields(caseBase[role]));
    showDialog("A new case", [problem.element, solution.element, info.element], "Learn", async () => {
      const body = { problem: problem.getValues(), solution: solution.getValues(), info: info.getValues() };
      showLearnResult(await sendChange("POST", "learn", body));
      await updatePage({ offset: 0, sort: null, descending: true });
    });
  }

  const idInput = h("input", { type: "search", placeholder: "Go to a case's id", "aria-label": "Go to a case's id", required: true });
  const searchForm = h("form", {}, idInput);
  searchForm.onsubmit = (event) => {
    event.preventDefault();
    showCaseDialog(idInput.value.trim()).catch(showErrorToast);
  };
  filterEditor.element.onchange = () => updatePage({ offset: 0 });
  const toolbar = h("div.toolbar", {}, searchForm, !caseBase.read_only && renderButton("Add a case", showNewCaseDialog));
  const element = h("section.card.flush", {}, h("header", {}, h("h2", {}, "Cases"), toolbar), filterEditor.element, container);
  return { element, onActivate: loadPage };
}
