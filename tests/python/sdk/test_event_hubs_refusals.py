"""What azure-eventhub's clients are told when they ask for too much."""

import pytest
from azure.eventhub import EventData
from azure.eventhub.exceptions import AuthenticationError, ConnectError, EventHubError
from event_hubs import FLAVOURS, Hub, bodies

# An async consumer whose link is refused tries again for ever, and tells nobody.
only_blocking = pytest.mark.parametrize("hub", ["blocking"], indirect=True)


@pytest.fixture(params=FLAVOURS)
def hub(request, cluster):
    with Hub(cluster, request.param) as hub:
        yield hub


@only_blocking
def test_a_policy_gives_only_its_rights(hub, cluster):
    def with_right(right):
        key = cluster.create_policy(f"{hub.name}-{right}", right)
        keyed = cluster.connection_string.replace(cluster.key, key)
        return {"conn_str": keyed.replace(cluster.key_name, f"{hub.name}-{right}")}

    sender, listener = with_right("send"), with_right("listen")
    hub.producer(**sender).send_event(EventData("a"), partition_id="0")
    assert bodies(hub.read(1, hub.consumer(**listener), partition_id=None)) == ["a"]
    assert "right to listen" in str(hub.reader(hub.consumer(**sender)).failure())
    with pytest.raises(EventHubError, match="right to send"):
        hub.producer(**listener).send_event(EventData("b"))


def test_a_wrong_key_is_refused(hub, cluster):
    producer = hub.producer(conn_str=cluster.connection_string.replace(cluster.key, "wrong"))
    with pytest.raises(AuthenticationError):
        producer.send_event(EventData("a"))


def test_a_producer_is_told_what_is_missing(hub):
    lost = hub.producer(eventhub_name="missing")
    with pytest.raises(ConnectError, match="404"):
        lost.get_eventhub_properties()
    with pytest.raises(EventHubError, match="could not be found"):
        lost.create_batch()
    with pytest.raises(EventHubError, match="400"):
        hub.producer().get_partition_properties("7")


@only_blocking
def test_a_partition_has_five_readers_in_a_group_or_one_with_an_owner_level(hub):
    hub.produce("a")
    for reader in [hub.reader() for _ in range(5)]:
        reader.wait_for(1)
    assert "5 direct readers" in str(hub.reader().failure())
    hub.reader(owner_level=1).wait_for(1)
    for refused in [hub.reader(), hub.reader(owner_level=0)]:
        assert "owner level 1 has partition 0" in str(refused.failure())


@only_blocking
def test_a_reader_is_told_what_is_missing(hub):
    hub.produce("a")
    refusals = {
        "could not be found": hub.reader(hub.consumer(consumer_group="nobody")),
        "past the end": hub.reader(starting_position=5),
        "names no offset": hub.reader(starting_position="yesterday"),
    }
    for cause, reader in refusals.items():
        assert cause in str(reader.failure())
    reader = hub.reader()
    reader.wait_for(1)
    hub.cluster.tercet("hub", "delete", hub.name, "--yes")
    assert "could not be found" in str(reader.failure())
