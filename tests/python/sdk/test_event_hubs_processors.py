"""azure-eventhub's processors, with their checkpoints in the cluster's Blob store."""

from itertools import count

import pytest
from event_hubs import FLAVOURS, Hub, bodies
from support import eventually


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
    with Hub(stable.cluster, flavour) as hub:
        storage.create_container(hub.name)
        share_and_resume(hub, [stable.kill_another, stable.kill_connected])
