// The frame that every page has, and the boxes within it.

import { Failure } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { go, href } from "../lib/route.js";
import { empty, problem } from "./notices.js";

/** @typedef {[label: string, address: string]} Crumb */
/** @typedef {{slug: string, label: string, view: () => Content}} Tab */

/**
 * @param {{title: string, crumbs?: Crumb[], tags?: Content, actions?: Content}} heading
 * @param {...Content} content
 */
export function page({ title, crumbs = [], tags, actions }, ...content) {
  const trail = crumbs.map(([label, address]) => h("a", { href: address }, label));
  return [
    h(
      "header",
      crumbs.length > 0 && h("nav", { class: "crumbs", "aria-label": "Breadcrumbs" }, trail),
      h("div", { class: "row" }, h("h1", title), tags, h("div", { class: "actions" }, actions)),
    ),
    content,
  ];
}

/**
 * Links to the tabs of the page at `path`, and the view of the chosen one.
 * @param {string[]} path
 * @param {(Tab | false)[]} offered
 * @param {string} chosen
 */
export function tabs(path, offered, chosen = "") {
  const all = offered.filter((tab) => tab !== false);
  const links = all.map(({ slug, label }) => {
    const address = href(slug ? [...path, slug] : path);
    return h("a", { href: address, "aria-current": slug === chosen && "page" }, label);
  });
  const view = all.find(({ slug }) => slug === chosen)?.view ?? noSuchPage;
  return [h("nav", { class: "tabs", "aria-label": "Tabs" }, links), view()];
}

export const noSuchPage = () => empty("There is no such page", "Check the link.");

/** @param {unknown} error */
export function failedPage(error) {
  if (error instanceof URIError) return noSuchPage();
  const isMissing = error instanceof Failure && error.kind.endsWith("NOT_FOUND");
  const title = isMissing ? "Not found" : "This page cannot be shown";
  return page({ title, actions: button("Try again", () => go()) }, problem(error));
}

/**
 * @param {string} title
 * @param {Content} actions
 * @param {...Content} content
 */
export function section(title, actions, ...content) {
  const heading = h(
    "div",
    { class: "row" },
    h("h2", title),
    h("div", { class: "actions" }, actions),
  );
  return h("section", { class: "stack close" }, heading, content);
}

/** @param {...([label: string, value: Content, tone?: string | false] | false)} figures */
export function stats(...figures) {
  const boxes = figures
    .filter((figure) => figure !== false)
    .map(([label, value, tone]) => h("div", h("dt", label), h("dd", { class: tone }, value)));
  return h("dl", { class: "stats" }, boxes);
}

/** @param {[name: string, value: Content][]} pairs Those without a value are left out. */
export function facts(pairs) {
  const given = pairs.filter(([, value]) => value !== undefined && value !== false);
  return h(
    "dl",
    { class: "facts" },
    given.map(([name, value]) => [h("dt", name), h("dd", value)]),
  );
}

/**
 * @param {string} label
 * @param {() => unknown} onclick
 * @param {"" | "primary" | "danger" | "quiet"} look
 */
export const button = (label, onclick, look = "") =>
  h("button", { type: "button", class: look, onclick }, label);

/** @param {...Content} content */
export const muted = (...content) => h("span", { class: "muted" }, content);
