// "Where is my message?" Nothing here locks or changes one.

import { call } from "../../lib/api.js";
import { h, show } from "../../lib/dom.js";
import { counted, seconds, span, words } from "../../lib/format.js";
import { go, here, href } from "../../lib/route.js";
import { choice, text } from "../../ui/fields.js";
import { pagedItems } from "../../ui/items.js";
import { badge, empty, notice } from "../../ui/notices.js";
import { button } from "../../ui/page.js";
import { addressOf, kindOf, sourceOf } from "./kinds.js";
import { purge } from "./purge.js";

const PAGE = 50;
const STATE = "MESSAGE_STATE_";
const STATES = ["ACTIVE", "LOCKED", "DELAYED", "DEFERRED", "SCHEDULED"];
/** @type {[string, string][]} */
const WAYS = [
  ["text", "Id or text"],
  ["filter", "SQL filter"],
  ["number", "Sequence number"],
  ["session", "Session"],
];
/** @type {[Api.Field, string][]} */
const FIELDS = [
  ["messageId", "Message id"],
  ["correlationId", "Correlation id"],
  ["subject", "Subject"],
  ["contentType", "Content type"],
  ["sessionId", "Session id"],
  ["partitionKey", "Partition key"],
  ["to", "To"],
  ["replyTo", "Reply to"],
  ["replyToSessionId", "Reply to session"],
  ["deadLetterSource", "Died in"],
];

/** @param {Api.Entity} entity */
export function messageBrowser(entity) {
  const source = sourceOf(entity);
  return messagesIn(
    entity,
    source,
    button("Purge", () => purge(entity, source), "danger"),
  );
}

/**
 * @param {Api.Entity} entity
 * @param {Api.Source} source
 * @param {Content} [actions]
 */
export function messagesIn(entity, source, actions) {
  const { path, query } = here();
  const [by, wanted] = [query.get("by") ?? "text", query.get("q") ?? ""];
  const isMain = source.subQueue === "SUB_QUEUE_MAIN";
  const address = (/** @type {import("../../lib/route.js").Query} */ more) =>
    href(path, { of: query.get("of") ?? "", ...more });

  const way = choice(
    "Search by",
    WAYS.filter(([it]) => it !== "session" || (isMain && entity.settings.sessions)),
    by,
  );
  const term = text("Search for", wanted, { type: "search", placeholder: "All messages" });
  const state = choice("State", [["", "Any"], ...STATES.map(stateChoice)], query.get("state"));
  term.element.classList.add("wide");
  function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    go(address({ by: term.read() && way.read(), q: term.read(), state: state.read() }));
  }
  const fields = [way.element, term.element, isMain && state.element];

  const states = state.read() ? [STATE + state.read()] : [];
  const step = stepper(source, states, wanted ? { [by]: wanted } : {});
  const absence = h("div");
  let sought = by === "number" && wanted;
  const list = pagedItems(
    async () => {
      const { runs, ...rest } = await step();
      if (sought && runs.length > 0 && BigInt(runs[0].firstSequenceNumber) !== parseNumber(sought))
        show(absence, notice("warn", `Message ${sought} is not here. These come after it.`));
      sought = false;
      return {
        ...rest,
        items: runs.flatMap((run) => toItems(run, isMain, (q) => address({ by: "number", q }))),
      };
    },
    wanted || states.length
      ? empty("No message matches", elsewhere(entity, isMain, { by, q: wanted }))
      : empty("No messages", "Nothing is waiting here."),
  );
  return [
    h("form", { class: "toolbar", onsubmit }, fields, h("button", "Show"), actions),
    absence,
    list,
  ];
}

/**
 * @param {Api.Entity} entity
 * @param {boolean} isMain
 * @param {{by: string, q: string}} search
 */
function elsewhere(entity, isMain, search) {
  if (kindOf(entity) === "topic") return "It may have gone on to the subscriptions.";
  const link = (/** @type {string} */ tab, /** @type {string} */ label) =>
    h("a", { href: addressOf(entity, tab, search.by === "session" ? {} : search) }, label);
  return isMain
    ? ["It may have been completed, or be ", link("dead-letters", "among the dead letters"), "."]
    : ["It may have been purged, or be ", link("messages", "among the other messages"), "."];
}

/**
 * In full, or as the list has it for a queue with partitions.
 * @param {string} text
 */
function parseNumber(text) {
  const [, partition = "0", within] = text.trim().match(/^(?:(\d+):)?(\d+)$/) ?? [];
  if (!within) throw new Error("write a sequence number as 17, or with its partition as 2:17");
  return (BigInt(partition) << 48n) + BigInt(within);
}

/**
 * @param {string} state
 * @returns {[string, string]}
 */
const stateChoice = (state) => [state, words(state, "")];

/**
 * Gives the next messages at each call.
 * @param {Api.Source} source
 * @param {string[]} states
 * @param {{text?: string, filter?: string, number?: string, session?: string}} wanted
 */
function stepper(source, states, { text, filter, number, session }) {
  let [from, lookedAt] = [number ?? "0", 0];
  const peek = (
    /** @type {string} */ fromSequenceNumber,
    /** @type {number} */ maxCount,
    only = states,
  ) =>
    call("Messaging/Peek", {
      source,
      states: only,
      sessionId: session,
      fromSequenceNumber,
      maxCount,
    });

  async function browse() {
    const { runs, nextSequenceNumber } = await peek(`${parseNumber(from)}`, PAGE);
    from = nextSequenceNumber ?? from;
    return { runs, hasMore: nextSequenceNumber !== undefined };
  }

  async function search() {
    const scan = await call("Console/Search", {
      source,
      from,
      text,
      filter: filter && { text: filter },
    });
    // One that has gone meanwhile gives its successor.
    const fetch = async (/** @type {string} */ found) =>
      (await peek(found, 1, [])).runs.filter((run) => run.firstSequenceNumber === found);
    const runs = (await Promise.all(scan.found.map(fetch))).flat();
    [from, lookedAt] = [scan.next ?? from, lookedAt + scan.lookedAt];
    return {
      runs: runs.filter(({ state }) => states.length === 0 || states.includes(state)),
      hasMore: scan.next !== null,
      progress: `Looked at ${counted(lookedAt, "message")}${scan.next ? " so far" : ""}.`,
    };
  }

  return text || filter ? search : browse;
}

/**
 * @param {Api.Run} run
 * @param {boolean} isAlive
 * @param {(number: string) => string} address
 * @returns {import("../../ui/items.js").Item[]}
 */
function toItems(run, isAlive, address) {
  return run.batch.messages.map((message, at) => {
    const number = BigInt(run.firstSequenceNumber) + BigInt(at);
    const [partition, within] = [number >> 48n, BigInt.asUintN(48, number)];
    const [state, reason] = [
      !isAlive && run.state === `${STATE}ACTIVE` ? "Dead letter" : words(run.state, STATE),
      message.properties.DeadLetterReason?.stringValue,
    ];
    return {
      place: partition ? `${partition}:${within}` : `${within}`,
      time: run.enqueueTime,
      label: message.messageId ?? message.subject ?? message.sessionId,
      tag: isAlive ? state !== "Active" && badge("warn", state) : reason && badge("bad", reason),
      body: message.body,
      properties: message.properties,
      facts: [
        ["Sequence number", `${number}`],
        ["State", run.until ? `${state} until ${run.until}` : state],
        ["Enqueued", run.enqueueTime],
        ["Expires", run.expireTime],
        ["Failed deliveries", run.failedDeliveries],
        ...systemFacts(message),
      ],
      address: address(`${number}`),
      isLinked: address(`${number}`) === location.hash,
    };
  });
}

/**
 * @param {Api.Message} message
 * @returns {[string, Content][]}
 */
export function systemFacts(message) {
  return [
    ...FIELDS.map(([field, label]) => /** @type {[string, Content]} */ ([label, message[field]])),
    ["Time to live", message.timeToLive && span(seconds(message.timeToLive))],
    ["Priority", message.priority || undefined],
  ];
}
