// A choice among a few ways to show one thing.

import { h, update } from "../lib/dom.js";

/**
 * @param {string[]} names
 * @param {string} first
 * @param {(name: string) => void} onChoice It hears of the `first` at once.
 */
export function switches(names, first, onChoice) {
  const element = h("div", { class: "switches" });
  function choose(/** @type {string} */ chosen) {
    const each = names.map((name) =>
      h(
        "button",
        { type: "button", "aria-pressed": `${name === chosen}`, onclick: () => choose(name) },
        name,
      ),
    );
    update(element, each);
    onChoice(chosen);
  }
  choose(first);
  return element;
}
