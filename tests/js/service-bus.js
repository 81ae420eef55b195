// What the tests of `@azure/service-bus` share.

import { ServiceBusClient } from "@azure/service-bus";
import { cluster, eventually, tercet, uniqueName } from "./support.js";

/** A client that is closed with the test `t`. */
export function connect(t, options = {}, connectionString = cluster.connection_string) {
  const client = new ServiceBusClient(connectionString, {
    ...options,
    retryOptions: { retryDelayInMs: 100, ...options.retryOptions },
  });
  t.after(() => client.close());
  return client;
}

/** A new queue, with the options of `tercet queue create`. */
export function createQueue(client, ...options) {
  const name = uniqueName();
  tercet(["queue", "create", name, ...options]);
  const sender = client.createSender(name);
  return {
    name,
    sender,
    send: (bodies, fields) => sender.sendMessages(bodies.map((body) => ({ body, ...fields }))),
    receiver: (options) => client.createReceiver(name, options),
    /** Waits until it holds these and no others. */
    holds(counts) {
      const wanted = {
        active: 0,
        locked: 0,
        deferred: 0,
        scheduled: 0,
        dead_letters: 0,
        ...counts,
      };
      return eventually(() => {
        const shown = JSON.parse(tercet(["queue", "show", name, "--json"]));
        return Object.entries(wanted).every(([state, count]) => shown[state] === count);
      });
    },
  };
}

export async function take(receiver, count) {
  const messages = [];
  await eventually(async () => {
    messages.push(...(await receiver.receiveMessages(count - messages.length)));
    return messages.length === count;
  });
  return messages;
}

/** Subscribes until `count` messages have come. */
export async function handle(receiver, count, options) {
  const messages = [];
  let subscription;
  await new Promise((resolve, reject) => {
    const processMessage = async (message) => messages.push(message) === count && resolve();
    const processError = async ({ error }) => reject(error);
    subscription = receiver.subscribe({ processMessage, processError }, options);
  });
  await subscription.close();
  return messages;
}

export function bodies(messages) {
  return messages.map((message) => message.body);
}

export function range(count) {
  return [...Array(count).keys()];
}
