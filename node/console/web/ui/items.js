// Events and messages, as a list of lines that each open.

import { asText, byteLength, fromBase64, hex } from "../lib/bytes.js";
import { h, show } from "../lib/dom.js";
import { moment, size } from "../lib/format.js";
import { bodyView } from "./body.js";
import { copyButton } from "./copy.js";
import { problem } from "./notices.js";
import { button, facts } from "./page.js";
import { propertyList } from "./properties.js";

/**
 * @typedef {object} Item
 * @property {string} place Its offset or number.
 * @property {Api.Time} time
 * @property {string | undefined} label Its key or id.
 * @property {Content} tag
 * @property {Api.Base64} body
 * @property {[string, Content][]} facts
 * @property {Api.Properties} properties
 * @property {string} address Of a page that starts with it.
 * @property {boolean} isLinked Whether that is this page, which then opens it.
 */

/** Whole groups of Base64, for 180 bytes. */
const PREVIEW_LENGTH = 240;
/** Earlier lines make room beyond this, since each holds its body. */
const MAX_LINES = 500;
/** Steps that find little go on until they have filled a screen, or taken this long. */
const ENOUGH = { lines: 25, ms: 1000 };

/** @param {Item} item */
export function line(item) {
  const start = fromBase64(item.body.slice(0, PREVIEW_LENGTH));
  const summary = h(
    "summary",
    h("span", { class: "place" }, item.place),
    h("time", { datetime: item.time, title: item.time }, moment(item.time)),
    h("span", { class: "label" }, item.label),
    h("code", asText(start) ?? hex(start)),
    h("span", item.tag),
    h("span", { class: "size" }, size(byteLength(item.body))),
  );
  const ontoggle = () => element.childElementCount === 1 && element.append(inside(item));
  /** @type {HTMLDetailsElement} */
  const element = h("details", { class: "item", open: item.isLinked, ontoggle }, summary);
  return element;
}

/** @param {Item} item */
function inside(item) {
  const about = h(
    "div",
    { class: "stack close" },
    facts(item.facts),
    Object.keys(item.properties).length > 0 && [
      h("h3", "Properties"),
      propertyList(item.properties),
    ],
    h(
      "div",
      copyButton("Copy a link", () => new URL(item.address, location.href).href),
    ),
  );
  return h("div", { class: "inside" }, bodyView(item.body, `${item.place}.bin`), about);
}

export const itemList = () => h("div", { class: "card items" });

/**
 * @param {HTMLElement} list
 * @param {Item[]} items
 */
export function addOnTop(list, items) {
  list.prepend(...items.map(line));
  while (list.childElementCount > MAX_LINES) list.lastElementChild?.remove();
}

/**
 * A list that takes a page's worth of steps at a time. A step may find nothing, and say how far it is.
 * @param {() => Promise<{items: Item[], hasMore: boolean, progress?: string}>} step
 * @param {Content} none
 */
export function pagedItems(step, none) {
  const [list, footer] = [itemList(), h("div", { class: "row" })];
  const status = h("span", { class: "muted", role: "status" }, "Loading…");

  async function more() {
    const began = performance.now();
    let [isStopped, added] = [false, 0];
    const hadFocus = footer.contains(document.activeElement);
    const stop = button("Stop", () => {
      isStopped = true;
    });
    show(footer, status);
    try {
      while (true) {
        const { items, hasMore, progress } = await step();
        const lines = items.map(line);
        list.append(...lines);
        // The button that had it is gone.
        if (hadFocus && document.activeElement === document.body)
          lines[0]?.querySelector("summary")?.focus({ preventScroll: true });
        while (list.childElementCount > MAX_LINES) list.firstElementChild?.remove();
        show(status, progress);
        if (!hasMore)
          return list.childElementCount ? show(footer, status) : show(footer, none, status);
        added += items.length;
        const isEnough = added >= (performance.now() - began < ENOUGH.ms ? ENOUGH.lines : 1);
        if (isEnough || isStopped || !list.isConnected)
          return show(footer, button("More", more), status);
        if (!stop.isConnected) footer.prepend(stop);
      }
    } catch (error) {
      show(footer, problem(error), button("Try again", more));
    }
  }

  more();
  return h("div", { class: "stack close" }, list, footer);
}
