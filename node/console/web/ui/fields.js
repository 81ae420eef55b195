// Labelled controls that give their values as the API takes them. One left empty gives `undefined`.

import { h } from "../lib/dom.js";
import { SIZES, SPANS, seconds } from "../lib/format.js";

/**
 * @template T
 * @typedef {{element: HTMLElement, read: () => T}} Field
 */
/** @typedef {{hint?: string} & import("../lib/dom.js").Attributes} Options */

let lastId = 0;

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {Options} options
 * @returns {Field<string | undefined>}
 */
export function text(label, value = "", { hint, ...attributes } = {}) {
  const input = h("input", { value, autocomplete: "off", spellcheck: "false" }, attributes);
  return { element: labelled(label, hint, input), read: () => input.value || undefined };
}

/**
 * @param {string} label
 * @param {string | undefined} value
 * @param {Options} options
 * @returns {Field<string>}
 */
export function code(label, value = "", { hint, ...attributes } = {}) {
  const area = h("textarea", { rows: 3, spellcheck: "false" }, attributes, value);
  const element = labelled(label, hint, area);
  element.classList.add("wide");
  return { element, read: () => area.value };
}

/**
 * @param {string} label
 * @param {number | undefined} value
 * @param {Options} options
 * @returns {Field<number | undefined>}
 */
export function number(label, value, options = {}) {
  const { element, read } = text(label, value?.toString(), { type: "number", min: 0, ...options });
  return { element, read: () => (read() === undefined ? undefined : Number(read())) };
}

/**
 * Untouched, it gives exactly the `value` that it got.
 * @param {string} label
 * @param {Api.Time | undefined} value
 * @returns {Field<Api.Time | undefined>}
 */
export function time(label, value) {
  const date = new Date(value ?? Number.NaN);
  const local = new Date(date.getTime() - date.getTimezoneOffset() * 60_000).toJSON()?.slice(0, 19);
  const { element, read } = text(label, local, { type: "datetime-local", step: 1 });
  const first = read();
  const typed = () => new Date(read() ?? Number.NaN).toJSON() ?? undefined;
  return { element, read: () => (first && read() === first ? value : typed()) };
}

/**
 * @param {string} label
 * @param {boolean | undefined} checked
 * @param {Options} options
 * @returns {Field<boolean>}
 */
export function toggle(label, checked, { hint, ...attributes } = {}) {
  const input = h("input", { type: "checkbox", checked }, attributes);
  const element = labelled(label, hint, input);
  element.classList.add("toggle");
  return { element, read: () => input.checked };
}

/**
 * @param {string} label
 * @param {[value: string, label: string][]} choices
 * @param {string | null | undefined} chosen
 * @param {Options} options
 * @returns {Field<string>}
 */
export function choice(label, choices, chosen, { hint, ...attributes } = {}) {
  const offered = choices.map(([value, name]) =>
    h("option", { value, selected: value === chosen }, name),
  );
  const select = h("select", attributes, offered);
  return { element: labelled(label, hint, select), read: () => select.value };
}

/**
 * @param {string} label
 * @param {Api.Duration | undefined} value
 * @param {Options} options
 * @returns {Field<Api.Duration | undefined>}
 */
export function duration(label, value, options = {}) {
  const write = (/** @type {number} */ amount) => `${Number(amount.toFixed(3))}s`;
  return quantity(label, value, seconds(value), SPANS, write, options);
}

/**
 * @param {string} label
 * @param {Api.Long | undefined} value
 * @param {Options} options
 * @returns {Field<Api.Long | undefined>}
 */
export function bytes(label, value, options = {}) {
  const write = (/** @type {number} */ amount) => `${BigInt(Math.round(amount))}`;
  return quantity(label, value, Number(value ?? 0), SIZES, write, options);
}

/** @param {...(Field<unknown> | false)} fields */
export function group(...fields) {
  return h(
    "div",
    { class: "fields" },
    fields.map((field) => field !== false && field.element),
  );
}

/**
 * Fields that few people need.
 * @param {string} title
 * @param {...(Field<unknown> | false)} fields
 */
export const folded = (title, ...fields) =>
  h("details", { class: "folded" }, h("summary", title), group(...fields));

/**
 * A number and its unit. Untouched, it gives exactly the `value` that it got.
 * @param {string} label
 * @param {string | undefined} value
 * @param {number} amount
 * @param {import("../lib/format.js").Units} units
 * @param {(amount: number) => string} write
 * @param {Options} options
 */
function quantity(label, value, amount, units, write, { hint, ...attributes }) {
  const whole = units.findLast(([, unit]) => amount % unit === 0) ?? units[0];
  const [, chosen] = amount ? whole : units[2];
  const input = h(
    "input",
    { type: "number", min: 0, step: "any", value: value && amount / chosen },
    attributes,
  );
  const names = units.map(([name, unit]) =>
    h("option", { value: unit, selected: unit === chosen }, name),
  );
  const select = h("select", { "aria-label": `Unit of ${label}` }, names);
  function read() {
    if (input.value === input.defaultValue && Number(select.value) === chosen) return value;
    return input.value ? write(input.valueAsNumber * Number(select.value)) : undefined;
  }
  return { element: labelled(label, hint, input, select), read };
}

/**
 * @param {string} label
 * @param {string | undefined} hint
 * @param {HTMLElement} control
 * @param {HTMLElement} [unit]
 */
function labelled(label, hint, control, unit) {
  control.id = `field-${++lastId}`;
  if (hint) control.setAttribute("aria-describedby", `${control.id}-hint`);
  return h(
    "div",
    { class: "field" },
    h("label", { for: control.id }, label),
    h("div", { class: "control" }, control, unit),
    hint && h("small", { id: `${control.id}-hint` }, hint),
  );
}
