// Sends and receives until its input ends, while test_service_bus_survival.py kills nodes.
// It answers each line of its input once further messages have come through.

import assert from "node:assert/strict";
import { createInterface } from "node:readline";
import { connect, createQueue, range } from "./service-bus.js";
import { eventually } from "./support.js";

const MAX_MESSAGES = 100_000;
const MAX_BACKLOG = 3;

// What is under way when the connection breaks is retried only after the timeout.
const client = connect({ after() {} }, { retryOptions: { maxRetries: 100, timeoutInMs: 3000 } });
const queue = createQueue(client, "--lock", "2s", "--max-deliveries", "1000");
const received = new Set();
let [acknowledged, isEnough] = [0, false];

async function send() {
  for (; !isEnough && acknowledged < MAX_MESSAGES; acknowledged++) {
    await eventually(() => queue.send([acknowledged]).then(() => true, console.error));
    await eventually(() => received.size + MAX_BACKLOG > acknowledged);
  }
}

const sending = send();
queue.receiver({ maxAutoLockRenewalDurationInMs: 0 }).subscribe({
  processMessage: async ({ body }) => received.add(body),
  // The SDK reports what it rides out.
  processError: async ({ error }) => console.error(error.message),
});
for await (const _ of createInterface(process.stdin)) {
  const wanted = acknowledged + 5;
  await eventually(() => received.size >= wanted);
  console.log("went on");
}
isEnough = true;
await sending;
await queue.holds();
assert.deepEqual(received, new Set(range(acknowledged)));
await client.close();
