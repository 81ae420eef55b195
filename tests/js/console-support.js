// What the tests of the console put into the cluster.

import { ServiceBusClient } from "@azure/service-bus";
import { cluster, tercet } from "./support.js";

/** Sends a message for each of the `reasons`, with that as its body too, and dead-letters it. */
export async function bury(queue, reasons) {
  tercet(["send", queue], reasons.join("\n"));
  const client = new ServiceBusClient(cluster.connection_string);
  const receiver = client.createReceiver(queue, { skipParsingBodyAsJson: true });
  // One at a time: the SDK gives the second of two settlements the outcome of the first.
  for (const _ of reasons) {
    const [message] = await receiver.receiveMessages(1);
    await receiver.deadLetterMessage(message, {
      deadLetterReason: `${message.body}`,
      deadLetterErrorDescription: "as asked",
    });
  }
  await client.close();
}

export const numbered = (count, line) =>
  Array.from({ length: count }, (_, at) => line(at)).join("\n");
