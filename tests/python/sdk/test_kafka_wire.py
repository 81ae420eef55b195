"""Requests that no client would send, and retries that no client can be made to."""

import contextlib
import gzip
import random
import select
import socket
import struct

import pytest
from aiokafka.record.default_records import DefaultRecordBatchBuilder
from aiokafka.record.util import calc_crc32c
from support import PATIENCE_SECONDS, eventually

PRODUCE, FETCH, METADATA, HANDSHAKE, VERSIONS, AUTHENTICATE = 0, 1, 3, 17, 18, 36
FETCH_OFFSETS, FIND_COORDINATOR, DELETE_RECORDS, DELETE_OFFSETS = 9, 10, 21, 47
CORRUPT, TOO_LARGE, OUT_OF_ORDER, INVALID_RECORD = 2, 10, 45, 87


def string(text):
    return struct.pack(">h", len(text)) + text.encode()


def blob(data):
    return struct.pack(">i", len(data)) + data


class Wire:
    def __init__(self, cluster, authenticate=True):
        host, port = cluster.nodes[0]["kafka"].split(":")
        self.socket = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        self.input = self.socket.makefile("rb")
        if authenticate:
            self.ask(HANDSHAKE, 1, string("PLAIN"))
            message = f"\0$ConnectionString\0{cluster.connection_string}".encode()
            assert self.ask(AUTHENTICATE, 0, blob(message))[:2] == bytes(2)

    def send(self, key, version, body):
        self.socket.sendall(blob(struct.pack(">hhih", key, version, 7, -1) + body))

    def receive(self):
        """The body of the next answer, or None if the node has closed the connection."""
        with contextlib.suppress(ConnectionResetError):
            if length := self.input.read(4):
                return self.input.read(int.from_bytes(length))[4:]

    def ask(self, key, version, body):
        self.send(key, version, body)
        return self.receive()

    def produce(self, hub, *batches):
        """Sends them all before it reads, and returns each one's error code and offset."""
        for records in batches:
            self.send(PRODUCE, 3, producing(hub, records))
        return [struct.unpack(">hq", self.receive()[-22:-12]) for _ in batches]


def producing(hub, records):
    return (
        struct.pack(">hhii", -1, -1, 1000, 1)
        + string(hub)
        + struct.pack(">ii", 1, 0)
        + blob(records)
    )


def batch(count=1, producer=-1, epoch=0, sequence=-1, transactional=False):
    builder = DefaultRecordBatchBuilder(2, 0, transactional, producer, epoch, sequence, 1 << 20)
    for position in range(count):
        builder.append(position, 1000, b"key", b"value", [("header", b"value")])
    return bytes(builder.build())


def sealed(records):
    """With its true length and checksum."""
    checked = records[21:]
    return struct.pack(">qiibI", 0, len(checked) + 9, -1, 2, calc_crc32c(checked)) + checked


@pytest.fixture
def hub(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", 1)
    return name


def test_a_repeated_batch_is_stored_once_and_none_overtakes_another(cluster, hub):
    first, second, third = (batch(2, 9, 0, sequence) for sequence in (0, 2, 4))
    assert Wire(cluster).produce(hub, first, third) == [(0, 0), (OUT_OF_ORDER, -1)]
    assert Wire(cluster).produce(hub, first, second, third, second) == [
        (0, 0),
        (0, 2),
        (0, 4),
        (0, 2),
    ]
    assert Wire(cluster).produce(hub, batch(2, 9, 1, 0)) == [(0, 6)]


def test_a_batch_does_not_pass_a_first_one_that_was_refused(cluster, hub):
    first, second = batch(2, 9, 0, 0), batch(2, 9, 0, 2)
    outcomes = Wire(cluster).produce(hub, first[:-1] + b"?", second, first, second)
    assert outcomes == [(CORRUPT, -1), (OUT_OF_ORDER, -1), (0, 0), (0, 2)]


@pytest.mark.parametrize("count", [2, 3])
def test_an_unknown_producer_starts_anywhere_and_its_numbers_wrap(cluster, hub, count):
    last, wrapped = batch(count, 9, 0, 2**31 - 2), batch(1, 9, 0, count - 2)
    assert Wire(cluster).produce(hub, last, wrapped, wrapped) == [(0, 0), (0, count), (0, count)]


def test_bad_batches_get_their_codes_and_the_connection_goes_on(cluster, hub):
    good = batch()
    bomb = sealed(good[:22] + b"\1" + good[23:61] + gzip.compress(bytes(200 << 20), 1))
    miscounted = sealed(good[:57] + struct.pack(">i", 2) + good[61:])
    bad = [b"", good[:-1], good * 2, miscounted, bomb, batch(1, 9, 0, 0, transactional=True)]
    codes = [code for code, _ in Wire(cluster).produce(hub, *bad, good)]
    assert codes == [CORRUPT] * 4 + [TOO_LARGE, INVALID_RECORD, 0]


def fetching(hub, offset, min_bytes):
    """Four such waits would take longer than a test's patience."""
    limits = struct.pack(">iiiib", -1, 30_000, min_bytes, 1 << 30, 0)
    return limits + struct.pack(">i", 1) + string(hub) + struct.pack(">iiqi", 1, 0, offset, 1 << 30)


def test_an_answer_that_is_full_does_not_wait_for_its_minimum(cluster, hub):
    cluster.tercet("produce", hub, input=("x" * 600_000 + "\n") * 2)
    wire, answers = Wire(cluster), []
    eventually(lambda: answers.append(wire.ask(FETCH, 4, fetching(hub, 0, 1 << 30))) or answers[4:])
    assert all(600_000 < len(it) < 700_000 for it in answers)


def test_stalled_requests_hold_up_no_usual_one(cluster, hub):
    stalled = [Wire(cluster) for _ in range(16)]
    for wire in stalled:
        wire.socket.sendall(struct.pack(">i", 16 << 20))
    assert Wire(cluster).produce(hub, batch(4000)) == [(0, 0)]
    assert select.select([wire.socket for wire in stalled], [], [], 0)[0] == []


def test_offsets_are_told_once_for_a_topic_however_often_it_is_named(cluster, hub):
    topics = struct.pack(">i", 4000) + (string(hub) + struct.pack(">ii", 1, 0)) * 4000
    answer = Wire(cluster).ask(FETCH_OFFSETS, 1, string("group") + topics)
    assert answer.startswith(struct.pack(">i", 1) + string(hub) + struct.pack(">iiq", 1, 0, -1))


def test_what_is_not_supported_gets_the_error_for_that_and_the_connection_goes_on(cluster, hub):
    wire, unsupported = Wire(cluster), struct.pack(">h", 35)
    partition = struct.pack(">i", 1) + string(hub) + struct.pack(">ii", 1, 0)
    deleted = wire.ask(DELETE_RECORDS, 1, partition + struct.pack(">qi", 5, 1000))
    assert deleted == bytes(4) + partition + bytes(8) + unsupported
    assert wire.ask(DELETE_OFFSETS, 0, string("group") + partition)[:2] == unsupported
    # From here on lengths are one byte, and every structure ends with a count of tags.
    assert wire.ask(FIND_COORDINATOR, 4, b"\0\0\2\2g\0")[17:19] == unsupported
    assert wire.produce(hub, batch()) == [(0, 0)]
    assert Wire(cluster, authenticate=False).ask(DELETE_OFFSETS, 0, b"") is None


def test_what_cannot_be_answered_ends_the_connection(cluster):
    assert Wire(cluster, authenticate=False).ask(METADATA, 1, bytes(4)) is None
    assert Wire(cluster).ask(METADATA, 99, bytes(4)) is None
    assert Wire(cluster).ask(999, 0, b"") is None
    assert Wire(cluster).ask(METADATA, 1, struct.pack(">i", 2**31 - 1)) is None
    for authenticate, length in [(False, 100_000), (True, 2**31 - 1), (True, -1)]:
        wire = Wire(cluster, authenticate)
        wire.socket.sendall(struct.pack(">i", length))
        assert wire.receive() is None
    assert Wire(cluster, authenticate=False).ask(VERSIONS, 99, b"\0")[:2] == b"\0\x23"


def test_mangled_requests_leave_the_node_serving(cluster, hub):
    def one_partition(fields):
        return struct.pack(">i", 1) + string(hub) + struct.pack(">ii", 1, 0) + fields

    member = string(hub) + struct.pack(">i", 1) + string("1-1")
    requests = [
        (PRODUCE, 3, producing(hub, batch(3, 9, 0, 0))),
        (
            FETCH,
            4,
            struct.pack(">iiiib", -1, 0, 0, 1000, 0) + one_partition(struct.pack(">qi", 0, 1000)),
        ),
        (2, 1, struct.pack(">i", -1) + one_partition(struct.pack(">q", 500))),
        (METADATA, 1, struct.pack(">i", 1) + string(hub)),
        (8, 2, string(hub) + struct.pack(">ihq", -1, 0, -1) + one_partition(bytes(10))),
        (9, 1, string(hub) + one_partition(b"")),
        (12, 0, member),
        (14, 0, member + struct.pack(">i", 1) + string("1-1") + blob(bytes(10))),
    ]
    dice, wire, answered = random.Random(1), Wire(cluster), 0
    for key, version, body in requests * 40:
        mangled = bytearray(body)
        # A changed `acks` would ask for no answer, and a changed wait for a late one.
        mangled[dice.randrange(8, len(body))] = dice.choice([0, 1, 0x7F, 0x80, 0xFF])
        if wire.ask(key, version, bytes(mangled)) is None:
            wire = Wire(cluster)
        else:
            answered += 1
    assert answered > 100
    assert wire.produce(hub, batch())[0][0] == 0
    with open(cluster.nodes[0]["data_dir"] + ".log") as log:
        assert "panicked" not in log.read()
