// One hub.

import { call } from "../../lib/api.js";
import { href } from "../../lib/route.js";
import { button, page, tabs } from "../../ui/page.js";
import { sendEvent } from "../compose.js";
import { hubSnippets } from "../connect.js";
import { policyList } from "../policies.js";
import { eventBrowser } from "./events.js";
import { groupList, groupPage } from "./groups.js";
import { hubTags } from "./list.js";
import { partitionsView } from "./partitions.js";
import { hubSettings } from "./settings.js";

/**
 * @param {string} name
 * @param {string[]} rest What follows it in the address.
 */
export async function hubPage(name, [tab, group]) {
  const hub = await call("Hubs/GetHub", { name });
  if (tab === "groups" && group) return groupPage(hub, group);
  return page(
    {
      title: hub.name,
      crumbs: [["Hubs", href(["hubs"])]],
      tags: hubTags(hub),
      actions: button("Send an event", () => sendEvent(hub), "primary"),
    },
    tabs(
      ["hubs", hub.name],
      [
        { slug: "", label: "Partitions", view: () => partitionsView(hub) },
        { slug: "events", label: "Events", view: () => eventBrowser(hub) },
        { slug: "groups", label: "Groups", view: () => groupList(hub) },
        { slug: "settings", label: "Settings", view: () => hubSettings(hub) },
        { slug: "policies", label: "Policies", view: () => policyList(hub.name) },
        { slug: "connect", label: "Connect", view: () => hubSnippets(hub.name) },
      ],
      tab,
    ),
  );
}
