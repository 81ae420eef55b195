// Shared access policies, of the cluster or of one entity.

import { call } from "../lib/api.js";
import { toBase64 } from "../lib/bytes.js";
import { h, show } from "../lib/dom.js";
import { capitalised } from "../lib/format.js";
import { snippet } from "../ui/copy.js";
import { ask, confirm, inform } from "../ui/dialog.js";
import { group, text, toggle } from "../ui/fields.js";
import { later } from "../ui/live.js";
import { badge, empty } from "../ui/notices.js";
import { button, muted, page, section } from "../ui/page.js";
import { table } from "../ui/table.js";
import { connectionString } from "./connect.js";

const RIGHTS = {
  send: "Producing and sending.",
  listen: "Consuming, receiving and browsing.",
  monitor: "Lists, counts and health, but no content.",
  manage: "All of those, and every change.",
};
const KEY_BYTES = 32;

export function policiesPage() {
  const others =
    "A hub, queue or topic has its own on its page. The root key is in the nodes' configuration.";
  return page({ title: "Policies" }, policyList(""), muted(others));
}

/** @param {string} entity Empty for the cluster. */
export function policyList(entity) {
  // Not live, since the audit log records each reading of keys.
  const list = h("div");
  const reload = () => show(list, later(load));
  async function load() {
    const { policies } = await call("Access/ListPolicies", { entity });
    if (policies.length === 0) {
      return empty(
        "No policies yet",
        "Give each application one, with only the rights that it needs.",
      );
    }
    const actionsFor = (/** @type {Api.Policy} */ policy) => [
      button("Keys", () => showKeys(policy, reload), "quiet"),
      button("Edit", () => edit(entity, policy, reload), "quiet"),
      button("Delete", () => remove(policy, reload), "quiet"),
    ];
    return table(
      [
        { title: "Name", look: "prose", cell: (it) => it.path.name },
        {
          title: "Rights",
          look: "wide",
          cell: (it) => it.rights.map((right) => badge("plain", capitalised(right))),
        },
        { title: "", look: "number", cell: actionsFor },
      ],
      policies,
    );
  }
  reload();
  const create = button("New policy", () => edit(entity, undefined, reload));
  return section(entity ? `For ${entity} alone` : "For the whole cluster", create, list);
}

/**
 * @param {string} entity
 * @param {Api.Policy | undefined} policy
 * @param {() => void} reload
 */
function edit(entity, policy, reload) {
  const name = text("Name", policy?.path.name, { required: true });
  const toggles = Object.entries(RIGHTS).map(([right, hint]) =>
    toggle(capitalised(right), policy?.rights.includes(right), { hint }),
  );
  async function run() {
    const rights = Object.keys(RIGHTS).filter((_, at) => toggles[at].read());
    if (rights.length === 0) throw new Error("choose at least one right");
    const wanted = { path: { entity, name: name.read() }, rights };
    await call(policy ? "Access/UpdatePolicy" : "Access/CreatePolicy", { policy: wanted });
    reload();
  }
  const title = policy ? `Edit ${policy.path.name}` : "New policy";
  ask(title, [!policy && name.element, group(...toggles)], {
    verb: policy ? "Save" : "Create",
    run,
  });
}

/**
 * @param {Api.Policy} policy
 * @param {() => void} reload
 */
function remove({ path }, reload) {
  confirm(
    `Delete ${path.name}?`,
    "Every client that uses one of its keys is shut out.",
    "Delete",
    () => call("Access/DeletePolicy", path).then(reload),
  );
}

/**
 * @param {Api.Policy} policy
 * @param {() => void} reload
 */
function showKeys(policy, reload) {
  const { path } = policy;
  const strings = h("div");
  const draw = () =>
    show(
      strings,
      later(() => Promise.all([keyLines("primary"), keyLines("secondary")])),
    );
  async function keyLines(/** @type {"primary" | "secondary"} */ which) {
    const replace = () =>
      confirm(
        `Replace the ${which} key?`,
        "Every client that still uses it is shut out.",
        "Replace",
        async () => {
          const key = toBase64(crypto.getRandomValues(new Uint8Array(KEY_BYTES)));
          policy = await call("Access/UpdatePolicy", { policy: { path, [`${which}Key`]: key } });
          draw();
          reload();
        },
      );
    const string = await connectionString(path.name, policy[`${which}Key`], path.entity);
    return snippet(`With the ${which} key`, string, button("Replace", replace, "quiet"));
  }
  draw();
  inform(`Connection strings of ${path.name}`, strings);
}
