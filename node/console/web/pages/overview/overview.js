// "Is it healthy?"

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { counted, sentence } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { live } from "../../ui/live.js";
import { withCommands } from "../../ui/notices.js";
import { page, section } from "../../ui/page.js";
import { shardTable, zoneCards } from "./nodes.js";
import { trafficCharts } from "./traffic.js";

export function overviewPage() {
  return page({ title: "Overview" }, live(overview));
}

async function overview() {
  const activity = call("Console/GetActivity");
  const [status, { nodes }, traffic] = await Promise.all([
    call("Cluster/GetStatus"),
    activity,
    // At once, since the status may wait for an election.
    activity.then(trafficCharts),
  ]);
  return [
    verdict(status),
    zoneCards(status, nodes),
    section("Traffic", null, traffic),
    section("Replicas", null, shardTable(status)),
  ];
}

/** @param {Api.Status} status */
function verdict(status) {
  const [tone, title, detail] = inWords(status);
  const problems = status.problems.map(({ summary, advice }) =>
    h(
      "li",
      h("strong", withCommands(sentence(summary))),
      h("p", advice && withCommands(sentence(advice))),
    ),
  );
  const captures = status.stuckCaptures.map(({ hub, fault }) => {
    const link = h("a", { href: href(["hubs", hub]) }, hub);
    return h("li", h("strong", "The capture of ", link, " is stuck."), h("p", sentence(fault)));
  });
  return h(
    "section",
    { class: `verdict ${tone}`, role: "status" },
    h("h2", title),
    h("p", detail),
    problems.length + captures.length > 0 && h("ul", problems, captures),
  );
}

/** @param {Api.Status} status */
function inWords({ healthy, available, rebalancing, nodes, shards, stuckCaptures }) {
  const zones = new Set(nodes.map(({ node }) => node.zone));
  if (healthy) {
    const extent = `${counted(nodes.length, "node")} in ${counted(zones.size, "zone")}`;
    const moving = rebalancing ? " Replicas or leaders are moving to even out the load." : "";
    const detail = `${extent}. Every replica has caught up.${moving}`;
    return stuckCaptures.length > 0
      ? ["warn", "Capture is stuck", detail]
      : ["good", "All is well", detail];
  }
  if (!available) {
    const leaderless = shards.filter(({ leader }) => leader === undefined).length;
    const detail = `No leader for ${leaderless} of ${counted(shards.length, "shard")}.`;
    return ["bad", "Reads and writes are failing", detail];
  }
  const isUp = (/** @type {string} */ zone) =>
    nodes.some((it) => it.reachable && it.node.zone === zone);
  const [lostZone, silent] = [
    [...zones].find((zone) => !isUp(zone)),
    nodes.filter((it) => !it.reachable),
  ];
  const detail = "Every shard has a leader and a majority, so clients are still served.";
  if (lostZone !== undefined) return ["warn", `Zone ${lostZone} is down`, detail];
  return [
    "warn",
    silent.length ? `${counted(silent.length, "node")} down` : "Needs attention",
    detail,
  ];
}
