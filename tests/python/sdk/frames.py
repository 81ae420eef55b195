"""An AMQP client that sends frames as it is told to, for what Qpid Proton cannot be made to do."""

import socket
import struct
from itertools import count

from proton import Data, Described, Message, symbol, ubyte, uint, ulong
from support import PATIENCE_SECONDS

OPEN, BEGIN, ATTACH, FLOW, TRANSFER, DISPOSITION, DETACH = range(0x10, 0x17)
ACCEPTED, REJECTED, MODIFIED, SOURCE, TARGET = 0x24, 0x25, 0x27, 0x28, 0x29
COORDINATOR, DECLARE, DISCHARGE, IN_TRANSACTION = 0x30, 0x31, 0x32, 0x34
SASL_INIT, SASL_OUTCOME, DATA, VALUE = 0x41, 0x44, 0x75, 0x77
BATCH_FORMAT = 0x80013700
PAYLOAD_BYTES = 60_000
WIDE = 1 << 20


def described(code, value):
    return Described(ulong(code), value)


def encoded(code, value):
    data = Data()
    data.put_object(described(code, value))
    return data.encode()


class Frames:
    def __init__(self, cluster):
        host, port = cluster.address.rsplit(":", 1)
        self.socket = socket.create_connection((host, int(port)), PATIENCE_SECONDS)
        self.input, self.output = self.socket.makefile("rb"), self.socket.makefile("wb")
        # Proton's binary values point into what they were decoded from.
        self.decoded, self.channels = [], count()
        credentials = f"\0{cluster.key_name}\0{cluster.key}".encode()
        self.greet(b"AMQP\3\1\0\0", SASL_INIT, [symbol("PLAIN"), credentials], SASL_OUTCOME)
        self.greet(b"AMQP\0\1\0\0", OPEN, ["test"], OPEN)

    def close(self):
        for each in (self.input, self.output, self.socket):
            each.close()

    def greet(self, header, code, fields, answer):
        self.output.write(header)
        self.write(0, code, fields)
        self.output.flush()
        assert self.input.read(len(header)) == header
        self.read(answer)

    def write(self, channel, code, fields, payload=b""):
        """It leaves with the next `read`."""
        body = encoded(code, fields) + payload
        self.output.write(struct.pack(">IBBH", 8 + len(body), 2, code == SASL_INIT, channel) + body)

    def read(self, wanted):
        """The fields and payload of the next frame of that kind."""
        self.output.flush()
        while True:
            body = self.input.read(int.from_bytes(self.input.read(4)) - 4)[4:]
            self.decoded.append(data := Data())
            payload = body[data.decode(body) :]
            data.rewind()
            data.next()
            performative = data.get_object()
            if performative.descriptor == wanted:
                return performative.value, payload
            assert performative.descriptor != DETACH, performative

    def message(self):
        self.decoded.append(message := Message())
        message.decode(self.read(TRANSFER)[1])
        return message

    def outcome(self):
        return self.read(DISPOSITION)[0][4]

    def attach(self, receives, source, target, window=WIDE, is_settled=False):
        """Each link has a session of its own, and is known by its channel."""
        channel = next(self.channels)
        self.write(channel, BEGIN, [None, uint(0), uint(window), uint(WIDE)])
        modes = [receives, ubyte(is_settled), ubyte(0)]
        self.write(
            channel, ATTACH, [str(channel), uint(0), *modes, source, target, None, False, uint(0)]
        )
        self.read(ATTACH)
        return channel

    def sender(self, address):
        target = described(TARGET, [address]) if address else described(COORDINATOR, [])
        return Sender(self, self.attach(False, described(SOURCE, []), target))

    def receiver(self, address, credit, window=WIDE, filters=None, deletes=False):
        source = described(SOURCE, [address, *[None] * 6, filters])
        channel = self.attach(True, source, described(TARGET, []), window, deletes)
        self.write(channel, FLOW, [*map(uint, [0, window, 0, WIDE, 0, 0, credit])])
        return channel

    def detach(self, channel):
        self.write(channel, DETACH, [uint(0), True])
        self.read(DETACH)


class Sender:
    def __init__(self, frames, channel):
        self.frames, self.channel, self.deliveries = frames, channel, count()

    def send(self, payload, format=0, transaction=None):
        state = transaction and described(IN_TRANSACTION, [transaction])
        start = [uint(0), uint(next(self.deliveries)), b"tag", uint(format), False]
        for at in range(0, len(payload), PAYLOAD_BYTES):
            fields = [*start, at + PAYLOAD_BYTES < len(payload), None, state]
            self.frames.write(self.channel, TRANSFER, fields, payload[at : at + PAYLOAD_BYTES])

    def send_batch(self, messages, envelope=b""):
        self.send(envelope + b"".join(encoded(DATA, it) for it in messages), BATCH_FORMAT)
        return self.frames.outcome()

    def request(self, operation, body, transaction=None):
        message = Message(body=body, properties={"operation": f"com.microsoft:{operation}"})
        self.send(message.encode(), transaction=transaction)

    def control(self, code, fields):
        self.send(encoded(VALUE, described(code, fields)))
        return self.frames.outcome()
