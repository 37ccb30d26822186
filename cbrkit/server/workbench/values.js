// Formats and renders attribute values.

import { caseBase } from "./api.js";
import { h } from "./dom.js";

const TOOLTIP_LENGTH_THRESHOLD = 24;
const MAX_TOOLTIP_LENGTH = 2000;

/** An attribute may be named like an inherited property, such as "constructor". */
export const getOwnProperty = (record, key) => (record != null && Object.hasOwn(record, key) ? record[key] : null);

export const getValue = (record, attribute) => attribute.path.reduce(getOwnProperty, record);

export const formatPercent = (fraction) => `${(100 * fraction).toFixed(1).replace(".0", "")}%`;

export const formatCount = (count, noun) => `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;

export const formatTime = (time) => new Date(time).toLocaleString([], { dateStyle: "medium", timeStyle: "short" });

export const formatRounded = (number) => formatValue(Number(number.toPrecision(3)));

export const formatSolution = (solution) => caseBase.solution.map((attribute) => formatValue(getValue(solution, attribute))).join(", ");

export function formatValue(value) {
  if (value == null) return "–";
  if (Array.isArray(value)) return value.map(formatValue).join(", ") || "(empty)";
  if (typeof value === "object") return JSON.stringify(value);
  if (typeof value !== "number") return String(value);
  const magnitude = Math.abs(value);
  if (magnitude >= 1e15 || (magnitude && magnitude < 1e-4)) return value.toExponential(3);
  const precision = magnitude >= 1e5 ? { maximumFractionDigits: 0 } : { maximumSignificantDigits: 6 };
  return value.toLocaleString("en", { ...precision, useGrouping: magnitude >= 1e4 });
}

/** Render a value for a table cell. A long one is truncated, and has a tooltip. */
export function renderValue(value) {
  const text = formatValue(value);
  const title = text.length > TOOLTIP_LENGTH_THRESHOLD && text.slice(0, MAX_TOOLTIP_LENGTH);
  return h(value == null ? "span.muted" : "span.clamp", { title }, text);
}

/** Render the values that a record has, as a description list. */
export function renderRecord(attributes, record) {
  const entries = attributes
    .filter((attribute) => getValue(record, attribute) != null)
    .map((attribute) => h("div", {}, h("dt", {}, attribute.name), h("dd", {}, renderValue(getValue(record, attribute)))));
  return h("dl.record", {}, entries);
}
