// @azure/storage-queue. `scripts/test-azurite` runs these against Azurite.

import assert from "node:assert/strict";
import { test } from "node:test";
import {
  AccountSASPermissions,
  QueueClient,
  QueueSASPermissions,
  QueueServiceClient,
} from "@azure/storage-queue";
import { assertHas, cluster, collect, eventually, uniqueName } from "./support.js";

const service = QueueServiceClient.fromConnectionString(cluster.storage_connection_string);
const expiresOn = new Date(Math.floor(Date.now() / 1000) * 1000 + 3_600_000);
const HOUR = { visibilityTimeout: 3600 };

async function newQueue() {
  const name = uniqueName();
  await service.createQueue(name);
  return service.getQueueClient(name);
}

async function peeked(queue) {
  const { peekedMessageItems } = await queue.peekMessages({ numberOfMessages: 32 });
  return peekedMessageItems.map((message) => message.messageText);
}

test("a queue is created, described, listed and deleted", async () => {
  const name = uniqueName();
  const queue = new QueueClient(cluster.storage_connection_string, `${name}-a`);
  assert.equal(await queue.exists(), false);
  assert.equal((await queue.createIfNotExists({ metadata: { a_b: "1" } })).succeeded, true);
  assert.equal((await queue.createIfNotExists()).succeeded, false);
  await assert.rejects(queue.create(), { statusCode: 409, code: "QueueAlreadyExists" });
  await queue.setMetadata({ a1: "2" });
  assertHas(await queue.getProperties(), { metadata: { a1: "2" }, approximateMessagesCount: 0 });

  await service.createQueue(`${name}-b`);
  const listed = service.listQueues({ prefix: name, includeMetadata: true });
  const pages = await collect(listed.byPage({ maxPageSize: 1 }));
  assert.deepEqual(
    pages.map((page) => page.queueItems[0].name),
    [`${name}-a`, `${name}-b`],
  );
  assert.deepEqual(pages[0].queueItems[0].metadata, { a1: "2" });

  await queue.delete();
  assert.equal((await queue.deleteIfExists()).succeeded, false);
  await service.deleteQueue(`${name}-b`);
  assert.deepEqual(await collect(service.listQueues({ prefix: name })), []);
});

test("a message is sent, received, updated and deleted", async () => {
  const queue = await newQueue();
  const text = "<é> & 007";
  const { messageId, expiresOn: end } = await queue.sendMessage(text, { messageTimeToLive: -1 });
  assert.equal(end.getUTCFullYear(), 9999);
  const [got] = (await queue.receiveMessages(HOUR)).receivedMessageItems;
  assertHas(got, { messageId, messageText: text, dequeueCount: 1 });
  assert.deepEqual((await queue.receiveMessages()).receivedMessageItems, []);

  const changed = await queue.updateMessage(messageId, got.popReceipt, "new", 3600);
  const shown = await queue.updateMessage(messageId, changed.popReceipt, undefined, 0);
  assert.deepEqual(await eventually(async () => (await peeked(queue))[0]), "new");
  await queue.deleteMessage(messageId, shown.popReceipt);
  await assert.rejects(queue.deleteMessage(messageId, shown.popReceipt), {
    code: "MessageNotFound",
  });
});

test("limits are refused with their details, and hidden messages are cleared", async () => {
  const queue = await newQueue();
  await assert.rejects(queue.sendMessage("x".repeat(65_537)), { code: "RequestBodyTooLarge" });
  await assert.rejects(queue.receiveMessages({ numberOfMessages: 33 }), (error) => {
    assertHas(error.details, { QueryParameterName: "numofmessages", MaximumAllowed: "32" });
    return error.code === "OutOfRangeQueryParameterValue";
  });
  await queue.sendMessage("");
  await queue.sendMessage("hidden", HOUR);
  assert.deepEqual(await peeked(queue), [""]);
  await queue.clearMessages();
  assertHas(await queue.getProperties(), { approximateMessagesCount: 0 });
});

test("signatures and stored policies give what they say", async () => {
  const queue = await newQueue();
  const accessPolicy = { permissions: "a", startsOn: new Date("2020-01-01"), expiresOn };
  await queue.setAccessPolicy([{ id: "senders", accessPolicy }]);
  assertHas(await queue.getAccessPolicy(), {
    signedIdentifiers: [{ id: "senders", accessPolicy }],
  });
  const sender = new QueueClient(queue.generateSasUrl({ identifier: "senders" }));
  await sender.sendMessage("a");
  await assert.rejects(sender.peekMessages(), { statusCode: 403 });

  for (const version of ["2015-04-05", "2020-12-06", undefined]) {
    const permissions = QueueSASPermissions.parse("r");
    const reader = new QueueClient(queue.generateSasUrl({ permissions, expiresOn, version }));
    assert.deepEqual(await peeked(reader), ["a"]);
    const url = service.generateAccountSasUrl(expiresOn, AccountSASPermissions.parse("l"), "s", {
      version,
    });
    assert.equal(
      (await collect(new QueueServiceClient(url).listQueues({ prefix: queue.name }))).length,
      1,
    );
  }
});

test("a signature can be made elsewhere, of the text that the SDK gives", async () => {
  const queue = await newQueue();
  const signedElsewhere = (url, text) => {
    const signed = new URL(url);
    signed.searchParams.set("sig", service.credential.computeHMACSHA256(text));
    return signed.href;
  };
  const terms = { permissions: QueueSASPermissions.parse("a"), expiresOn };
  const url = signedElsewhere(queue.generateSasUrl(terms), queue.generateSasStringToSign(terms));
  await new QueueClient(url).sendMessage("a");

  const all = [expiresOn, AccountSASPermissions.parse("r"), "o"];
  const reader = new QueueServiceClient(
    signedElsewhere(service.generateAccountSasUrl(...all), service.generateSasStringToSign(...all)),
  );
  assert.deepEqual(await peeked(reader.getQueueClient(queue.name)), ["a"]);
});

test("the service keeps its properties, and has statistics", async () => {
  const cors = [
    {
      allowedOrigins: "https://example.com",
      allowedMethods: "GET,PUT",
      allowedHeaders: "*",
      exposedHeaders: "*",
      maxAgeInSeconds: 5,
    },
  ];
  await service.setProperties({ ...(await service.getProperties()), cors });
  assertHas(await service.getProperties(), { cors });
  const secondary = new QueueServiceClient(`${service.url}-secondary`, service.credential);
  assertHas((await secondary.getStatistics()).geoReplication, { status: "live" });
});

test("there are no user delegation keys", { skip: cluster.is_azurite }, async () => {
  await assert.rejects(service.getUserDelegationKey(new Date(), expiresOn), { statusCode: 400 });
  const queue = await newQueue();
  const terms = { permissions: QueueSASPermissions.parse("r"), expiresOn };
  const key = {
    signedObjectId: "somebody",
    signedTenantId: "somewhere",
    signedStartsOn: new Date("2020-01-01"),
    signedExpiresOn: expiresOn,
    signedService: "q",
    signedVersion: "2025-07-05",
    value: "AAAA",
  };
  assert.match(queue.generateUserDelegationStringToSign(terms, key), /somebody/);
  await assert.rejects(
    new QueueClient(queue.generateUserDelegationSasUrl(terms, key)).peekMessages(),
    { statusCode: 403, message: /user delegation keys/ },
  );
});
