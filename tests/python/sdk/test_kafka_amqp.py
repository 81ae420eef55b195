"""Events between Kafka's clients and Azure's."""

import pytest
from azure.eventhub import EventData
from event_hubs import Hub
from kafka_support import produce, read
from test_kafka_events import CODECS, RECORDS


@pytest.mark.parametrize("codec", CODECS)
def test_amqp_reads_what_kafka_produced(cluster, codec):
    with Hub(cluster, "blocking", partitions=1) as hub:
        produce(cluster, hub.name, RECORDS, compression_type=codec, linger_ms=100)
        events = hub.read(len(RECORDS))
    assert [(it.sequence_number, it.partition_key, it.properties) for it in events] == [
        (0, b"k", {b"a": b"2"}),
        (1, None, {b"none": None, b"x-opt-kafka-key": b"\xff"}),
        (2, b"", {}),
        (3, None, {}),
    ]
    assert [it.body and b"".join(it.body) for it in events] == [it["value"] for it in RECORDS]


def test_kafka_reads_what_amqp_produced(cluster):
    event = EventData("body")
    event.properties, event.message_id = {"text": "héllo", "number": -5, "none": None}, "id"
    with Hub(cluster, "blocking", partitions=1) as hub:
        hub.producer().send_batch([event, EventData(b"")], partition_key="k")
    first, second = records = read(cluster, hub.name, check_crcs=True)
    assert [(it.offset(), it.key(), it.value()) for it in records] == [
        (0, b"k", b"body"),
        (1, b"k", b""),
    ]
    headers = {"text": "héllo".encode(), "number": b"-5", "none": None, "message-id": b"id"}
    assert (dict(first.headers()), second.headers()) == (headers, None)
