// How much a queue, topic or subscription holds.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { age, ageOf, count, roughly, secondsSince, size } from "../../lib/format.js";
import { record } from "../../lib/series.js";
import { chart } from "../../ui/chart.js";
import { live } from "../../ui/live.js";
import { button, section, stats } from "../../ui/page.js";
import { deadLettersIn, kindOf } from "./kinds.js";
import { entityList } from "./list.js";
import { createEntity } from "./settings.js";
import { webhookCard } from "./webhook.js";

/** @param {Api.Entity} entity */
export const withCounts = ({ path }) => call("Entities/GetEntity", { path, withCounts: true });

/** @param {Api.Entity} entity */
export function depthView(entity) {
  return live(async () => {
    const { counts, settings } = await withCounts(entity);
    const dead = deadLettersIn(counts);
    /** @type {[string, number | string][]} */
    const states = [
      ["Active", counts.active],
      ["Locked", counts.locked],
      ["Dead letters", dead],
      ["Scheduled", counts.scheduled],
      ["Delayed", counts.delayed],
      ["Deferred", counts.deferred],
    ];
    const depths = record(
      `depth ${entity.id}`,
      states.map(([, figure]) => Number(figure)),
    );
    const ages = record(`age ${entity.id}`, [secondsSince(counts.oldestTime)]);
    const isForwarding = Boolean(settings.forwardTo || settings.forwardDeadLettersTo);
    return [
      h("p", { class: "muted", hidden: !settings.metadata }, settings.metadata),
      settings.webhook && counts.webhook && webhookCard(settings.webhook, counts.webhook),
      stats(
        ["Active", count(counts.active)],
        ["Locked", count(counts.locked)],
        ["Dead letters", count(dead), dead > 0 && "bad"],
        ["Oldest message", ageOf(counts.oldestTime)],
        isForwarding && ["In transfer", count(counts.inTransfer)],
        Boolean(settings.sessions) && ["Sessions", count(counts.sessions)],
        kindOf(entity) === "queue" && sizeOf(counts, settings),
      ),
      chart(
        "Messages by state",
        states.map(([name]) => name),
        depths,
        roughly,
      ),
      chart("Age of the oldest message", ["Age"], ages, age),
    ];
  });
}

/** @param {Api.Entity} topic */
export function topicView(topic) {
  const figures = live(async () => {
    const { counts, settings, subscriptionCount } = await withCounts(topic);
    return stats(
      ["Subscriptions", count(subscriptionCount)],
      ["Scheduled", count(counts.scheduled)],
      ["Taken by none", count(counts.unmatched)],
      sizeOf(counts, settings),
    );
  });
  const create = button("New subscription", () => createEntity("subscription", topic.path.name));
  return [figures, section("Subscriptions", create, entityList("subscription", topic.path.name))];
}

/**
 * @param {Api.Counts} counts
 * @param {Api.EntitySettings} settings
 * @returns {[string, string]}
 */
function sizeOf({ bytes }, { maxBytes }) {
  return [maxBytes ? `Size, of ${size(maxBytes)}` : "Size", size(bytes)];
}
