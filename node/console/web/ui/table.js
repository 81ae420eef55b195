// Rows of figures.

import { h } from "../lib/dom.js";
import { count } from "../lib/format.js";
import { muted } from "./page.js";

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => Content} cell
 * @property {string} [look] Any of `number`, `wide` and `minor`, which a phone leaves out.
 * @property {(row: Row) => number} [rank] Lets a directory sort by it, highest first.
 */

/**
 * @template Row
 * @param {(Column<Row> | false)[]} offered
 * @param {Row[]} rows
 * @param {(column: Column<Row>) => Content} heading
 */
export function table(offered, rows, heading = ({ title }) => title) {
  const columns = offered.filter((column) => column !== false);
  const headings = columns.map((it) => h("th", { scope: "col", class: it.look }, heading(it)));
  const lines = rows.map((row) =>
    h(
      "tr",
      columns.map((it) => h("td", { class: it.look }, it.cell(row))),
    ),
  );
  return h(
    "div",
    { class: "card scrolls" },
    h("table", h("thead", h("tr", headings)), h("tbody", lines)),
  );
}

/**
 * A column of counts, in which zeros recede.
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number | string} figure
 * @param {{tone?: string, look?: string}} options
 * @returns {Column<Row>}
 */
export function countColumn(title, figure, { tone, look = "" } = {}) {
  const rank = (/** @type {Row} */ row) => Number(figure(row));
  const cell = (/** @type {Row} */ row) =>
    rank(row) ? h("span", { class: tone }, count(figure(row))) : muted("0");
  return { title, cell, rank, look: `number ${look}` };
}

/**
 * @param {number} value
 * @param {number} max
 * @param {string} label
 */
export const bar = (value, max, label) =>
  h("progress", { value, max: max || 1, "aria-label": label });
