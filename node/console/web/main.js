// Shows the page that the address names, to whoever has signed in.

import { h, show } from "./lib/dom.js";
import { here } from "./lib/route.js";
import { forgetSeries } from "./lib/series.js";
import { onSessionChange, session } from "./lib/session.js";
import { connectPage } from "./pages/connect.js";
import { entityPage } from "./pages/entities/entity.js";
import { entitiesPage } from "./pages/entities/list.js";
import { hubPage } from "./pages/hubs/hub.js";
import { hubsPage } from "./pages/hubs/list.js";
import { overviewPage } from "./pages/overview/overview.js";
import { policiesPage } from "./pages/policies.js";
import { scopePage, signInByLink, signInPage } from "./pages/sign-in.js";
import { closeDialogs } from "./ui/dialog.js";
import { failedPage, noSuchPage } from "./ui/page.js";
import { applyTheme, sidebar } from "./ui/sidebar.js";

const app = /** @type {HTMLElement} */ (document.getElementById("app"));
let turns = 0;

/** @param {Api.SignedIn} signedIn */
async function chosenPage({ scope }) {
  const [section = "", name, ...rest] = here().path;
  switch (section) {
    case "":
      return scope ? scopePage(scope) : overviewPage();
    case "hubs":
      return name ? hubPage(name, rest) : hubsPage();
    case "queues":
    case "topics":
      return name ? entityPage(name, rest) : entitiesPage(section === "topics" ? "topic" : "queue");
    case "policies":
      return policiesPage();
    case "connect":
      return connectPage();
    default:
      return noSuchPage();
  }
}

/**
 * The page that is left stays until the next one is ready, so that nothing flickers.
 * @param {string} [reason] Why the user has been signed out.
 */
async function render(reason) {
  const [turn, signedIn] = [++turns, session()];
  closeDialogs();
  if (!signedIn) {
    document.title = "Tercet";
    return show(app, signInPage(reason));
  }
  const focused = steadyControls().indexOf(/** @type {HTMLElement} */ (document.activeElement));
  app.querySelector("main")?.setAttribute("inert", "");
  const content = await chosenPage(signedIn).catch(failedPage);
  if (turn !== turns) return;

  const main = h("main", { class: "stack", tabindex: -1 }, content);
  show(app, h("div", { class: "shell" }, sidebar(signedIn), main));
  const title = main.querySelector("h1")?.textContent ?? "Tercet";
  document.title = `${title} · ${signedIn.cluster}`;
  scrollTo(0, 0);
  (steadyControls()[focused] ?? main).focus({ preventScroll: true });
}

/** Those that the next page has too when they lead to it, and that so keep the focus. */
function steadyControls() {
  const controls = app.querySelectorAll(".tabs a, .toolbar :is(input, select, button)");
  return /** @type {HTMLElement[]} */ ([...controls]);
}

async function navigate() {
  if (!(await signInByLink())) render();
}

addEventListener("keydown", (event) => {
  const search = document.querySelector("input[type=search]");
  const isTyping =
    event.target instanceof Element && event.target.closest("input, textarea, select, dialog");
  if (event.key !== "/" || isTyping || !(search instanceof HTMLElement)) return;
  event.preventDefault();
  search.focus();
});

onSessionChange((reason) => {
  forgetSeries();
  show(app);
  render(reason);
});
addEventListener("hashchange", navigate);
applyTheme();
navigate();
