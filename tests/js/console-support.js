// What the tests of the console put into the cluster.

import { once } from "node:events";
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import { tercet } from "./support.js";

/** Sends a message for each of the `reasons`, with that as its body too, and dead-letters it. */
export function bury(queue, reasons) {
  tercet(["send", queue], reasons.join("\n"));
  for (const reason of reasons) {
    tercet(["receive", queue, "--count", "1", "--then", "dead-letter", "--reason", reason]);
  }
}

/** An endpoint that consents to events, notes the headers that they come with, and then fails. */
export async function failingEndpoint() {
  const deliveries = [];
  const server = createServer(async (request, response) => {
    const [{ data }] = await json(request);
    if (data?.validationCode) {
      return response.end(JSON.stringify({ validationResponse: data.validationCode }));
    }
    deliveries.push(request.headers);
    response.writeHead(500).end();
  });
  await once(server.listen(0, "127.0.0.1").unref(), "listening");
  server.on("connection", (socket) => socket.unref());
  return { origin: `http://127.0.0.1:${server.address().port}`, deliveries };
}

export const numbered = (count, line) =>
  Array.from({ length: count }, (_, at) => line(at)).join("\n");
