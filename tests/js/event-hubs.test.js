// @azure/event-hubs. The cluster may use TLS or not.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  CloseReason,
  EventHubBufferedProducerClient,
  EventHubProducerClient,
  latestEventPosition,
  parseEventHubConnectionString,
} from "@azure/event-hubs";
import WebSocket from "ws";
import { bodies, Hub } from "./event-hubs.js";
import { assertHas, cluster, eventually, tercet } from "./support.js";

const events = (bodies) => [...bodies].map((body) => ({ body }));
const first = { partitionId: "0" };
const quietly = { onSendEventsErrorHandler: ({ error }) => assert.fail(error) };

/** The SDK gathers the errors of the attempts that it repeats. */
function refused(call, expected) {
  const last = (error) => (error.errors ? last(error.errors.at(-1)) : Promise.reject(error));
  return assert.rejects(call.catch(last), expected);
}

test("every client describes the hub and its partitions", async (t) => {
  const hub = new Hub(t);
  hub.produce("abc");
  const buffered = hub.producer(quietly, EventHubBufferedProducerClient);
  for (const client of [hub.producer(), hub.consumer(), buffered]) {
    const properties = await client.getEventHubProperties();
    assertHas(properties, { name: hub.name, isGeoDrEnabled: false });
    assert.deepEqual(await client.getPartitionIds(), ["0", "1"]);
    const full = await client.getPartitionProperties("0");
    assertHas(full, { eventHubName: hub.name, partitionId: "0", isEmpty: false });
    assertHas(full, { beginningSequenceNumber: 0, lastEnqueuedSequenceNumber: 2 });
    assert.ok(full.lastEnqueuedOnUtc >= properties.createdOn);
    assertHas(await client.getPartitionProperties("1"), {
      isEmpty: true,
      lastEnqueuedOffset: "-1",
    });
  }
});

test("a key has one partition, whoever chooses it", async (t) => {
  const hub = new Hub(t);
  const [producer, buffered] = [
    hub.producer(),
    hub.producer(quietly, EventHubBufferedProducerClient),
  ];
  for (const partitionKey of "abcdeé") {
    await producer.sendBatch(events([partitionKey]), { partitionKey });
    await buffered.enqueueEvent({ body: partitionKey }, { partitionKey });
  }
  await buffered.flush();
  const stored = hub.stored();
  assert.equal(stored.length, 12);
  assert.equal(new Set(stored.map(({ body, partition }) => body + partition)).size, 6);
  assert.equal(new Set(stored.map(({ partition }) => partition)).size, 2);
});

test("a batch holds a mebibyte", async (t) => {
  const hub = new Hub(t);
  const producer = hub.producer();
  const [batch, body] = [await producer.createBatch(first), Buffer.alloc(100_000, 0xff)];
  while (batch.tryAdd({ body }));
  assertHas(batch, { count: 10, maxSizeInBytes: 1_046_528 });
  await producer.sendBatch(batch);
  const read = await hub.read(10, { skipParsingBodyAsJson: true });
  assert.deepEqual(bodies(read), Array(10).fill(body));
  const tooLarge = producer.sendBatch([{ body: Buffer.alloc((1 << 20) + 1) }]);
  await refused(tooLarge, { code: "MessageTooLargeError" });
});

test("events keep their bodies, sections and types", async (t) => {
  const hub = new Hub(t);
  const properties = { text: "é", number: -7, large: 2 ** 40, real: 0.5, flag: true, none: null };
  const event = {
    body: { a: [1] },
    properties,
    messageId: 7,
    correlationId: "c",
    contentType: "a/b",
  };
  const sections = { footer: { sum: 3 }, deliveryAnnotations: { hop: 2 } };
  const sequence = { bodyType: "sequence", body: [[1, "two"], [3]], ...sections };
  const value = { bodyType: "value", body: { key: [true] } };
  await hub.producer().sendBatch([event, sequence, value, { body: null }], first);
  const read = await hub.read(4);
  assertHas(read[0], { ...event, offset: "0", sequenceNumber: 0 });
  assertHas(read[1].getRawAmqpMessage(), { bodyType: "sequence", ...sections });
  assertHas(read[2].getRawAmqpMessage(), { bodyType: "value" });
  assert.deepEqual(bodies(read), [event.body, sequence.body, value.body, null]);
  assertHas(hub.stored()[0], { body: '{"a":[1]}' });
});

test("a buffered producer sends when flushed, closed or due", async (t) => {
  const hub = new Hub(t);
  for (const enableIdempotentRetries of [false, true]) {
    const sent = [];
    const onSendEventsSuccessHandler = ({ events }) => sent.push(...bodies(events));
    const options = { enableIdempotentRetries, maxWaitTimeInMs: 50, onSendEventsSuccessHandler };
    const producer = hub.producer({ ...quietly, ...options }, EventHubBufferedProducerClient);
    await producer.enqueueEvent({ body: 1 }, first);
    await eventually(() => sent.length);
    await producer.enqueueEvents(events([2, 3]), first);
    await producer.flush();
    await producer.enqueueEvent({ body: 4 }, first);
    await producer.close();
    assert.deepEqual(sent, [1, 2, 3, 4]);
  }
  assert.equal(bodies(hub.stored()).join(""), "12341234");
});

test("an idempotent producer's repeats are stored once", async (t) => {
  const hub = new Hub(t);
  const producer = hub.idempotentProducer();
  await producer.sendBatch(events([1]), first);
  await producer.sendBatch(events([2, 3]), first);
  const state = await producer.getPartitionPublishingProperties("0");
  assertHas(state, { ownerLevel: 0, lastPublishedSequenceNumber: 2 });
  const resumed = (options) => hub.idempotentProducer({ ...state, ...options });

  // It has not heard that its last batch was stored.
  const unsure = resumed({ startingSequenceNumber: 0 });
  await refused(resumed({ startingSequenceNumber: 0 }).sendBatch(events("xy"), first), /number 3/);
  await unsure.sendBatch(events([2, 3]), first);
  await unsure.sendBatch(events([4]), first);
  for (const startingSequenceNumber of [1, 2, 9]) {
    const astray = resumed({ startingSequenceNumber }).sendBatch(events("xy"), first);
    await refused(astray, /must have the number 4/);
  }

  await resumed({ ownerLevel: 1 }).sendBatch(events([5]), first);
  for (const earlier of [unsure, resumed({})]) {
    await refused(earlier.sendBatch(events("z"), first), /under epoch 1/);
  }
  assert.equal(bodies(hub.stored()).join(""), "12345");
});

test("reading starts wherever it is told to", async (t) => {
  const hub = new Hub(t);
  for (const body of "abc") hub.produce(body);
  const [, { offset, sequenceNumber, enqueuedTimeUtc }] = await hub.read(3);
  for (const [startPosition, expected] of [
    [{ offset }, "c"],
    [{ offset, isInclusive: true }, "bc"],
    [{ sequenceNumber }, "c"],
    [{ sequenceNumber, isInclusive: true }, "bc"],
    [{ enqueuedOn: enqueuedTimeUtc }, "c"],
    [{ 0: { sequenceNumber: 0 } }, "bc"],
  ]) {
    assert.equal(bodies(await hub.read(expected.length, { startPosition })).join(""), expected);
  }
  const reader = hub.reader({ startPosition: latestEventPosition });
  await eventually(() => hub.produce(["new"]) ?? reader.events.length);
  assert.equal(String(reader.events[0].body), "new");
});

test("a subscription gets every partition in order, and learns of the newest event", async (t) => {
  const hub = new Hub(t);
  const numbers = [...Array(500).keys()];
  const read = { 0: [], 1: [] };
  for (const partition in read) hub.produce(numbers, partition);
  const handle = (events, { partitionId, lastEnqueuedEventProperties }) => {
    read[partitionId].push(...bodies(events));
    assertHas(lastEnqueuedEventProperties, { sequenceNumber: 499, offset: "499" });
  };
  const options = { maxBatchSize: 50, prefetchCount: 60, trackLastEnqueuedEventProperties: true };
  const reader = hub.reader({ partition: null, handle, ...options });
  await reader.waitFor(1000);
  assert.deepEqual(read, { 0: numbers, 1: numbers });
  assert.equal(reader.subscription.isRunning, true);
  await reader.subscription.close();
  assert.deepEqual(reader.closeReasons, [CloseReason.Shutdown, CloseReason.Shutdown]);
});

test("an owner level evicts lesser readers and keeps them out", async (t) => {
  const hub = new Hub(t);
  hub.produce("a");
  const evicted = hub.reader();
  await evicted.waitFor(1);
  await hub.reader({ ownerLevel: 1 }).waitFor(1);
  for (const reader of [evicted, hub.reader({ ownerLevel: 0 })]) {
    assertHas(await reader.failure(), { code: "ReceiverDisconnectedError" });
  }
});

test("events travel over WebSockets", async (t) => {
  const hub = new Hub(t);
  // The SDK always asks for wss.
  class Plain extends WebSocket {
    constructor(url, ...rest) {
      super(url.replace("wss:", "ws:"), ...rest);
    }
  }
  const { endpoint } = parseEventHubConnectionString(cluster.connection_string);
  const isPlain = cluster.connection_string.includes("UseDevelopmentEmulator");
  hub.options.webSocketOptions = { webSocket: isPlain ? Plain : WebSocket };
  hub.options.customEndpointAddress = endpoint;
  const body = "large".repeat(100_000);
  await hub.producer().sendBatch([{ body }], first);
  assert.deepEqual(bodies(await hub.read(1)), [body]);
});

test("a publisher sends under its own name until it is revoked", async (t) => {
  const hub = new Hub(t);
  const token = tercet(["token", "--hub", hub.name, "--publisher", "meter"]).trim();
  const signed = hub.connectionString.replace(
    /SharedAccessKeyName=.*?;SharedAccessKey=[^;]*/,
    `SharedAccessSignature=${token}`,
  );
  const path = `${hub.name}/publishers/meter`;
  const producer = hub.own(new EventHubProducerClient(signed, path, hub.options));
  await producer.sendBatch(events([1]));
  await refused(producer.sendBatch(events([2]), { partitionKey: "another" }), /its name/);
  tercet(["publisher", "revoke", hub.name, "meter"]);
  await refused(producer.sendBatch(events([3])), { code: "PublisherRevokedError" });
  assert.deepEqual(
    hub.stored().map(({ key }) => key),
    ["meter"],
  );
});

test("errors have the codes that Azure's have", async (t) => {
  const hub = new Hub(t);
  const [missing, outOfRange] = ["MessagingEntityNotFoundError", "ArgumentOutOfRangeError"];
  const producer = hub.producer();
  await refused(producer.getPartitionProperties("7"), { code: outOfRange });
  await refused(producer.sendBatch(events("a"), { partitionId: "7" }), { code: outOfRange });
  for (const [options, code] of [
    [{ consumer: hub.consumer({ group: "nobody" }) }, missing],
    [{ partition: "boo" }, outOfRange],
    [{ startPosition: { sequenceNumber: 5 } }, "ArgumentError"],
  ]) {
    assertHas(await hub.reader(options).failure(), { code });
  }
  hub.name = "missing";
  await refused(hub.producer().getEventHubProperties(), { code: missing });
  await refused(hub.producer().createBatch(), { code: missing });
  hub.connectionString = hub.connectionString.replace("SharedAccessKey=", "$&wrong");
  await refused(hub.producer().createBatch(), { code: "UnauthorizedError" });
});
