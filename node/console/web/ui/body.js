// A body as formatted JSON, text or hex.

import { asText, fromBase64, hexDump } from "../lib/bytes.js";
import { h, show } from "../lib/dom.js";
import { size } from "../lib/format.js";
import { copyButton } from "./copy.js";
import { button, muted } from "./page.js";
import { switches } from "./switches.js";

const MAX_SHOWN_BYTES = 128_000;
const MAX_INDENT = 32;
const JSON_TOKEN = /("(?:[^"\\]|\\.)*")(\s*:)?|\{\s*\}|\[\s*\]|[{}[\],]|[^\s{}[\],"]+/g;

/**
 * @param {Api.Base64} base64
 * @param {string} fileName
 */
export function bodyView(base64, fileName) {
  const whole = fromBase64(base64);
  if (whole.length === 0) return muted("The body is empty.");
  const bytes = whole.subarray(0, MAX_SHOWN_BYTES);
  const text = asText(bytes);
  /** @type {Record<string, () => Content>} */
  const views = {
    ...(text !== undefined && isJson(text) && { JSON: () => formatted(text) }),
    Text: () => new TextDecoder().decode(bytes),
    Hex: () => hexDump(bytes),
  };
  const pre = h("pre", { tabindex: 0 });

  function choose(/** @type {string} */ name) {
    pre.className = name.toLowerCase();
    show(pre, views[name]());
  }

  function download() {
    const address = URL.createObjectURL(new Blob([whole], { type: "application/octet-stream" }));
    h("a", { href: address, download: fileName }).click();
    URL.revokeObjectURL(address);
  }

  const names = Object.keys(views);
  const choice = switches(names, text === undefined ? "Hex" : names[0], choose);
  const actions = [
    text !== undefined && copyButton("Copy", () => new TextDecoder().decode(whole)),
    button("Download", download, "quiet"),
  ];
  return h(
    "div",
    { class: "stack close body" },
    h("div", { class: "row" }, choice, h("div", { class: "actions" }, actions)),
    pre,
    whole.length > bytes.length &&
      muted(`The first ${size(bytes.length)} of ${size(whole.length)}.`),
  );
}

/** @param {string} text */
function isJson(text) {
  try {
    return typeof JSON.parse(text) === "object";
  } catch {
    return false;
  }
}

/**
 * Only spaces change. Parsing and printing would round long numbers and reorder keys.
 * @param {string} json
 */
function formatted(json) {
  let depth = 0;
  const newLine = () => `\n${"  ".repeat(Math.min(depth, MAX_INDENT))}`;
  return Array.from(json.matchAll(JSON_TOKEN), ([token, string, colon]) => {
    if (colon) return [h("span", { class: "name" }, string), ": "];
    if (string) return h("span", { class: "string" }, string);
    if (/^[[{]$/.test(token)) depth += 1;
    if (/^[\]}]$/.test(token)) depth -= 1;
    if (/^[[{,]$/.test(token)) return token + newLine();
    if (/^[\]}]$/.test(token)) return newLine() + token;
    return h("span", { class: "literal" }, token);
  });
}
