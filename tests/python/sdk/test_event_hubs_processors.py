"""azure-eventhub's processors, with their checkpoints in the cluster's Blob store."""

from itertools import count
from socketserver import ThreadingTCPServer
from threading import Thread

import pytest
from event_hubs import FLAVOURS, Hub, bodies
from failures import Node, Relay, StableAddress
from support import eventually


class StableBlobAddress(ThreadingTCPServer):
    """Relays to the Blob port of the node that a stable address is connected to."""

    daemon_threads = True
    relay = StableAddress.relay

    def __init__(self, stable):
        super().__init__(("127.0.0.1", 0), Relay)
        self.stable, direct = stable, stable.direct
        ports = f":{direct.nodes[0]['blob'].rsplit(':')[-1]}/", f":{self.server_address[1]}/"
        stable.cluster.storage_connection_string = direct.storage_connection_string.replace(*ports)
        Thread(target=self.serve_forever, daemon=True).start()

    @property
    def nodes(self):
        entries, command = self.stable.direct.nodes, self.stable.nodes[0].command
        return [Node(it | {"client": it["blob"]}) for it in entries if it["command"] == command]


def share_and_resume(hub, mishaps=()):
    rounds = count()

    def start(expiry):
        processor = hub.processor(partition_ownership_expiration_interval=expiry)
        return hub.reader(processor, partition_id=None, then=lambda it, _: it.update_checkpoint())

    def produce():
        round = next(rounds)
        for partition in "01":
            hub.produce([f"{round}.{partition}"], partition)
        return {f"{round}.0", f"{round}.1"}

    def shares(*readers):
        """How many of a new round's events each has handled."""
        wanted = produce()
        eventually(lambda: wanted <= {body for it in readers for body in bodies(it.events)})
        return [len(wanted.intersection(bodies(it.events))) for it in readers]

    def lags():
        [group] = hub.cluster.records("group", "show", hub.name, "$Default")
        return {partition["lag"] for partition in group["partitions"]}

    # A slow machine must not pass for a processor that has died.
    first = start(expiry=600)
    assert shares(first) == [2]
    second = start(expiry=600)
    for mishap in [lambda: None, *mishaps]:
        mishap()
        eventually(lambda: shares(first, second) == [1, 1])
    assert not {"0.0", "0.1"}.intersection(bodies(second.events))
    first.stop()
    second.stop()

    missed = produce()
    eventually(lambda: lags() == {1})
    # A processor that stops may claim a partition once more.
    restarted = start(expiry=1)
    eventually(lambda: missed <= set(bodies(restarted.events)))
    assert set(bodies(restarted.events)) == missed
    eventually(lambda: lags() == {0})


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_two_share_a_hub_and_resume_later(cluster, storage, flavour):
    with Hub(cluster, flavour) as hub:
        storage.create_container(hub.name)
        share_and_resume(hub)


@pytest.mark.parametrize("flavour", FLAVOURS)
def test_they_do_so_while_nodes_die(stable, storage, flavour):
    with StableBlobAddress(stable), Hub(stable.cluster, flavour) as hub:
        storage.create_container(hub.name)
        share_and_resume(hub, [stable.kill_another, stable.kill_connected])
