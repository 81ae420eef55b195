"""Fixtures for `azure-servicebus`. Each test runs with the blocking client and the `aio` one."""

from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import pytest
from azure import servicebus
from azure.servicebus import ServiceBusMessage, aio
from blocking import Blocking
from support import PATIENCE_SECONDS, eventually, unique_name

# The SDK waits out its socket timeout at several points of opening and closing a link.
QUICK = {"socket_timeout": 0.05}
# But it is also the time that a large write or a WebSocket's handshake may take.
UNHURRIED = {"socket_timeout": 1}


@pytest.fixture(params=["blocking", "aio"])
def sdk(request):
    """The package, for its `ServiceBusClient` and `AutoLockRenewer`."""
    return servicebus if request.param == "blocking" else AioPackage


class AioPackage:
    ServiceBusClient = Blocking(aio.ServiceBusClient)
    AutoLockRenewer = Blocking(aio.AutoLockRenewer)


class Bus:
    """A client that closes all its senders and receivers. The SDK's forgets those a test drops."""

    def __init__(self, client):
        self.client, self.kept = client, []

    def __getattr__(self, name):
        def call(*args, **options):
            self.kept.append(outcome := getattr(self.client, name)(*args, **options))
            return outcome

        return call


@contextmanager
def connected(sdk, connection_string, **options):
    with sdk.ServiceBusClient.from_connection_string(connection_string, **options) as client:
        bus = Bus(client)
        yield bus


@pytest.fixture
def bus(sdk, cluster):
    with connected(sdk, cluster.connection_string) as client:
        yield client


@pytest.fixture
def impatient_bus(sdk, cluster):
    """Retries nothing, which spares a test the pauses."""
    with connected(sdk, cluster.connection_string, retry_total=0) as client:
        yield client


@pytest.fixture
def make_queue(bus, cluster):
    return lambda *options: Queue(bus, cluster, *options)


@pytest.fixture
def queue(make_queue):
    return make_queue()


class Queue:
    """A new one. Its senders and receivers are closed with the client."""

    def __init__(self, bus, cluster, *options, pace=QUICK):
        self.bus, self.cluster, self.name, self.pace = bus, cluster, unique_name(), pace
        cluster.tercet("queue", "create", self.name, *options)
        self.sender = bus.get_queue_sender(self.name, **pace)

    def send(self, *bodies, **fields):
        self.sender.send_messages([ServiceBusMessage(body, **fields) for body in bodies])

    def receiver(self, **options):
        return self.bus.get_queue_receiver(self.name, **self.pace, **options)

    def holds(self, **counts):
        """Waits until it holds these and no others. Before 7.15 the SDK awaits no settlement."""
        wanted = dict.fromkeys(["active", "locked", "deferred", "scheduled", "dead_letters"], 0)

        def matches():
            [shown] = self.cluster.records("queue", "show", self.name)
            return (wanted | counts).items() <= shown.items()

        eventually(matches)


def take(receiver, count):
    messages = []
    while len(messages) < count:
        more = receiver.receive_messages(count - len(messages), max_wait_time=PATIENCE_SECONDS)
        assert more, f"only {texts(messages)} came"
        messages += more
    return messages


def texts(messages):
    return [str(message) for message in messages]


def from_now(**span):
    return datetime.now(UTC) + timedelta(**span)
