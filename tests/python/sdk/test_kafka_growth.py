"""Partitions that are added while a producer and a group are at work."""

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient, NewPartitions
from kafka_support import Member, await_shares, outcome, settings
from support import PATIENCE_SECONDS, eventually

ALERT = {"topic_metadata_refresh_interval_ms": 200}


def place(record):
    return record.partition(), record.offset(), record.value()


def test_no_record_is_lost_or_repeated_while_a_topic_grows(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", 2)
    producer, reports = Producer(settings(cluster, enable_idempotence=True, **ALERT)), []
    admin, numbers = AdminClient(settings(cluster)), iter(range(1_000_000))

    def sends_to(partition):
        for _ in range(20):
            text = b"%d" % next(numbers)
            producer.produce(name, text, text, on_delivery=lambda _, it: reports.append(it))
        producer.poll(0)
        return any(it.partition() == partition for it in reports)

    # It would skip the first records of a new partition, if that did not start at offset 0.
    with Member(cluster, name, name, auto_offset_reset="latest", **ALERT) as member:
        await_shares([member], [2])
        eventually(lambda: sends_to(1) and cluster.records("group", "list", name)[1:])
        for count in (4, 8):
            grown = admin.create_partitions([NewPartitions(name, count)])
            eventually(lambda count=count: sends_to(count - 1))
            outcome(grown)
        assert producer.flush(PATIENCE_SECONDS) == 0
        added = {place(it) for it in reports if it.partition() >= 2}
        eventually(lambda: added <= set(map(place, member.records)))
    assert not any(it.error() for it in reports)
    assert len(cluster.records("consume", name)) == len(reports)
