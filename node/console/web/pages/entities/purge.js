// Removing all messages.

import { call } from "../../lib/api.js";
import { h, show } from "../../lib/dom.js";
import { counted } from "../../lib/format.js";
import { go } from "../../lib/route.js";
import { confirm } from "../../ui/dialog.js";
import { toast } from "../../ui/notices.js";
import { nameOf } from "./kinds.js";

/**
 * @param {Api.Entity} entity
 * @param {Api.Source} source
 */
export function purge(entity, source) {
  const noun = source.subQueue === "SUB_QUEUE_MAIN" ? "message" : "dead letter";
  const progress = h("span", { role: "status" });
  const warning = `Every ${noun} that is not locked is deleted for good, whatever the search shows. `;
  confirm(`Purge the ${noun}s of ${nameOf(entity)}?`, [warning, progress], "Purge", async () => {
    let [purged, place] = [0, {}];
    // Closing the dialog stops it.
    while (progress.isConnected) {
      const step = await call("Entities/Purge", { source, ...place });
      purged += Number(step.purged);
      if (step.nextSequenceNumber === undefined) break;
      place = { before: step.before, fromSequenceNumber: step.nextSequenceNumber };
      show(progress, `${counted(purged, noun)} so far…`);
    }
    toast(`Purged ${counted(purged, noun)}.`);
    if (progress.isConnected) go();
  });
}
