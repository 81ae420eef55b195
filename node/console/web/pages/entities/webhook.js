// A subscription's webhook. Its URL's path and its headers' values may be secrets, which only its
// settings show.

import { h } from "../../lib/dom.js";
import { count, moment, words } from "../../lib/format.js";
import { choice, code, duration, folded, number, text } from "../../ui/fields.js";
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

/** @type {[string, string][]} */
const SCHEMAS = [
  ["SCHEMA_EVENT_GRID", "Event Grid"],
  ["SCHEMA_CLOUD_EVENTS", "CloudEvents"],
];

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

/**
 * @param {Api.Webhook} [webhook] What cannot be edited here stays as it is.
 * @returns {import("../../ui/fields.js").Field<Api.Webhook | undefined>}
 */
export function webhookFields(webhook) {
  const url = text("Push to", webhook?.url, {
    type: "url",
    placeholder: "Off",
    hint: "The endpoint gets nothing until it has consented.",
  });
  const schema = choice("Schema", SCHEMAS, webhook?.schema);
  const events = number("Events in a request", webhook?.maxEvents, { min: 1, placeholder: "1" });
  const attempts = number("Attempts", webhook?.maxAttempts, { min: 1, placeholder: "30" });
  const lifetime = duration("Give up after", webhook?.timeToLive ?? "86400s");
  const lines = Object.entries(webhook?.headers ?? {}).map((header) => header.join(": "));
  const headers = code("Headers", lines.sort().join("\n"), { rows: 2, placeholder: "Name: value" });
  url.element.classList.add("wide");

  function read() {
    const address = url.read();
    if (!address) return undefined;
    return {
      ...webhook,
      url: address,
      headers: parseHeaders(headers.read()),
      schema: schema.read(),
      maxEvents: events.read(),
      maxAttempts: attempts.read(),
      timeToLive: lifetime.read(),
    };
  }
  return { element: folded("Webhook", url, schema, events, attempts, lifetime, headers), read };
}

/** @param {string} text */
function parseHeaders(text) {
  const lines = text.split("\n").filter((line) => line.trim());
  const headers = lines.map((line) => {
    const [, name, value] = line.match(/^([^:]+): ?(.*)$/) ?? [];
    if (!name) throw new Error("write each header as Name: value");
    return [name.trim(), value];
  });
  return Object.fromEntries(headers);
}
