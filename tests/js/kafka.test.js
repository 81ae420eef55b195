import assert from "node:assert/strict";
import { test } from "node:test";
import kafkajs from "kafkajs";
import { cluster, eventually, tercet, uniqueName } from "./support.js";

const { CompressionTypes, Kafka, Partitioners, logLevel } = kafkajs;

const kafka = new Kafka({
  brokers: cluster.nodes.map((node) => node.kafka),
  ssl: true,
  sasl: { mechanism: "plain", username: "$ConnectionString", password: cluster.connection_string },
  connectionTimeout: 30_000,
  logLevel: logLevel.NOTHING,
});

async function connected(t, client) {
  t.after(() => client.disconnect());
  await client.connect();
  return client;
}

function producer(t, options) {
  return connected(
    t,
    kafka.producer({ createPartitioner: Partitioners.DefaultPartitioner, ...options }),
  );
}

test("two members read what an idempotent producer has sent, and their offsets are kept", async (t) => {
  const [topic, admin] = [uniqueName(), await connected(t, kafka.admin())];
  assert.ok(await admin.createTopics({ topics: [{ topic, numPartitions: 2 }] }));

  const [received, shares] = [[], []];
  for (const place of [0, 1]) {
    const member = kafka.consumer({ groupId: topic, heartbeatInterval: 100, maxWaitTimeInMs: 100 });
    member.on(member.events.GROUP_JOIN, ({ payload }) => {
      shares[place] = payload.memberAssignment[topic]?.length;
    });
    await connected(t, member);
    await member.subscribe({ topic, fromBeginning: true });
    await member.run({ eachMessage: async ({ message }) => received.push(message) });
  }
  await eventually(() => shares[0] === 1 && shares[1] === 1);

  const sender = await producer(t, { idempotent: true });
  for (const partition of [0, 1, 0]) {
    const messages = [
      { partition, key: "k", value: null, timestamp: "5", headers: { h: ["1", "2"] } },
    ];
    await sender.send({ topic, messages, compression: CompressionTypes.GZIP });
  }
  await eventually(() => received.length === 3);
  for (const { key, value, timestamp, headers } of received) {
    assert.deepEqual([`${key}`, value, timestamp, `${headers.h}`], ["k", null, "5", "1,2"]);
  }

  await eventually(async () => {
    const [{ partitions }] = await admin.fetchOffsets({ groupId: topic, topics: [topic] });
    return `${partitions.map(({ offset }) => offset).sort()}` === "1,2";
  });
  assert.equal(JSON.parse(tercet(["group", "show", topic, topic, "--json"])).lag, 0);
});

test("a transactional producer fails", async (t) => {
  const sender = await producer(t, { transactionalId: "t", idempotent: true });
  await assert.rejects(sender.transaction(), { name: "KafkaJSGroupCoordinatorNotFound" });
});

test("a member reads past the end of a batch that compaction has emptied", async (t) => {
  const topic = uniqueName();
  tercet(["hub", "create", topic, "--partitions", "1", "--compact"]);
  const produce = (...events) => {
    const lines = events.map(([key, body]) => JSON.stringify({ key, body }));
    tercet(["produce", topic, "--json"], lines.join("\n"));
  };
  produce(["kept", "1"], ["a", "2"]);
  // Too large to share a read with the batch before it.
  produce(["a", "3".repeat(1_048_560)]);
  await eventually(() => tercet(["consume", topic, "--count", "2"]).startsWith("1\n3"));

  const [member, offsets] = [await connected(t, kafka.consumer({ groupId: topic })), []];
  await member.subscribe({ topic, fromBeginning: true });
  await member.run({ eachMessage: async ({ message }) => offsets.push(message.offset) });
  await eventually(() => offsets.length === 2);
  assert.deepEqual(offsets, ["0", "2"]);
});
