"""Produces and consumes events from Python, with nothing but gRPC.

From the root of the repository, with a cluster running:

    pip install grpcio-tools
    mkdir generated
    python -m grpc_tools.protoc --proto_path=proto \\
        --python_out=generated --grpc_python_out=generated proto/tercet/v1/*.proto
    TERCET_CONNECTION='Endpoint=sb://...' PYTHONPATH=generated python tests/python/example.py
"""

import base64
import hmac
import os
import time
from urllib.parse import quote_plus, urlencode, urlparse

import grpc
from tercet.v1.event_pb2 import Event, EventBatch, Value
from tercet.v1.hubs_pb2 import CheckpointRequest, ConsumeRequest, CreateHubRequest, ProduceRequest
from tercet.v1.hubs_pb2_grpc import HubsStub

HUB = "weather"


def sign_token(resource: str, key_name: str, key: str) -> str:
    """An hour's access to `resource`, as a shared access signature."""
    expiry = int(time.time()) + 3600
    digest = hmac.digest(key.encode(), f"{quote_plus(resource)}\n{expiry}".encode(), "sha256")
    fields = {"sr": resource, "sig": base64.b64encode(digest), "se": expiry, "skn": key_name}
    return f"SharedAccessSignature {urlencode(fields)}"


def reading(city: str, sky: str, celsius: float) -> Event:
    return Event(body=sky.encode(), key=city, properties={"celsius": Value(double_value=celsius)})


def main() -> None:
    connection = dict(pair.split("=", 1) for pair in os.environ["TERCET_CONNECTION"].split(";"))
    endpoint = connection["Endpoint"].split(",")[0]  # Any node takes any call.
    token = sign_token(endpoint, connection["SharedAccessKeyName"], connection["SharedAccessKey"])
    auth = [("authorization", token)]
    hubs = HubsStub(grpc.insecure_channel(urlparse(endpoint).netloc))

    try:
        hubs.CreateHub(CreateHubRequest(name=HUB, partition_count=4), metadata=auth)
    except grpc.RpcError as error:
        if error.code() != grpc.StatusCode.ALREADY_EXISTS:
            raise

    # The key chooses the partition. The call returns once a majority has the batch on disk.
    batch = EventBatch(events=[reading("Oslo", "snow", -3.5), reading("Oslo", "sun", 1.0)])
    receipt = hubs.Produce(ProduceRequest(hub=HUB, batch=batch), metadata=auth)
    print(f"stored {receipt.event_count} events from offset {receipt.first_offset}")

    # Reads from the group's checkpoints. Without `stop_at_end` the stream waits for more.
    request = ConsumeRequest(hub=HUB, group="$Default", stop_at_end=True)
    for response in hubs.Consume(request, metadata=auth):
        for stored in response.batches:
            for offset, event in enumerate(stored.batch.events, stored.first_offset):
                celsius = event.properties["celsius"].double_value
                print(f"{offset}: {event.key}, {event.body.decode()}, {celsius}")
        if response.batches:
            handled = {response.partition: response.next_offset}
            hubs.Checkpoint(CheckpointRequest(hub=HUB, next_offsets=handled), metadata=auth)


if __name__ == "__main__":
    main()
