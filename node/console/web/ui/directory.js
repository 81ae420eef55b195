// A list of thousands that can be filtered and sorted, of which a page's worth is drawn.

import { Failure } from "../lib/api.js";
import { h, show, update } from "../lib/dom.js";
import { count, sentence } from "../lib/format.js";
import { go, here, remember } from "../lib/route.js";
import { form } from "./dialog.js";
import { text } from "./fields.js";
import { polled } from "./live.js";
import { empty, loading } from "./notices.js";
import { muted } from "./page.js";
import { table } from "./table.js";

const ROWS = 50;
const TYPING_MS = 200;
/** A long list is loaded less often, so that it takes a small part of a node's time. */
const pauseMs = (/** @type {number} */ takenMs) => Math.max(3000, 10 * takenMs);

/**
 * @template Row
 * @param {object} list
 * @param {() => AsyncIterable<Row[]>} list.load Gives them in parts, by name.
 * @param {(row: Row) => string} list.name
 * @param {(import("./table.js").Column<Row> | false)[]} list.columns
 * @param {() => Content} list.none
 * @param {(name: string) => string} list.addressOf For whoever may use some, but not list them.
 * @param {(rows: Row[]) => Promise<unknown>} [list.enrich] Fetches more about those that are drawn.
 */
export function directory({ load, name, columns, none, addressOf, enrich }) {
  const { query } = here();
  const view = {
    q: query.get("q") ?? "",
    sort: query.get("sort") ?? "",
    page: Number(query.get("page")) || 1,
  };
  /** @type {Row[]} */
  let all = [];
  let isComplete = false;
  let enriching = 0;

  /** @type {HTMLInputElement} */
  const filter = h("input", {
    type: "search",
    placeholder: "Filter by name",
    "aria-label": "Filter by name",
    value: view.q,
    oninput: () => change({ q: filter.value, page: 1 }),
  });
  const content = h("div", { class: "stack close" }, loading());

  function change(/** @type {Partial<typeof view>} */ changes) {
    Object.assign(view, changes);
    remember({ ...view, page: view.page > 1 ? view.page : undefined });
    const shown = draw();
    clearTimeout(enriching);
    enriching = setTimeout(() => enrich?.(shown).then(draw), TYPING_MS);
  }

  function heading(/** @type {import("./table.js").Column<Row>} */ { title, rank }) {
    if (!rank) return title;
    const isChosen = view.sort === title;
    const onclick = () => change({ sort: isChosen ? "" : title, page: 1 });
    return h(
      "button",
      { type: "button", class: "sort", "aria-pressed": `${isChosen}`, onclick },
      title,
    );
  }

  function draw() {
    const wanted = view.q.trim().toLowerCase();
    const rows = all.filter((row) => name(row).toLowerCase().includes(wanted));
    const rank = columns.filter((it) => it !== false).find((it) => it.title === view.sort)?.rank;
    if (rank) rows.sort((a, b) => rank(b) - rank(a));
    const last = Math.ceil(rows.length / ROWS);
    const page = Math.max(1, Math.min(Math.floor(view.page), last));
    const shown = rows.slice((page - 1) * ROWS, page * ROWS);
    if (rows.length === 0) {
      const nothing = all.length
        ? empty("No name has that in it", "Try a shorter filter.")
        : none();
      update(content, isComplete ? nothing : loading());
      return shown;
    }
    const first = (page - 1) * ROWS + 1;
    const range = `${count(first)}–${count(first + shown.length - 1)} of ${count(rows.length)}`;
    // Both are always there, so that the one with the focus stays what it is.
    const turn = (/** @type {string} */ label, /** @type {number} */ to) =>
      h(
        "button",
        { type: "button", disabled: to < 1 || to > last, onclick: () => change({ page: to }) },
        label,
      );
    const turns = last > 1 && [turn("Previous", page - 1), turn("Next", page + 1)];
    const footer = [muted(range, !isComplete && " so far…"), h("div", { class: "actions" }, turns)];
    update(content, table(columns, shown, heading), h("div", { class: "row" }, footer));
    return shown;
  }

  async function reload() {
    const loaded = [];
    for await (const rows of load()) {
      if (loaded.length > 0 && !content.isConnected) return;
      loaded.push(...rows);
      if (isComplete) continue;
      all = loaded;
      draw();
    }
    [all, isComplete] = [loaded, true];
    const shown = draw();
    await enrich?.(shown).then(draw);
  }

  function offerByName(/** @type {unknown} */ error) {
    if (!(error instanceof Failure && error.kind === "PERMISSION_DENIED")) throw error;
    show(whole, byName(error.message, addressOf));
  }

  const list = polled(content, () => reload().catch(offerByName), pauseMs);
  const whole = h("div", { class: "stack close" }, filter, list);
  return whole;
}

/**
 * @param {string} refusal
 * @param {(name: string) => string} addressOf
 */
function byName(refusal, addressOf) {
  const name = text("Name", "", { required: true });
  const open = form(
    { verb: "Open", run: async () => go(addressOf(name.read() ?? "")) },
    name.element,
  );
  const why = h("p", sentence(refusal), " So there is no list, but you can open one by its name.");
  return h("div", { class: "card settings stack" }, why, open);
}
