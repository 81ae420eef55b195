"""Transports, credentials and refusals."""

import pytest
from azure import servicebus
from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from azure.servicebus import ServiceBusMessage, TransportType, exceptions
from service_bus import QUICK, UNHURRIED, Queue, connected, take, texts

pytest_plugins = ["service_bus"]


def passes_messages(client, cluster):
    with client:
        queue = Queue(client, cluster, pace=UNHURRIED)
        queue.send("small", "large" * 50_000)
        receiver = queue.receiver()
        messages = take(receiver, 2)
        assert texts(messages) == ["small", "large" * 50_000]
        receiver.complete_message(messages[0])
        queue.holds(locked=1)


@pytest.mark.parametrize("transport", [TransportType.Amqp, TransportType.AmqpOverWebsocket])
def test_tls(sdk, cluster, transport):
    if (
        sdk is not servicebus
        and transport == TransportType.Amqp
        and servicebus.__version__ < "7.15"
    ):
        pytest.skip(
            "it sets TCP_MAXSEG to what loopback has after a handshake, which Linux refuses"
        )
    # Only an emulator may have a port in its name.
    tls = {
        "custom_endpoint_address": f"sb://{cluster.address}",
        "connection_verify": cluster.ca_file,
    }
    key = AzureNamedKeyCredential(cluster.key_name, cluster.key)
    passes_messages(
        sdk.ServiceBusClient("localhost", key, transport_type=transport, **tls), cluster
    )


def test_a_token_serves_only_its_entity(sdk, cluster, make_queue):
    mine, other = make_queue(), make_queue()
    token = AzureSasCredential(cluster.tercet("token", "--queue", mine.name).strip())
    with sdk.ServiceBusClient(cluster.address, token, use_tls=False, retry_total=0) as client:
        client.get_queue_sender(mine.name, **QUICK).send_messages(ServiceBusMessage("a"))
        with pytest.raises(exceptions.ServiceBusAuthorizationError):
            client.get_queue_sender(other.name, **QUICK).send_messages(ServiceBusMessage("a"))
    mine.holds(active=1)


@pytest.fixture
def connect(sdk, cluster):
    def with_key(name=cluster.key_name, key=cluster.key):
        text = cluster.connection_string.replace(cluster.key_name, name).replace(cluster.key, key)
        return connected(sdk, text, retry_total=0)

    return with_key


def test_rights_are_those_of_the_key(cluster, connect, queue, name):
    with connect(name, cluster.create_policy(name, "send")) as client:
        client.get_queue_sender(queue.name, **QUICK).send_messages(ServiceBusMessage("a"))
        with pytest.raises(exceptions.ServiceBusAuthorizationError):
            take(client.get_queue_receiver(queue.name, **QUICK), 1)
    with connect(key="wrong") as client, pytest.raises(exceptions.ServiceBusAuthenticationError):
        take(client.get_queue_receiver(queue.name, **QUICK), 1)
    queue.holds(active=1)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--status", "send-disabled"], exceptions.MessagingEntityDisabledError),
        (["--max-size", "1kB"], exceptions.ServiceBusQuotaExceededError),
    ],
)
def test_a_queue_says_why_it_takes_nothing(cluster, impatient_bus, options, error):
    with pytest.raises(error):
        Queue(impatient_bus, cluster, *options).send("x" * 2000)


def test_a_missing_entity_is_named(connect, name):
    with connect() as client:
        with pytest.raises(exceptions.MessagingEntityNotFoundError, match=name):
            client.get_queue_sender(name, **QUICK).send_messages(ServiceBusMessage("a"))
        with pytest.raises(exceptions.MessagingEntityNotFoundError, match=name):
            take(client.get_subscription_receiver(name, "s", **QUICK), 1)
