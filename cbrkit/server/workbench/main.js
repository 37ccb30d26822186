// The entry point: the navigation bar and routing by URL fragment. A view is created on first use, and keeps its state.

import { caseBase, loadCaseBase, refreshStatus } from "./api.js";
import { createCasesView } from "./cases.js";
import { createChartsView } from "./charts.js";
import { createLoader, h, setChildren } from "./dom.js";
import { createQueryView } from "./query.js";
import { createHistoryView, createReviewView } from "./review.js";
import { formatCount } from "./values.js";

const VIEW_FACTORIES = {
  ask: createQueryView,
  review: createReviewView,
  cases: createCasesView,
  charts: createChartsView,
  history: createHistoryView,
};
const tabBar = document.getElementById("tabs");
const viewContainer = h("div");
const pendingBadge = h("span.badge");
const viewByName = new Map();

async function showCurrentView() {
  const tabs = [...tabBar.children];
  const name = tabs.some((tab) => tab.hash === location.hash) ? location.hash.slice(1) : "ask";
  if (!viewByName.has(name)) viewByName.set(name, VIEW_FACTORIES[name]());
  for (const tab of tabs) tab.ariaCurrent = tab.hash === `#${name}` ? "page" : null;
  const view = viewByName.get(name);
  if (viewContainer.firstChild !== view.element) setChildren(viewContainer, view.element);
  await refreshStatus().catch(() => {}); // the view reports a connection error itself
  view.onActivate();
}

function renderTab(name) {
  return h("a", { href: `#${name}` }, name[0].toUpperCase() + name.slice(1), name === "review" && pendingBadge);
}

async function renderApp() {
  await loadCaseBase();
  document.title = `${caseBase.name} · cbrkit`;
  setChildren(document.getElementById("name"), caseBase.name);
  const viewNames = Object.keys(VIEW_FACTORIES).filter((name) => name !== "review" || caseBase.solution.length);
  setChildren(tabBar, viewNames.map(renderTab));
  viewByName.set("ask", createQueryView()); // created eagerly, because it listens for "solveproblem" events
  addEventListener("hashchange", showCurrentView);
  addEventListener("casechange", showCurrentView);
  showCurrentView();
  return [caseBase.notices.map((notice) => h("p.note.warn", {}, notice)), viewContainer];
}

addEventListener("statuschange", () => {
  setChildren(document.getElementById("status"), formatCount(caseBase.cases, "case"), caseBase.read_only && " · read-only");
  setChildren(pendingBadge, caseBase.pendingCount ? caseBase.pendingCount.toLocaleString("en") : null);
});

const loadApp = createLoader(document.getElementById("view"), renderApp);
loadApp();
