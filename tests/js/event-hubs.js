// What the tests of @azure/event-hubs share.

import assert from "node:assert/strict";
import {
  EventHubConsumerClient,
  EventHubProducerClient,
  earliestEventPosition,
} from "@azure/event-hubs";
import { cluster, eventually, tercet, uniqueName } from "./support.js";

/** A new hub with two partitions. Its clients are closed when the test ends. */
export class Hub {
  name = uniqueName();
  connectionString = cluster.connection_string;
  options = { retryOptions: { maxRetries: 3, retryDelayInMs: 50 } };

  constructor(test) {
    this.test = test;
    tercet(["hub", "create", this.name, "--partitions", "2"]);
  }

  own(client) {
    this.test.after(() => client.close());
    return client;
  }

  producer(options = {}, Client = EventHubProducerClient) {
    return this.own(new Client(this.connectionString, this.name, { ...this.options, ...options }));
  }

  /** For partition 0. The SDK's public way to one is the buffered producer, which hides its state. */
  idempotentProducer(options) {
    const hidden = { _enableIdempotentRetries: true, _partitionOptions: { 0: options } };
    return Object.assign(this.producer(), hidden);
  }

  consumer({ group = "$Default", store, ...options } = {}) {
    const place = [group, this.connectionString, this.name, ...(store ? [store] : [])];
    return this.own(new EventHubConsumerClient(...place, { ...this.options, ...options }));
  }

  produce(bodies, partition = 0) {
    tercet(["produce", this.name, "--partition", `${partition}`], [...bodies].join("\n"));
  }

  stored() {
    const lines = tercet(["consume", this.name, "--json"]).split("\n");
    return lines.filter(Boolean).map((line) => JSON.parse(line));
  }

  /** Reads partition 0 from its start, unless told otherwise. */
  reader({ consumer = this.consumer(), ...options } = {}) {
    return new Reader(consumer, { startPosition: earliestEventPosition, ...options });
  }

  async read(count, options) {
    const reader = this.reader(options);
    const events = await reader.waitFor(count);
    await reader.consumer.close();
    return events;
  }
}

class Reader {
  events = [];
  errors = [];
  partitions = new Set();
  closeReasons = [];

  /** A `partition` of null means all. `handle` is called with each batch and its context. */
  constructor(consumer, { partition = "0", handle, ...options }) {
    const handlers = {
      processEvents: async (events, context) => {
        if (events.length) await handle?.(events, context);
        this.events.push(...events);
      },
      processError: async (error) => this.errors.push(error),
      processInitialize: async ({ partitionId }) => this.partitions.add(partitionId),
      processClose: async (reason, { partitionId }) => {
        this.partitions.delete(partitionId);
        this.closeReasons.push(reason);
      },
    };
    this.consumer = consumer;
    this.subscription = consumer.subscribe(...(partition ? [partition] : []), handlers, options);
  }

  async waitFor(count) {
    await eventually(() => this.events.length >= count || this.errors.length);
    assert.deepEqual(this.errors, []);
    return this.events;
  }

  failure() {
    return eventually(() => this.errors[0]);
  }
}

export function bodies(events) {
  return events.map((event) => event.body);
}
