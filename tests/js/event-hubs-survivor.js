// Sends and receives until its input ends, while test_event_hubs_survival.py kills nodes.
// It answers each line of its input once further events have come through.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { BlobCheckpointStore } from "@azure/eventhubs-checkpointstore-blob";
import { ContainerClient } from "@azure/storage-blob";
import { bodies, Hub } from "./event-hubs.js";
import { cluster, eventually, tercet } from "./support.js";

const MAX_EVENTS = 100_000;

const hub = new Hub({ after() {} });
tercet(["group", "create", hub.name, "processors"]);
// What is under way when the connection breaks is retried only after the timeout.
hub.options = { retryOptions: { maxRetries: 100, retryDelayInMs: 100, timeoutInMs: 3000 } };
// The SDK connects again only when its wait for events is over.
const reader = hub.reader({ maxWaitTimeInSeconds: 0.5 });
const container = new ContainerClient(cluster.storage_connection_string, hub.name, {
  retryOptions: { maxTries: 100, retryDelayInMs: 100, maxRetryDelayInMs: 100 },
});
await container.create();
const processors = [startProcessor(), startProcessor()];
const processed = () => new Set(processors.flatMap(({ events }) => bodies(events)));
const [producer, acknowledged] = [hub.idempotentProducer(), []];
let isEnough = false;

function startProcessor() {
  const consumer = hub.consumer({
    group: "processors",
    store: new BlobCheckpointStore(container),
    loadBalancingOptions: { strategy: "greedy", updateIntervalInMs: 500 },
  });
  const handle = (events, context) => context.updateCheckpoint(events.at(-1));
  const pace = { maxBatchSize: 1000, maxWaitTimeInSeconds: 0.5 };
  return hub.reader({ consumer, partition: null, handle, ...pace });
}

async function send() {
  while (!isEnough && acknowledged.length < MAX_EVENTS) {
    const body = acknowledged.length;
    await producer.sendBatch([{ body }], { partitionId: "0" });
    acknowledged.push(body);
    await sleep(1);
  }
}

const sending = send();
for await (const _ of createInterface(process.stdin)) {
  const wanted = acknowledged.length + 20;
  await reader.waitFor(wanted);
  await eventually(() => processed().size >= wanted);
  console.log("went on");
}
isEnough = true;
await sending;
assert.deepEqual(bodies(await reader.waitFor(acknowledged.length)), acknowledged);
assert.deepEqual(bodies(hub.stored()).map(Number), acknowledged);
await eventually(() => processed().size === acknowledged.length);
await Promise.all(
  [producer, ...[reader, ...processors].map((it) => it.consumer)].map((it) => it.close()),
);
