// The overview of three nodes, as the first one serves it. It leaves none of them running.

import assert from "node:assert/strict";
import { after, test } from "node:test";
import { call, launch, newTab, user } from "./browser.js";
import { cluster, eventually, tercet } from "./support.js";

const browser = await launch();
after(() => browser.close());
const { page, mishaps } = await newTab(browser);
const { sees } = user(page);
const zone = (name) => page.getByRole("region", { name: `Zone ${name}` });

test("traffic through any node is counted", async () => {
  const { token } = await call("Console/SignIn", { secret: cluster.connection_string });
  const headers = { authorization: token, "content-type": "application/json" };
  tercet(["queue", "create", "jobs"]);
  const body = JSON.stringify({ entity: "jobs", batch: { messages: [{}, {}] } });
  const send = () =>
    fetch(`http://${cluster.nodes[2].console}/api/Messaging/Send`, {
      method: "POST",
      headers,
      body,
    });
  await eventually(async () => (await send()).ok);
  await eventually(async () => {
    const { nodes } = await call("Console/GetActivity", {}, headers);
    return nodes.find(({ node }) => node === 3)?.messages[0] >= 2;
  });

  await page.goto(cluster.console_link);
  const rate = page.getByRole("figure", { name: "Events and messages" }).locator("b").first();
  await eventually(async () => (await send()) && Number.parseFloat(await rate.textContent()) > 0);
});

test("one zone is lost, then another, then the node that serves the page", async () => {
  await sees("All is well");
  process.kill(cluster.nodes[2].pid, "SIGKILL");
  await sees("Zone 3 is down");
  await zone(3).getByText("Down", { exact: true }).waitFor();
  await zone(2).getByText("Up", { exact: true }).waitFor();
  await page.locator("code", { hasText: /^tercet node add$/ }).waitFor();

  process.kill(cluster.nodes[1].pid, "SIGKILL");
  await sees("Reads and writes are failing");
  await sees(/No leader for (\d+) of \1 shards/);
  await zone(1).getByText("Up", { exact: true }).waitFor();
  assert.equal(await page.getByText("Catching up", { exact: true }).count(), 0);
  process.kill(cluster.nodes[0].pid, "SIGKILL");
  await sees("any other node serves this console too");
  assert.deepEqual(mishaps, []);
});
