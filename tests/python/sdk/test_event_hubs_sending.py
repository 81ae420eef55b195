"""azure-eventhub's producer."""

import uuid
from datetime import UTC, datetime, timedelta

import pytest
from azure.eventhub import EventData
from azure.eventhub.amqp import AmqpAnnotatedMessage, AmqpMessageBodyType
from azure.eventhub.exceptions import EventHubError
from event_hubs import FLAVOURS, Hub, bodies, signed_with
from support import eventually

MEBIBYTE = 1 << 20


@pytest.fixture(params=FLAVOURS)
def hub(request, cluster):
    with Hub(cluster, request.param) as hub:
        yield hub


@pytest.mark.parametrize("client", [Hub.producer, Hub.consumer])
def test_a_client_describes_the_hub_and_its_partitions(hub, client):
    hub.produce("abc")
    client = client(hub)
    properties = client.get_eventhub_properties()
    assert properties["eventhub_name"] == hub.name
    assert properties["partition_ids"] == client.get_partition_ids() == ["0", "1"]
    full, empty = map(client.get_partition_properties, "01")
    newest = full.pop("last_enqueued_time_utc")
    assert timedelta(0) <= newest - properties["created_at"] < timedelta(minutes=10)
    assert full == {
        "eventhub_name": hub.name,
        "id": "0",
        "beginning_sequence_number": 0,
        "last_enqueued_sequence_number": 2,
        "last_enqueued_offset": "2",
        "is_empty": False,
    }
    assert (empty["is_empty"], empty["last_enqueued_sequence_number"]) == (True, -1)


def test_events_go_to_the_partition_that_is_named_or_that_their_key_chooses(hub):
    producer = hub.producer()
    producer.send_event(EventData("named"), partition_id="1")
    producer.send_batch([EventData("named too")], partition_id="1")
    for key in "abcdef":
        hub.cluster.tercet("produce", hub.name, "--key", key, input=key)
        producer.send_event(EventData(key), partition_key=key)
        batch = producer.create_batch(partition_key=key)
        batch.add(EventData(key))
        producer.send_batch(batch)
    stored = hub.stored()
    places = {(it["body"], it.get("key"), it["partition"]) for it in stored}
    assert (len(stored), len(places)) == (20, 8)
    assert {("named", None, 1), ("named too", None, 1)} < places
    assert {partition for _, key, partition in places if key} == {0, 1}


def test_events_without_a_key_spread_over_the_partitions(hub):
    producer = hub.producer()
    for _ in range(40):
        producer.send_event(EventData("any"))
    assert {it["partition"] for it in hub.stored()} == {0, 1}


def test_a_batch_holds_a_mebibyte(hub):
    # By default a write may take 0.2 s.
    producer = hub.producer(socket_timeout=2)
    batch = producer.create_batch(partition_id="0")
    with pytest.raises(ValueError, match="size limit"):
        while True:
            batch.add(EventData(str(len(batch)) * 100_000))
    assert 1_000_000 < batch.size_in_bytes <= batch.max_size_in_bytes == 1_046_528
    producer.send_batch(batch)
    assert bodies(hub.read(10)) == [str(number) * 100_000 for number in range(10)]
    with pytest.raises(EventHubError, match="at most 1046528 bytes"):
        producer.send_event(EventData(bytes(MEBIBYTE + 1)))


def test_an_event_keeps_its_properties_and_their_types(hub):
    values = [None, True, -7, 0.5, b"\xff", uuid.uuid4()]
    event = EventData('{"é": 1}')
    event.properties = {str(at).encode(): value for at, value in enumerate(values)}
    event.message_id, event.correlation_id, event.content_type = ids = "m", "c", "text/json"
    hub.producer().send_event(event, partition_id="0")
    (read,) = hub.read(1)
    assert (read.body_as_json(), read.properties) == ({"é": 1}, event.properties)
    assert (read.message_id, read.correlation_id, read.content_type) == ids
    assert (read.sequence_number, read.offset, read.partition_key) == (0, "0", None)
    assert abs(read.enqueued_time - datetime.now(UTC)) < timedelta(minutes=10)
    assert read.system_properties[b"message-id"] == b"m"


def test_a_message_keeps_every_section_and_kind_of_body(hub):
    sections = {
        "header": {"priority": 7, "durable": True},
        "properties": {"subject": b"s", "reply_to": b"r", "group_sequence": 3},
        "annotations": {b"x-mine": 1, b"x-opt-sequence-number": 99},
        "delivery_annotations": {b"hop": 2},
        "footer": {b"sum": 3},
    }
    messages = [
        AmqpAnnotatedMessage(data_body=[b"a", b"b"], **sections),
        AmqpAnnotatedMessage(sequence_body=[[1, b"two"], [3.0]]),
        AmqpAnnotatedMessage(value_body={b"key": [1, None]}),
    ]
    hub.producer().send_batch(messages, partition_id="0")
    data, sequence, value = events = hub.read(3)
    kinds = AmqpMessageBodyType
    assert [it.body_type for it in events] == [kinds.DATA, kinds.SEQUENCE, kinds.VALUE]
    assert list(data.body) == [b"a", b"b"]
    assert list(sequence.body) == [[1, b"two"], [3.0]]
    assert value.body == {b"key": [1, None]}
    raw = data.raw_amqp_message
    assert (raw.header.priority, raw.header.durable) == (7, True)
    assert all(raw.properties[key] == it for key, it in sections["properties"].items())
    assert (raw.annotations[b"x-mine"], data.sequence_number) == (1, 0)
    assert (raw.delivery_annotations, raw.footer) == ({b"hop": 2}, {b"sum": 3})


def test_the_command_line_and_the_sdk_read_each_other(hub):
    line = '{"body": "native", "key": "k", "properties": {"n": 1, "s": "é", "f": 0.5}}'
    hub.cluster.tercet("produce", hub.name, "--json", input=line)
    partition = str(hub.stored()[0]["partition"])
    (event,) = hub.read(1, partition_id=partition)
    assert (event.body_as_str(), event.partition_key) == ("native", b"k")
    assert event.properties == {b"n": 1, b"s": "é".encode(), b"f": 0.5}

    event = EventData("amqp")
    event.properties, event.message_id = {"n": 1, "s": "é"}, "m"
    hub.producer().send_event(event, partition_key="k")
    record = hub.stored()[1]
    assert (record["body"], record["key"], record["offset"]) == ("amqp", "k", 1)
    assert record["properties"] == {"n": 1, "s": "é", "message-id": "m"}


def test_a_buffered_producer_sends_when_flushed_closed_or_due(hub):
    sent, errors = [], []
    buffered = {
        "buffered_mode": True,
        "on_success": lambda events, _: sent.extend(events),
        "on_error": lambda *failure: errors.append(failure),
    }
    producer = hub.producer(max_wait_time=0.2, **buffered)
    producer.send_event(EventData("due"), partition_id="0")
    eventually(lambda: sent)
    producer.send_batch([EventData("flushed")] * 50, partition_key="k")
    producer.flush()
    assert producer.total_buffered_event_count == producer.get_buffered_event_count("0") == 0
    producer.send_event(EventData("closed"))
    producer.close()
    assert (len(sent), errors) == (52, [])
    assert sorted(it["body"] for it in hub.stored()) == sorted(bodies(sent))


def test_a_publisher_sends_under_its_own_name_until_it_is_revoked(hub):
    token = hub.cluster.tercet("token", "--hub", hub.name, "--publisher", "meter").strip()
    connect = {"conn_str": signed_with(hub.cluster, token)}
    producer = hub.producer(eventhub_name=f"{hub.name}/publishers/meter", **connect)
    producer.send_event(EventData("reading"))
    assert [it["key"] for it in hub.stored()] == ["meter"]
    errors = []
    on_error = {"on_error": lambda *failure: errors.append(failure[-1])}
    hub.producer(**connect, **on_error).send_event(EventData("as nobody"))
    hub.cluster.tercet("publisher", "revoke", hub.name, "meter")
    with pytest.raises(EventHubError):
        producer.send_event(EventData("revoked"))
    assert (len(errors), len(hub.stored())) == (1, 1)
