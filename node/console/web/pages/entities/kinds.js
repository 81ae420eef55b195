// Queues, topics and subscriptions: what each is called, and where its page is.

import { href } from "../../lib/route.js";

/** @typedef {"queue" | "topic" | "subscription"} Kind */

const PREFIX = "ENTITY_KIND_";

/** @param {Api.Entity} entity */
export const kindOf = ({ kind }) => /** @type {Kind} */ (kind.slice(PREFIX.length).toLowerCase());

/** @param {Kind} kind */
export const apiKind = (kind) => PREFIX + kind.toUpperCase();

/** @param {Api.Entity} entity */
export const nameOf = ({ path }) => path.subscription || path.name;

/** @param {Api.Entity} entity */
export function pathOf(entity) {
  const { name, subscription } = entity.path;
  return subscription
    ? ["topics", name, "subscriptions", subscription]
    : [`${kindOf(entity)}s`, name];
}

/**
 * @param {Api.Entity} entity
 * @param {string} [tab]
 * @param {import("../../lib/route.js").Query} [query]
 */
export const addressOf = (entity, tab, query) =>
  href([...pathOf(entity), ...(tab ? [tab] : [])], query);

/**
 * @param {Api.Entity} entity
 * @returns {Api.Source}
 */
export const sourceOf = ({ path, id }, subQueue = "SUB_QUEUE_MAIN") => ({
  path,
  entityId: id,
  subQueue,
});

/** @param {Api.Counts} counts */
export const deadLettersIn = (counts) =>
  Number(counts.deadLetters) + Number(counts.transferDeadLetters);
