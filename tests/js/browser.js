// Chromium, for the tests of the console. CHROMIUM names one that is not on the PATH.

import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { chromium } from "playwright-core";
import { cluster } from "./support.js";

const PATIENCE_MS = 90_000;
const OFFLINE = [
  "--disable-background-networking",
  "--disable-component-update",
  "--disable-quic",
  "--disable-sync",
  "--no-first-run",
  "--no-proxy-server",
  // `rebound.test` is a name that an attacker has pointed at the node. No other one is looked up.
  "--host-resolver-rules=MAP rebound.test 127.0.0.1, MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
];

export const site = `http://${cluster.nodes[0].console}`;

export function launch() {
  const inFolder = (folder) => ["chromium", "chromium-browser"].map((name) => join(folder, name));
  const onPath = process.env.PATH.split(delimiter).flatMap(inFolder).find(existsSync);
  const executablePath = process.env.CHROMIUM ?? onPath;
  assert.ok(executablePath, "Chromium is missing; run `scripts/require chromium`");
  return chromium.launch({ executablePath, args: ["--disable-gpu", ...OFFLINE] });
}

/** A tab of its own. `mishaps` gathers exceptions, breaches of the CSP and requests to elsewhere. */
export async function newTab(browser, options) {
  const page = await (await browser.newContext(options)).newPage();
  page.setDefaultTimeout(PATIENCE_MS);
  const mishaps = [];
  page.on("pageerror", (error) => mishaps.push(error.stack));
  page.on("console", (message) => {
    const isRefusedCall = message.text().startsWith("Failed to load resource");
    if (message.type() === "error" && !isRefusedCall) mishaps.push(message.text());
  });
  page.on("request", (request) => {
    if (new URL(request.url()).origin !== site) mishaps.push(`asked for ${request.url()}`);
  });
  return { page, mishaps };
}

/** What a user does on a page. */
export function user(page) {
  const dialog = page.getByRole("dialog").last();
  const exact = true;
  async function fill(within, fields) {
    for (const [label, value] of Object.entries(fields)) {
      const field = within.getByLabel(label, { exact });
      if (value === true) await field.check();
      else if (await field.evaluate((it) => it.tagName === "SELECT"))
        await field.selectOption(value);
      else await field.fill(value);
    }
  }
  /** The page that is left stays for a moment. */
  async function leave(act) {
    const left = await page.$("main");
    await act();
    await left?.waitForElementState("hidden");
  }
  return {
    async open(path) {
      const address = `${site}/#/${path}`;
      await (address === page.url() ? page.reload() : leave(() => page.goto(address)));
    },
    click: (name, within = page) => within.getByRole("button", { name, exact }).click(),
    async follow(name) {
      const link = page.locator("aside, main:not([inert])").getByRole("link", { name, exact });
      await link.first().waitFor();
      await leave(() => link.first().click());
    },
    sees: (text) => page.getByText(text).first().waitFor(),
    fill: (fields) => fill(page.getByRole("main"), fields),
    /** Fills the topmost dialog, and waits until it has done its work. */
    async answer(verb, fields = {}) {
      await fill(dialog, fields);
      const element = await dialog.elementHandle();
      await dialog.getByRole("button", { name: verb, exact }).click();
      await element.waitForElementState("hidden");
    },
  };
}

/** A call as the pages make it. */
export async function call(method, request, headers = {}) {
  const response = await fetch(`${site}/api/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", ...headers },
    body: JSON.stringify(request),
  });
  return { status: response.status, ...(await response.json()) };
}
