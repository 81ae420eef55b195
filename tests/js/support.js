// What the tests share. They run against the cluster whose cluster.json TERCET_CLUSTER_FILE names.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { randomUUID } from "node:crypto";
import { readFileSync } from "node:fs";
import { setTimeout as sleep } from "node:timers/promises";

const PATIENCE_MS = 90_000;

/** The contents of cluster.json. For TLS, NODE_EXTRA_CA_CERTS must name its `ca_file`. */
export const cluster = JSON.parse(readFileSync(process.env.TERCET_CLUSTER_FILE, "utf8"));

/** A name that no other test has, and that suits every kind of entity. */
export function uniqueName() {
  return `t${randomUUID().slice(0, 13)}`;
}

/** Runs the `tercet` program on the cluster, and returns what it prints. */
export function tercet(words, input = "") {
  const env = { ...process.env, TERCET_CONNECTION: cluster.connection_string };
  return execFileSync(cluster.nodes[0].command[0], words, {
    env,
    input,
    encoding: "utf8",
    maxBuffer: 1 << 24,
  });
}

/** Calls `attempt` until it gives something truthy, and returns that. */
export async function eventually(attempt) {
  const deadline = Date.now() + PATIENCE_MS;
  while (Date.now() < deadline) {
    const outcome = await attempt();
    if (outcome) return outcome;
    await sleep(50);
  }
  throw new Error(`waited in vain for ${attempt}`);
}

/** All that an async iterable gives. */
export async function collect(iterable) {
  const items = [];
  for await (const item of iterable) items.push(item);
  return items;
}

/** Compares only the properties that are `expected`. */
export function assertHas(actual, expected) {
  const compared = Object.keys(expected).map((name) => [name, actual[name]]);
  assert.deepEqual(Object.fromEntries(compared), expected);
}
