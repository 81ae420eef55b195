// The way to each part of the console.

import { h } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { href } from "../lib/route.js";
import { setSession } from "../lib/session.js";
import { button } from "./page.js";

const SECTIONS = ["", "hubs", "queues", "topics", "policies", "connect"];
const THEMES = ["system", "light", "dark"];
const THEME = "tercet.theme";

export function applyTheme() {
  document.documentElement.dataset.theme = localStorage.getItem(THEME) ?? THEMES[0];
}

export const brand = () =>
  h("span", { class: "brand" }, h("img", { src: "icon.svg", alt: "" }), "Tercet");

/** @param {Api.SignedIn} signedIn */
export function sidebar({ cluster, policy }) {
  const present = location.hash.split(/[/?]/)[1] ?? "";
  const links = SECTIONS.map((section) =>
    h(
      "a",
      { href: href([section]), "aria-current": section === present && "page" },
      capitalised(section || "overview"),
    ),
  );
  const { theme } = document.documentElement.dataset;
  const themes = THEMES.map((it) =>
    h("option", { value: it, selected: it === theme }, capitalised(it)),
  );
  const onchange = () => {
    localStorage.setItem(THEME, select.value);
    applyTheme();
  };
  const select = h("select", { "aria-label": "Theme", onchange }, themes);
  return h(
    "aside",
    h("div", { class: "identity" }, brand(), h("small", cluster)),
    h("nav", { "aria-label": "Sections" }, links),
    h(
      "footer",
      h("small", { title: policy }, policy),
      h(
        "div",
        { class: "control" },
        select,
        button("Sign out", () => setSession(null), "quiet"),
      ),
    ),
  );
}
