// Sending an event or a message by hand.

import { call } from "../lib/api.js";
import { encodeText } from "../lib/bytes.js";
import { h } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { ask } from "../ui/dialog.js";
import { code, duration, folded, group, number, text, time } from "../ui/fields.js";
import { toast } from "../ui/notices.js";
import { propertyFields } from "../ui/properties.js";
import { addressOf, kindOf } from "./entities/kinds.js";
import { partitionChoice } from "./hubs/events.js";

/** @param {Api.Hub} hub */
export function sendEvent(hub) {
  const [body, key, properties] = [
    code("Body", "", { rows: 6 }),
    text("Key", ""),
    propertyFields(),
  ];
  const chosen = partitionChoice(hub, null, "By the key, or any");
  async function run() {
    const { partition, firstOffset: offset } = await call("Hubs/Produce", {
      hub: hub.name,
      hubId: hub.id,
      partition: chosen.read() || undefined,
      batch: {
        events: [{ body: encodeText(body.read()), key: key.read(), properties: properties.read() }],
      },
    });
    const address = href(["hubs", hub.name, "events"], { partition, from: "offset", offset });
    toast(
      `Stored in partition ${partition} at offset ${offset}. `,
      h("a", { href: address }, "Show it"),
    );
  }
  ask(`Send to ${hub.name}`, group(body, key, chosen, properties), { verb: "Send", run });
}

/** @param {Api.Entity} entity A queue, a topic, or one of its subscriptions. */
export function sendMessage(entity) {
  const { path, settings } = entity;
  const message = messageFields({ needsSession: settings.sessions });
  async function run() {
    const { numbers } = await call("Messaging/Send", {
      entity: path.name,
      batch: { messages: [message.read()] },
    });
    const number = numbers[0].firstSequenceNumber;
    if (!number) return toast("Discarded as a duplicate of an earlier message.");
    const address = addressOf(entity, "messages", { by: "number", q: number });
    toast(
      `Sent as number ${number}. `,
      kindOf(entity) === "queue" && h("a", { href: address }, "Show it"),
    );
  }
  ask(`Send to ${path.name}`, message.element, { verb: "Send", run });
}

/** @returns {import("../ui/fields.js").Field<Api.Message>} */
export function messageFields({ needsSession = false, isSample = false }) {
  const [body, properties] = [code("Body", "", { rows: 4 }), propertyFields()];
  const [id, subject] = [text("Message id", ""), text("Subject", "")];
  const session = text("Session id", "", { required: needsSession });
  const [correlation, type] = [text("Correlation id", ""), text("Content type", "")];
  const [lifetime, scheduled] = [
    duration("Time to live", undefined),
    time("Schedule for", undefined),
  ];
  const priority = number("Priority", undefined, { max: 31, placeholder: "0" });
  return {
    element: h(
      "div",
      { class: "stack close" },
      // A filter goes by the properties.
      group(!isSample && body, id, subject, needsSession && session, properties),
      folded(
        "More",
        isSample && body,
        correlation,
        type,
        !needsSession && session,
        lifetime,
        scheduled,
        priority,
      ),
    ),
    read: () => ({
      body: encodeText(body.read()),
      properties: properties.read(),
      messageId: id.read(),
      subject: subject.read(),
      sessionId: session.read(),
      correlationId: correlation.read(),
      contentType: type.read(),
      timeToLive: lifetime.read(),
      scheduleTime: scheduled.read(),
      priority: priority.read(),
    }),
  };
}
