// Where the user is. All of it is in the address, after the `#`, so that it can be shared.

/** @typedef {Record<string, string | number | undefined>} Query */

export function here() {
  const [path, ...query] = location.hash.slice(1).split("?");
  return {
    path: path.split("/").filter(Boolean).map(decodeURIComponent),
    query: new URLSearchParams(query.join("?")),
  };
}

/**
 * @param {string[]} path
 * @param {Query} query Those that are empty are left out.
 */
export function href(path, query = {}) {
  const given = Object.entries(query).filter(([, value]) => value !== undefined && value !== "");
  const search = new URLSearchParams(given.map(([name, value]) => [name, String(value)]));
  return `#/${path.map(encodeURIComponent).join("/")}${given.length ? `?${search}` : ""}`;
}

/**
 * Shows a page afresh, even if it is this one.
 * @param {string} address
 */
export function go(address = location.hash) {
  if (address === location.hash) dispatchEvent(new HashChangeEvent("hashchange"));
  else location.hash = address;
}

/**
 * Notes in the address what this page already shows.
 * @param {Query} query
 */
export function remember(query) {
  history.replaceState(null, "", href(here().path, query));
}
