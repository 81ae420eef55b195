// The console's port, without a browser.

import assert from "node:assert/strict";
import { test } from "node:test";
import { call, site } from "./browser.js";
import { numbered } from "./console-support.js";
import { assertHas, cluster, tercet, uniqueName } from "./support.js";

async function signIn(secret) {
  const { token } = await call("Console/SignIn", { secret });
  return (method, request = {}, headers = {}) =>
    call(method, request, { authorization: token, ...headers });
}

const root = await signIn(cluster.connection_string);

async function newQueue(settings) {
  const path = { name: uniqueName() };
  assertHas(await root("Entities/CreateEntity", { path, settings }), { status: 200 });
  return { path };
}

async function withRight(right) {
  const name = uniqueName();
  const { primaryKey } = await root("Access/CreatePolicy", {
    policy: { path: { name }, rights: [right] },
  });
  return signIn(`Endpoint=sb://any;SharedAccessKeyName=${name};SharedAccessKey=${primaryKey}`);
}

test("nothing is told without a token, not even on this machine", async () => {
  const own = ["GetActivity", "Search", "CountReasons", "TryRule"].map((name) => `Console/${name}`);
  for (const method of [...own, "Cluster/GetTopology", "Hubs/ListHubs", "No/Such"]) {
    const refusal = { status: 401, error: { kind: "UNAUTHENTICATED", message: "sign in first" } };
    assert.deepEqual(await call(method, {}), refusal, method);
  }
  const secret = cluster.connection_string.replace("SharedAccessKey=", "SharedAccessKey=x");
  assertHas(await call("Console/SignIn", { secret }), { status: 401, token: undefined });
});

test("another site may not call, even with a token", async () => {
  for (const [headers, status] of [
    [{ origin: site }, 200],
    [{ origin: "http://elsewhere.test" }, 403],
    [{ origin: "null" }, 403],
    [{ "sec-fetch-site": "same-site", origin: site }, 403],
    [{ "content-type": "text/plain" }, 400],
  ]) {
    assertHas(await root("Hubs/ListHubs", {}, headers), { status });
  }
});

test("every answer is confined, and files are checked before they are used again", async () => {
  for (const path of ["", "main.js", "none.js", "api/Hubs/ListHubs", "healthz"]) {
    const policy = (await fetch(`${site}/${path}`)).headers.get("content-security-policy");
    assert.match(policy, /default-src 'none'.*frame-ancestors 'none'.*trusted-types 'none'/, path);
  }
  const etag = (await fetch(`${site}/main.js`)).headers.get("etag");
  const again = (path) => fetch(`${site}/${path}`, { headers: { "if-none-match": etag } });
  assert.equal((await again("main.js")).status, 304);
  assert.equal((await again("lib/api.js")).status, 200);
});

test("each call takes its right", async () => {
  const source = await newQueue();
  const calls = [
    ["Console/GetActivity", {}],
    ["Console/Search", { source, from: "0", text: "a" }],
    ["Console/CountReasons", { source, from: "0" }],
    ["Messaging/Peek", { source }],
    ["Entities/Purge", { source }],
  ];
  for (const [right, expected] of [
    ["send", [403, 403, 403, 403, 403]],
    ["listen", [403, 200, 200, 200, 403]],
    ["monitor", [200, 403, 403, 403, 403]],
  ]) {
    const holder = await withRight(right);
    const answers = await Promise.all(calls.map((it) => holder(...it)));
    assert.deepEqual(
      answers.map(({ status }) => status),
      expected,
      right,
    );
  }
});

test("a search finds each match once, over pages and partitions", async () => {
  const source = await newQueue({ partitionCount: 3 });
  const line = (n) =>
    JSON.stringify({
      body: n % 40 ? "hay" : "a needle",
      partition_key: `${n % 7}`,
      properties: { n },
    });
  tercet(["send", source.path.name, "--json"], numbered(2400, line));
  for (const wanted of [{ text: "needle" }, { filter: { text: "n % 40 = 0" } }]) {
    const found = [];
    let [from, lookedAt] = ["0", 0];
    while (from !== null) {
      const scan = await root("Console/Search", { source, from, ...wanted });
      assert.ok(scan.found.length <= 25);
      found.push(...scan.found);
      [from, lookedAt] = [scan.next, lookedAt + scan.lookedAt];
    }
    assert.deepEqual([lookedAt, found.length, new Set(found).size], [2400, 60, 60]);
    const { runs } = await root("Messaging/Peek", {
      source,
      fromSequenceNumber: found.at(-1),
      maxCount: 1,
    });
    assert.equal(atob(runs[0].batch.messages[0].body), "a needle");
  }
});

test("a message that outlives the year 9999 can be shown", async () => {
  const source = await newQueue();
  const batch = { messages: [{ timeToLive: "315576000000s" }] };
  assertHas(await root("Messaging/Send", { entity: source.path.name, batch }), { status: 200 });
  assert.match((await root("Messaging/Peek", { source })).runs[0].expireTime, /^9999-12-31/);
});

test("bad input is refused with its cause", async () => {
  const source = await newQueue();
  for (const [method, request, cause] of [
    ["Hubs/GetHub", { nome: "a" }, /nome/],
    ["Hubs/Explode", {}, /no method Hubs\/Explode/],
    ["Messaging/Receive", {}, /no method/],
    ["Console/Search", { source, from: "-1", text: "a" }, /sequence number/],
    ["Console/Search", { source, from: "0", filter: { text: "a = " } }, /filter/],
    ["Console/Search", { source, from: "0", text: "a".repeat(40_000) }, /at most/],
    ["Console/SignIn", { secret: "Endpoint=sb://a;TokenFile=token.txt" }, /paste the token/],
    ["Console/SignIn", { secret: "a".repeat(40_000) }, /too large/],
  ]) {
    const { status, error } = await root(method, request);
    assert.equal(status, 400, method);
    assert.match(error.message, cause);
  }
});
