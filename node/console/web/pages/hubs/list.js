// All hubs.

import { call, pages } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { count, counted, seconds, size, span, sum } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { directory } from "../../ui/directory.js";
import { badge, empty } from "../../ui/notices.js";
import { button, muted, page } from "../../ui/page.js";
import { countColumn } from "../../ui/table.js";
import { eventsIn } from "./partitions.js";
import { createHub } from "./settings.js";

export function hubsPage() {
  /** @type {Map<string, Api.Partition[]>} Only of the hubs that are drawn. */
  let partitions = new Map();
  /** @type {(figure: (partitions: Api.Partition[], hub: Api.Hub) => Content) => (hub: Api.Hub) => Content} */
  const ofPartitions = (figure) => (hub) => {
    const known = partitions.get(hub.id);
    return known ? figure(known, hub) : muted("…");
  };
  const list = directory({
    async *load() {
      for await (const { hubs } of pages("Hubs/ListHubs")) yield hubs;
    },
    async enrich(hubs) {
      /** @type {typeof partitions} */
      const fresh = new Map();
      const fetch = async (/** @type {Api.Hub} */ { name, id }) =>
        fresh.set(id, (await call("Hubs/ListPartitions", { hub: name })).partitions);
      // One may just have been deleted.
      await Promise.allSettled(hubs.map(fetch));
      partitions = fresh;
    },
    name: (hub) => hub.name,
    addressOf: (name) => href(["hubs", name]),
    columns: [
      {
        title: "Name",
        look: "wide",
        cell: (hub) => [h("a", { href: href(["hubs", hub.name]) }, hub.name), hubTags(hub)],
      },
      countColumn("Partitions", (hub) => hub.partitionCount, { look: "minor" }),
      {
        title: "Events",
        look: "number",
        cell: ofPartitions((all, { compaction }) => {
          const events = sum(all.map(eventsIn));
          return [compaction?.enabled && events > 0 && "≤ ", count(events)];
        }),
      },
      {
        title: "Size",
        look: "number",
        cell: ofPartitions((all) => size(sum(all.map((it) => it.bytes)))),
      },
      { title: "Retention", look: "number minor", cell: retentionOf },
    ],
    none: () =>
      empty(
        "No hubs yet",
        "A hub is a log of events, which any number of readers go through in order.",
      ),
  });
  return page({ title: "Hubs", actions: button("New hub", createHub, "primary") }, list);
}

/** @param {Api.Hub} hub */
export function hubTags({ capture, compaction, throughput }) {
  const tags = [
    capture && "Capture",
    compaction?.enabled && "Compacted",
    throughput && counted(throughput.units, "throughput unit"),
  ];
  return tags.map((tag) => tag && badge("plain", tag));
}

/** @param {Api.Hub} hub */
function retentionOf({ timeRetention }) {
  return timeRetention?.maxAge ? span(seconds(timeRetention.maxAge)) : "For ever";
}
