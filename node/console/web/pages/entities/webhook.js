// How a subscription's webhook fares. Its URL's path and its headers' values may be secrets.

import { h } from "../../lib/dom.js";
import { count, moment, words } from "../../lib/format.js";
import { badge } from "../../ui/notices.js";
import { facts } from "../../ui/page.js";

/** @type {Record<string, [import("../../ui/notices.js").Tone, string]>} */
const STATES = {
  STATE_HEALTHY: ["good", "The endpoint takes what it is sent."],
  STATE_FAILING: ["warn", "The last request has failed, and is tried again."],
  STATE_PAUSED: ["bad", "So many requests have failed that none is made for a while."],
  STATE_VALIDATING: ["warn", "The endpoint has yet to consent. Messages wait."],
  STATE_AWAITING_MANUAL_ACTION: [
    "warn",
    "Someone must open the validation URL that the endpoint has got. Messages wait.",
  ],
  STATE_VALIDATION_FAILED: [
    "bad",
    "The endpoint has not consented. Save the settings to ask it again.",
  ],
};

/** @param {Api.WebhookHealth} health */
export const webhookBadge = ({ state }) =>
  badge(STATES[state][0], `Webhook ${words(state, "STATE_").toLowerCase()}`);

/**
 * @param {Api.Webhook} webhook
 * @param {Api.WebhookHealth} health
 */
export function webhookCard({ url, headers }, health) {
  const { state, failuresInARow, lastError, nextAttemptTime } = health;
  const isManual = state === "STATE_AWAITING_MANUAL_ACTION";
  return h(
    "section",
    { class: "card padded stack close", "aria-label": "Webhook" },
    h("p", { class: "row" }, webhookBadge(health), STATES[state][1]),
    facts([
      ["Endpoint", URL.parse(url)?.origin],
      ["Headers", Object.keys(headers).sort().join(", ") || undefined],
      ["Failures in a row", failuresInARow > 0 && count(failuresInARow)],
      ["Last error", lastError],
      [isManual ? "Open it before" : "Next attempt", nextAttemptTime && moment(nextAttemptTime)],
    ]),
  );
}
