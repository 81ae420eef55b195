// A hub's consumer groups, and how far each has come.

import { call } from "../../lib/api.js";
import { h } from "../../lib/dom.js";
import { age, count, roughly, seconds, sum } from "../../lib/format.js";
import { go, href } from "../../lib/route.js";
import { record } from "../../lib/series.js";
import { chart } from "../../ui/chart.js";
import { ask, confirm } from "../../ui/dialog.js";
import { choice, group as fieldGroup, number, text, time } from "../../ui/fields.js";
import { live } from "../../ui/live.js";
import { toast } from "../../ui/notices.js";
import { button, muted, page, section, stats } from "../../ui/page.js";
import { bar, countColumn, table } from "../../ui/table.js";
import { partitionChoice } from "./events.js";

/** Further ones are listed without their figures, each of which takes a call. */
const MAX_MEASURED = 50;

/**
 * @param {Api.Hub} hub
 * @param {string} group
 */
async function measure(hub, group) {
  const progress = await call("Hubs/GetGroupProgress", { hub: hub.name, group });
  const lag = sum(progress.partitions.map((it) => it.lag));
  const oldest = Math.max(...progress.partitions.map((it) => seconds(it.lagTime)));
  const samples = record(`group ${hub.id} ${progress.group.name}`, [lag]);
  return { ...progress, lag, behind: lag ? age(oldest) : "–", samples };
}

/** @param {Api.Hub} hub */
export function groupList(hub) {
  const list = live(async () => {
    const { groups } = await call("Hubs/ListGroups", { hub: hub.name });
    const rows = await Promise.all(
      groups.map(async ({ name }, at) => ({
        name,
        figures: at < MAX_MEASURED ? await measure(hub, name) : undefined,
      })),
    );
    return table(
      [
        {
          title: "Name",
          look: "wide",
          cell: ({ name }) => h("a", { href: href(["hubs", hub.name, "groups", name]) }, name),
        },
        {
          title: "Members",
          look: "number",
          cell: ({ figures }) => figures?.members.length,
        },
        { title: "Lag", look: "number", cell: ({ figures }) => figures && count(figures.lag) },
        {
          title: "Oldest unread",
          look: "number minor",
          cell: ({ figures }) => figures?.behind,
        },
      ],
      rows,
    );
  });
  return section(
    "Consumer groups",
    button("New group", () => create(hub)),
    list,
  );
}

/**
 * @param {Api.Hub} hub
 * @param {string} group
 */
export async function groupPage(hub, group) {
  // One that is missing gets no buttons.
  await call("Hubs/GetGroupProgress", { hub: hub.name, group });
  const groups = href(["hubs", hub.name, "groups"]);
  const remove = () =>
    confirm(
      `Delete ${group}?`,
      "Its checkpoints are lost. The events stay.",
      "Delete",
      async () => {
        await call("Hubs/DeleteGroup", { hub: hub.name, name: group });
        go(groups);
      },
    );
  const figures = live(async () => {
    const progress = await measure(hub, group);
    return [
      stats(
        ["Lag", count(progress.lag)],
        ["Oldest unread", progress.behind],
        ["Members", progress.members.length],
      ),
      chart("Events yet to be read", ["Lag"], progress.samples, roughly),
      progressTable(hub, progress),
    ];
  });
  return page(
    {
      title: group,
      crumbs: [
        ["Hubs", href(["hubs"])],
        [hub.name, groups],
      ],
      actions: [
        button("Reset", () => reset(hub, group)),
        group !== "$Default" && button("Delete", remove, "danger"),
      ],
    },
    figures,
  );
}

/**
 * @param {Api.Hub} hub
 * @param {Api.GroupProgress} progress
 */
function progressTable(hub, { partitions, members }) {
  const most = Math.max(...partitions.map(({ lag }) => Number(lag)));
  function ownerOf(/** @type {Api.PartitionProgress} */ { owner, directReaders }) {
    const member = members.find(({ id }) => id === owner);
    if (member) return member.name || member.id;
    return muted(directReaders ? `${directReaders} direct` : "Nobody");
  }
  function checkpointOf(/** @type {Api.PartitionProgress} */ { partition, checkpoint: offset }) {
    const address = href(["hubs", hub.name, "events"], { partition, from: "offset", offset });
    return offset === undefined ? muted("None") : h("a", { href: address }, count(offset));
  }
  return table(
    [
      { title: "Partition", cell: (it) => it.partition },
      { title: "Owner", cell: ownerOf },
      {
        title: "Share of the lag",
        look: "wide minor",
        cell: (it) => bar(Number(it.lag), most, "Share of the lag"),
      },
      countColumn("Lag", (it) => it.lag),
      { title: "Checkpoint", look: "number", cell: checkpointOf },
      countColumn("End", (it) => it.endOffset, { look: "minor" }),
    ],
    partitions,
  );
}

/** @param {Api.Hub} hub */
function create(hub) {
  const name = text("Name", "", { required: true });
  const run = () => call("Hubs/CreateGroup", { hub: hub.name, name: name.read() });
  ask("New group", name.element, { verb: "Create", run });
}

/**
 * @param {Api.Hub} hub
 * @param {string} group
 */
function reset(hub, group) {
  /** @type {[string, string][]} */
  const places = [
    ["EDGE_EARLIEST", "The earliest event"],
    ["EDGE_LATEST", "The end"],
    ["time", "A time"],
    ["offset", "An offset"],
  ];
  const [partition, to] = [
    partitionChoice(hub, null),
    choice("To", places, null, { onchange: reveal }),
  ];
  const [since, offset] = [time("Time", new Date().toJSON()), number("Offset", 0)];
  function reveal() {
    since.element.hidden = to.read() !== "time";
    offset.element.hidden = to.read() !== "offset";
  }
  async function run() {
    const exact = { time: since.read(), offset: offset.read() };
    const kind = /** @type {keyof typeof exact} */ (to.read());
    if (kind in exact && exact[kind] === undefined) throw new Error(`give the ${kind}`);
    const position = kind in exact ? { [kind]: exact[kind] } : { edge: kind };
    const partitions = partition.read() ? [Number(partition.read())] : [];
    await call("Hubs/ResetGroup", { hub: hub.name, hubId: hub.id, group, partitions, position });
    toast(`${group} has been reset.`);
  }
  reveal();
  const warning = h(
    "p",
    "Its readers start over there, so they get events again or never see them.",
  );
  ask(`Reset ${group}?`, [warning, fieldGroup(partition, to, since, offset)], {
    verb: "Reset",
    run,
    isDestructive: true,
  });
}
