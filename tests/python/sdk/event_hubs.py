"""Lets one test drive azure-eventhub's sync clients or its async ones."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager
from threading import Thread

from azure import eventhub
from azure.eventhub import aio
from azure.eventhub.extensions import checkpointstoreblob, checkpointstoreblobaio
from blocking import Blocking
from support import eventually, unique_name

FLAVOURS = ["blocking", "aio"]


class Hub(AbstractContextManager):
    """A new hub. Its clients are closed with it."""

    def __init__(self, cluster, flavour, partitions=2):
        self.cluster, self.name, self.is_async = cluster, unique_name(), flavour == "aio"
        self.api, self.clients, self.stores = aio if self.is_async else eventhub, [], []
        self.defaults = {
            "conn_str": cluster.connection_string,
            "eventhub_name": self.name,
            # The SDK retries every error, which takes time. Only among several do nodes get killed.
            "retry_total": 0 if len(cluster.nodes) == 1 else 10,
            "retry_mode": "fixed",
            "retry_backoff_factor": 0.1,
        }
        cluster.tercet("hub", "create", self.name, "--partitions", partitions)

    def client(self, make, **options):
        client = (Blocking(make) if self.is_async else make)(**options)
        self.clients.append(client)
        return client

    def producer(self, **options):
        make = self.api.EventHubProducerClient.from_connection_string
        return self.client(make, **self.defaults | options)

    def consumer(self, **options):
        make = self.api.EventHubConsumerClient.from_connection_string
        # A consumer that has lost its partition takes it back when it next balances.
        defaults = self.defaults | {"consumer_group": "$Default", "load_balancing_interval": 3600}
        return self.client(make, **defaults | options)

    def processor(self, **options):
        """A consumer that keeps checkpoints in the container that is named after the hub."""
        module = checkpointstoreblobaio if self.is_async else checkpointstoreblob
        make = module.BlobCheckpointStore.from_connection_string
        make = Blocking(make) if self.is_async else make
        # By default it waits 15 s before it tries again.
        retries = {"retry_total": 100, "initial_backoff": 0.1, "increment_base": 0}
        storage = self.cluster.storage_connection_string
        store = make(storage, self.name, random_jitter_range=0, **retries)
        self.stores.append(store)
        return self.consumer(checkpoint_store=store, load_balancing_interval=0.2, **options)

    def produce(self, bodies, partition=0):
        lines = "".join(f"{body}\n" for body in bodies)
        self.cluster.tercet("produce", self.name, "--partition", partition, input=lines)

    def stored(self):
        return self.cluster.records("consume", self.name)

    def reader(self, consumer=None, **options):
        """Reads partition 0 from its start, unless told otherwise."""
        options = {"partition_id": "0", "starting_position": "-1"} | options
        return Reader(consumer or self.consumer(), **options)

    def read(self, count, consumer=None, **options):
        return self.reader(consumer, **options).wait_for(count)

    def __exit__(self, *_):
        # Side by side, since an async consumer takes a second over it.
        with ThreadPoolExecutor(len(self.clients) + 1) as threads:
            list(threads.map(lambda client: client.close(), self.clients))
        for store in self.stores:
            store.close()


class Reader:
    """Receives in the background. `then` is called with each event, or batch, and its context."""

    def __init__(self, consumer, then=lambda *_: None, **options):
        self.consumer, self.events, self.errors = consumer, [], []
        self.partitions, self.close_reasons = set(), []
        in_batches = "max_batch_size" in options

        def on_event(context, event):
            then(context, event)
            self.events += event if in_batches else [event]

        def on_close(context, reason):
            self.close_reasons.append(reason)
            self.partitions.discard(context.partition_id)

        options |= {
            "on_event_batch" if in_batches else "on_event": on_event,
            "on_error": lambda _, error: self.errors.append(error),
            "on_partition_initialize": lambda context: self.partitions.add(context.partition_id),
            "on_partition_close": on_close,
        }
        receive = consumer.receive_batch if in_batches else consumer.receive
        Thread(target=receive, kwargs=options, daemon=True).start()

    def wait_for(self, count):
        eventually(lambda: len(self.events) >= count or self.errors)
        assert not self.errors, self.errors
        return self.events

    def failure(self):
        return eventually(lambda: self.errors)[0]

    def stop(self):
        self.consumer.close()
        eventually(lambda: not self.partitions)


def bodies(events):
    return [event.body_as_str() for event in events]


def signed_with(cluster, token):
    """A connection string that has a token in place of a key."""
    key = f"SharedAccessKeyName={cluster.key_name};SharedAccessKey={cluster.key}"
    return cluster.connection_string.replace(key, f"SharedAccessSignature={token}")
