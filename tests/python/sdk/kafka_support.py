"""What the Kafka tests share: librdkafka's clients, connected to the cluster."""

import contextlib
import threading

from confluent_kafka import OFFSET_BEGINNING, Consumer, KafkaError, Producer, TopicPartition
from support import PATIENCE_SECONDS, eventually


def settings(cluster, password=None, **more):
    """Keywords have `_` for librdkafka's `.`, which callbacks' names lack."""
    return {
        "bootstrap.servers": ",".join(node["kafka"] for node in cluster.nodes),
        "security.protocol": "SASL_PLAINTEXT",
        "sasl.mechanism": "PLAIN",
        "sasl.username": "$ConnectionString",
        "sasl.password": password or cluster.connection_string,
        **{name if callable(it) else name.replace("_", "."): it for name, it in more.items()},
    }


def produce(cluster, hub, records, **more):
    """Sends each dictionary of `Producer.produce`'s keywords, and returns the reports."""
    producer, reports = Producer(settings(cluster, **{"linger_ms": 1000, **more})), []
    for record in records:
        producer.produce(hub, on_delivery=lambda _, report: reports.append(report), **record)
    assert producer.flush(PATIENCE_SECONDS) == 0
    return reports


def consumer(cluster, group, **more):
    more = {"auto_offset_reset": "earliest", "enable_auto_commit": False, **more}
    return contextlib.closing(Consumer(settings(cluster, group_id=group, **more)))


def read(cluster, hub, offset=OFFSET_BEGINNING, **more):
    """The records of partition 0, up to its end."""
    more = {"enable_partition_eof": True, "fetch_wait_max_ms": 20, **more}
    with consumer(cluster, "reader", **more) as reader:
        reader.assign([TopicPartition(hub, 0, offset)])
        records = []
        while not (record := reader.poll(PATIENCE_SECONDS)).error():
            records.append(record)
        assert record.error().code() == KafkaError._PARTITION_EOF, record.error()
        return records


def outcome(futures):
    """That of an admin client's call about one thing."""
    (future,) = futures.values()
    return future.result(PATIENCE_SECONDS)


class Member(threading.Thread):
    """Reads for a group while it is entered, and commits what it has read."""

    def __init__(self, cluster, group, hub, **more):
        super().__init__()
        more = {
            "enable_auto_commit": True,
            "auto_commit_interval_ms": 200,
            "heartbeat_interval_ms": 200,
            "fetch_wait_max_ms": 100,
            **more,
        }
        self.consumer, self.hub = consumer(cluster, group, **more), hub
        self.partitions, self.revoked, self.records, self.errors = set(), [], [], []
        self.stopping = threading.Event()

    def run(self):
        def gain(_, partitions):
            self.partitions |= {it.partition for it in partitions}

        def lose(_, partitions):
            self.revoked += [it.partition for it in partitions]
            self.partitions -= {it.partition for it in partitions}

        with self.consumer as member:
            member.subscribe([self.hub], on_assign=gain, on_revoke=lose)
            while not self.stopping.is_set():
                if (record := member.poll(0.05)) is not None:
                    (self.errors if record.error() else self.records).append(record)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *_):
        self.stopping.set()
        self.join()


def await_shares(members, shares):
    """Waits until the members own different partitions, and so many of them each."""

    def are_dealt():
        owned = [set(member.partitions) for member in members]
        return sorted(map(len, owned)) == shares and len(set().union(*owned)) == sum(shares)

    eventually(are_dealt)
