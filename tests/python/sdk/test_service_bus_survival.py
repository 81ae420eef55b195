"""Nodes are killed under links that are in use."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from itertools import count
from threading import Event

import pytest
from azure.servicebus.exceptions import ServiceBusError
from service_bus import Queue, connected, take, texts
from support import eventually

pytest_plugins = ["service_bus"]


@pytest.fixture
def bus(sdk, stable):
    retries = {"retry_total": 100, "retry_mode": "fixed", "retry_backoff_factor": 0.1}
    with connected(sdk, stable.cluster.connection_string, **retries) as client:
        yield client


def test_no_acknowledged_message_is_lost(bus, stable):
    queue = Queue(bus, stable.cluster, "--lock", "2s", "--max-deliveries", 1000)
    acknowledged, received, enough = [], set(), Event()

    def send():
        for number in count():
            body = "last" if enough.wait(0.05) else str(number)
            queue.send(body)
            acknowledged.append(body)
            if body == "last":
                return
            eventually(lambda: len(acknowledged) < len(received) + 3 or receiving.done())

    def receive():
        receiver = queue.receiver()
        while not received >= {*acknowledged, "last"}:
            [message] = take(receiver, 1)
            received.add(str(message))
            # The lock may expire during a failover, and then the message comes again.
            with suppress(ServiceBusError):
                receiver.complete_message(message)

    def await_progress():
        wanted = len(acknowledged) + 5
        eventually(lambda: len(received) >= wanted or sending.done() or receiving.done())

    with ThreadPoolExecutor() as pool:
        receiving = pool.submit(receive)
        sending = pool.submit(send)
        try:
            for kill in stable.kills():
                await_progress()
                kill()
            await_progress()
        finally:
            enough.set()
        sending.result()
        receiving.result()
    assert received == set(acknowledged)


def test_javascript_loses_nothing(stable):
    stable.kill_under("service-bus-survivor.js")


def test_a_lock_outlives_the_node_that_gave_it(bus, stable):
    queue = Queue(bus, stable.cluster, "--lock", "1h")
    queue.send("held")
    receiver = queue.receiver()
    [held] = take(receiver, 1)
    stable.kill_connected()
    assert held.locked_until_utc < receiver.renew_message_lock(held)
    receiver.complete_message(held)
    queue.holds()


def test_a_session_keeps_its_order_and_state_under_new_leaders(bus, stable):
    queue = Queue(bus, stable.cluster, "--sessions", "--lock", "1h")
    queue.send(*"012", session_id="a")
    receiver = queue.receiver(session_id="a")
    for step in "01":
        messages = take(receiver, 1)
        receiver.session.set_state(step)
        stable.kill_another()
        assert (texts(messages), receiver.session.get_state()) == ([step], step.encode())
        receiver.complete_message(*messages)
    assert texts(take(receiver, 1)) == ["2"]
