// Creating, changing and deleting a queue, topic or subscription.

import { call } from "../../lib/api.js";
import { words } from "../../lib/format.js";
import { go, href } from "../../lib/route.js";
import { ask, confirm, settingsForm } from "../../ui/dialog.js";
import {
  bytes,
  choice,
  code,
  duration,
  folded,
  group,
  number,
  text,
  time,
  toggle,
} from "../../ui/fields.js";
import { toast } from "../../ui/notices.js";
import { button } from "../../ui/page.js";
import { addressOf, apiKind, kindOf, nameOf, pathOf } from "./kinds.js";
import { webhookFields } from "./webhook.js";

/** @typedef {import("./kinds.js").Kind} Kind */

/** @type {Api.EntitySettings} */
const USUAL = {
  partitionCount: 1,
  lockDuration: "60s",
  maxDeliveries: 10,
  deadLetterRuleErrors: true,
};
const STATUSES = [
  "STATUS_ACTIVE",
  "STATUS_DISABLED",
  "STATUS_SEND_DISABLED",
  "STATUS_RECEIVE_DISABLED",
];

/**
 * @param {Kind} kind
 * @param {string} [topic]
 */
export function createEntity(kind, topic) {
  const [name, settings] = [text("Name", "", { required: true }), settingsFields(kind)];
  const filter = code("Filter", "", { rows: 2, placeholder: "Every message" });
  async function run() {
    const entity = await call("Entities/CreateEntity", {
      path: topic ? { name: topic, subscription: name.read() } : { name: name.read() },
      kind: apiKind(kind),
      settings: settings.read(),
      rule: filter.read().trim() ? { sql: { text: filter.read() } } : undefined,
    });
    go(addressOf(entity));
  }
  ask(`New ${kind}`, [name.element, topic && filter.element, settings.content], {
    verb: "Create",
    run,
  });
}

/** @param {Api.Entity} entity */
export function entitySettings(entity) {
  const { path, version, id: entityId } = entity;
  const kind = kindOf(entity);
  const settings = settingsFields(kind, entity.settings);
  async function save() {
    await call("Entities/UpdateEntity", {
      path,
      version,
      settings: { ...entity.settings, ...settings.read() },
    });
    toast("Saved.");
    go();
  }
  async function run() {
    const warning = consequence(entity.settings, settings.read());
    return warning ? confirm(`Change ${nameOf(entity)}?`, warning, "Change", save) : save();
  }
  const loss =
    kind === "topic" ? "Its subscriptions and all their messages" : "Its messages and dead letters";
  const remove = () =>
    confirm(`Delete ${nameOf(entity)}?`, `${loss} are lost for good.`, "Delete", async () => {
      await call("Entities/DeleteEntity", { path, entityId });
      go(href(pathOf(entity).slice(0, path.subscription ? 2 : 1)));
    });
  return settingsForm(run, settings.content, button(`Delete the ${kind}`, remove, "danger"));
}

/**
 * What loses messages or shuts clients out.
 * @param {Api.EntitySettings} before
 * @param {Api.EntitySettings} after
 */
function consequence(before, after) {
  const isNew = (/** @type {keyof Api.EntitySettings} */ name) =>
    after[name] && after[name] !== before[name];
  const isPushed = after.webhook && after.webhook.url !== before.webhook?.url;
  return [
    isNew("deleteWhenIdle") &&
      "It is deleted with its messages once it has been idle for that long.",
    isNew("expireTime") && "It is deleted with its messages at that time.",
    isNew("status") && after.status !== "STATUS_ACTIVE" && "Clients are shut out meanwhile.",
    (isNew("forwardTo") || isPushed) &&
      "All its messages leave for there, and receivers are shut out.",
    isNew("forwardDeadLettersTo") && "All its dead letters leave for there.",
  ]
    .filter(Boolean)
    .join(" ");
}

/**
 * @param {Kind} kind
 * @param {Api.EntitySettings} [present] Absent for a new entity.
 */
function settingsFields(kind, present) {
  const it = present ?? USUAL;
  const fixed = { disabled: Boolean(present), hint: "It cannot be changed later." };
  const [never, off] = [{ placeholder: "Never" }, { placeholder: "Off" }];
  const statuses = STATUSES.slice(0, kind === "topic" ? -1 : undefined);
  const ofAll = {
    timeToLive: duration("Messages expire after", it.timeToLive, never),
    deleteWhenIdle: duration("Delete when idle for", it.deleteWhenIdle, never),
    status: choice(
      "Status",
      statuses.map((status) => [status, words(status, "STATUS_")]),
      it.status,
    ),
    metadata: code("Notes", it.metadata, { rows: 2 }),
  };
  const ofSending = kind !== "subscription" && {
    partitionCount: number("Partitions", it.partitionCount, { min: 1, ...fixed }),
    duplicateWindow: duration("Discard duplicates within", it.duplicateWindow, off),
    maxBytes: bytes("Size limit", it.maxBytes, { placeholder: "None" }),
  };
  const ofReceiving = kind !== "topic" && {
    lockDuration: duration("Lock messages for", it.lockDuration),
    maxDeliveries: number("Deliveries before dead-lettering", it.maxDeliveries, { min: 1 }),
    sessions: toggle("Sessions", it.sessions, fixed),
    deadLetterExpired: toggle("Dead-letter expired messages", it.deadLetterExpired),
  };
  const ofForwarding = kind !== "topic" && {
    forwardTo: text("Forward to", it.forwardTo, off),
    forwardDeadLettersTo: text("Forward dead letters to", it.forwardDeadLettersTo, off),
  };
  const ofRules = kind === "subscription" && {
    deadLetterRuleErrors: toggle("Dead-letter what a rule fails on", it.deadLetterRuleErrors),
    catchAll: toggle("Take only what no other subscription takes", it.catchAll),
  };
  const ofExpiry = kind === "subscription" && { expireTime: time("Delete at", it.expireTime) };
  const webhook = kind === "subscription" ? webhookFields(it.webhook) : undefined;
  const first = duration("Wait before a retry", it.retry?.first, off);
  const max = duration("Doubling up to", it.retry?.max);

  const shown = (/** @type {object | false} */ fields) => Object.values(fields || {});
  const values = () => {
    const all = Object.entries({
      ...ofAll,
      ...ofSending,
      ...ofReceiving,
      ...ofForwarding,
      ...ofRules,
      ...ofExpiry,
      ...(webhook && { webhook }),
    });
    return Object.fromEntries(all.map(([name, field]) => [name, field?.read()]));
  };
  return {
    content: [
      group(...shown(ofReceiving || ofSending), ...shown(ofRules)),
      ofReceiving && folded("Retries and forwarding", first, max, ...shown(ofForwarding)),
      webhook?.element,
      folded(
        "Limits and status",
        ...shown({ ...(ofReceiving && ofSending), ...ofExpiry, ...ofAll }),
      ),
    ],
    /** @returns {Api.EntitySettings} */
    read: () => ({
      ...values(),
      retry: first.read() ? { first: first.read(), max: max.read() } : undefined,
    }),
  };
}
