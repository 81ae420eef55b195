// Lines over time.

import { h, svg } from "../lib/dom.js";
import { moment, span } from "../lib/format.js";
import { KEPT_MS } from "../lib/series.js";

/** @typedef {import("../lib/series.js").Sample} Sample */

const SHORTEST_MS = 60_000;
/** A line is not drawn across a longer time in which nobody looked. */
const GAP_MS = 10_000;
/** The picture's own units, in both directions. It is stretched to its box. */
const SIDE = 1000;

/**
 * @param {string} title
 * @param {string[]} names Those of the samples' values.
 * @param {Sample[]} samples
 * @param {(value: number) => string} format
 */
export function chart(title, names, samples, format) {
  const end = samples.at(-1)?.time ?? 0;
  const minutes = Math.ceil((end - (samples[0]?.time ?? 0)) / SHORTEST_MS);
  const width = Math.min(KEPT_MS, SHORTEST_MS * Math.max(1, minutes));
  const top = roundUp(
    Math.max(0, ...samples.flatMap(({ values }) => values.filter(Number.isFinite))),
  );
  const x = (/** @type {number} */ time) => SIDE - (SIDE * (end - time)) / width;
  const y = (/** @type {number} */ value) => SIDE - (SIDE * value) / (top || 1);
  const text = (value = Number.NaN) => (Number.isFinite(value) ? format(value) : "–");

  const lines = names.map((_, at) => {
    const parts = stretches(samples, at).map((stretch) => {
      const points = stretch.map(({ time, values }) => `${x(time)},${y(values[at])}`).join("L");
      const [from, to] = [stretch[0], stretch[stretch.length - 1]].map(({ time }) => x(time));
      return { line: `M${points}h0`, area: `M${from},${SIDE}L${points}L${to},${SIDE}Z` };
    });
    return svg(
      "g",
      { class: `series-${at}` },
      svg("path", { class: "area", d: parts.map(({ area }) => area).join("") }),
      svg("path", { class: "line", d: parts.map(({ line }) => line).join("") }),
    );
  });

  function explain(/** @type {Event} */ event) {
    const plot = /** @type {HTMLElement} */ (event.currentTarget);
    const { left, width: pixels } = plot.getBoundingClientRect();
    const { clientX } = /** @type {PointerEvent} */ (event);
    const at = (SIDE * (clientX - left)) / pixels;
    const sample = samples.find(({ time }) => x(time) >= at);
    if (!sample) return;
    const figures = names.map((name, index) => `${name} ${text(sample.values[index])}`);
    plot.dataset.reading = [moment(sample.time), ...figures].join(" · ");
  }

  const legend = names.map((name, at) =>
    h("span", { class: `key series-${at}` }, name, " ", h("b", text(samples.at(-1)?.values[at]))),
  );
  const picture = {
    viewBox: `0 0 ${SIDE} ${SIDE}`,
    preserveAspectRatio: "none",
    "aria-hidden": "true",
  };
  return h(
    "figure",
    { class: "card chart" },
    h("figcaption", h("h3", title), h("div", { class: "legend" }, legend)),
    h(
      "div",
      { class: "plot", onpointermove: explain },
      h("span", { class: "axis" }, top > 0 && format(top)),
      h("small", { class: "hint" }, samples.length < 3 && "It fills while you watch."),
      svg("svg", picture, lines.reverse()),
    ),
    h("div", { class: "axis times" }, h("span", `${span(width / 1000)} ago`), h("span", "now")),
  );
}

/** @param {...Content} figures */
export const charts = (...figures) => h("div", { class: "grid" }, figures);

/**
 * The runs of samples that are close together and have a value `at` that position.
 * @param {Sample[]} samples
 * @param {number} at
 */
function stretches(samples, at) {
  /** @type {Sample[][]} */
  const all = [[]];
  for (const [index, sample] of samples.entries()) {
    const hasValue = Number.isFinite(sample.values[at]);
    if (!hasValue || sample.time - samples[index - 1]?.time > GAP_MS) all.push([]);
    if (hasValue) all[all.length - 1].push(sample);
  }
  return all.filter((stretch) => stretch.length > 0);
}

/** @param {number} value */
function roundUp(value) {
  const unit = 10 ** Math.floor(Math.log10(value));
  return unit * ([2, 3, 5, 8, 12].find((step) => step * unit >= 1.1 * value) ?? 0);
}
