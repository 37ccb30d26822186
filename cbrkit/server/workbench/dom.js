// DOM helpers. Strings only ever become text nodes, so user data is never parsed as HTML.

const TOAST_DURATION_MS = 5000;
const ERROR_TOAST_DURATION_MS = 10000;

/** Create an element, as in hyperscript. The tag may have classes: "div.card.wide". */
export function h(tag, properties = {}, ...children) {
  const [name, ...classes] = tag.split(".");
  const element = document.createElement(name);
  element.classList.add(...classes);
  for (const [key, value] of Object.entries(properties)) {
    if (value == null || value === false) continue;
    if (key.startsWith("on")) element[key] = value;
    else if (key.startsWith("--")) element.style.setProperty(key, value);
    else element.setAttribute(key, value === true ? "" : value);
  }
  setChildren(element, children);
  return element;
}

/** Replace an element's children. Arrays are flattened; null, undefined and false are skipped. */
export function setChildren(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter((child) => child != null && child !== false));
}

export const renderEmptyState = (title, text, ...children) => h("div.state", {}, h("h2", {}, title), h("p", {}, text), children);

export const renderSpinner = (text = "Loading…") => h("div.state", { role: "status" }, h("div.spinner"), h("p", {}, text));

export const renderError = (error) => h("p.error", { role: "alert" }, error.message);

export const renderField = (label, input) => h("label.field", {}, h("span", {}, label), input);

export const renderOption = (value, label = value) => h("option", { value }, label);

/** Wrap a table so that it scrolls horizontally, also by keyboard. */
export const renderScroller = (label, table) => h("div.scroller", { tabindex: 0, role: "region", "aria-label": label }, table);

export function renderButton(label, onClick, variant = "plain") {
  const button = h(`button.${variant}`, { type: "button" }, label);
  button.onclick = () => runUnlessBusy(button, onClick, showErrorToast);
  return button;
}

/** The button is marked busy, not disabled, so that it keeps the focus. */
async function runUnlessBusy(button, action, onError) {
  if (button.ariaBusy) return;
  button.ariaBusy = "true";
  try {
    await action();
  } catch (error) {
    onError(error);
  }
  button.ariaBusy = null;
}

/** Return a function that fills `container` with the result of `renderContent`, or with its error and a retry button. */
export function createLoader(container, renderContent, loadingText) {
  let latestLoadId = 0;
  return async function loadContent() {
    const loadId = ++latestLoadId;
    if (!container.hasChildNodes()) setChildren(container, renderSpinner(loadingText));
    container.ariaBusy = "true";
    const content = await renderContent().catch((error) => h("div.state", {}, renderError(error), renderButton("Try again", loadContent)));
    if (loadId !== latestLoadId) return;
    const focusedKey = container.contains(document.activeElement) && document.activeElement.dataset.key;
    setChildren(container, content);
    container.ariaBusy = null;
    if (focusedKey) [...container.querySelectorAll("[data-key]")].find((element) => element.dataset.key === focusedKey)?.focus();
  };
}

let toastTimer;

export function showToast(text, isError = false) {
  const toast = document.getElementById("toast");
  setChildren(toast, h(isError ? "p.failure" : "p", {}, text));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => setChildren(toast), isError ? ERROR_TOAST_DURATION_MS : TOAST_DURATION_MS);
}

export const showErrorToast = (error) => showToast(error.message, true);

/** Show a modal form. It closes when `onSubmit` resolves, and shows the error when it rejects. */
export function showDialog(title, content, submitLabel, onSubmit, { variant = "primary", secondaryActions = [] } = {}) {
  const errorContainer = h("div");
  const closeButton = renderButton(onSubmit ? "Cancel" : "Close", () => dialog.close());
  const submitButton = onSubmit && h(`button.${variant}`, {}, submitLabel);
  const footer = h("footer", {}, secondaryActions, closeButton, submitButton);
  const form = h("form", {}, h("h2", {}, title), h("div.body", {}, content), errorContainer, footer);
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, form);
  const submitAndClose = () => onSubmit().then(() => dialog.close());
  form.onsubmit = (event) => {
    event.preventDefault();
    if (onSubmit) runUnlessBusy(submitButton, submitAndClose, (error) => setChildren(errorContainer, renderError(error)));
  };
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}

export function renderPager(offset, pageSize, total, onPageChange) {
  const renderPageButton = (label, newOffset, disabled) =>
    h("button.plain", { type: "button", disabled, "data-key": label, onclick: () => onPageChange(newOffset) }, label);
  const end = Math.min(offset + pageSize, total);
  return h(
    "div.pager",
    {},
    h("span.muted", {}, `${(offset + 1).toLocaleString("en")}–${end.toLocaleString("en")} of ${total.toLocaleString("en")}`),
    renderPageButton("Previous", Math.max(offset - pageSize, 0), offset === 0),
    renderPageButton("Next", offset + pageSize, end === total),
  );
}
