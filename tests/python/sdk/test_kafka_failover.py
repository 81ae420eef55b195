"""Kills a node, and so needs a cluster of its own."""

import os
import signal

from confluent_kafka import Producer
from confluent_kafka.admin import AdminClient
from kafka_support import Member, await_shares, outcome, settings
from support import PATIENCE_SECONDS, eventually

PARTITIONS, RECORDS_PER_STEP = 6, 600


def test_a_group_carries_on_through_rebalances_and_the_death_of_its_coordinator(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", PARTITIONS)
    small_batches = {"linger_ms": 1, "batch_num_messages": 10}
    producer, errors = Producer(settings(cluster, enable_idempotence=True, **small_batches)), []
    admin, numbers = AdminClient(settings(cluster)), iter(range(1_000_000))

    def send(meanwhile=lambda: None):
        for step in range(RECORDS_PER_STEP):
            number = next(numbers)
            report = {"on_delivery": lambda error, _: errors.append(error)}
            producer.produce(name, b"%d" % number, partition=number % PARTITIONS, **report)
            if step == RECORDS_PER_STEP // 2:
                producer.poll(PATIENCE_SECONDS)
                meanwhile()

    def member():
        return Member(cluster, name, name, partition_assignment_strategy="cooperative-sticky")

    with member() as first, member() as second:
        send()
        await_shares([first, second], [3, 3])
        coordinator = outcome(admin.describe_consumer_groups([name])).coordinator.id
        assert producer.flush(PATIENCE_SECONDS) == 0
        revoked = first.revoked + second.revoked

        send(lambda: os.kill(cluster.nodes[coordinator - 1]["pid"], signal.SIGKILL))
        assert producer.flush(PATIENCE_SECONDS) == 0
        eventually(
            lambda: len({it.value() for it in first.records + second.records}) == len(errors)
        )
        assert first.revoked + second.revoked == revoked

        with member() as third:
            send()
            await_shares([first, second, third], [2, 2, 2])
        send()
        assert producer.flush(PATIENCE_SECONDS) == 0
        survivor = cluster.nodes[coordinator % 3]["client"]
        cluster.connection_string = cluster.connection_string.replace(cluster.address, survivor)
        eventually(lambda: cluster.records("group", "show", name, name)[0]["lag"] == 0)

    assert errors == [None] * 4 * RECORDS_PER_STEP
    # Each record has the one offset that its order gives it, so none was stored twice.
    records = first.records + second.records + third.records
    read = {(int(it.value()), it.partition(), it.offset()) for it in records}
    assert read == {(it, it % PARTITIONS, it // PARTITIONS) for it in range(len(errors))}
    assert len(cluster.records("consume", name)) == len(errors)
