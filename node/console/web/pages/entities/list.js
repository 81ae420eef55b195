// All queues, all topics, or a topic's subscriptions.

import { pages } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { ageOf, capitalised, secondsSince, size, words } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { directory } from "../../ui/directory.js";
import { badge, empty } from "../../ui/notices.js";
import { button, page } from "../../ui/page.js";
import { countColumn } from "../../ui/table.js";
import { addressOf, apiKind, deadLettersIn, nameOf } from "./kinds.js";
import { createEntity } from "./settings.js";
import { webhookBadge } from "./webhook.js";

/** @typedef {import("./kinds.js").Kind} Kind */

const EXPLANATIONS = {
  queue: "A queue gives each message to one receiver, until it has been completed.",
  topic: "A topic copies each message to every subscription whose rules take it.",
  subscription: "Until the topic has one, what is sent to it is dropped.",
};

/** @param {Kind} kind */
export function entitiesPage(kind) {
  const actions = button(`New ${kind}`, () => createEntity(kind), "primary");
  return page({ title: capitalised(`${kind}s`), actions }, entityList(kind));
}

/**
 * @param {Kind} kind
 * @param {string} [topic]
 */
export function entityList(kind, topic) {
  const isTopic = kind === "topic";
  return directory({
    async *load() {
      const request = { kind: apiKind(kind), topic, withCounts: true };
      for await (const { entities } of pages("Entities/ListEntities", request)) yield entities;
    },
    name: nameOf,
    addressOf: (name) =>
      href(topic ? ["topics", topic, "subscriptions", name] : [`${kind}s`, name]),
    columns: [
      {
        title: "Name",
        look: "wide",
        cell: (it) => [h("a", { href: addressOf(it) }, nameOf(it)), entityTags(it)],
      },
      isTopic && countColumn("Subscriptions", (it) => it.subscriptionCount),
      isTopic && countColumn("Taken by none", (it) => it.counts.unmatched, { look: "minor" }),
      !isTopic && countColumn("Active", (it) => it.counts.active),
      !isTopic && countColumn("Locked", (it) => it.counts.locked, { look: "minor" }),
      !isTopic && countColumn("Delayed", (it) => it.counts.delayed, { look: "minor" }),
      !isTopic && countColumn("Deferred", (it) => it.counts.deferred, { look: "minor" }),
      !topic && countColumn("Scheduled", (it) => it.counts.scheduled, { look: "minor" }),
      !isTopic && countColumn("Dead", (it) => deadLettersIn(it.counts), { tone: "bad" }),
      !isTopic && {
        title: "Oldest",
        look: "number minor",
        cell: (it) => ageOf(it.counts.oldestTime),
        rank: (it) => secondsSince(it.counts.oldestTime),
      },
      !topic && {
        title: "Size",
        look: "number minor",
        cell: (it) => size(it.counts.bytes),
        rank: (it) => Number(it.counts.bytes),
      },
    ],
    none: () => empty(`No ${kind}s yet`, EXPLANATIONS[kind]),
  });
}

/** @param {Api.Entity} entity */
export function entityTags({ settings, counts }) {
  const { status = "STATUS_ACTIVE", sessions, forwardTo, catchAll } = settings;
  return [
    status !== "STATUS_ACTIVE" && badge("warn", words(status, "STATUS_")),
    counts?.webhook && webhookBadge(counts.webhook),
    sessions && badge("plain", "Sessions"),
    forwardTo && badge("plain", `Forwards to ${forwardTo}`),
    catchAll && badge("plain", "Catch-all"),
  ];
}
