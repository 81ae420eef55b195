// The sessions that have messages, state or a holder.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { ageOf, moment, size } from "../../lib/format.js";
import { here } from "../../lib/route.js";
import { live } from "../../ui/live.js";
import { badge, empty } from "../../ui/notices.js";
import { muted } from "../../ui/page.js";
import { countColumn, table } from "../../ui/table.js";
import { addressOf } from "./kinds.js";

/** @param {Api.Entity} entity */
export function sessionList(entity) {
  const pageToken = here().query.get("from") ?? "";
  const address = (/** @type {string} */ q) => addressOf(entity, "messages", { by: "session", q });
  return live(async () => {
    const { sessions, nextPageToken: from } = await call("Entities/ListSessions", {
      path: entity.path,
      pageToken,
    });
    if (sessions.length === 0 && !from)
      return empty("No sessions", "One appears with its first message.");
    const list = table(
      [
        { title: "Session", look: "wide", cell: ({ id }) => h("a", { href: address(id) }, id) },
        { title: "Held by", cell: holderOf },
        countColumn("Messages", (it) => it.messages),
        { title: "Oldest", look: "number minor", cell: (it) => ageOf(it.oldestTime) },
        {
          title: "State",
          look: "number minor",
          cell: (it) => (it.stateBytes === undefined ? "–" : size(it.stateBytes)),
        },
      ],
      sessions,
    );
    return [
      list,
      from && h("a", { href: addressOf(entity, "sessions", { from }) }, "Further sessions"),
    ];
  });
}

/** @param {Api.Session} session */
function holderOf({ holder, delayedUntil }) {
  if (holder !== undefined) return badge("good", holder || "A receiver");
  return delayedUntil ? badge("warn", `Retries at ${moment(delayedUntil)}`) : muted("Nobody");
}
