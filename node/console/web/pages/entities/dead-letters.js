// Why messages have died, and what to do with them.

import { call } from "../../lib/api.js";
import { h, show, update } from "../../lib/dom.js";
import { count, counted } from "../../lib/format.js";
import { here } from "../../lib/route.js";
import { ask } from "../../ui/dialog.js";
import { code, group, number } from "../../ui/fields.js";
import { live, refresh } from "../../ui/live.js";
import { empty, loading, notice, problem, toast } from "../../ui/notices.js";
import { button, muted, section } from "../../ui/page.js";
import { bar, countColumn, table } from "../../ui/table.js";
import { withCounts } from "./depth.js";
import { addressOf, nameOf, sourceOf } from "./kinds.js";
import { messagesIn } from "./messages.js";
import { purge } from "./purge.js";

/** Counting stops at either of these until it is asked to go on. */
const MAX_CALLS = 10;
const MAX_REASONS = 1000;
const SHOWN_REASONS = 20;

/** @type {Set<Api.Long>} The entities in which a redrive is known to have started, but not ended. */
const redriving = new Set();

const none = () =>
  empty("No dead letters", "A message comes here when it has failed too often, or is rejected.");

/** @param {Api.Entity} entity */
export function deadLettersView(entity) {
  const isTransfer = here().query.get("of") === "transfers";
  const source = sourceOf(
    entity,
    isTransfer ? "SUB_QUEUE_TRANSFER_DEAD_LETTERS" : "SUB_QUEUE_DEAD_LETTERS",
  );
  const actions = h(
    "div",
    { class: "actions" },
    button("Redrive all", () => redrive(entity, source)),
    button("Purge", () => purge(entity, source), "danger"),
  );
  const title = isTransfer ? "Not forwarded, by reason" : "By reason";
  const [counts, list] = [h("div", { class: "stack close" }), h("div", { class: "stack" })];
  function reload(/** @type {boolean} */ hasAny) {
    actions.hidden = !hasAny;
    show(counts, hasAny ? reasons(entity, source) : none());
    show(list, hasAny && messagesIn(entity, source));
  }
  reload(true);
  return [section(title, actions, news(entity, isTransfer, reload), counts), list];
}

/**
 * @param {Api.Entity} entity
 * @param {boolean} isTransfer
 * @param {(hasAny: boolean) => void} onChange Hears of the first, of the last, and of a redrive's end.
 */
function news(entity, isTransfer, onChange) {
  let hadAny = true;
  const stop = () =>
    call("Entities/StopRedrive", { path: entity.path }).then(refresh, (error) =>
      toast(problem(error)),
    );
  return live(async () => {
    const wasRunning = redriving.has(entity.id);
    const { redrive, deadLetters, transferDeadLetters } = (await withCounts(entity)).counts;
    if (redrive?.running) redriving.add(entity.id);
    const hasEnded = wasRunning && !redrive?.running && redriving.delete(entity.id);
    const hasAny = Number(isTransfer ? transferDeadLetters : deadLetters) > 0;
    if (hasEnded || hasAny !== hadAny) onChange(hasAny);
    hadAny = hasAny;
    const others = Number(isTransfer ? deadLetters : transferDeadLetters);
    const address = addressOf(entity, "dead-letters", { of: isTransfer ? "" : "transfers" });
    const link = h(
      "a",
      { href: address },
      counted(others, isTransfer ? "ordinary dead letter" : "message"),
    );
    const moved = counted(redrive?.moved ?? 0, "message");
    return [
      redrive?.running &&
        notice("warn", `A redrive has moved ${moved} so far. `, button("Stop it", stop, "quiet")),
      redrive &&
        !redrive.running &&
        muted(`The last redrive moved ${moved} and passed over ${count(redrive.skipped)}.`),
      others > 0 && notice("plain", link, isTransfer ? " besides." : " could not be forwarded."),
    ];
  });
}

/**
 * @param {Api.Entity} entity
 * @param {Api.Source} source
 */
function reasons(entity, source) {
  const [part, trouble] = [h("div", { class: "stack close" }, loading()), h("div")];
  /** @type {Map<string | null, number>} */
  const counts = new Map();
  /** @type {string | null} */
  let from = "0";
  let lookedAt = 0;

  async function countOn() {
    for (let calls = 1; from !== null; calls++) {
      /** @type {Api.Responses["Console/CountReasons"]} */
      const scan = await call("Console/CountReasons", { source, from });
      for (const { reason, count } of scan.found)
        counts.set(reason, count + (counts.get(reason) ?? 0));
      [from, lookedAt] = [scan.next, lookedAt + scan.lookedAt];
      const isPaused = calls === MAX_CALLS || counts.size >= MAX_REASONS || !part.isConnected;
      draw(isPaused);
      if (isPaused) return;
    }
  }

  function start() {
    if (lookedAt > 0) draw(false);
    show(trouble);
    countOn().catch((error) => {
      if (lookedAt > 0) draw(true);
      else show(part);
      show(trouble, problem(error));
    });
  }

  function draw(/** @type {boolean} */ isPaused) {
    const rows = [...counts].sort((a, b) => b[1] - a[1]);
    const unfinished = [
      muted(`Among the first ${count(lookedAt)}.`),
      isPaused && button("Count on", start, "quiet"),
    ];
    update(
      part,
      rows.length > 0 ? reasonTable(entity, source, rows.slice(0, SHOWN_REASONS)) : none(),
      rows.length > SHOWN_REASONS &&
        muted(`And ${counted(rows.length - SHOWN_REASONS, "rarer reason")}.`),
      from !== null && h("div", { class: "row" }, unfinished),
    );
  }

  start();
  return [part, trouble];
}

/**
 * @param {Api.Entity} entity
 * @param {Api.Source} source
 * @param {[reason: string | null, count: number][]} rows
 */
function reasonTable(entity, source, rows) {
  const filterFor = (/** @type {string | null} */ reason) =>
    reason === null
      ? "DeadLetterReason IS NULL"
      : `DeadLetterReason = '${reason.replaceAll("'", "''")}'`;
  const address = (/** @type {string | null} */ reason) =>
    addressOf(entity, "dead-letters", {
      of: here().query.get("of") ?? "",
      by: "filter",
      q: filterFor(reason),
    });
  return table(
    [
      {
        title: "Reason",
        look: "prose",
        cell: ([reason]) => h("a", { href: address(reason) }, reason || "None given"),
      },
      {
        title: "Share",
        look: "wide minor",
        cell: ([, count]) => bar(count, rows[0][1], "Share of the dead letters"),
      },
      countColumn("Messages", ([, count]) => count),
      {
        title: "",
        look: "number",
        cell: ([reason]) =>
          button("Redrive", () => redrive(entity, source, filterFor(reason)), "quiet"),
      },
    ],
    rows,
  );
}

/**
 * @param {Api.Entity} entity
 * @param {Api.Source} source
 * @param {string} [only]
 */
function redrive(entity, source, only) {
  const filter = code("Only those that match", only, { rows: 2, placeholder: "All" });
  const rate = number("Messages a second", undefined, { min: 1, placeholder: "No limit" });
  async function run() {
    const text = filter.read().trim();
    await call("Entities/StartRedrive", {
      source,
      filter: text ? { text } : undefined,
      messagesPerSecond: rate.read(),
    });
    toast("The redrive has started.");
    redriving.add(entity.id);
  }
  const effect = h("p", `They go to the end of ${nameOf(entity)}, where receivers get them again.`);
  ask("Redrive dead letters?", [effect, group(filter, rate)], { verb: "Redrive", run });
}
