// A subscription's rules, and trying one on a message that is not sent.

import { call, pages } from "../../lib/api.js";
import { describeValue } from "../../lib/bytes.js";
import { h, show } from "../../lib/dom.js";
import { sentence } from "../../lib/format.js";
import { ask, confirm, form } from "../../ui/dialog.js";
import { code, group, text } from "../../ui/fields.js";
import { live } from "../../ui/live.js";
import { empty, notice } from "../../ui/notices.js";
import { button, facts, muted, section } from "../../ui/page.js";
import { propertyList } from "../../ui/properties.js";
import { table } from "../../ui/table.js";
import { messageFields } from "../compose.js";
import { systemFacts } from "./messages.js";

/** @param {Api.Entity} entity */
export function ruleList({ path: subscription }) {
  const remove = (/** @type {string} */ name) =>
    confirm(
      `Delete the rule ${name}?`,
      "Messages that only this rule takes no longer arrive.",
      "Delete",
      () => call("Entities/DeleteRule", { subscription, name }),
    );
  function tryOut(/** @type {Api.Rule} */ rule) {
    const [content, action] = trial(() => rule);
    ask(`Try ${rule.name}`, [inWords(rule), content], action);
  }
  const actionsFor = (/** @type {Api.Rule} */ rule) => [
    button("Try", () => tryOut(rule), "quiet"),
    button("Edit", () => edit(subscription, rule), "quiet"),
    button("Delete", () => remove(rule.name), "quiet"),
  ];
  const list = live(async () => {
    const rules = [];
    for await (const page of pages("Entities/ListRules", { subscription }))
      rules.push(...page.rules);
    if (rules.length === 0)
      return empty("No rules", "Without one, the subscription takes nothing.");
    return table(
      [
        { title: "Name", look: "prose", cell: (it) => it.name },
        { title: "Filter and action", look: "wide", cell: inWords },
        { title: "", look: "number", cell: actionsFor },
      ],
      rules,
    );
  });
  return section(
    "Rules",
    button("New rule", () => edit(subscription)),
    list,
  );
}

export function ruleTrial() {
  const rule = ruleFields();
  const [content, action] = trial(() => rule.read("trial"));
  return section(
    "Try a filter",
    null,
    h("div", { class: "card settings" }, form(action, [rule.element, content])),
  );
}

/** @param {Api.Rule} rule */
const inWords = (rule) =>
  h("div", filterOf(rule), rule.action && h("p", muted("Then "), h("code", rule.action.text)));

/** @param {Api.Rule} rule */
function filterOf({ sql, correlation, event }) {
  if (event) return conditionsOf(event).join("; ") || muted("Every event");
  if (!correlation) return sql ? h("code", sql.text) : muted("Every message");
  const properties = Object.entries(correlation.properties).map(([name, it]) => [
    name,
    describeValue(it).text,
  ]);
  const pairs = [...Object.entries(correlation.fields), ...properties].map((pair) =>
    pair.join(" is "),
  );
  return pairs.sort().join(", ");
}

/** @param {Api.EventFilter} filter */
function conditionsOf(filter) {
  const { types, subjectBeginsWith, subjectEndsWith, advanced } = filter;
  return [
    types.length > 0 && `type is ${types.join(" or ")}`,
    subjectBeginsWith && `subject begins with ${subjectBeginsWith}`,
    subjectEndsWith && `subject ends with ${subjectEndsWith}`,
    filter.subjectCaseSensitive && "the subject's case counts",
    ...advanced.map(({ key, operator, values }) =>
      `${key} ${operator} ${values.join(", ")}`.trim(),
    ),
    filter.onArrays && "any item of an array will do",
  ].filter(Boolean);
}

/** @param {Api.Rule} [rule] What cannot be edited here stays as it is. */
function ruleFields(rule) {
  const isSql = !rule?.correlation && !rule?.event;
  const filter = code("Filter", rule?.sql?.text, {
    rows: 2,
    placeholder: "sys.Subject = 'order' AND total > 100",
    hint: "Empty takes every message.",
  });
  const action = code("Action", rule?.action?.text, {
    rows: 1,
    placeholder: "SET priority = 'high'",
    hint: "Optional. It changes the subscription's copy.",
  });
  const sql = (/** @type {string} */ text, /** @type {Api.Sql | undefined} */ before) =>
    text.trim() ? { ...before, text } : undefined;
  return {
    element: group(isSql && filter, action),
    /** @returns {Api.Rule} */
    read: (name = "") => ({
      ...rule,
      name,
      sql: sql(filter.read(), rule?.sql),
      action: sql(action.read(), rule?.action),
    }),
  };
}

/**
 * @param {Api.Path} subscription
 * @param {Api.Rule} [rule]
 */
function edit(subscription, rule) {
  const [name, fields] = [text("Name", rule?.name, { required: true }), ruleFields(rule)];
  const run = () =>
    call("Entities/CreateRule", {
      subscription,
      rule: fields.read(name.read()),
      replace: Boolean(rule),
    });
  ask(rule ? `Edit ${rule.name}` : "New rule", [!rule && name.element, fields.element], {
    verb: "Save",
    run,
  });
}

/**
 * @param {() => Api.Rule} rule
 * @returns {[Content, import("../../ui/dialog.js").Action]}
 */
function trial(rule) {
  const [message, verdict] = [
    messageFields({ isSample: true }),
    h("div", { class: "stack close", role: "status" }),
  ];
  async function run() {
    show(verdict);
    show(
      verdict,
      explain(await call("Console/TryRule", { rule: rule(), message: message.read() })),
    );
  }
  return [
    [h("h3", "A sample message"), message.element, verdict],
    { verb: "Try it", run, staysOpen: true },
  ];
}

/** @param {Api.Responses["Console/TryRule"]} trial */
function explain({ outcome, copy }) {
  if (!copy)
    return notice("warn", "It does not match. A property that is missing matches nothing.");
  const fault = copy.properties.DeadLetterErrorDescription?.stringValue ?? "";
  if (outcome === "failed") return notice("bad", "The rule fails on it. ", sentence(fault));
  return [notice("good", "It matches."), facts(systemFacts(copy)), propertyList(copy.properties)];
}
