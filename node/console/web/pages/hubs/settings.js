// Creating, changing and deleting a hub.

import { call } from "../../lib/api.js";
import { seconds } from "../../lib/format.js";
import { go, href } from "../../lib/route.js";
import { ask, confirm, settingsForm } from "../../ui/dialog.js";
import { bytes, choice, duration, folded, group, number, text, toggle } from "../../ui/fields.js";
import { toast } from "../../ui/notices.js";
import { button } from "../../ui/page.js";

/** @type {Api.HubSettings} */
const USUAL = { partitionCount: 4, timeRetention: { maxAge: "604800s" } };
/** @type {[string, string][]} */
const FORMATS = [
  ["FORMAT_AVRO", "Avro"],
  ["FORMAT_PARQUET", "Parquet"],
];

export function createHub() {
  const [name, settings] = [text("Name", "", { required: true }), settingsFields(USUAL)];
  async function run() {
    const request = { name: name.read(), ...settings.changes(), ...settings.basics() };
    go(href(["hubs", (await call("Hubs/CreateHub", request)).name]));
  }
  ask("New hub", [name.element, settings.content], { verb: "Create", run });
}

/** @param {Api.Hub} hub */
export function hubSettings(hub) {
  const settings = settingsFields(hub);
  async function save() {
    await call("Hubs/UpdateHub", { name: hub.name, ...settings.changes() });
    toast("Saved.");
    go();
  }
  async function run() {
    const warning = consequence(hub, settings.changes());
    return warning ? confirm(`Change ${hub.name}?`, warning, "Change", save) : save();
  }
  const remove = () =>
    confirm(
      `Delete ${hub.name}?`,
      "Its events, groups and policies are lost for good.",
      "Delete",
      async () => {
        await call("Hubs/DeleteHub", { name: hub.name, hubId: hub.id });
        go(href(["hubs"]));
      },
    );
  return settingsForm(run, settings.content, button("Delete the hub", remove, "danger"));
}

/**
 * What cannot be undone.
 * @param {Api.Hub} hub
 * @param {Api.HubSettings} changes
 */
function consequence(hub, changes) {
  const limits = (/** @type {Api.HubSettings} */ { timeRetention, sizeRetention }) =>
    [seconds(timeRetention?.maxAge), Number(sizeRetention?.maxBytesPerPartition)].map(
      (it) => it || Infinity,
    );
  const isTighter = limits({ ...hub, ...changes }).some((limit, at) => limit < limits(hub)[at]);
  return [
    isTighter && "Events beyond the new retention are deleted for good.",
    changes.compaction?.enabled && "All but the newest event of each key are deleted for good.",
    changes.capture && !changes.capture.target && "Events that are in no file yet never will be.",
    changes.partitionCount &&
      "Keys choose other partitions from now on, and the count cannot fall again.",
  ]
    .filter(Boolean)
    .join(" ");
}

/** @param {Api.HubSettings} hub */
function settingsFields(hub) {
  const partitions = number("Partitions", hub.partitionCount, {
    min: 1,
    required: true,
    hint: "The count can only rise.",
  });
  const maxAge = duration("Keep events for", hub.timeRetention?.maxAge, {
    placeholder: "For ever",
  });
  const maxBytes = bytes("Keep per partition", hub.sizeRetention?.maxBytesPerPartition, {
    placeholder: "No limit",
  });
  const compacted = toggle("Compact", hub.compaction?.enabled, {
    hint: "Keeps only the newest event of each key.",
  });
  const target = text("Capture to", hub.capture?.target, {
    placeholder: "Off",
    hint: "A folder or URL under a capture root.",
  });
  const format = choice("Format", FORMATS, hub.capture?.format);
  const interval = duration("A file every", hub.capture?.interval ?? "300s");
  const units = number("Throughput units", hub.throughput?.units, {
    placeholder: "No limit",
    hint: "Each allows 1 MB/s in.",
  });
  const maxUnits = number("Inflate up to", hub.throughput?.maxUnits, { placeholder: "Off" });

  const basics = () => ({
    partitionCount: partitions.read(),
    timeRetention: { maxAge: maxAge.read() },
  });
  const read = () => ({
    ...basics(),
    sizeRetention: { maxBytesPerPartition: maxBytes.read() },
    compaction: compacted.read() ? { ...hub.compaction, enabled: true } : { enabled: false },
    capture: target.read()
      ? { ...hub.capture, target: target.read(), format: format.read(), interval: interval.read() }
      : {},
    throughput: { units: units.read() ?? 0, maxUnits: maxUnits.read() },
  });
  const before = Object.values(read()).map((value) => JSON.stringify(value));
  return {
    content: [
      group(partitions, maxAge, maxBytes, compacted),
      folded("Capture", target, format, interval),
      folded("Throttling", units, maxUnits),
    ],
    basics,
    /**
     * Only those, since some settings take more rights than others.
     * @returns {Api.HubSettings}
     */
    changes: () =>
      Object.fromEntries(
        Object.entries(read()).filter(([, value], at) => JSON.stringify(value) !== before[at]),
      ),
  };
}
