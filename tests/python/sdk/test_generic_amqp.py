"""AMQP as Qpid Proton speaks it, with transactions, and as nothing should."""

import socket
import struct
import uuid
from contextlib import closing

import proton
import pytest
from proton import Delivery, Message
from proton.handlers import TransactionHandler
from proton.reactor import AtMostOnce, Copy, Selector
from proton.utils import BlockingConnection, LinkDetached
from support import PATIENCE_SECONDS


def connect(cluster, key=None, **options):
    return BlockingConnection(
        f"amqp://{cluster.address}",
        timeout=PATIENCE_SECONDS,
        user=cluster.key_name,
        password=key or cluster.key,
        allowed_mechs="PLAIN",
        allow_insecure_mechs=True,
        **options,
    )


@pytest.fixture
def connection(cluster):
    with closing(connect(cluster)) as connection:
        yield connection


@pytest.fixture
def queue(cluster, name):
    cluster.tercet("queue", "create", name)
    return name


def counts(cluster, queue):
    shown = cluster.records("queue", "show", queue)[0]
    return {state: shown[state] for state in ("active", "locked", "dead_letters")}


class Transaction(TransactionHandler):
    """Waits for each of the coordinator's answers."""

    def __init__(self, connection):
        self.connection, self.outcome = connection, None
        self.inner = connection.container.declare_transaction(connection.conn, handler=self)
        assert self.answer() == "declared"

    def answer(self):
        self.connection.wait(lambda: self.outcome)
        outcome, self.outcome = self.outcome, None
        return outcome

    def send(self, address, body):
        sender = self.connection.create_sender(address, name=uuid.uuid4().hex)
        delivery = self.inner.send(sender.link, Message(body=body))
        self.connection.wait(lambda: delivery.remote_state)
        sender.close()

    def take(self, receiver):
        message = receiver.receive()
        self.inner.accept(receiver.fetcher.unsettled.popleft())
        return message.body

    def commit(self):
        self.inner.commit()
        return self.answer()

    def abort(self):
        self.inner.abort()
        return self.answer()

    def on_transaction_declared(self, event):
        self.outcome = "declared"

    def on_transaction_committed(self, event):
        self.outcome = "committed"

    def on_transaction_aborted(self, event):
        self.outcome = "aborted"

    def on_transaction_commit_failed(self, event):
        self.outcome = "failed"


def test_every_type_comes_back_as_it_was_sent(connection, queue):
    values = [None, True, "é", 1.5, uuid.uuid4(), proton.symbol("s"), proton.char("c")]
    values += [kind(7) for kind in (proton.ubyte, proton.ushort, proton.uint, proton.ulong)]
    values += [kind(-7) for kind in (proton.byte, proton.short, proton.int32, int, proton.float32)]
    values += [proton.timestamp(1_700_000_000_000), proton.decimal32(7), proton.decimal64(7)]
    properties = {f"p{at}": value for at, value in enumerate(values)}
    body = {"nested": [values, proton.Described(proton.symbol("mine"), [1])]}
    fields = {"id": uuid.uuid4(), "correlation_id": b"\1", "subject": "s", "reply_to": "r"}
    sent = Message(body=body, properties=properties, annotations={"x-opt-mine": 1}, **fields)
    connection.create_sender(queue).send(sent)

    received = connection.create_receiver(queue).receive()
    assert repr(received.body) == repr(body)
    assert repr(dict(received.properties)) == repr(properties)
    assert {field: getattr(received, field) for field in fields} == fields
    assert received.annotations["x-opt-mine"] == 1


def test_a_large_message_passes_in_the_smallest_frames(cluster, queue):
    body = bytes(range(256)) * 3000
    with closing(connect(cluster, max_frame_size=512)) as connection:
        connection.create_sender(queue).send(Message(body=body))
        assert connection.create_receiver(queue).receive().body == body


def test_outcomes_settle_messages(cluster, connection, queue):
    sender, receiver = connection.create_sender(queue), connection.create_receiver(queue, credit=0)
    sender.send(Message(body="twice"))
    assert receiver.receive().delivery_count == 0
    receiver.release(delivered=True)
    assert receiver.receive().delivery_count == 1
    receiver.reject()
    dead = connection.create_receiver(f"{queue}/$DeadLetterQueue", options=AtMostOnce())
    assert dead.receive().body == "twice"
    assert not any(counts(cluster, queue).values())


def test_draining_uses_up_the_credit(connection, queue):
    connection.create_sender(queue).send(Message(body="only"))
    receiver = connection.create_receiver(queue, credit=0)
    receiver.link.drain(10)
    connection.wait(lambda: not receiver.link.draining())
    assert [message.body for message, _ in receiver.fetcher.incoming] == ["only"]


def test_heartbeats_keep_an_idle_connection(cluster, queue):
    with closing(connect(cluster, heartbeat=4)) as connection:
        frames = connection.conn.transport.frames_input
        connection.wait(lambda: connection.conn.transport.frames_input > frames + 1)
        assert connection.create_sender(queue).send(Message()).remote_state == Delivery.ACCEPTED


def test_a_transaction_settles_and_sends_to_several_entities(cluster, connection, queue):
    other, hub = f"{queue}-other", f"{queue}-hub"
    cluster.tercet("queue", "create", other)
    cluster.tercet("hub", "create", hub, "--partitions", 1)
    connection.create_sender(queue).send(Message(body="order"))

    transaction = Transaction(connection)
    assert transaction.take(connection.create_receiver(queue)) == "order"
    transaction.send(other, "invoice")
    transaction.send(hub, "audit")
    assert (counts(cluster, queue)["locked"], counts(cluster, other)["active"]) == (1, 0)
    assert transaction.commit() == "committed"

    assert not any(counts(cluster, queue).values())
    assert connection.create_receiver(other).receive().body == "invoice"
    partition = connection.create_receiver(f"{hub}/ConsumerGroups/$Default/Partitions/0")
    assert partition.receive().body == "audit"


def test_a_rollback_leaves_everything_as_it_was(cluster, connection, queue):
    connection.create_sender(queue).send(Message(body="order"))
    transaction = Transaction(connection)
    transaction.take(connection.create_receiver(queue))
    transaction.send(queue, "never")
    assert transaction.abort() == "aborted"
    assert sum(counts(cluster, queue).values()) == 1


def test_a_transaction_fails_whole_when_a_part_does(cluster, connection, queue):
    doomed = f"{queue}-doomed"
    cluster.tercet("queue", "create", doomed)
    connection.create_sender(queue).send(Message(body="order"))
    transaction = Transaction(connection)
    transaction.take(connection.create_receiver(queue))
    transaction.send(queue, "never")
    transaction.send(doomed, "never")
    cluster.tercet("queue", "delete", doomed, "--yes")
    assert transaction.commit() == "failed"
    assert sum(counts(cluster, queue).values()) == 1


def test_refusals_name_their_cause(cluster, connection, queue):
    for option, cause in [(Copy(), "cannot browse"), (Selector("a = 1"), '"selector" is not')]:
        with pytest.raises(LinkDetached, match=cause):
            connection.create_receiver(queue, name=cause, options=option)
    with pytest.raises(LinkDetached, match="amqp:not-found"):
        connection.create_sender("absent")
    with pytest.raises(LinkDetached, match="anonymous and dynamic links are not supported"):
        connection.create_receiver(None, dynamic=True)
    with pytest.raises(proton.ConnectionException, match=r"(?i)authentication"):
        connect(cluster, key="wrong")


def frame(body, size=None):
    return struct.pack(">IBBH", size or 8 + len(body), 2, 0, 0) + body


def nested(depth):
    inner = b"\x45" if depth == 0 else nested(depth - 1)
    return b"\xd0" + struct.pack(">II", len(inner) + 4, 1) + inner


@pytest.mark.parametrize(
    ("bad", "condition"),
    [
        (frame(b"", size=0xFFFF_FFFF), b"amqp:connection:framing-error"),
        (frame(b"\x00\x53\x11\xd0\xff\xff\xff\xff\xff\xff\xff\xff"), b"amqp:decode-error"),
        (frame(b"\x00\x53\x11" + nested(500)), b"amqp:decode-error"),
        (frame(b"\x00\x53\x7f\x45"), b"amqp:decode-error"),
    ],
    ids=["size", "count", "depth", "performative"],
)
def test_a_malformed_frame_ends_only_its_connection(cluster, connection, queue, bad, condition):
    host, port = cluster.address.rsplit(":", 1)
    with socket.create_connection((host, int(port)), PATIENCE_SECONDS) as raw:
        raw.sendall(b"AMQP\0\1\0\0" + frame(b"\x00\x53\x10\xc0\x04\x01\xa1\x01c") + bad)
        assert condition in raw.makefile("rb").read()
    assert connection.create_sender(queue).send(Message()).remote_state == Delivery.ACCEPTED
