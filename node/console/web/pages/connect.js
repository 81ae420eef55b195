// How each client gets to the cluster. Names hold nothing that a shell or a string would interpret.

import { call } from "../lib/api.js";
import { h, show } from "../lib/dom.js";
import { href } from "../lib/route.js";
import { session } from "../lib/session.js";
import { snippet } from "../ui/copy.js";
import { later } from "../ui/live.js";
import { page, section } from "../ui/page.js";
import { switches } from "../ui/switches.js";
import { kindOf } from "./entities/kinds.js";
import { forHub, forQueue } from "./snippets.js";

/** The ports for clients and for the console are equally strict about TLS. */
const isPlainText = location.protocol === "http:";

/**
 * @param {string} name
 * @param {string} key
 * @param {string} [entity]
 */
export async function connectionString(name, key, entity) {
  const { nodes, thisNode } = await call("Cluster/GetTopology");
  const { address } = nodes.find(({ id }) => id === thisNode) ?? nodes[0];
  return [
    // Some of Azure's SDKs know an emulator only by that name.
    `Endpoint=sb://${address.replace("127.0.0.1:", "localhost:")}`,
    `SharedAccessKeyName=${name}`,
    `SharedAccessKey=${key}`,
    entity && `EntityPath=${entity}`,
    isPlainText && "UseDevelopmentEmulator=true",
  ]
    .filter(Boolean)
    .join(";");
}

export function connectPage() {
  return page(
    { title: "Connect" },
    preamble(),
    section("To a hub", null, cards(hubClients("HUB"))),
    section("To a queue", null, cards(forQueue("QUEUE"))),
  );
}

/** @param {string} hub */
export const hubSnippets = (hub) => [preamble(), cards(hubClients(hub))];

/** @param {Api.Entity} entity */
export function entitySnippets(entity) {
  const { name, subscription } = entity.path;
  return [
    preamble(),
    cards(
      forQueue(
        name,
        kindOf(entity) === "topic" ? "SUBSCRIPTION" : subscription,
        entity.settings.sessions,
      ),
    ),
  ];
}

/** @param {string} hub */
const hubClients = (hub) =>
  forHub(hub, session()?.kafka ?? [], isPlainText ? "SASL_PLAINTEXT" : "SASL_SSL");

/** @param {Record<string, string>} snippets */
function cards(snippets) {
  const [clients, card] = [Object.keys(snippets), h("div")];
  const choice = switches(clients, clients[0], (client) =>
    show(card, snippet(client, snippets[client])),
  );
  return h("div", { class: "stack close" }, h("div", { class: "row" }, choice), card);
}

function preamble() {
  const policies = h("a", { href: href(["policies"]) }, "policy");
  return later(async () => [
    h("p", "Every client takes a connection string. Copy one from the keys of a ", policies, "."),
    snippet("Shell", `export TERCET_CONNECTION='${await connectionString("NAME", "KEY")}'`),
  ]);
}
