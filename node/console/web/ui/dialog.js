// Forms, and the dialogs that hold them.

import { h, show } from "../lib/dom.js";
import { refresh } from "./live.js";
import { problem } from "./notices.js";
import { button } from "./page.js";

/**
 * @typedef {object} Action
 * @property {string} verb
 * @property {() => Promise<unknown>} run What it throws is shown, and nothing that was typed is lost.
 * @property {boolean} [isDestructive]
 * @property {boolean} [staysOpen]
 */

/**
 * @param {Action} action
 * @param {Content} content
 * @param {Content} [otherButtons]
 */
export function form({ verb, run, isDestructive }, content, otherButtons) {
  const trouble = h("div");
  const submit = h("button", { class: isDestructive ? "danger filled" : "primary" }, verb);
  async function onsubmit(/** @type {Event} */ event) {
    event.preventDefault();
    // Not `disabled`, which would lose the focus.
    if (submit.ariaBusy) return;
    submit.ariaBusy = "true";
    show(trouble);
    await run().catch((error) => show(trouble, problem(error)));
    submit.ariaBusy = null;
  }
  return h(
    "form",
    { class: "stack", onsubmit },
    content,
    trouble,
    h("div", { class: "actions" }, otherButtons, submit),
  );
}

/**
 * A form on a page, where there is room to unfold all of it.
 * @param {() => Promise<unknown>} save
 * @param {Content} content
 * @param {Content} deletion
 */
export function settingsForm(save, content, deletion) {
  const card = h(
    "div",
    { class: "card settings" },
    form({ verb: "Save", run: save }, content, deletion),
  );
  for (const fold of card.querySelectorAll("details")) fold.open = true;
  return card;
}

/**
 * Asks before it does something, and closes once that is done.
 * @param {string} title
 * @param {Content} content
 * @param {Action} action
 */
export function ask(title, content, action) {
  async function run() {
    await action.run().finally(refresh);
    if (!action.staysOpen) dialog.close();
  }
  const cancel = button(action.staysOpen ? "Close" : "Cancel", () => dialog.close());
  cancel.autofocus = Boolean(action.isDestructive);
  const dialog = open(title, form({ ...action, run }, content, cancel));
}

/**
 * @param {string} title
 * @param {Content} consequence
 * @param {string} verb
 * @param {() => Promise<unknown>} run
 */
export function confirm(title, consequence, verb, run) {
  ask(title, h("p", consequence), { verb, run, isDestructive: true });
}

/**
 * @param {string} title
 * @param {Content} content
 */
export function inform(title, content) {
  const dialog = open(title, [
    content,
    h(
      "div",
      { class: "actions" },
      button("Close", () => dialog.close()),
    ),
  ]);
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dialog.close();
}

/**
 * @param {string} title
 * @param {Content} content
 */
function open(title, content) {
  const inside = h("div", { class: "stack" }, h("h2", title), content);
  /** @type {HTMLDialogElement} */
  const dialog = h("dialog", { "aria-label": title, onclose: () => dialog.remove() }, inside);
  document.body.append(dialog);
  dialog.showModal();
  return dialog;
}
