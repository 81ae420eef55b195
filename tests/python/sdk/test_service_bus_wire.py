"""What only the SDKs for .NET, Java and Go ask for, in their words through Qpid Proton."""

import time
from contextlib import closing
from datetime import datetime

import pytest
from proton import Described, Message, int32, symbol, timestamp, uint, ulong
from proton.reactor import Filter
from test_generic_amqp import connect

SESSION_FILTER = symbol("com.microsoft:session-filter")


@pytest.fixture
def connection(cluster):
    with closing(connect(cluster)) as connection:
        yield connection


def manager(connection, entity):
    """Makes requests of an entity, and returns the bodies of their replies."""
    replies = connection.create_receiver(f"{entity}/$management", name="replies")
    requests = connection.create_sender(f"{entity}/$management", name="requests")

    def request(operation, body, link=None):
        properties = {"operation": f"com.microsoft:{operation}", "associated-link-name": link}
        requests.send(Message(body=body, properties=properties, reply_to="replies"))
        reply = replies.receive()
        assert reply.properties["statusCode"] in (200, 204), reply.properties
        return reply.body

    return request


def decoded(reply):
    messages = [Message() for _ in reply["messages"]]
    for message, entry in zip(messages, reply["messages"], strict=True):
        message.decode(bytes(entry["message"]))
    return messages


def test_go_describes_its_session_filter_and_names_only_its_link(cluster, connection, name):
    cluster.tercet("queue", "create", name, "--sessions")
    cluster.tercet("send", name, "--session", "mine", input="deferred\nactive\n")
    cluster.tercet("send", name, "--session", "other", input="hidden\n")
    cluster.tercet("receive", name, "--session", "mine", "--count", 1, "--then", "defer")
    descriptor = ulong(0x137000000C)
    any_session = Filter({SESSION_FILTER: Described(descriptor, None)})
    receiver = connection.create_receiver(name, credit=0, name="go", options=any_session)
    answer = receiver.link.remote_source.filter
    answer.rewind()
    answer.next()
    assert answer.get_object() == {SESSION_FILTER: Described(descriptor, "mine")}

    request = manager(connection, name)
    peeked = request("peek-message", {"from-sequence-number": 0, "message-count": int32(9)}, "go")
    assert [bytes(it.body) for it in decoded(peeked)] == [b"deferred", b"active"]
    wanted = {"sequence-numbers": [1], "receiver-settle-mode": uint(1)}
    [deferred] = decoded(request("receive-by-sequence-number", wanted, "go"))
    assert bytes(deferred.body) == b"deferred"
    assert "x-opt-lock-token" in deferred.instructions


def test_a_batch_is_deleted_by_count_and_age(cluster, connection, name):
    cluster.tercet("queue", "create", name)
    cluster.tercet("send", name, input="a\nb\nc\n")
    request = manager(connection, name)

    def delete(before):
        wanted = {"message-count": int32(2), "enqueued-time-utc": timestamp(before * 1000)}
        return request("batch-delete-messages", wanted)["message-count"]

    later = int(time.time()) + 60
    assert [delete(before) for before in (0, later, later, later)] == [0, 2, 1, 0]


def test_new_messages_hide_no_old_ones_in_other_partitions(cluster, connection, name):
    cluster.tercet("queue", "create", name, "--partitions", 4)
    sender, request = connection.create_sender(name), manager(connection, name)

    def send_to_all():
        for key in range(16):
            sender.send(Message(annotations={symbol("x-opt-partition-key"): str(key)}))
        return max(it["enqueued"] for it in cluster.records("peek", name, "--count", 100))

    last_old = datetime.fromisoformat(send_to_all())
    send_to_all()
    wanted = {"enqueued-time-utc": timestamp(round(last_old.timestamp() * 1000) + 1)}
    wanted["message-count"] = int32(5)
    deleted = [request("batch-delete-messages", wanted)["message-count"] for _ in range(5)]
    assert deleted == [5, 5, 5, 1, 0]


def test_a_scheduled_time_that_python_sent_on_is_a_timestamp_again(cluster, connection, name):
    cluster.tercet("queue", "create", name)
    key = symbol("x-opt-scheduled-enqueue-time")
    connection.create_sender(name).send(Message(body="a", annotations={key: 1000}))
    assert repr(connection.create_receiver(name).receive().annotations[key]) == "timestamp(1000)"
