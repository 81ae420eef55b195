// Browsing a hub's events, and following new ones.

import { h, show } from "../../lib/dom.js";
import { counted, sum } from "../../lib/format.js";
import { go, here, href } from "../../lib/route.js";
import { choice, number, time } from "../../ui/fields.js";
import { addOnTop, itemList, pagedItems } from "../../ui/items.js";
import { polled } from "../../ui/live.js";
import { badge, empty } from "../../ui/notices.js";
import { muted } from "../../ui/page.js";
import { isUnread, retained, skipTo, takePage } from "./reader.js";

/** @typedef {import("./reader.js").Range} Range */

/** @type {[string, string][]} */
const STARTS = [
  ["", "The newest"],
  ["earliest", "The earliest"],
  ["offset", "An offset"],
  ["time", "A time"],
  ["live", "Now, and follow"],
];

/** @param {Api.Hub} hub */
export function eventBrowser(hub) {
  const { query } = here();
  const only = query.get("partition") ? Number(query.get("partition")) : undefined;
  return [
    controls(hub, query),
    query.get("from") === "live" ? follow(hub, only) : browse(hub, only, query),
  ];
}

/**
 * @param {Api.Hub} hub
 * @param {string | null} chosen
 */
export function partitionChoice(hub, chosen, any = "All") {
  /** @type {[string, string][]} */
  const each = Array.from({ length: hub.partitionCount }, (_, id) => [`${id}`, `${id}`]);
  return choice("Partition", [["", any], ...each], chosen);
}

/**
 * @param {Api.Hub} hub
 * @param {URLSearchParams} query
 */
function controls(hub, query) {
  const partition = partitionChoice(hub, query.get("partition"));
  const from = choice("From", STARTS, query.get("from"), { onchange: reveal });
  const offset = number("Offset", Number(query.get("offset")));
  const since = time("Time", query.get("time") ?? new Date(Date.now() - 600_000).toJSON());
  function reveal() {
    offset.element.hidden = from.read() !== "offset";
    since.element.hidden = from.read() !== "time";
  }
  function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    const place = { offset: { offset: offset.read() }, time: { time: since.read() } }[from.read()];
    go(href(here().path, { partition: partition.read(), from: from.read(), ...place }));
  }
  reveal();
  const fields = [partition, from, offset, since].map(({ element }) => element);
  return h("form", { class: "toolbar", onsubmit }, fields, h("button", "Show"));
}

/**
 * @param {Api.Hub} hub
 * @param {number | undefined} only
 * @param {URLSearchParams} query
 */
function browse(hub, only, query) {
  const [offset, since] = [Number(query.get("offset")), query.get("time")];
  /** @type {Range[] | undefined} */
  let ranges;
  async function chosenRanges() {
    const all = await retained(hub, only);
    for (const range of all) range.start = Math.max(range.start, offset || 0);
    if (since && all.length > 0) await skipTo(hub, all, since);
    return all;
  }
  async function step() {
    ranges ??= await chosenRanges();
    const events = await takePage(hub, ranges, query.get("from") ? "oldest" : "newest");
    return { items: events.map((event) => toItem(hub, event)), hasMore: ranges.some(isUnread) };
  }
  return pagedItems(step, empty("No events here", "Start elsewhere, or send one."));
}

/**
 * Takes the newest page each second, so it keeps up with any rate.
 * @param {Api.Hub} hub
 * @param {number | undefined} only
 */
function follow(hub, only) {
  const [list, status] = [itemList(), h("p", { class: "row" })];
  /** @type {Map<number, number> | undefined} */
  let seen;
  let passedOver = 0;
  async function step() {
    const isReading = list.querySelector("[open]");
    if (!isReading) {
      const ranges = await retained(hub, only);
      const ends = new Map(ranges.map(({ partition, end }) => [partition, end]));
      for (const range of ranges)
        range.start = Math.max(range.start, (seen ?? ends).get(range.partition) ?? 0);
      addOnTop(
        list,
        (await takePage(hub, ranges, "newest")).map((event) => toItem(hub, event)),
      );
      passedOver += sum(ranges.map(({ start, end }) => end - start));
      seen = ends;
    }
    const detail = passedOver
      ? `${counted(passedOver, "event")} came too fast to be shown.`
      : "New events appear on top.";
    show(
      status,
      isReading
        ? [badge("warn", "Paused"), muted("Close the event to go on.")]
        : [badge("good", "Following"), muted(detail)],
    );
  }
  return polled(h("div", { class: "stack close" }, status, list), step, () => 1000);
}

/**
 * @param {Api.Hub} hub
 * @param {import("./reader.js").Stored} event
 * @returns {import("../../ui/items.js").Item}
 */
function toItem(hub, { partition, offset, time, key, body, properties, tombstone }) {
  const address = href(["hubs", hub.name, "events"], { partition, from: "offset", offset });
  return {
    place: `${partition}:${offset}`,
    time,
    label: key,
    tag: tombstone && badge("plain", "Tombstone"),
    body,
    properties,
    facts: [
      ["Partition", partition],
      ["Offset", offset],
      ["Stored", time],
      ["Key", key],
    ],
    address,
    isLinked: address === location.hash,
  };
}
