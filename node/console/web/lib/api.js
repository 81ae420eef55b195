// Calls to the node that served the page.

import { session, setSession } from "./session.js";

/** A node answers or refuses within ten seconds. */
const PATIENCE_MS = 15_000;

export class Failure extends Error {
  /** @param {{kind: string, message: string}} error */
  constructor({ kind, message }) {
    super(message);
    this.kind = kind;
  }
}

/**
 * @template {keyof Api.Responses} Method
 * @param {Method} method
 * @param {object} request
 * @returns {Promise<Api.Responses[Method]>}
 */
export async function call(method, request = {}) {
  return (await post(method, request)).json().catch(silence);
}

/**
 * Each page of a list, until the caller stops.
 * @template {"Hubs/ListHubs" | "Entities/ListEntities" | "Entities/ListRules"} Method
 * @param {Method} method
 * @param {object} request
 * @returns {AsyncGenerator<Api.Responses[Method]>}
 */
export async function* pages(method, request = {}) {
  let pageToken = "";
  do {
    const page = await call(method, { ...request, pageToken });
    yield page;
    pageToken = page.nextPageToken;
  } while (pageToken);
}

/**
 * A hub's events, until they end or the caller stops.
 * @param {object} request
 * @returns {AsyncGenerator<Api.Consumed>}
 */
export async function* consume(request) {
  const { body } = await post("Hubs/Consume", request);
  const reader = /** @type {ReadableStream} */ (body)
    .pipeThrough(new TextDecoderStream())
    .getReader();
  try {
    let unfinished = "";
    while (true) {
      const { value, done } = await reader.read().catch(silence);
      if (done) return;
      const lines = value.split("\n");
      lines[0] = unfinished + lines[0];
      unfinished = lines.pop() ?? "";
      for (const line of lines) {
        const response = JSON.parse(line);
        if (response.error) throw new Failure(response.error);
        yield response;
      }
    }
  } finally {
    reader.cancel().catch(() => {});
  }
}

/**
 * @param {string} method
 * @param {object} request
 */
async function post(method, request) {
  const token = session()?.token ?? "";
  const response = await fetch(`api/${method}`, {
    method: "POST",
    headers: { "content-type": "application/json", authorization: token },
    body: JSON.stringify(request),
    signal: AbortSignal.timeout(PATIENCE_MS),
  }).catch(silence);
  if (response.ok) return response;
  const failure = new Failure((await response.json().catch(silence)).error);
  const hasLapsed = failure.kind === "UNAUTHENTICATED" && method !== "Console/SignIn";
  if (hasLapsed && token === session()?.token) setSession(null, failure.message);
  throw failure;
}

/** @returns {never} */
function silence() {
  const message = `the node at ${location.host} does not answer; any other node serves this console too`;
  throw new Failure({ kind: "SILENT", message });
}
