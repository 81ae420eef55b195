// @azure/event-hubs's processors, with their checkpoints in the cluster's Blob store.

import assert from "node:assert/strict";
import { test } from "node:test";
import { BlobCheckpointStore } from "@azure/eventhubs-checkpointstore-blob";
import { ContainerClient } from "@azure/storage-blob";
import { bodies, Hub } from "./event-hubs.js";
import { cluster, eventually } from "./support.js";

test("two processors share a hub and resume after a restart", async (t) => {
  const hub = new Hub(t);
  const container = new ContainerClient(cluster.storage_connection_string, hub.name);
  await container.create();
  const start = (partitionOwnershipExpirationIntervalInMs) => {
    const loadBalancingOptions = {
      strategy: "greedy",
      updateIntervalInMs: 200,
      partitionOwnershipExpirationIntervalInMs,
    };
    const consumer = hub.consumer({
      store: new BlobCheckpointStore(container),
      loadBalancingOptions,
    });
    const handle = ([event], context) => context.updateCheckpoint(event);
    return hub.reader({ consumer, partition: null, handle });
  };
  let next = 0;
  const produce = () => {
    const round = [next++, next++];
    for (const body of round) hub.produce([body], body % 2);
    return round;
  };
  const among = (round, { events }) => round.filter((body) => bodies(events).includes(body));
  /** How many of a new round's events each has handled. */
  const shares = async (...readers) => {
    const round = produce();
    await eventually(() => new Set(readers.flatMap((it) => among(round, it))).size === 2);
    return readers.map((reader) => among(round, reader).length).join();
  };

  // A slow machine must not pass for a processor that has died.
  const first = start(600_000);
  assert.equal(await shares(first), "2");
  const second = start(600_000);
  // One that loses its partition while it handles events misses the error, and takes it back.
  await eventually(() => first.partitions.size === 1 && second.partitions.size === 1);
  assert.equal(await shares(first, second), "1,1");
  assert.deepEqual(among([0, 1], second), []);
  await first.consumer.close();
  await second.consumer.close();

  // A processor that stops may claim a partition once more.
  const [missed, restarted] = [produce(), start(1000)];
  await eventually(() => among(missed, restarted).length === 2);
  assert.deepEqual(new Set(bodies(restarted.events)), new Set(missed));
});
