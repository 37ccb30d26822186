// The REST client. URLs are relative, so the workbench also works in a mounted app.

import { h, renderField, showDialog } from "./dom.js";

const TOKEN_STORAGE_KEY = `cbrkit token ${location.pathname}`;
const ACTOR = "workbench";

/** The merged responses of /schema and /health, the attributes by role, and the number of pending answers. */
export const caseBase = {};

const LABELLED_FIELDS = ["query", "problem", "solution", "values"];

/** The labels that the user confirmed as new. It is never empty, because a URL cannot have an empty list. */
const newLabels = [""];

/** Make the server reject a probable misspelling, unless the user has confirmed it. */
function addNewLabels(url, body) {
  if (body) return [url, LABELLED_FIELDS.some((name) => name in body) ? { ...body, new_labels: newLabels } : body];
  const parameters = new URLSearchParams(newLabels.map((label) => ["new_labels", label]));
  return [url.startsWith("cases?") ? `${url}&${parameters}` : url, body];
}

async function sendRequest(method, url, body) {
  const [fullUrl, fullBody] = addNewLabels(url, body);
  const token = sessionStorage.getItem(TOKEN_STORAGE_KEY);
  const headers = { "Content-Type": "application/json", ...(token && { Authorization: `Bearer ${token}` }) };
  const response = await fetch(fullUrl, { method, headers, body: JSON.stringify(fullBody) }).catch(() => {
    throw new Error("The server does not respond. Is it still running?");
  });
  if (response.status === 401 && (await promptForToken(Boolean(token)))) return sendRequest(method, url, body);
  if (response.ok) return response.json();
  const { detail, new_label: newLabel } = await response.json().catch(() => ({}));
  if (newLabel && !newLabels.includes(newLabel) && (await confirmNewLabel(detail))) {
    newLabels.push(newLabel);
    return sendRequest(method, url, body);
  }
  throw new Error(detail ?? `The server failed (${response.status}); its log has the cause.`);
}

function buildUrl(path, parameters = {}) {
  const entries = Object.entries(parameters).filter(([, value]) => value != null);
  return `${path}?${new URLSearchParams(entries)}`;
}

export const getJson = (path, parameters) => sendRequest("GET", buildUrl(path, parameters));

export const postJson = (path, body) => sendRequest("POST", path, body);

/** Return a function that runs tasks one at a time, so that slow requests cannot use all the browser's connections. */
export function createSerialQueue() {
  let tail = Promise.resolve();
  return (task) => (tail = tail.then(task, task));
}

/** Send a write request, with the workbench as its actor. */
export async function sendChange(method, path, body) {
  const response = body ? sendRequest(method, path, { ...body, actor: ACTOR }) : sendRequest(method, buildUrl(path, { actor: ACTOR }));
  const result = await response;
  await refreshStatus().catch(() => {}); // the write is committed even if this fails
  return result;
}

export async function refreshStatus() {
  const pendingPage = caseBase.solution.length ? getJson("pending", { limit: 1 }) : { total: 0 };
  const [health, { total }] = await Promise.all([getJson("health"), pendingPage]);
  Object.assign(caseBase, health, { pendingCount: total });
  dispatchEvent(new Event("statuschange"));
}

export async function loadCaseBase() {
  Object.assign(caseBase, await getJson("schema"));
  for (const role of ["problem", "solution", "info"]) {
    caseBase[role] = caseBase.attributes.filter((attribute) => attribute.role === role);
  }
  const inputNames = new Set([...caseBase.problem.flatMap((attribute) => attribute.inputs), ...caseBase.filter_inputs]);
  caseBase.queryAttributes = caseBase.attributes.filter((attribute) => attribute.role === "problem" || inputNames.has(attribute.name));
  await refreshStatus();
}

/** Resolve to whether the user confirmed that the label in `message` is not a misspelling. */
function confirmNewLabel(message) {
  return new Promise((resolve) => {
    const dialog = showDialog("New label", h("p", {}, message), "Use the new label", async () => resolve(true));
    dialog.addEventListener("close", () => resolve(false));
  });
}

let activePrompt; // shared by concurrent requests

/** Resolve to whether the user entered a token. */
function promptForToken(isRetry) {
  activePrompt ??= new Promise((resolve) => {
    const input = h("input", { type: "password", required: true, autocomplete: "off", pattern: "\\s*[!-~]+\\s*" });
    const text = isRetry ? "That token was not accepted." : "This server needs the token that it was started with.";
    let hasToken = false;
    const saveToken = async () => {
      sessionStorage.setItem(TOKEN_STORAGE_KEY, input.value.trim());
      hasToken = true;
    };
    const dialog = showDialog("Sign in", [h("p.muted", {}, text), renderField("Token", input)], "Sign in", saveToken);
    dialog.addEventListener("close", () => {
      activePrompt = null;
      resolve(hasToken);
    });
  });
  return activePrompt;
}
