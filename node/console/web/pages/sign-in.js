// Signing in, with a connection string or with the link that `tercet dev` prints.

import { call } from "../lib/api.js";
import { h } from "../lib/dom.js";
import { sentence } from "../lib/format.js";
import { href } from "../lib/route.js";
import { session, setSession } from "../lib/session.js";
import { form } from "../ui/dialog.js";
import { text } from "../ui/fields.js";
import { notice, toast } from "../ui/notices.js";
import { brand } from "../ui/sidebar.js";
import { addressOf } from "./entities/kinds.js";

const signIn = async (secret = "") => setSession(await call("Console/SignIn", { secret }));

/** @param {string} [reason] */
export function signInPage(reason) {
  const secret = text("Connection string", "", {
    type: "password",
    required: true,
    autofocus: true,
    autocomplete: "current-password",
    placeholder: "Endpoint=sb://…;SharedAccessKeyName=…",
    hint: "A token works too. The console keeps no key.",
  });
  const fields = form({ verb: "Sign in", run: () => signIn(secret.read()) }, secret.element);
  return h(
    "main",
    { class: "sign-in" },
    brand(),
    h(
      "div",
      { class: "card stack" },
      h("h1", "Sign in"),
      reason && notice("warn", sentence(reason)),
      fields,
    ),
    h("small", h("code", "tercet dev"), " prints a link that signs you in."),
  );
}

/** Says whether the address was such a link. */
export async function signInByLink() {
  if (!location.hash.startsWith("#sr=")) return false;
  const token = `SharedAccessSignature ${location.hash.slice(1)}`;
  history.replaceState(null, "", href([]));
  await signIn(token).catch((error) => {
    if (session()) toast(`That link does not sign in. ${sentence(error.message)}`);
    setSession(session(), error.message);
  });
  return true;
}

/**
 * Takes whoever may use only one hub, queue or topic to that.
 * @param {string} scope The path of the token.
 */
export async function scopePage(scope) {
  const [name, subscription] = scope.split(/\/subscriptions\//i);
  const address = await call("Entities/GetEntity", { path: { name, subscription } }).then(
    (entity) => addressOf(entity),
    async (error) => {
      const hub = await call("Hubs/GetHub", { name: name.split("/")[0] }).catch(() =>
        Promise.reject(error),
      );
      return href(["hubs", hub.name]);
    },
  );
  location.replace(address);
  return null;
}
