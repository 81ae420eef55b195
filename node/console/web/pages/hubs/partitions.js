// What a hub's partitions hold, and how evenly.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { age, ageOf, count, roughly, seconds, sentence, size, sum } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { rates, record } from "../../lib/series.js";
import { chart } from "../../ui/chart.js";
import { live } from "../../ui/live.js";
import { notice } from "../../ui/notices.js";
import { stats } from "../../ui/page.js";
import { bar, countColumn, table } from "../../ui/table.js";

/** The fullest partition has this many times its share. */
const NOTABLE_SKEW = 2;
/** Fewer events in each partition are uneven by chance. */
const TELLING_EVENTS = 100;

/** @param {Api.Partition} partition */
export const eventsIn = ({ firstOffset, endOffset }) => Number(endOffset) - Number(firstOffset);

/**
 * Nothing counts the events that compaction has left.
 * @param {Api.Hub} hub
 */
const unitOf = (hub) => (hub.compaction?.enabled ? "Events, at most" : "Events");

/** @param {Api.Hub} hub */
export function partitionsView(hub) {
  return live(async () => {
    const { partitions } = await call("Hubs/ListPartitions", { hub: hub.name });
    const [total, most] = [sum(partitions.map(eventsIn)), Math.max(...partitions.map(eventsIn))];
    const skew = (most * partitions.length) / total;
    const isSkewed = skew >= NOTABLE_SKEW && total >= TELLING_EVENTS * partitions.length;
    const written = record(`hub ${hub.id}`, [sum(partitions.map((it) => it.endOffset))]);
    const fault = partitions.find(({ capture }) => capture?.fault)?.capture?.fault;
    const uncaptured = sum(partitions.map(({ capture }) => capture?.lag ?? 0));
    return [
      h(
        "div",
        fault &&
          notice("bad", "Capture is stuck, and keeps the events meanwhile. ", sentence(fault)),
      ),
      stats(
        [unitOf(hub), count(total)],
        ["Size", size(sum(partitions.map((it) => it.bytes)))],
        ["Partitions", count(partitions.length)],
        ["Skew: fullest to mean", total ? `${skew.toFixed(1)}×` : "–", isSkewed && "warn"],
        hub.capture !== undefined && [
          "Not yet captured",
          count(uncaptured),
          Boolean(fault) && "bad",
        ],
      ),
      chart("Events stored", ["In"], rates(written), (it) => `${roughly(it)}/s`),
      partitionTable(hub, partitions, most),
    ];
  });
}

/**
 * @param {Api.Hub} hub
 * @param {Api.Partition[]} partitions
 * @param {number} most
 */
function partitionTable(hub, partitions, most) {
  const address = (/** @type {number} */ partition) =>
    href(["hubs", hub.name, "events"], { partition });
  return table(
    [
      { title: "Partition", cell: ({ id }) => h("a", { href: address(id) }, `Partition ${id}`) },
      {
        title: "Share",
        look: "wide",
        cell: (it) => bar(eventsIn(it), most, "Share of the events"),
      },
      countColumn(unitOf(hub), eventsIn),
      { title: "Size", look: "number minor", cell: (it) => size(it.bytes) },
      countColumn("First offset", (it) => it.firstOffset, { look: "minor" }),
      {
        title: "Last event",
        look: "number minor",
        cell: (it) => (it.lastTime ? `${ageOf(it.lastTime)} ago` : "–"),
      },
      hub.capture !== undefined && {
        title: "Capture",
        look: "number minor",
        cell: ({ capture }) =>
          Number(capture?.lag)
            ? `${count(capture?.lag ?? 0)} behind, ${age(seconds(capture?.lagTime))}`
            : "Up to date",
      },
    ],
    partitions,
  );
}
