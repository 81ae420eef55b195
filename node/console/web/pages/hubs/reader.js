// Reads a page of a hub's events at a time, from all the chosen partitions in the order of time.
// It names no group, so it moves no checkpoint and takes no reader's place.

import { call, consume } from "../../lib/api.js";
import { byteLength } from "../../lib/bytes.js";
import { eventsIn } from "./partitions.js";

/** @typedef {Api.Event & {partition: number, offset: number, time: Api.Time}} Stored */
/**
 * @typedef {object} Range
 * @property {number} partition
 * @property {number} start
 * @property {number} end
 * @property {number} eventBytes
 * @property {number} stride The offsets to read for one event. It rises amid compaction's holes.
 */

const PAGE = 50;
/** What one page fetches from all partitions together, beyond one event of each. */
const BUDGET = { events: 1600, bytes: 8_000_000 };
const STRIDE_GROWTH = 8;

/**
 * All that is retained.
 * @param {Api.Hub} hub
 * @param {number | undefined} only That partition.
 * @returns {Promise<Range[]>}
 */
export async function retained(hub, only) {
  const { partitions } = await call("Hubs/ListPartitions", { hub: hub.name });
  return partitions
    .filter(({ id }) => only === undefined || id === only)
    .map((it) => ({
      partition: it.id,
      start: Number(it.firstOffset),
      end: Number(it.endOffset),
      eventBytes: Number(it.bytes) / (eventsIn(it) || 1),
      stride: 1,
    }));
}

/**
 * Leaves out of the `ranges` what was stored before `time`.
 * @param {Api.Hub} hub
 * @param {Range[]} ranges
 * @param {Api.Time} time
 */
export async function skipTo(hub, ranges, time) {
  const unknown = new Map(ranges.map((range) => [range.partition, range]));
  const partitions = ranges.map(({ partition }) => ({ partition, start: { time } }));
  for await (const response of consume({
    hub: hub.name,
    hubId: hub.id,
    partitions,
    stopAtEnd: true,
  })) {
    const range = unknown.get(response.partition);
    if (range) range.start = Number(response.nextOffset);
    unknown.delete(response.partition);
    if (unknown.size === 0) return;
  }
}

/** @param {Range} range */
export const isUnread = ({ start, end }) => start < end;

/**
 * Takes a page from one end of the `ranges`, which shrink by it.
 * @param {Api.Hub} hub
 * @param {Range[]} ranges
 * @param {"oldest" | "newest"} side
 */
export async function takePage(hub, ranges, side) {
  const unread = ranges.filter(isUnread);
  const parts = unread.map((range) => {
    const affordable = Math.min(BUDGET.events, BUDGET.bytes / range.eventBytes) / unread.length;
    const wanted = Math.min(PAGE, Math.ceil(affordable));
    const length = Math.min(wanted * range.stride, range.end - range.start);
    const start = side === "oldest" ? range.start : range.end - length;
    return { ...range, start, end: start + length, wanted };
  });
  const events = await read(hub, parts);
  if (!events) {
    for (const range of unread) range.stride = 1;
    return [];
  }
  events.sort(
    (a, b) =>
      Date.parse(a.time) - Date.parse(b.time) || a.partition - b.partition || a.offset - b.offset,
  );
  if (side === "newest") events.reverse();

  const [found, left] = [events, events.slice(PAGE)].map((some) =>
    Map.groupBy(some, (event) => event.partition),
  );
  for (const [at, range] of unread.entries()) {
    const filled = (found.get(range.partition)?.length ?? 0) / parts[at].wanted;
    range.stride = Math.ceil(range.stride / Math.max(filled, 1 / STRIDE_GROWTH));
    const next = left.get(range.partition)?.[0];
    if (side === "oldest") range.start = next ? next.offset : parts[at].end;
    else range.end = next ? next.offset + 1 : parts[at].start;
  }
  return events.slice(0, PAGE);
}

/**
 * Gives up if a stride has led from holes to more than the budget.
 * @param {Api.Hub} hub
 * @param {Range[]} ranges
 */
async function read(hub, ranges) {
  /** @type {Stored[]} */
  const events = [];
  if (ranges.length === 0) return events;
  const isGuess = ranges.some(({ stride }) => stride > 1);
  let bytes = 0;
  const partitions = ranges.map(({ partition, start, end }) => ({
    partition,
    start: { offset: start },
    endOffset: end,
  }));
  for await (const { partition, batches } of consume({
    hub: hub.name,
    hubId: hub.id,
    partitions,
    stopAtEnd: true,
  })) {
    for (const { firstOffset, enqueueTime: time, batch } of batches) {
      for (const [at, event] of batch.events.entries()) {
        events.push({ ...event, partition, offset: Number(firstOffset) + at, time });
        bytes += byteLength(event.body);
      }
    }
    if (isGuess && (events.length > 2 * BUDGET.events || bytes > 2 * BUDGET.bytes))
      return undefined;
  }
  return events;
}
