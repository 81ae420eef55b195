// Who is signed in. The browser keeps a token that expires, and never a key. All its tabs share it.

const KEY = "tercet.session";

/** @returns {Api.SignedIn | null} */
export function session() {
  return JSON.parse(localStorage.getItem(KEY) ?? "null");
}

/**
 * @param {Api.SignedIn | null} signedIn
 * @param {string} [reason] Why the session has ended, unless that was asked for.
 */
export function setSession(signedIn, reason) {
  if (signedIn) localStorage.setItem(KEY, JSON.stringify(signedIn));
  else localStorage.removeItem(KEY);
  dispatchEvent(new CustomEvent(KEY, { detail: reason }));
}

/** @param {(reason?: string) => void} listener */
export function onSessionChange(listener) {
  addEventListener(KEY, (event) => listener(/** @type {CustomEvent} */ (event).detail));
  addEventListener("storage", ({ key }) => (key === KEY || key === null) && listener());
}
