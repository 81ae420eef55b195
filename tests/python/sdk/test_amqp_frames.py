"""What takes exact control of frames: windows, bursts, and what .NET sends."""

import uuid
from contextlib import closing

import pytest
from frames import (
    ACCEPTED,
    DECLARE,
    DISCHARGE,
    DISPOSITION,
    MODIFIED,
    Frames,
    described,
    encoded,
)
from proton import Described, Message, float32, int32, symbol, uint
from support import eventually
from test_generic_amqp import counts

ANNOTATIONS = 0x72
KEY = symbol("x-opt-partition-key")


@pytest.fixture
def frames(cluster):
    with closing(Frames(cluster)) as frames:
        yield frames


@pytest.fixture
def hub(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", 4)
    return name


def manager(frames, entity):
    frames.receiver(f"{entity}/$management", credit=1000)
    return frames.sender(f"{entity}/$management")


@pytest.mark.parametrize("deletes", [False, True])
def test_a_closed_window_costs_no_message_and_holds_up_no_other_link(
    cluster, frames, name, deletes
):
    for queue, lines in [(name, ("x" * 4000 + "\n") * 500), (f"{name}-other", "other")]:
        cluster.tercet("queue", "create", queue)
        cluster.tercet("send", queue, input=lines)
    slow = frames.receiver(name, credit=500, window=10, deletes=deletes)
    for _ in range(10):
        frames.message()
    frames.receiver(f"{name}-other", credit=1)
    assert bytes(frames.message().body) == b"other"
    frames.detach(slow)
    eventually(lambda: counts(cluster, name)["active"] == 490)


def test_requests_of_a_transaction_pass_a_burst_of_others(cluster, frames, name):
    cluster.tercet("queue", "create", name, "--sessions")
    frames.receiver(name, credit=0, filters={symbol("com.microsoft:session-filter"): "s"})
    coordinator, requests, session = frames.sender(None), manager(frames, name), {"session-id": "s"}
    transaction = bytes(coordinator.control(DECLARE, []).value[0])
    for _ in range(40):
        requests.request("renew-session-lock", session)
    for operation in ["get-session-state", "renew-session-lock", "set-session-state"]:
        requests.request(operation, session | {"session-state": b"new"}, transaction)
    assert [frames.message().properties["statusCode"] for _ in range(43)] == [200] * 43
    assert coordinator.control(DISCHARGE, [transaction, False]).descriptor == ACCEPTED
    requests.request("get-session-state", session)
    assert bytes(frames.message().body["session-state"]) == b"new"


def test_modified_properties_keep_their_types(cluster, frames, name):
    cluster.tercet("queue", "create", name)
    frames.sender(name).send(Message(properties={"tries": 1}).encode())
    receiver = frames.receiver(name, credit=3)
    first = {"tries": int32(1), "id": uuid.uuid4(), "share": float32(0.5), "kind": symbol("s")}
    first["wait"] = Described(symbol("com.microsoft:timespan"), 600_000_000)
    assert frames.message().priority == 0
    for delivery, changes in enumerate([first, {"tries": 1}]):
        abandoned = described(MODIFIED, [False, False, changes])
        frames.write(receiver, DISPOSITION, [True, uint(delivery), None, True, abandoned])
        properties = frames.message().properties
        assert repr(sorted(properties.items())) == repr(sorted((first | changes).items()))


def test_what_a_short_request_would_multiply_is_refused(cluster, frames, hub):
    cluster.tercet("queue", "create", queue := f"{hub}-queue")
    tokens = [uuid.UUID(int=(7 << 64) + 2 * it + 1) for it in range(300)]
    wanted = {"disposition-status": "abandoned", "properties-to-modify": {"p": "x" * 60_000}}
    manager(frames, queue).request("update-disposition", wanted | {"lock-tokens": tokens})
    assert "adds at most" in frames.message().properties["statusDescription"]

    events, envelope = [Message().encode()] * 4000, encoded(ANNOTATIONS, {KEY: "k" * 100_000})
    assert "with the key in each event" in str(frames.sender(hub).send_batch(events, envelope))


def test_a_publisher_may_fill_a_batch(cluster, frames, hub):
    bodies = [f"{it:01000}" for it in range(1000)]
    events = [Message(body=it).encode() for it in bodies]
    publisher = frames.sender(f"{hub}/Publishers/{'device' * 20}")
    assert publisher.send_batch(events).descriptor == ACCEPTED
    assert cluster.tercet("consume", hub).split() == bodies


def test_events_that_are_sent_on_with_their_old_keys_stay_together(cluster, frames, hub):
    events = [Message(body=key, annotations={KEY: key}).encode() for key in "abcdef"]
    assert frames.sender(hub).send_batch(events).descriptor == ACCEPTED
    stored = cluster.records("consume", hub)
    assert [it["key"] for it in stored] == list("abcdef")
    assert len({it["partition"] for it in stored}) == 1


def test_a_link_follows_a_queue_that_is_made_anew(cluster, frames, name):
    cluster.tercet("queue", "create", name, "--sessions")
    sender = frames.sender(name)
    cluster.tercet("queue", "delete", name, "--yes")
    cluster.tercet("queue", "create", name)
    sender.send(Message().encode())
    assert frames.outcome().descriptor == ACCEPTED
