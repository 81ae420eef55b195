// Throughput and latency of the whole cluster, from each node's totals.

import { roughly, size, span, sum } from "../../lib/format.js";
import { record } from "../../lib/series.js";
import { chart, charts } from "../../ui/chart.js";

/** A rate over a longer time would say little about now. */
const MAX_INTERVAL_MS = 20_000;

/** @type {{time: number, nodes: Api.NodeActivity[]}} */
let earlier = { time: 0, nodes: [] };

/** @param {Api.Activity} activity */
export function trafficCharts({ nodes, writeSeconds }) {
  const time = Date.now();
  const elapsedMs = time - earlier.time;
  const before = new Map(earlier.nodes.map((it) => [it.node, it]));
  earlier = { time, nodes };

  // A node that has started again counts from zero, and one that was silent has no earlier total.
  const rise = (/** @type {"messages" | "bytes" | "writes"} */ total) =>
    nodes[0][total].map((_, at) => {
      const rises = nodes.map((it) => it[total][at] - (before.get(it.node) ?? it)[total][at]);
      return elapsedMs > MAX_INTERVAL_MS ? Number.NaN : sum(rises.filter((it) => it > 0));
    });
  const rate = (/** @type {"messages" | "bytes"} */ total) =>
    record(
      total,
      rise(total).map((it) => (1000 * it) / elapsedMs),
    );
  const latencies = [0.5, 0.99].map((share) => quantile(share, rise("writes"), writeSeconds));

  return charts(
    chart("Events and messages", ["In", "Out"], rate("messages"), (it) => `${roughly(it)}/s`),
    chart("Bytes", ["In", "Out"], rate("bytes"), (it) => `${size(it)}/s`),
    chart("Time to store", ["Median", "p99"], record("writes", latencies), span),
  );
}

/**
 * Estimates as Prometheus does, evenly within a bucket.
 * @param {number} share
 * @param {number[]} counts One more than there are `bounds`.
 * @param {number[]} bounds
 */
export function quantile(share, counts, bounds) {
  let rank = share * sum(counts);
  if (!rank) return Number.NaN;
  for (const [at, high] of bounds.entries()) {
    const low = bounds[at - 1] ?? 0;
    if (rank <= counts[at]) return low + ((high - low) * rank) / counts[at];
    rank -= counts[at];
  }
  return bounds[bounds.length - 1];
}
