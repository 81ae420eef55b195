"""What a message holds, and what other protocols make of it."""

import json
import uuid
from datetime import UTC, datetime, timedelta

import pytest
from azure.servicebus import ServiceBusMessage
from azure.servicebus.amqp import AmqpAnnotatedMessage, AmqpMessageHeader, AmqpMessageProperties
from azure.servicebus.exceptions import MessageSizeExceededError
from service_bus import UNHURRIED, Queue, take, texts

pytest_plugins = ["service_bus"]

FIELDS = {
    "message_id": "id",
    "correlation_id": "cause",
    "subject": "thé",
    "content_type": "text/plain",
    "to": "there",
    "reply_to": "here",
    "session_id": "key",
    "reply_to_session_id": "answers",
    "partition_key": "key",
}
MILLIS = 1_800_000_000_123
PLAIN = {b"null": None, b"yes": True, b"int": -7, b"double": 0.1}
PLAIN |= {b"uuid": uuid.UUID(int=7)}


def test_fields_and_property_types_survive_a_change_and_a_resend(queue):
    sent = PLAIN | {"text": "é", "time": datetime.fromtimestamp(1000, UTC)}
    queue.send("body", application_properties=sent, time_to_live=timedelta(hours=1), **FIELDS)
    receiver, dead = queue.receiver(), queue.receiver(sub_queue="deadletter")
    [first] = take(receiver, 1)
    assert first.time_to_live == timedelta(hours=1)
    assert first.expires_at_utc == first.enqueued_time_utc + timedelta(hours=1)
    receiver.dead_letter_message(first, reason="why")
    [letter] = take(dead, 1)
    queue.sender.send_messages(letter)
    [resent] = take(receiver, 1)
    assert resent.sequence_number == 2
    assert resent.locked_until_utc > letter.locked_until_utc

    # The SDK reads text as bytes, and a time as milliseconds. It can send no integer over 32 bits.
    wanted = PLAIN | {b"text": "é".encode(), b"time": 1_000_000}
    for message in first, resent:
        assert {name: getattr(message, name) for name in FIELDS} == FIELDS
        assert {name: message.application_properties[name] for name in wanted} == wanted


def test_every_section_and_kind_of_body_is_kept(queue):
    sections = {
        "footer": {b"sum": 7},
        "delivery_annotations": {b"hop": 1},
        "annotations": {b"x-mine": [1, {b"deep": None}]},
    }
    header = AmqpMessageHeader(durable=True, priority=4)
    properties = AmqpMessageProperties(
        message_id=uuid.UUID(int=1), user_id=b"me", content_encoding="gzip", group_sequence=9
    )
    bodies = [
        {"data_body": [b"one", b"two"]},
        {"sequence_body": [[1, b"a"], [2.5]]},
        {"value_body": {b"key": [True, None]}},
    ]
    queue.sender.send_messages(
        [
            AmqpAnnotatedMessage(header=header, properties=properties, **sections, **it)
            for it in bodies
        ]
    )
    data, sequence, value = raw = [it.raw_amqp_message for it in take(queue.receiver(), 3)]
    assert [list(data.body), list(sequence.body), value.body] == [
        next(iter(it.values())) for it in bodies
    ]
    for message in raw:
        assert (message.header.durable, message.header.priority) == (True, 4)
        kept = message.properties
        assert (kept.message_id, kept.user_id) == (uuid.UUID(int=1), b"me")
        assert (kept.content_encoding, kept.group_sequence) == (b"gzip", 9)
        for section, entries in sections.items():
            assert {key: getattr(message, section)[key] for key in entries} == entries


def test_a_time_to_live_may_exceed_what_the_header_holds(queue):
    queue.cluster.tercet("send", queue.name, "--ttl", "100d", input="a\n")
    [message] = take(queue.receiver(), 1)
    properties = message.raw_amqp_message.properties
    assert properties.absolute_expiry_time - properties.creation_time == 100 * 86_400_000


def test_the_command_line_and_the_sdk_read_each_other(cluster, queue):
    properties = {"text": "é", "int": -7, "double": 0.1, "yes": True, "null": None}
    queue.send("from Python", application_properties=properties, **FIELDS)
    [record] = cluster.records("receive", queue.name, "--count", 1)
    assert record == record | FIELDS | {"body": "from Python", "properties": properties}

    record["body"] = "from the shell"
    record["properties"] = {
        "n": 2**40,
        "b": {"base64": "/w=="},
        "t": {"timestamp_ms": MILLIS},
    }
    cluster.tercet("send", queue.name, "--json", "--ttl", "1h", input=json.dumps(record))
    [message] = take(queue.receiver(), 1)
    assert (str(message), message.time_to_live) == ("from the shell", timedelta(hours=1))
    assert {name: getattr(message, name) for name in FIELDS} == FIELDS
    assert message.application_properties == {b"n": 2**40, b"b": b"\xff", b"t": MILLIS}


def test_sizes_from_nothing_to_the_limit(bus, cluster):
    queue = Queue(bus, cluster, pace=UNHURRIED)
    large = "0123456789" * 104_000
    for body in "", large:
        queue.sender.send_messages(ServiceBusMessage(body))
    receiver = queue.receiver()
    assert texts(receiver.peek_messages(2)) == texts(take(receiver, 2)) == ["", large]
    with pytest.raises(MessageSizeExceededError):
        queue.sender.send_messages(ServiceBusMessage(large * 2))

    batch = queue.sender.create_message_batch()
    with pytest.raises(MessageSizeExceededError):
        while True:
            batch.add_message(ServiceBusMessage("x" * 5000))
    queue.sender.send_messages(batch)
    assert len(receiver.peek_messages(1, sequence_number=2 + len(batch))) == 1
