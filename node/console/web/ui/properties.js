// The user properties of an event or a message: shown, and typed in.

import { describeValue } from "../lib/bytes.js";
import { h } from "../lib/dom.js";
import { button, facts } from "./page.js";

/** @type {Record<string, (text: string) => Api.Value | false>} False for text that is no such value. */
const TYPES = {
  text: (text) => ({ stringValue: text }),
  integer: (text) => /^-?\d+$/.test(text) && { intValue: text },
  double: (text) =>
    text.trim() !== "" && Number.isFinite(Number(text)) && { doubleValue: Number(text) },
  boolean: (text) => /^(true|false)$/.test(text) && { boolValue: text === "true" },
  time: (text) => !Number.isNaN(Date.parse(text)) && { timestampValue: `${Date.parse(text)}` },
};

/** @param {Api.Properties} properties */
export function propertyList(properties) {
  const names = Object.keys(properties).sort();
  return facts(
    names.map((name) => {
      const { text, type } = describeValue(properties[name]);
      return [name, [text, h("span", { class: "type" }, type)]];
    }),
  );
}

/** @returns {import("./fields.js").Field<Api.Properties>} */
export function propertyFields() {
  /** @type {Set<() => [string, Api.Value]>} */
  const readers = new Set();
  const rows = h("div", { class: "stack close" });

  function add() {
    const name = h("input", { placeholder: "Name", "aria-label": "Property name", required: true });
    const value = h("input", { placeholder: "Value", "aria-label": "Property value" });
    const type = h(
      "select",
      { "aria-label": "Property type" },
      Object.keys(TYPES).map((it) => h("option", it)),
    );
    /** @returns {[string, Api.Value]} */
    function read() {
      const typed = TYPES[type.value](value.value);
      if (!typed) throw new Error(`the value of ${name.value} is no ${type.value}`);
      return [name.value, typed];
    }
    function remove() {
      readers.delete(read);
      row.remove();
    }
    const row = h(
      "div",
      { class: "control" },
      name,
      value,
      type,
      button("Remove", remove, "quiet"),
    );
    readers.add(read);
    rows.append(row);
    name.focus();
  }

  return {
    element: h(
      "div",
      { class: "field wide" },
      rows,
      h("div", button("Add a property", add, "quiet")),
    ),
    read: () => Object.fromEntries([...readers].map((read) => read())),
  };
}
