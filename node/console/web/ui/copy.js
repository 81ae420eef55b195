// Text that people take elsewhere.

import { h } from "../lib/dom.js";
import { toast } from "./notices.js";
import { button } from "./page.js";

/**
 * Browsers offer the clipboard only over TLS or on loopback.
 * @param {string} label
 * @param {() => string} text
 */
export function copyButton(label, text) {
  const copy = () =>
    navigator.clipboard.writeText(text()).then(
      () => toast("Copied."),
      () => toast("The browser refused to copy."),
    );
  return isSecureContext && button(label, copy, "quiet");
}

/**
 * @param {string} title
 * @param {string} text
 * @param {Content} [action]
 */
export function snippet(title, text, action) {
  const heading = h(
    "div",
    { class: "row" },
    h("h3", title),
    h(
      "div",
      { class: "actions" },
      action,
      copyButton("Copy", () => text),
    ),
  );
  return h("section", { class: "card snippet" }, heading, h("pre", { tabindex: 0 }, text));
}
