// The Review view, which lists pending answers, and the History view, which lists revisions.

import { caseBase, getJson, sendChange } from "./api.js";
import { createLoader, h, renderButton, renderEmptyState, renderPager, showToast } from "./dom.js";
import { renderOutcomeButtons } from "./feedback.js";
import { formatCount, formatSolution, formatTime, renderRecord } from "./values.js";

const PAGE_SIZE = 20;
const MAX_EVENTS = 100;
const MAX_LISTED_CHANGES = 5;

function renderCard(title, subtitle, content) {
  return h("section.card.flush.narrow", {}, h("header", {}, h("h2", {}, title), h("p.muted", {}, subtitle)), content);
}

export function createReviewView() {
  const container = h("div");
  const loadPage = createLoader(container, renderPage);
  let offset = 0;

  function setOffset(newOffset) {
    offset = newOffset;
    return loadPage();
  }

  function renderPendingAnswer({ id, problem, solution, actor, time }) {
    const summary = h(
      "div.item-summary",
      {},
      h("h3", {}, solution ? formatSolution(solution) : "No answer"),
      renderRecord(caseBase.problem, problem),
      h("p.muted", {}, `${id} · ${actor} · ${formatTime(time)}`),
    );
    return h("li", {}, summary, !caseBase.read_only && h("div.toolbar", {}, renderOutcomeButtons(() => id, solution, loadPage, problem)));
  }

  async function renderPage() {
    const { total, answers } = await getJson("pending", { offset, limit: PAGE_SIZE });
    if (!total) {
      return renderEmptyState("Nothing to review", "Answers that an app records, or that you save for later, wait here for their outcome.");
    }
    if (!answers.length) return setOffset(0);
    return [h("ul.items", {}, answers.map(renderPendingAnswer)), total > PAGE_SIZE && renderPager(offset, PAGE_SIZE, total, setOffset)];
  }

  return { element: renderCard("Review", "Oldest first", container), onActivate: loadPage };
}

export function createHistoryView() {
  const container = h("div");
  const loadHistory = createLoader(container, renderHistory);

  async function undoRevision(revision) {
    await sendChange("POST", "undo", { revision });
    showToast(`Undid step ${revision}.`);
    await loadHistory();
  }

  function renderEvent(event) {
    const changes = event.changes.slice(0, MAX_LISTED_CHANGES).map(({ id, change }) => `case ${id} ${change}`);
    const omittedCount = event.changes.length - MAX_LISTED_CHANGES;
    if (omittedCount > 0) changes.push(formatCount(omittedCount, "more case"));
    const summary = h(
      "div.item-summary",
      {},
      h("h3", {}, h("span.tag", {}, event.action), " ", changes.join(", ")),
      event.reason ? h("p", {}, event.reason) : null,
      h("p.muted", {}, `Step ${event.revision} · ${event.actor} · ${formatTime(event.time)}`),
    );
    if (event.undone_by) return h("li", {}, summary, h("span.muted", {}, `Undone in step ${event.undone_by}`));
    return h("li", {}, summary, !caseBase.read_only && renderButton("Undo", () => undoRevision(event.revision)));
  }

  async function renderHistory() {
    const events = await getJson("history", { limit: MAX_EVENTS });
    if (!events.length) return renderEmptyState("No changes yet", "Whatever is learned, corrected or forgotten shows here, and can be undone.");
    return h("ul.items", {}, events.toReversed().map(renderEvent));
  }

  return { element: renderCard("History", `The latest ${MAX_EVENTS} steps, newest first`, container), onActivate: loadHistory };
}
