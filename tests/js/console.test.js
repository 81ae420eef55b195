// The console as people use it.

import assert from "node:assert/strict";
import { execFileSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { after, test } from "node:test";
import { launch, newTab, site, user } from "./browser.js";
import { bury, failingEndpoint, numbered } from "./console-support.js";
import { assertHas, cluster, eventually, tercet } from "./support.js";

const MARKUP = `<img src=x onerror="document.title='owned'"><script>alert(1)</script>`;

const browser = await launch();
after(() => browser.close());
const { page, mishaps } = await newTab(browser);
const { open, click, follow, sees, fill, answer } = user(page);

const bodies = () => page.locator(".item summary code").allTextContents();
const lists = (expected) => eventually(async () => `${await bodies()}` === `${expected}`);
const shown = (...words) => JSON.parse(tercet([...words, "--json"]));

let hasFailed = false;
/** Each builds on the earlier ones, so after a failure the rest would only wait in vain. */
function step(name, act) {
  test(name, async (context) => {
    if (hasFailed) return context.skip();
    hasFailed = true;
    await act().catch(async (error) => {
      context.diagnostic([await page.locator("body").innerText(), ...mishaps].join("\n"));
      throw error;
    });
    assert.deepEqual(mishaps, []);
    hasFailed = false;
  });
}

step("nothing shows before signing in, and the link of `tercet dev` signs in", async () => {
  await open("queues");
  await fill({ "Connection string": cluster.connection_string.replace("Key=", "Key=x") });
  await click("Sign in");
  await sees("check the connection string");
  assert.equal(await page.getByRole("navigation").count(), 0);

  await fill({ "Connection string": cluster.connection_string });
  await click("Sign in");
  await sees("No queues yet");
  const key = cluster.connection_string.match(/SharedAccessKey=([^;]+)/)[1];
  assert.ok(!(await page.evaluate(() => JSON.stringify(localStorage))).includes(key));

  await click("Sign out");
  await page.goto(cluster.console_link);
  await sees("All is well");
  assert.equal(page.url(), `${site}/#/`);
});

step("a queue is created, sent to, changed and deleted, and markup stays text", async () => {
  await follow("Queues");
  await click("New queue");
  await answer("Create", { Name: "jobs/eu", "Deliveries before dead-lettering": "3" });
  await click("Send a message");
  await click("Add a property");
  await answer("Send", {
    Body: MARKUP,
    "Message id": MARKUP,
    "Property name": MARKUP,
    "Property value": MARKUP,
  });
  await follow("Messages");
  await page.locator(".item summary").click();
  assert.equal(await page.locator(".item pre").textContent(), MARKUP);
  assert.equal(await page.locator("main img, main script").count(), 0);
  await click("Hex");
  await sees("000000  3c 69 6d 67");
  assertHas(shown("peek", "jobs/eu"), { body: MARKUP, properties: { [MARKUP]: MARKUP } });

  await follow("Settings");
  await fill({ "Lock messages for": "5" });
  await click("Save");
  await sees("Saved.");
  assert.match(tercet(["queue", "show", "jobs/eu"]), /lock.* 5m\b/i);
  await click("Delete the queue");
  await page.keyboard.press("Enter");
  await page.getByRole("dialog").waitFor({ state: "detached" });
  assert.match(tercet(["queue", "list"]), /jobs\/eu/);
  await click("Delete the queue");
  await answer("Delete");
  await sees("No queues yet");
});

step("messages are paged and searched, and JSON keeps its digits", async () => {
  tercet(["queue", "create", "hay"]);
  const line = (n) =>
    JSON.stringify({
      body: `{"n":${n},"id":9007199254740993}`,
      message_id: `m-${n}.`,
      properties: { n },
    });
  tercet(["send", "hay", "--json"], numbered(60, line));
  await open("queues/hay/messages");
  await page.getByRole("button", { name: "More" }).press("Enter");
  await eventually(async () => (await bodies()).length === 60);
  assert.match(await page.locator("summary:focus").innerText(), /m-50\./);

  await fill({ "Search for": "m-57." });
  await click("Show");
  await sees("Looked at 60 messages.");
  await page.locator(".item summary").click();
  assert.equal(
    await page.locator(".item pre").textContent(),
    '{\n  "n": 57,\n  "id": 9007199254740993\n}',
  );
  await fill({ "Search by": "SQL filter", "Search for": "n > 57" });
  await click("Show");
  await eventually(async () => (await bodies()).length === 2);
  await page.reload();
  await eventually(async () => (await bodies()).length === 2);
});

step("dead letters are grouped by reason, redriven by reason, and purged", async () => {
  tercet(["queue", "create", "graves"]);
  bury("graves", ["it's late", MARKUP, "it's late"]);
  await open("queues/graves/dead-letters");
  const late = page.getByRole("row", { name: "it's late" });
  await late.getByText("2", { exact: true }).waitFor();
  await click("Redrive", late);
  await answer("Redrive");
  await sees("The last redrive moved 2 messages and passed over 1.");
  await lists([MARKUP]);
  await click("Purge");
  await answer("Purge");
  await sees("No dead letters");
  await page.getByRole("button", { name: "Redrive all" }).waitFor({ state: "hidden" });
  assert.equal(tercet(["receive", "graves", "--count", "2"]), "it's late\nit's late\n");
  bury("graves", ["stale"]);
  await lists(["stale"]);
});

step("a message's link opens it, or says that it has gone", async () => {
  await open("queues/graves");
  await click("Send a message");
  await answer("Send", { Body: "alive" });
  await page.getByRole("link", { name: "Show it" }).last().click();
  assert.equal(await page.locator(".item[open] pre").textContent(), "alive");
  await fill({ "Search for": "0:1" });
  await click("Show");
  await sees("Message 0:1 is not here.");

  await fill({ "Search by": "Id or text", "Search for": "stale" });
  await click("Show");
  await follow("among the dead letters");
  await lists(["stale"]);
  await page.locator(".item summary").click();
  await page.locator(".item").getByText("Dead letter", { exact: true }).waitFor();
});

step("a page that fails says why, and can be tried again", async () => {
  await open("queues/%");
  await sees("There is no such page");
  await open("queues/late");
  await page.getByRole("heading", { name: "Not found" }).waitFor();
  tercet(["queue", "create", "late"]);
  await click("Try again");
  await page.getByRole("heading", { name: "late" }).waitFor();
});

step("a hub is created, browsed from each kind of start, and followed", async () => {
  await follow("Hubs");
  await click("New hub");
  await answer("Create", { Name: "orders", Partitions: "2" });
  tercet(
    ["produce", "orders", "--partition", "0"],
    numbered(70, (n) => `a${n}`),
  );
  tercet(
    ["produce", "orders", "--partition", "1"],
    numbered(10, (n) => `b${n}`),
  );
  const all = [numbered(70, (n) => `a${n}`), numbered(10, (n) => `b${n}`)].flatMap((it) =>
    it.split("\n"),
  );
  await follow("Events");
  await click("More");
  await lists(all.toReversed());
  await open("hubs/orders/events?from=earliest");
  await lists(all.slice(0, 50));
  await click("More");
  await lists(all);
  await fill({ Partition: "0", From: "An offset", Offset: "68" });
  await click("Show");
  await lists(["a68", "a69"]);
  assert.equal(await page.locator(".item[open] pre").textContent(), "a68");
  await open("hubs/orders/events?partition=1&from=earliest");
  await lists(all.slice(70));
  const time = await page.locator(".item time").first().getAttribute("datetime");
  await open(`hubs/orders/events?from=time&time=${time}`);
  await lists(all.slice(70));

  await open("hubs/orders/events?from=live");
  await sees("Following");
  await click("Send an event");
  await answer("Send", { Body: "fresh", Key: "table-7" });
  await lists(["fresh"]);
});

step("a group shows its lag and is reset, and a shorter retention asks first", async () => {
  await follow("Groups");
  await click("New group");
  await answer("Create", { Name: "kitchen" });
  await follow("kitchen");
  await sees("Lag 81");
  await click("Reset");
  await answer("Reset", { To: "The end" });
  await sees("Lag 0");
  await open("hubs/orders/groups/cellar");
  await page.getByRole("heading", { name: "Not found" }).waitFor();

  await open("hubs/orders/settings");
  await fill({ "Keep events for": "2" });
  await click("Save");
  await sees("deleted for good");
  await answer("Change");
  await open("hubs");
  await sees("2 d");
});

step("browsing crosses the holes of a compacted hub in a few calls", async () => {
  tercet(["hub", "create", "prices", "--partitions", "1", "--compact"]);
  const line = (n) => JSON.stringify({ key: n ? "tea" : "milk", body: `${n}` });
  tercet(["produce", "prices", "--json"], numbered(3000, line));
  await eventually(() => tercet(["consume", "prices"]) === "0\n2999\n");
  let calls = 0;
  page.on("request", (request) => request.url().endsWith("/Consume") && calls++);
  for (const [from, expected] of [
    ["earliest", ["0", "2999"]],
    ["", ["2999", "0"]],
  ]) {
    await open(`hubs/prices/events?from=${from}`);
    const [more, last] = [page.getByRole("button", { name: "More" }), page.locator(".item").nth(1)];
    await more.or(last).waitFor();
    if (await more.isVisible()) await more.click();
    await lists(expected);
  }
  assert.ok(calls <= 10, `${calls} calls`);
});

step("a topic gets a subscription and a rule, which can be tried", async () => {
  await follow("Topics");
  await click("New topic");
  await answer("Create", { Name: "news" });
  await click("New subscription");
  await answer("Create", { Name: "eu", Filter: "sys.Subject = 'eu'" });
  await follow("Rules");
  await click("New rule");
  await answer("Save", { Name: "large", Filter: "total > 100" });
  await page.getByRole("row", { name: "large total > 100" }).waitFor();

  for (const [fields, verdict] of [
    [
      { Filter: "sys.Subject = 'eu'", Action: "SET region = sys.Subject + '-west'" },
      "It does not match.",
    ],
    [{ Subject: "eu" }, "eu-west"],
    [{ Filter: "1 / sys.Priority = 1" }, "The rule fails on it."],
  ]) {
    await fill(fields);
    await click("Try it");
    await sees(verdict);
  }
});

step("a webhook is set, shows its health but not its secrets, and outlives a change", async () => {
  const { origin, deliveries } = await failingEndpoint();
  await open("topics/news");
  await click("New subscription");
  await page.getByRole("dialog").getByText("Webhook", { exact: true }).click();
  await answer("Create", {
    Name: "pager",
    "Push to": `${origin}/hush`,
    Headers: "x-key: hush: hush",
  });
  await sees("Webhook healthy");
  tercet(["send", "news"], "fire");
  await sees("Webhook failing");
  await page
    .getByRole("region", { name: "Webhook" })
    .getByText(/\b500\b(?!\d)/)
    .waitFor();
  assert.equal(deliveries[0]["x-key"], "hush: hush");
  assert.doesNotMatch(await page.locator("main").innerText(), /hush/);

  tercet(["subscription", "update", "news/pager", "--webhook-retry", "1h,2h"]);
  const webhook = () => tercet(["export", "--with-keys"]).match(/^.*(webhook|hush).*$/gm);
  const before = webhook();
  await follow("Settings");
  await fill({ Status: "Receive disabled" });
  await click("Save");
  await sees("Clients are shut out meanwhile.");
  await answer("Change");
  await page.locator("header").getByText("Receive disabled").waitFor();
  assert.deepEqual(webhook(), before);
});

step("a session leads to its messages", async () => {
  tercet(["queue", "create", "carts", "--sessions"]);
  tercet(["send", "carts", "--session", `ann/${MARKUP}`], "tea\nmilk");
  tercet(["send", "carts", "--session", "bob"], "jam");
  await open("queues/carts/sessions");
  await follow(`ann/${MARKUP}`);
  await lists(["tea", "milk"]);
});

step("the list counts messages that are set aside", async () => {
  tercet(["receive", "hay", "--count", "7", "--then", "defer"]);
  await open("queues?q=hay");
  await page.getByRole("row", { name: "hay 53 0 0 7 0 0" }).waitFor();
});

step("the programs under Connect run as they are, with sessions too", async () => {
  const env = { ...process.env, TERCET_CONNECTION: cluster.connection_string };
  tercet(["queue", "create", "plain"]);
  tercet(["queue", "create", "ordered", "--sessions"]);
  for (const queue of ["plain", "ordered"]) {
    await open(`queues/${queue}/connect`);
    await click("JavaScript");
    const input = await page.locator("pre", { hasText: "import" }).textContent();
    const options = { env, input, cwd: new URL(".", import.meta.url), encoding: "utf8" };
    assert.equal(execFileSync(process.execPath, ["--input-type=module"], options), "hello\n");
  }
});

step("the overview is not green while a capture is stuck", async () => {
  const root = join(cluster.nodes[0].data_dir, "..", "capture");
  mkdirSync(root, { recursive: true });
  writeFileSync(join(root, "not-a-folder"), "");
  tercet(["hub", "create", "jammed", "--capture", "not-a-folder", "--capture-interval", "1s"]);
  tercet(["produce", "jammed"], "tea");
  await open("");
  await page.getByRole("heading", { name: "Capture is stuck" }).waitFor();
  tercet(["hub", "delete", "jammed", "--yes"]);
  await sees("All is well");
});

step("Enter on Next goes on through a long list", async () => {
  tercet(
    ["apply", "-"],
    numbered(101, (n) => `[[queues]]\nname = "many-${n}"`),
  );
  await open("queues?q=many");
  await page.getByRole("button", { name: "Next" }).press("Enter");
  await sees("51–100 of 101");
  await page.keyboard.press("Enter");
  await sees("101–101 of 101");
});

step("every page fits a phone", async () => {
  const desktop = page.viewportSize();
  await page.setViewportSize({ width: 360, height: 740 });
  const ofQueue = ["", "messages", "dead-letters", "settings", "connect"].map(
    (tab) => `queues/hay/${tab}`,
  );
  const ofTopic = ["topics/news", "topics/news/subscriptions/eu/rules"];
  tercet(["policy", "create", "dashboards", "--rights", "monitor,listen"]);
  for (const path of [
    "",
    "hubs",
    "hubs/orders",
    "hubs/orders/events",
    "policies",
    ...ofTopic,
    ...ofQueue,
  ]) {
    await open(path);
    await page.locator("main :is(.card, .empty)").first().waitFor();
    await page.locator(".loading").first().waitFor({ state: "detached" });
    const cutOff = await page
      .locator("nav a, main button")
      .evaluateAll((all) =>
        all
          .filter((it) => it.getBoundingClientRect().right > innerWidth)
          .map((it) => it.textContent),
      );
    assert.deepEqual(cutOff, [], path);
    assert.equal(await page.evaluate(() => document.documentElement.scrollWidth), 360, path);
  }
  await page.setViewportSize(desktop);
});

step("a policy's string signs in to its own entity, until the policy is deleted", async () => {
  await open("queues/hay/policies");
  await click("New policy");
  await answer("Create", { Name: "reader", Listen: true });
  await click("Keys");
  const string = await page.getByRole("dialog").locator("pre").first().textContent();
  await answer("Close");
  await open("");
  await click("Sign out");
  await fill({ "Connection string": string });
  await click("Sign in");
  await page.getByRole("heading", { name: "hay" }).waitFor();
  await open("queues/graves");
  await sees("Sign in with a policy that has the right.");

  await follow("Queues");
  await fill({ Name: "hay" });
  await click("Open");
  await sees("Oldest message");
  tercet(["policy", "delete", "reader", "--on", "hay", "--yes"]);
  await page.getByRole("heading", { name: "Sign in" }).waitFor();
});

step(
  "the browser refuses markup from strings and framing, and a rebound name gains nothing",
  async () => {
    const { page: other } = await newTab(browser);
    await other.goto(cluster.console_link);
    await other.getByText("All is well").waitFor();
    await assert.rejects(
      other.evaluate(() => document.body.insertAdjacentHTML("beforeend", "<b>")),
      /TrustedHTML/,
    );

    await other.goto(site.replace("127.0.0.1", "rebound.test"));
    await other.getByRole("heading", { name: "Sign in" }).waitFor();
    // With credentials, Chromium would wait for someone to type a password for the metrics.
    const status = (path, method) =>
      other.evaluate(async (it) => (await fetch(it.path, it)).status, {
        path,
        method,
        credentials: "omit",
      });
    assert.deepEqual(
      [await status("api/Cluster/GetStatus", "POST"), await status("metrics", "GET")],
      [401, 401],
    );

    await other.goto("about:blank");
    const refused = other.waitForEvent("requestfailed");
    await other.setContent(`<iframe src="${site}"></iframe>`);
    assert.match((await refused).failure().errorText, /BLOCKED/);
  },
);
