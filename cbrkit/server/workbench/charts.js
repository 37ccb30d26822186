// The Charts view. The server renders SVG, which is shown in <img> elements so that no script in it can run.

import { caseBase, createSerialQueue, getJson } from "./api.js";
import { createLoader, h, renderEmptyState, renderField, renderOption, setChildren } from "./dom.js";

const SLOW_CHARTS = ["confusion", "score_by_k"]; // for a tuned config, these repeat the tuning
const K_VALUES = ["1", "3", "5", "10", "25"];
const enqueueFastChart = createSerialQueue();
const enqueueSlowChart = createSerialQueue();

export function createChartsView() {
  const element = h("div.charts");
  let displayedRevision = null;
  const loadCharts = createLoader(element, async () => {
    if (!caseBase.cases) return h("section.card.wide", {}, renderEmptyState("Nothing to draw", "The charts need some cases."));
    return (await getJson("charts")).map(renderChartCard);
  });

  function onActivate() {
    if (displayedRevision !== caseBase.revision) loadCharts();
    displayedRevision = caseBase.revision;
  }

  return { element, onActivate };
}

function renderChartCard({ name, title, caption }) {
  const container = h("div.chart-image");
  const options = {};
  const enqueueChart = SLOW_CHARTS.includes(name) ? enqueueSlowChart : enqueueFastChart;
  const loadImage = createLoader(container, renderImage, "Drawing…");

  async function renderImage() {
    const { svg } = await enqueueChart(() => getJson(`charts/${name}`, options));
    return h("img", { alt: `${title}. ${caption}`, src: `data:image/svg+xml,${encodeURIComponent(svg)}` });
  }

  function renderSelect(key, label, values) {
    const onchange = (event) => {
      options[key] = event.target.value || null;
      setChildren(container);
      loadImage();
    };
    return renderField(label, h("select", { onchange }, renderOption("", "auto"), values.map((value) => renderOption(value))));
  }

  const axisNames = caseBase.problem.filter((attribute) => attribute.ordered || attribute.values.length).map((attribute) => attribute.name);
  const controls =
    name === "regions" &&
    h("div.chart-options", {}, renderSelect("x", "X axis", axisNames), renderSelect("y", "Y axis", axisNames), renderSelect("k", "k", K_VALUES));
  loadImage();
  return h(name === "curves" ? "section.card.wide" : "section.card", {}, h("h2", {}, title), h("p.muted", {}, caption), container, controls);
}
