// Zones, their nodes, and the replicas on those.

import { h } from "../../lib/dom.js";
import { count, size, sum, words } from "../../lib/format.js";
import { badge } from "../../ui/notices.js";
import { muted } from "../../ui/page.js";
import { bar, table } from "../../ui/table.js";

/** @type {Record<string, import("../../ui/notices.js").Tone>} */
const TONES = { STATE_LEADING: "good", STATE_FOLLOWING: "plain", STATE_CATCHING_UP: "warn" };

/**
 * @param {Api.Status} status
 * @param {Api.NodeActivity[]} activity
 */
export function zoneCards(status, activity) {
  const zones = Map.groupBy(status.nodes, ({ node }) => node.zone);
  const cards = [...zones].map(([zone, nodes]) =>
    h(
      "section",
      { class: "card zone", "aria-label": `Zone ${zone}` },
      h("h3", `Zone ${zone}`),
      nodes.map((it) =>
        nodeLines(
          it,
          status.shards,
          activity.find(({ node }) => node === it.node.id),
        ),
      ),
    ),
  );
  return h("div", { class: "grid" }, cards);
}

/**
 * @param {Api.NodeStatus} status
 * @param {Api.Shard[]} shards
 * @param {Api.NodeActivity | undefined} activity
 */
function nodeLines(status, shards, activity) {
  const { id, address } = status.node;
  const replicas = replicasOn(id, shards);
  const led = shards.filter(({ leader }) => leader === id).length;
  const [used, free] = [sum(replicas.map((it) => it.diskBytes)), activity?.freeBytes];
  const figures = [
    bar(used, used + (free ?? 0), "Disk used"),
    h(
      "div",
      { class: "row apart muted" },
      h("span", `${size(used)} used`, free !== undefined && `, ${size(free)} free`),
      h("span", `Leads ${led} of ${replicas.length}`),
    ),
  ];
  return h(
    "div",
    { class: "node" },
    h(
      "div",
      { class: "row apart" },
      h("span", h("strong", `Node ${id}`), " ", muted(address)),
      nodeState(status, shards),
    ),
    status.reachable ? figures : muted("It does not answer."),
  );
}

/**
 * @param {Api.NodeStatus} status
 * @param {Api.Shard[]} shards
 */
function nodeState({ node, reachable, draining }, shards) {
  if (!reachable) return badge("bad", "Down");
  if (replicasOn(node.id, shards).some(({ fault }) => fault)) return badge("bad", "Damaged");
  const withLeader = shards.filter(({ leader }) => leader !== undefined);
  if (replicasOn(node.id, withLeader).some(({ state }) => state === "STATE_CATCHING_UP"))
    return badge("warn", "Catching up");
  return draining ? badge("warn", "Draining") : badge("good", "Up");
}

/**
 * @param {number} id
 * @param {Api.Shard[]} shards
 */
const replicasOn = (id, shards) =>
  shards.flatMap((shard) => shard.replicas).filter(({ node }) => node === id);

/** @param {Api.Status} status */
export function shardTable({ nodes, shards }) {
  const ofNodes = nodes.map(({ node }) => ({
    title: `Node ${node.id}`,
    cell: (/** @type {Api.Shard} */ shard) => replicaCell(shard, node.id),
  }));
  return table(
    [{ title: "Shard", cell: (it) => [it.id, " ", muted(words(it.kind, "KIND_"))] }, ...ofNodes],
    shards,
  );
}

/**
 * @param {Api.Shard} shard
 * @param {number} node
 */
function replicaCell({ replicas, leader }, node) {
  const replica = replicas.find((it) => it.node === node);
  if (!replica) return muted("–");
  const { state, applied, diskBytes, fault } = replica;
  if (state === "STATE_CATCHING_UP" && leader === undefined) return badge("warn", "No leader");
  const behind = Math.max(...replicas.map((it) => Number(it.applied))) - Number(applied);
  const detail =
    state === "STATE_CATCHING_UP" && behind > 0
      ? `${count(behind)} entries behind`
      : size(diskBytes);
  return [
    badge(TONES[state] ?? "bad", words(state, "STATE_")),
    state !== "STATE_UNREACHABLE" && [" ", muted(fault || detail)],
  ];
}
