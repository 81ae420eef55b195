// What is said when there is nothing to show, something is wrong, or something has been done.

import { Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";

/** @typedef {"good" | "warn" | "bad" | "plain"} Tone */

const TOAST_MS = 5000;
/** @type {Record<string, string>} */
const ADVICE = {
  PERMISSION_DENIED: "Sign in with a policy that has the right.",
  OUTCOME_UNKNOWN: "It may have happened all the same, so look before you try again.",
  CONFLICT: "Reload the page to see the present state.",
};

/**
 * @param {Tone} tone
 * @param {...Content} content
 */
export function notice(tone, ...content) {
  return h("div", { class: `notice ${tone}`, role: tone === "bad" && "alert" }, content);
}

/** @param {unknown} error */
export function problem(error) {
  const message = error instanceof Error ? error.message : String(error);
  const advice = error instanceof Failure && ADVICE[error.kind];
  return notice("bad", withCommands(sentence(message)), advice && ` ${advice}`);
}

/**
 * A node's words, with the commands that it quotes set as code.
 * @param {string} text
 */
export const withCommands = (text) =>
  text.split(/`(tercet [^`]*)`/).map((part, at) => (at % 2 ? h("code", part) : part));

/**
 * @param {string} title
 * @param {...Content} advice
 */
export function empty(title, ...advice) {
  return h("div", { class: "empty" }, h("strong", title), h("p", advice));
}

export const loading = () => h("p", { class: "loading" }, "Loading…");

/**
 * @param {Tone} tone
 * @param {string} text
 */
export const badge = (tone, text) => h("span", { class: `badge ${tone}` }, text);

/** @param {...Content} content */
export function toast(...content) {
  const element = h("div", { class: "toast" }, content);
  document.getElementById("toasts")?.append(element);
  setTimeout(() => element.remove(), TOAST_MS);
}
