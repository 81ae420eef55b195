// Parts of a page that fill themselves. Each stops when it has left the page.

import { h, show, update } from "../lib/dom.js";
import { loading, problem } from "./notices.js";

const USUAL_PAUSE_MS = 2000;
const WAKE = "tercet.wake";

/** Has every live part load again now, as after a change. */
export const refresh = () => dispatchEvent(new Event(WAKE));

document.addEventListener("visibilitychange", refresh);

/**
 * A part that is loaded once.
 * @param {() => Promise<Content>} load
 */
export function later(load) {
  const part = h("div", { class: "stack" }, loading());
  load()
    .catch(problem)
    .then((content) => show(part, content));
  return part;
}

/**
 * A part that is loaded again and again. It must hold no field and no other such part.
 * @param {() => Promise<Content>} load
 */
export function live(load) {
  const content = h("div", { class: "stack" }, loading());
  return polled(content, async () => update(content, await load()));
}

/**
 * Calls `step` for as long as `content` is on a visible page. While that fails, it says why, and
 * fades what may no longer be true.
 * @param {HTMLElement} content
 * @param {() => Promise<unknown>} step
 * @param {(takenMs: number) => number} pauseMs
 */
export function polled(content, step, pauseMs = () => USUAL_PAUSE_MS) {
  const trouble = h("div");
  const part = h("div", { class: "stack" }, trouble, content);
  async function poll() {
    do {
      const began = performance.now();
      const woken = Promise.withResolvers();
      addEventListener(WAKE, woken.resolve);
      const failure = await step().then(() => undefined, problem);
      update(trouble, failure);
      content.classList.toggle("stale", Boolean(failure));
      if (!document.hidden) setTimeout(woken.resolve, pauseMs(performance.now() - began));
      await woken.promise;
      removeEventListener(WAKE, woken.resolve);
    } while (part.isConnected);
  }
  poll();
  return part;
}
