"""azure-eventhub's transports and credentials. The cluster must have been started with `--tls`."""

import pytest
from azure.core.credentials import AzureNamedKeyCredential, AzureSasCredential
from azure.eventhub import EventData, TransportType, parse_connection_string
from event_hubs import FLAVOURS, Hub, bodies, signed_with


@pytest.fixture(params=FLAVOURS)
def hub(request, cluster):
    with Hub(cluster, request.param) as hub:
        # With TLS, the SDK ignores the port in a connection string.
        hub.defaults |= {
            "custom_endpoint_address": f"sb://{cluster.address}",
            "connection_verify": cluster.ca_file,
            # It allows a handshake 0.2 s.
            "retry_total": 20,
        }
        yield hub


@pytest.mark.parametrize("transport", TransportType)
def test_events_travel_over_tls(hub, transport):
    body = "large" * 100_000
    hub.producer(transport_type=transport).send_event(EventData(body), partition_id="0")
    assert bodies(hub.read(1, hub.consumer(transport_type=transport)))[0] == body


def test_every_kind_of_credential_is_accepted(hub, cluster):
    token = cluster.tercet("token", "--hub", hub.name).strip()
    namespace = parse_connection_string(cluster.connection_string).fully_qualified_namespace
    options = hub.defaults | {"fully_qualified_namespace": namespace}
    options |= {"transport_type": TransportType.Amqp}
    with_path = f"{options.pop('conn_str')};EntityPath={hub.name}"
    credentials = [
        AzureNamedKeyCredential(cluster.key_name, cluster.key),
        AzureSasCredential(token),
        hub.api.EventHubSharedKeyCredential(cluster.key_name, cluster.key),
    ]
    for producer in [
        *(
            hub.client(hub.api.EventHubProducerClient, credential=it, **options)
            for it in credentials
        ),
        hub.producer(conn_str=with_path, eventhub_name=None),
        hub.producer(conn_str=signed_with(cluster, token)),
    ]:
        producer.send_event(EventData("a"))
    assert len(hub.stored()) == 5
