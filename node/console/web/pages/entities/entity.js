// One queue, topic or subscription.

import { call } from "../../lib/api.js";
import { capitalised } from "../../lib/format.js";
import { href } from "../../lib/route.js";
import { button, page, tabs } from "../../ui/page.js";
import { sendMessage } from "../compose.js";
import { entitySnippets } from "../connect.js";
import { policyList } from "../policies.js";
import { deadLettersView } from "./dead-letters.js";
import { depthView, topicView } from "./depth.js";
import { kindOf, nameOf, pathOf } from "./kinds.js";
import { entityTags } from "./list.js";
import { messageBrowser } from "./messages.js";
import { ruleList, ruleTrial } from "./rules.js";
import { sessionList } from "./sessions.js";
import { entitySettings } from "./settings.js";

/**
 * @param {string} name That of a queue or a topic.
 * @param {string[]} rest What follows it in the address.
 */
export async function entityPage(name, rest) {
  const [subscription, tab] = rest[0] === "subscriptions" ? rest.slice(1) : ["", rest[0]];
  const entity = await call("Entities/GetEntity", { path: { name, subscription } });
  const [kind, [section]] = [kindOf(entity), pathOf(entity)];
  const isTopic = kind === "topic";

  /** @type {import("../../ui/page.js").Crumb[]} */
  const crumbs = [[capitalised(section), href([section])]];
  if (subscription) crumbs.push([entity.path.name, href([section, name])]);
  const actions = button(
    subscription ? "Send to the topic" : "Send a message",
    () => sendMessage(entity),
    "primary",
  );
  return page(
    { title: nameOf(entity), crumbs, tags: entityTags(entity), actions },
    tabs(
      pathOf(entity),
      [
        {
          slug: "",
          label: "Overview",
          view: () => (isTopic ? topicView(entity) : depthView(entity)),
        },
        {
          slug: "messages",
          label: isTopic ? "Scheduled" : "Messages",
          view: () => messageBrowser(entity),
        },
        !isTopic && {
          slug: "dead-letters",
          label: "Dead letters",
          view: () => deadLettersView(entity),
        },
        Boolean(entity.settings.sessions) && {
          slug: "sessions",
          label: "Sessions",
          view: () => sessionList(entity),
        },
        kind === "subscription" && {
          slug: "rules",
          label: "Rules",
          view: () => [ruleList(entity), ruleTrial()],
        },
        isTopic && { slug: "try", label: "Try a filter", view: ruleTrial },
        { slug: "settings", label: "Settings", view: () => entitySettings(entity) },
        !subscription && {
          slug: "policies",
          label: "Policies",
          view: () => policyList(entity.path.name),
        },
        { slug: "connect", label: "Connect", view: () => entitySnippets(entity) },
      ],
      tab,
    ),
  );
}
