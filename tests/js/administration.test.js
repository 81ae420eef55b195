// Every public method of @azure/service-bus's administration client.

import assert from "node:assert/strict";
import { test } from "node:test";
import { ServiceBusAdministrationClient } from "@azure/service-bus";
import { assertHas, cluster, collect, tercet, uniqueName } from "./support.js";

const admin = new ServiceBusAdministrationClient(cluster.connection_string);
const NOT_FOUND = { code: "MessageEntityNotFoundError" };

async function named(name, list) {
  return (await collect(list)).find((each) => each.name === name);
}

test("a queue keeps every setting, and counts its messages", async () => {
  const [name, next] = [`EU/${uniqueName()}`, uniqueName()];
  await admin.createQueue(next);
  const rule = {
    claimType: "SharedAccessKey",
    accessRights: ["Send"],
    keyName: "shop",
    primaryKey: `${"a".repeat(43)}=`,
    secondaryKey: `${"b".repeat(43)}=`,
  };
  const settings = {
    lockDuration: "PT45S",
    maxSizeInMegabytes: 2048,
    requiresDuplicateDetection: true,
    duplicateDetectionHistoryTimeWindow: "PT1M",
    defaultMessageTimeToLive: "P2D",
    deadLetteringOnMessageExpiration: true,
    maxDeliveryCount: 8,
    enableBatchedOperations: false,
    autoDeleteOnIdle: "PT1H",
    userMetadata: "<é> & more",
  };
  const further = { authorizationRules: [rule], forwardDeadLetteredMessagesTo: next };
  assertHas(await admin.createQueue(name, { ...settings, ...further }), { name, ...settings });
  await assert.rejects(admin.createQueue(name), { code: "MessageEntityAlreadyExistsError" });

  const queue = await admin.getQueue(name);
  assert.deepEqual(queue.authorizationRules, [rule]);
  assert.ok(queue.forwardDeadLetteredMessagesTo.endsWith(`/${next}`));
  assertHas(await admin.updateQueue({ ...queue, maxDeliveryCount: 9 }), { maxDeliveryCount: 9 });
  const listed = await named(name, admin.listQueues());
  assertHas(listed, { ...settings, maxDeliveryCount: 9 });
  assertHas(await admin.updateQueue(listed), { authorizationRules: [rule] });
  const cleared = await admin.updateQueue({ ...queue, authorizationRules: [] });
  assert.equal(cleared.authorizationRules, undefined);

  tercet(["send", name], "a\nb\n");
  const counts = { activeMessageCount: 2, totalMessageCount: 2, deadLetterMessageCount: 0 };
  assertHas(await admin.getQueueRuntimeProperties(name), counts);
  assertHas(await named(name, admin.listQueuesRuntimeProperties()), counts);

  assert.equal(await admin.queueExists(name), true);
  await admin.deleteQueue(name);
  assert.equal(await admin.queueExists(name), false);
  await assert.rejects(admin.deleteQueue(name), NOT_FOUND);
});

test("a topic keeps every setting", async () => {
  const name = uniqueName();
  const settings = { enablePartitioning: true, supportOrdering: false, enableExpress: true };
  assertHas(await admin.createTopic(name, settings), { name, ...settings });
  const topic = await admin.getTopic(name);
  assert.equal(topic.autoDeleteOnIdle, "P10675199DT2H48M5.4775807S");
  assertHas(await admin.updateTopic({ ...topic, status: "SendDisabled" }), settings);
  assertHas(await named(name, admin.listTopics()), { status: "SendDisabled" });

  await admin.createSubscription(name, "all");
  assertHas(await admin.getTopicRuntimeProperties(name), { subscriptionCount: 1 });
  assertHas(await named(name, admin.listTopicsRuntimeProperties()), { subscriptionCount: 1 });
  assert.equal(await admin.topicExists(name), true);
  await admin.deleteTopic(name);
  await assert.rejects(admin.getTopic(name), NOT_FOUND);
});

test("a subscription starts with its own rule, and lists come in pages", async () => {
  const { name: topicName } = await admin.createTopic(uniqueName());
  const settings = { lockDuration: "PT5M", deadLetteringOnFilterEvaluationExceptions: false };
  const defaultRuleOptions = { name: "red", filter: { sqlExpression: "colour = 'red'" } };
  const created = await admin.createSubscription(topicName, "A", {
    ...settings,
    defaultRuleOptions,
  });
  assertHas(created, { topicName, subscriptionName: "A", ...settings });
  const changed = { ...(await admin.getSubscription(topicName, "a")), maxDeliveryCount: 1 };
  assertHas(await admin.updateSubscription(changed), { ...settings, maxDeliveryCount: 1 });
  await admin.createSubscription(topicName, "B");
  await admin.createSubscription(topicName, "C", { requiresSession: true });

  const pages = await collect(admin.listSubscriptions(topicName).byPage({ maxPageSize: 2 }));
  const names = pages.map((page) => page.map((each) => each.subscriptionName));
  assert.deepEqual(names, [["A", "B"], ["C"]]);
  tercet(["send", topicName, "--property", "colour=blue"], "a");
  const listed = await collect(admin.listSubscriptionsRuntimeProperties(topicName));
  assert.deepEqual(
    listed.map((each) => each.activeMessageCount),
    [0, 1, 0],
  );
  assertHas(await admin.getSubscriptionRuntimeProperties(topicName, "c"), {
    deadLetterMessageCount: 1,
  });

  assert.equal(await admin.subscriptionExists(topicName, "a"), true);
  await admin.deleteSubscription(topicName, "a");
  assert.equal(await admin.subscriptionExists(topicName, "a"), false);
});

test("rules keep their types", async () => {
  const { name: topic } = await admin.createTopic(uniqueName());
  await admin.createSubscription(topic, "s");
  const applicationProperties = { text: "a", number: 1.5, flag: true, time: new Date(1e12) };
  const exact = { correlationId: "c", subject: "s", applicationProperties };
  assertHas((await admin.createRule(topic, "s", "exact", exact)).filter, exact);
  const filter = { sqlExpression: "size > @least", sqlParameters: { "@least": 3 } };
  const action = { sqlExpression: "SET seen = true", sqlParameters: undefined };
  await admin.createRule(topic, "s", "Sql", filter, action);
  assertHas(await admin.getRule(topic, "s", "sql"), { name: "Sql", filter, action });
  assertHas(await admin.updateRule(topic, "s", { name: "exact", filter, action }), {
    filter,
    action,
  });

  const rules = await collect(admin.listRules(topic, "s"));
  assert.deepEqual(
    rules.map((rule) => rule.name),
    ["$Default", "exact", "Sql"],
  );
  assert.equal(await admin.ruleExists(topic, "s", "$Default"), true);
  await admin.deleteRule(topic, "s", "$Default");
  assert.equal(await admin.ruleExists(topic, "s", "$Default"), false);
});

test("the namespace is described only to those with a key", async () => {
  assertHas(await admin.getNamespaceProperties(), { messagingSku: "Premium", messagingUnits: 1 });
  const wrong = cluster.connection_string.replace("SharedAccessKey=", "SharedAccessKey=x");
  const stranger = new ServiceBusAdministrationClient(wrong);
  await assert.rejects(stranger.getNamespaceProperties(), { code: "UnauthorizedRequestError" });
});
