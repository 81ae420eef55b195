"""Producing and fetching, and events that cross protocols."""

import base64
import json
import time

import pytest
from aiokafka import AIOKafkaConsumer, AIOKafkaProducer
from confluent_kafka import KafkaError, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, OffsetSpec
from kafka_support import consumer, outcome, produce, read, settings
from support import PATIENCE_SECONDS, eventually

CODECS = ["none", "gzip", "snappy", "lz4", "zstd"]
RECORDS = [
    {"key": b"k", "value": b"v" * 500, "timestamp": 3000, "headers": [("a", b"1"), ("a", b"2")]},
    {"key": b"\xff", "value": b"", "timestamp": 1000, "headers": [("none", None)]},
    {"key": b"", "value": None, "timestamp": 2000, "headers": None},
    {"key": None, "value": b"\x00\xff", "timestamp": 4000, "headers": None},
]


@pytest.fixture
def hub(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", 1)
    return name


def content(record):
    key, value, headers = record.key(), record.value(), record.headers()
    return {"key": key, "value": value, "timestamp": record.timestamp()[1], "headers": headers}


def binary(data):
    return {"base64": base64.b64encode(data).decode()}


@pytest.mark.parametrize("codec", CODECS)
def test_records_come_back_exactly_and_other_protocols_read_them(cluster, hub, codec):
    reports = produce(cluster, hub, RECORDS, compression_type=codec, enable_idempotence=True)
    assert [report.offset() for report in reports] == [0, 1, 2, 3]
    assert [content(record) for record in read(cluster, hub)] == RECORDS

    events = cluster.records("consume", hub, "--partition", 0, "--from", 0)
    assert [
        (it["offset"], it.get("key"), it.get("body"), it.get("properties")) for it in events
    ] == [
        (0, "k", "v" * 500, {"a": binary(b"2")}),
        (1, None, "", {"none": None, "x-opt-kafka-key": binary(b"\xff")}),
        (2, "", None, None),
        (3, None, None, None),
    ]
    assert events[3]["body_base64"] == "AP8="


def test_native_events_are_records_with_plain_headers(cluster, hub):
    properties = {"bytes": binary(b"\xff"), "flag": True, "number": -5, "text": "héllo"}
    lines = [{"body": "first"}, {"body": None, "key": "k", "properties": properties}]
    cluster.tercet("produce", hub, "--json", input="\n".join(map(json.dumps, lines)))
    first, second = read(cluster, hub)
    assert (first.offset(), first.key(), first.value()) == (0, None, b"first")
    assert (second.offset(), second.key(), second.value()) == (1, b"k", None)
    headers = {"bytes": b"\xff", "flag": b"true", "number": b"-5", "text": "héllo".encode()}
    assert dict(second.headers()) == headers
    assert abs(second.timestamp()[1] / 1000 - time.time()) < 3600
    assert [record.offset() for record in read(cluster, hub, 1, check_crcs=True)] == [1]


@pytest.mark.parametrize("acks", [0, 1, -1])
def test_every_acks_setting_stores(cluster, hub, acks):
    produce(cluster, hub, [{"value": b"kept"}], acks=acks)
    assert eventually(lambda: cluster.tercet("consume", hub)) == "kept\n"


def test_a_batch_that_expands_to_megabytes_is_read_whole_by_both_protocols(cluster, hub):
    values = [f"{number:04}".encode() * 25_000 for number in range(60)]
    large = {"batch_size": 10_000_000, "message_max_bytes": 10_000_000, "compression_type": "lz4"}
    reports = produce(cluster, hub, [{"value": value} for value in values], **large)
    assert [report.error() for report in reports] == [None] * 60
    assert [record.value() for record in read(cluster, hub)] == values
    assert cluster.tercet("consume", hub).encode().split() == values


def test_an_oversized_batch_is_refused_for_good(cluster, hub):
    (report,) = produce(cluster, hub, [{"value": bytes(1 << 20)}], message_max_bytes=2_000_000)
    assert report.error().code() == KafkaError.MSG_SIZE_TOO_LARGE


def test_offsets_are_found_by_the_records_own_times(cluster, hub):
    for times in [(1000, 3000, 2000), (1500,), (5000, 6000)]:
        produce(cluster, hub, [{"value": b"", "timestamp": it} for it in times])
    cluster.tercet("produce", hub, input="stored now")
    with consumer(cluster, "timed") as reader:

        def offset_at(moment):
            return reader.offsets_for_times([TopicPartition(hub, 0, moment)])[0].offset

        moments = [0, 1001, 3000, 3001, 6000, 6001, int(time.time() + 7200) * 1000]
        assert [offset_at(moment) for moment in moments] == [0, 1, 1, 4, 5, 6, -1]
        assert reader.get_watermark_offsets(TopicPartition(hub, 0)) == (0, 7)


def test_the_greatest_timestamp_is_refused_and_not_guessed(cluster, hub):
    admin, partition = AdminClient(settings(cluster)), TopicPartition(hub, 0)
    with pytest.raises(KafkaException, match="UNSUPPORTED_VERSION"):
        outcome(admin.list_offsets({partition: OffsetSpec.max_timestamp()}))


def test_a_binary_key_survives_a_copy_through_another_protocol(cluster, hub):
    produce(cluster, hub, [{"key": b"\xff", "value": b"v"}], linger_ms=0)
    cluster.tercet("produce", hub, "--json", input=cluster.tercet("consume", hub, "--json"))
    assert [(it.key(), it.headers()) for it in read(cluster, hub)] == [(b"\xff", None)] * 2


def test_an_offset_past_the_end_is_out_of_range(cluster, hub):
    with consumer(cluster, "lost", auto_offset_reset="error") as reader:
        reader.assign([TopicPartition(hub, 0, 5)])
        assert "Offset out of range" in reader.poll(PATIENCE_SECONDS).error().str()


def test_a_consumer_is_sent_to_its_own_zone(cluster, hub):
    produce(cluster, hub, [{"value": b"near"}])
    for node_id, node in enumerate(cluster.nodes, 1):
        reports = []
        watched = {"statistics_interval_ms": 50, "stats_cb": reports.append}
        with consumer(cluster, "near", client_rack=node["zone"], **watched) as reader:
            reader.assign([TopicPartition(hub, 0, 0)])
            assert reader.poll(PATIENCE_SECONDS).value() == b"near"
            reports.clear()
            eventually(lambda reports=reports: reader.poll(0.05) is None and len(reports) > 1)
            assert json.loads(reports[-1])["topics"][hub]["partitions"]["0"]["broker"] == node_id


@pytest.mark.parametrize("codec", ["none", "zstd"])
def test_compaction_keeps_the_last_record_of_each_key(cluster, hub, codec):
    keys = [b"a", b"\xff", b"a", b"\xfe", b"\xff", b"gone", b"b"]
    records = [
        {"key": key, "value": b"%d" % at * 200, "timestamp": at + 1} for at, key in enumerate(keys)
    ]
    produce(cluster, hub, records, compression_type=codec)
    produce(cluster, hub, [{"key": b"gone", "value": None}])
    cluster.tercet("produce", hub, "--key", "b", input="native")
    produce(cluster, hub, [{"key": b"gone", "value": None}])
    cluster.tercet("hub", "update", hub, "--compact", "--tombstone-retention", "1s", "--yes")
    eventually(lambda: [it["offset"] for it in cluster.records("consume", hub)] == [2, 3, 4, 8])
    kept = read(cluster, hub, check_crcs=True)
    assert [record.offset() for record in kept] == [2, 3, 4, 8]
    assert [content(record) for record in kept[:3]] == [
        {**it, "headers": None} for it in records[2:5]
    ]


def test_capture_writes_what_was_compressed(cluster, name):
    cluster.tercet(
        "hub", "create", name, "--partitions", 1, "--capture", name, "--capture-interval", "1s"
    )
    produce(cluster, name, RECORDS[:1], compression_type="snappy")
    folder = cluster.nodes[0]["data_dir"] + "/../capture/" + name
    eventually(
        lambda: cluster.records("hub", "show", name)[0]["partitions"][0]["capture"]["next_offset"]
    )
    (event,) = cluster.records("capture", "read", folder)
    assert (event["key"], event["body"], event["properties"]) == (
        "k",
        "v" * 500,
        {"a": binary(b"2")},
    )


def test_a_transactional_producer_fails_at_once_and_is_told_why(cluster):
    with pytest.raises(KafkaException, match="does not support Kafka transactions") as failure:
        Producer(settings(cluster, transactional_id="t")).init_transactions(PATIENCE_SECONDS)
    assert failure.value.args[0].fatal()


async def test_aiokafka_produces_and_reads_in_a_group(cluster, hub):
    connection = {
        "bootstrap_servers": cluster.nodes[0]["kafka"],
        "security_protocol": "SASL_PLAINTEXT",
        "sasl_plain_username": "$ConnectionString",
        "sasl_plain_password": cluster.connection_string,
    }
    async with AIOKafkaProducer(
        **connection, enable_idempotence=True, compression_type="gzip"
    ) as producer:
        for number in range(3):
            sent = await producer.send_and_wait(hub, b"%d" % number * 100, headers=[("h", b"v")])
            assert sent.offset == number
    group = {"group_id": "async", "auto_offset_reset": "earliest", "enable_auto_commit": False}
    for number in range(2):
        async with AIOKafkaConsumer(hub, **connection, **group) as member:
            record = await member.getone()
            assert (record.value, list(record.headers)) == (b"%d" % number * 100, [("h", b"v")])
            await member.commit()
