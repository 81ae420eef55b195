// Sends and receives until its input ends, while test_event_hubs_survival.py kills nodes.
// It answers each line of its input once further events have come through.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { setTimeout as sleep } from "node:timers/promises";
import { bodies, Hub } from "./event-hubs.js";

const MAX_EVENTS = 100_000;

const hub = new Hub({ after() {} });
// What is under way when the connection breaks is retried only after the timeout.
hub.options = { retryOptions: { maxRetries: 100, retryDelayInMs: 100, timeoutInMs: 3000 } };
// The SDK connects again only when its wait for events is over.
const reader = hub.reader({ maxWaitTimeInSeconds: 0.5 });
const [producer, acknowledged] = [hub.idempotentProducer(), []];
let isEnough = false;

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
  await reader.waitFor(acknowledged.length + 20);
  console.log("went on");
}
isEnough = true;
await sending;
assert.deepEqual(bodies(await reader.waitFor(acknowledged.length)), acknowledged);
assert.deepEqual(bodies(hub.stored()).map(Number), acknowledged);
await Promise.all([producer.close(), reader.consumer.close()]);
