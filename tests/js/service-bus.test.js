import assert from "node:assert/strict";
import { test } from "node:test";
import WebSocket from "ws";
import { bodies, connect, createQueue, handle, range, take } from "./service-bus.js";
import { assertHas, cluster, collect, eventually, tercet, uniqueName } from "./support.js";

const HOUR = 3_600_000;

test("messages come in order, however they are sent and received", async (t) => {
  const queue = createQueue(connect(t));
  await queue.sender.sendMessages({ body: 0 });
  await queue.send([1, 2]);
  const batch = await queue.sender.createMessageBatch();
  for (const body of range(300).slice(3)) assert(batch.tryAddMessage({ body }));
  await queue.sender.sendMessages(batch);

  const receiver = queue.receiver();
  const messages = await take(receiver, 100);
  for await (const message of receiver.getMessageIterator()) {
    if (messages.push(message) === 110) break;
  }
  await Promise.all(messages.map((message) => receiver.completeMessage(message)));
  messages.push(...(await handle(receiver, 190, { maxConcurrentCalls: 20 })));
  assert.deepEqual(bodies(messages), range(300));
  assertHas(messages[0], { deliveryCount: 0, state: "active", enqueuedSequenceNumber: 1 });
  assert(messages[0].enqueuedTimeUtc < messages[0].lockedUntilUtc);
  await queue.holds();
});

test("a receive that ends short leaves later messages alone", async (t) => {
  const queue = createQueue(connect(t));
  const receiver = queue.receiver({ receiveMode: "receiveAndDelete" });
  assert.deepEqual(await receiver.receiveMessages(10, { maxWaitTimeInMs: 50 }), []);
  await queue.send(["a", "b", "c"]);
  await queue.holds({ active: 3 });
  assert.deepEqual(bodies(await take(receiver, 2)), ["a", "b"]);
  await queue.holds({ active: 1 });
});

test("each settlement changes properties", async (t) => {
  const queue = createQueue(connect(t));
  const receiver = queue.receiver();
  await queue.send(["a"], { applicationProperties: { kept: 1, step: "sent" } });
  let [message] = await take(receiver, 1);
  await receiver.abandonMessage(message, { step: "abandoned" });
  [message] = await take(receiver, 1);
  assertHas(message, { deliveryCount: 1, applicationProperties: { kept: 1, step: "abandoned" } });

  await receiver.deferMessage(message, { step: "deferred" });
  [message] = await receiver.receiveDeferredMessages(message.sequenceNumber);
  assertHas(message, { state: "deferred", applicationProperties: { kept: 1, step: "deferred" } });

  const why = { deadLetterReason: "why", deadLetterErrorDescription: "in detail" };
  await receiver.deadLetterMessage(message, { ...why, step: "dead" });
  await queue.send(["b"], { applicationProperties: { kept: 1 } });
  await receiver.deadLetterMessage((await take(receiver, 1))[0], { ...why, step: "dead" });
  const dead = queue.receiver({ subQueueType: "deadLetter" });
  for (const letter of await take(dead, 2)) {
    assertHas(letter, why);
    assertHas(letter.applicationProperties, { kept: 1, step: "dead" });
    await assert.rejects(dead.deadLetterMessage(letter), /dead/);
  }
  await assert.rejects(receiver.receiveDeferredMessages(message.sequenceNumber), {
    code: "MessageNotFound",
  });
});

test("a message without an id is given one, which stays", async (t) => {
  const queue = createQueue(connect(t));
  const receiver = queue.receiver();
  await queue.send(["a", "b"]);
  const ids = (messages) => messages.map((message) => message.messageId);
  const peeked = ids(await receiver.peekMessages(2));
  assert.match(peeked.join(), /^(\w{32}),(?!\1)\w{32}$/);
  for (const message of await take(receiver, 2)) await receiver.deadLetterMessage(message);
  assert.deepEqual(ids(await take(queue.receiver({ subQueueType: "deadLetter" }), 2)), peeked);
});

test("messages are scheduled, peeked at and cancelled", async (t) => {
  const queue = createQueue(connect(t));
  const [receiver, later] = [queue.receiver(), new Date(Date.now() + HOUR)];
  const numbers = await queue.sender.scheduleMessages([{ body: "a" }, { body: "b" }], later);
  for (const body of ["a", "b"]) {
    const [waiting] = await receiver.peekMessages(1);
    assertHas(waiting, { body, state: "scheduled", scheduledEnqueueTimeUtc: later });
  }
  assert.deepEqual(await receiver.peekMessages(1), []);
  await queue.sender.cancelScheduledMessages(numbers[0]);
  const left = await receiver.peekMessages(5, { fromSequenceNumber: numbers[0] });
  assert.deepEqual(bodies(left), ["b"]);
  await queue.sender.scheduleMessages({ body: "soon" }, new Date(Date.now() + 200));
  assertHas((await take(receiver, 1))[0], { body: "soon", state: "active" });
});

test("a lock is renewed, and one that has expired is lost", async (t) => {
  const queue = createQueue(connect(t));
  const receiver = queue.receiver({ maxAutoLockRenewalDurationInMs: 0 });
  await queue.send(["a"]);
  const [message] = await take(receiver, 1);
  const first = message.lockedUntilUtc;
  await eventually(async () => (await receiver.renewMessageLock(message)) > first);
  await receiver.completeMessage(message);

  const brief = createQueue(connect(t), "--lock", "1s");
  const slow = brief.receiver({ maxAutoLockRenewalDurationInMs: 0 });
  await brief.send(["b"]);
  const [late] = await take(slow, 1);
  await brief.holds({ active: 1 });
  await assert.rejects(slow.renewMessageLock(late), { code: "MessageLockLost" });
  await assert.rejects(slow.completeMessage(late), { code: "MessageLockLost" });
});

test("a message keeps its fields, types and sections", async (t) => {
  const queue = createQueue(connect(t));
  const fields = {
    body: { list: [1, "é"] },
    messageId: "id",
    correlationId: 7,
    subject: "thé",
    contentType: "application/json",
    to: "there",
    replyTo: "here",
    sessionId: "key",
    replyToSessionId: "answers",
    partitionKey: "key",
    timeToLive: HOUR,
    applicationProperties: { a: "é", b: -7, c: 2 ** 40, d: 0.1, e: true, f: null, g: new Date(5) },
  };
  const sections = { footer: { sum: 7 }, messageAnnotations: { mine: 1 } };
  const others = [
    { bodyType: "value", body: { key: [true] } },
    { bodyType: "sequence", body: [[1, "a"], [2]] },
    { bodyType: "data", body: Buffer.alloc(500_000, 0xff) },
  ];
  await queue.sender.sendMessages(fields);
  await queue.sender.sendMessages(others.map((it) => ({ ...it, ...sections })));
  const [first, ...rest] = await take(queue.receiver({ skipConvertingDate: true }), 4);
  assertHas(first, fields);
  assert.equal(first.expiresAtUtc - first.enqueuedTimeUtc, fields.timeToLive);
  for (const [at, { _rawAmqpMessage: raw }] of rest.entries()) {
    // The SDK leaves a sequence in its section.
    assertHas(
      { ...raw, body: raw.body.content ?? raw.body },
      { ...others[at], footer: { sum: 7 } },
    );
    assertHas(raw.messageAnnotations, sections.messageAnnotations);
  }
});

test("the command line and the SDK read each other", async (t) => {
  const queue = createQueue(connect(t));
  await queue.send([{ cups: 2 }], { subject: "tea", applicationProperties: { n: 1.5 } });
  const line = tercet(["receive", queue.name, "--count", "1", "--json"]);
  assertHas(JSON.parse(line), { body: '{"cups":2}', subject: "tea", properties: { n: 1.5 } });
  tercet(["send", queue.name, "--json"], line);
  const [message] = await take(queue.receiver(), 1);
  assertHas(message, { body: { cups: 2 }, subject: "tea", applicationProperties: { n: 1.5 } });
});

test("a session has one holder, an order and a state", async (t) => {
  const client = connect(t, { retryOptions: { maxRetries: 0 } });
  const queue = createQueue(client, "--sessions");
  await queue.send(range(20), { sessionId: "a" });
  const first = await client.acceptNextSession(queue.name);
  assert.equal(first.sessionId, "a");
  await assert.rejects(client.acceptSession(queue.name, "a"), { code: "SessionCannotBeLocked" });
  const until = first.sessionLockedUntilUtc;
  assert(until > Date.now() && until < (await first.renewSessionLock()));
  assert.equal(await first.getSessionState(), null);
  await first.setSessionState({ step: 1 });
  const [done, deferred] = await take(first, 3);
  await first.completeMessage(done);
  await first.deferMessage(deferred);
  await first.completeMessage(...(await first.receiveDeferredMessages(deferred.sequenceNumber)));
  await first.close();

  const second = await client.acceptSession(queue.name, "a");
  assert.deepEqual(await second.getSessionState(), { step: 1 });
  assert.deepEqual(bodies(await second.peekMessages(2)), [2, 3]);
  assert.deepEqual(bodies(await handle(second, 18)), range(20).slice(2));
  await queue.holds();
});

test("the next session is awaited, and one that expires is lost", async (t) => {
  const client = connect(t);
  const queue = createQueue(client, "--sessions", "--lock", "3s");
  const accepting = client.acceptNextSession(queue.name, { maxAutoLockRenewalDurationInMs: 0 });
  await queue.send(["a"], { sessionId: "late" });
  const receiver = await accepting;
  assert.equal(receiver.sessionId, "late");
  await assert.rejects(handle(receiver, 2), { code: "SessionLockLost" });
});

test("the rule manager decides what a subscription takes", async (t) => {
  const [client, topic] = [connect(t), uniqueName()];
  tercet(["topic", "create", topic]);
  tercet(["subscription", "create", `${topic}/s`]);
  const manager = client.createRuleManager(topic, "s");
  assertHas((await collect(manager.listRules()))[0], { name: "$Default" });
  await manager.deleteRule("$Default");
  const [sql, action] = [{ sqlExpression: "size > 5" }, { sqlExpression: "SET heavy = TRUE" }];
  const correlation = { subject: "piano", applicationProperties: { size: 1 } };
  await manager.createRule("large", sql, action);
  await manager.createRule("piano", correlation);

  const [[large], [piano]] = await collect(manager.listRules().byPage({ maxPageSize: 1 }));
  assertHas(large.filter, sql);
  assertHas(large.action, action);
  assertHas(piano.filter, correlation);
  await assert.rejects(manager.createRule("large", sql), { code: "MessagingEntityAlreadyExists" });
  await assert.rejects(manager.createRule("bad", { sqlExpression: "size >" }), /expected/);
  await assert.rejects(manager.deleteRule("missing"), { code: "MessagingEntityNotFound" });

  const sized = (size) => ({ body: size, subject: "piano", applicationProperties: { size } });
  await client.createSender(topic).sendMessages([1, 3, 9].map(sized));
  const taken = await take(client.createReceiver(topic, "s"), 2);
  assert.deepEqual(bodies(taken), [1, 9]);
  assertHas(taken[1].applicationProperties, { heavy: true });
});

test("refusals have their codes", async (t) => {
  const once = { retryOptions: { maxRetries: 0 } };
  const client = connect(t, once);
  const refuses = (sender, code) =>
    assert.rejects(sender.sendMessages({ body: "x".repeat(2000) }), { code });
  await refuses(client.createSender("missing"), "MessagingEntityNotFound");
  await refuses(createQueue(client, "--status", "disabled").sender, "MessagingEntityDisabled");
  await refuses(createQueue(client, "--max-size", "1kB").sender, "QuotaExceeded");
  const wrongKey = cluster.connection_string.replace("SharedAccessKey=", "SharedAccessKey=x");
  await refuses(createQueue(connect(t, once, wrongKey)).sender, "UnauthorizedAccess");

  const doomed = createQueue(client);
  await doomed.send(["a"]);
  const receiver = doomed.receiver();
  await take(receiver, 1);
  tercet(["queue", "delete", doomed.name, "--yes"]);
  await assert.rejects(handle(receiver, 1), { code: "MessagingEntityNotFound" });
});

for (const [transport, webSocketOptions] of [["TLS"], ["WebSockets", { webSocket: WebSocket }]]) {
  test(`messages pass over ${transport}`, async (t) => {
    const [, address] = cluster.connection_string.match(/sb:\/\/([^;/]+)/);
    const secure = cluster.connection_string.replace(/;UseDevelopmentEmulator=true/, "");
    const options = { webSocketOptions, customEndpointAddress: `sb://${address}` };
    const queue = createQueue(connect(t, options, secure));
    const sent = ["small", "large".repeat(50_000)];
    await queue.send(sent);
    assert.deepEqual(bodies(await handle(queue.receiver(), 2)), sent);
    await queue.holds();
  });
}
