"""azure-eventhub's consumer."""

from datetime import UTC, datetime, timedelta

import pytest
from azure.eventhub import CloseReason
from event_hubs import FLAVOURS, Hub, bodies
from support import eventually


@pytest.fixture(params=FLAVOURS)
def hub(request, cluster):
    with Hub(cluster, request.param) as hub:
        yield hub


def test_reading_starts_at_or_after_an_offset_a_sequence_number_or_a_time(hub):
    for body in "abc":
        hub.produce(body)
    hub.cluster.tercet("group", "create", hub.name, "other")
    second = hub.reader().wait_for(3)[1]
    readers = [
        (
            hub.reader(starting_position=start, starting_position_inclusive=True),
            hub.reader(hub.consumer(consumer_group="other"), starting_position=start),
        )
        for start in [second.offset, second.sequence_number, second.enqueued_time]
    ]
    for at, after in readers:
        assert (bodies(at.wait_for(2)), bodies(after.wait_for(1))) == (["b", "c"], ["c"])


def test_reading_from_the_latest_event_gives_only_new_ones(hub):
    hub.produce(["old"])
    reader = hub.reader(starting_position="@latest", prefetch=1)
    eventually(lambda: hub.produce(["new"]) or reader.events)
    assert reader.events[0].body_as_str() == "new"


def test_reading_from_a_time_to_come_waits_for_it(hub):
    now = datetime.now(UTC)
    soon, tomorrow = (now + ahead for ahead in [timedelta(seconds=2), timedelta(days=1)])
    patient, reader = (
        hub.reader(starting_position=tomorrow),
        hub.reader(starting_position=soon, prefetch=1),
    )
    eventually(lambda: hub.produce("a") or reader.events)
    assert reader.events[0].enqueued_time > soon
    assert (patient.events, patient.errors) == ([], [])


def test_each_partition_has_a_start_of_its_own(hub):
    hub.produce("abc", partition=0)
    hub.produce("xyz", partition=1)
    reader = hub.reader(partition_id=None, starting_position={"0": 0, "1": "1"})
    assert sorted(bodies(reader.wait_for(3))) == ["b", "c", "z"]
    assert reader.partitions == {"0", "1"}
    reader.stop()
    assert reader.close_reasons == [CloseReason.SHUTDOWN] * 2


def test_batches_come_in_order_however_little_is_prefetched(hub):
    numbers, sizes = list(map(str, range(1000))), set()
    hub.produce(numbers)
    reader = hub.reader(max_batch_size=7, prefetch=20, then=lambda _, it: sizes.add(len(it)))
    assert bodies(reader.wait_for(1000)) == numbers
    assert max(sizes) <= 7


def test_a_wait_for_nothing_ends(hub):
    assert hub.read(1, max_wait_time=0.1)[0] is None


def test_a_reader_learns_of_the_newest_event(hub):
    hub.produce("a")
    hub.produce("bc")
    seen = []
    events = hub.read(
        3,
        track_last_enqueued_event_properties=True,
        then=lambda context, _: seen.append(context.last_enqueued_event_properties),
    )
    newest = seen[0]
    assert (newest["sequence_number"], newest["offset"]) == (2, "2")
    assert events[2].enqueued_time == newest["enqueued_time"]
    assert abs(newest["retrieval_time"] - datetime.now(UTC)) < timedelta(minutes=10)


def test_an_owner_level_evicts_the_groups_other_readers(hub):
    hub.produce("a")
    holder = hub.reader()
    holder.wait_for(1)
    for level in [0, 0]:
        evicted, holder = holder, hub.reader(owner_level=level)
        holder.wait_for(1)
        assert f"owner level {level} has taken" in str(evicted.failure())
        assert eventually(lambda it=evicted: it.close_reasons) == [CloseReason.OWNERSHIP_LOST]

    hub.cluster.tercet("group", "create", hub.name, "other")
    assert bodies(hub.read(1, hub.consumer(consumer_group="other"))) == ["a"]
    hub.produce("b")
    assert bodies(holder.wait_for(2)) == ["a", "b"]
