"""Sending and receiving go on while nodes die. The cluster must have three."""

from concurrent.futures import ThreadPoolExecutor
from threading import Event

import pytest
from azure.eventhub import EventData
from event_hubs import FLAVOURS, Hub, bodies
from support import eventually

MAX_EVENTS = 100_000


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_python_loses_nothing(stable, flavour):
    acknowledged, enough = [], Event()

    def send(producer):
        while not enough.wait(0.005) and len(acknowledged) < MAX_EVENTS:
            body = str(len(acknowledged))
            producer.send_event(EventData(body), partition_id="0")
            acknowledged.append(body)

    def await_progress():
        goal = len(acknowledged) + 20
        eventually(lambda: len(reader.events) >= goal or sending.done())

    with Hub(stable.cluster, flavour) as hub, ThreadPoolExecutor() as threads:
        hub.defaults |= {"retry_total": 100}
        reader, sending = hub.reader(prefetch=10), threads.submit(send, hub.producer())
        try:
            await_progress()
            for kill in stable.kills():
                kill()
                await_progress()
        finally:
            enough.set()
        sending.result()
        stored = [it["body"] for it in hub.stored()]
        # A batch whose acknowledgement died with the connection is sent again.
        assert list(dict.fromkeys(stored)) == acknowledged
        eventually(lambda: acknowledged[-1] in bodies(reader.events))
        assert list(dict.fromkeys(bodies(reader.events))) == acknowledged


def test_javascript_loses_and_repeats_nothing(stable):
    stable.kill_under("event-hubs-survivor.js")
