"""Peeking, scheduling, and what the settings of queues and topics do."""

from datetime import timedelta

from azure.servicebus import ServiceBusMessage, ServiceBusMessageState, ServiceBusSubQueue
from service_bus import QUICK, from_now, take, texts

pytest_plugins = ["service_bus"]


def test_peeking_goes_on_where_it_stopped_and_locks_nothing(queue):
    queue.send(*"abcde")
    receiver = queue.receiver(receive_mode="peeklock")
    pages = [texts(receiver.peek_messages(3)) for _ in range(3)]
    assert pages == [["a", "b", "c"], ["d", "e"], []]
    [again] = receiver.peek_messages(sequence_number=2)
    assert (str(again), again.lock_token, again.delivery_count) == ("b", None, 0)


def test_scheduled_messages_wait_and_can_be_cancelled(queue):
    tomorrow = from_now(days=1).replace(microsecond=0)
    numbers = queue.sender.schedule_messages([ServiceBusMessage(it) for it in "ab"], tomorrow)
    queue.send("c", scheduled_enqueue_time_utc=tomorrow)
    receiver = queue.receiver()
    waiting = receiver.peek_messages(5)
    assert [it.sequence_number for it in waiting] == [*numbers, 3]
    assert {(it.state, it.scheduled_enqueue_time_utc) for it in waiting} == {(2, tomorrow)}
    queue.sender.cancel_scheduled_messages(numbers)
    queue.holds(scheduled=1)

    due = from_now(milliseconds=300)
    queue.sender.schedule_messages(ServiceBusMessage("soon"), due)
    [soon] = take(receiver, 1)
    assert (str(soon), soon.state) == ("soon", ServiceBusMessageState.ACTIVE)
    assert from_now() >= due - timedelta(milliseconds=1)


def test_duplicates_are_dropped_and_messages_expire(make_queue):
    queue = make_queue("--duplicate-window", "1h", "--dead-letter-expired")
    queue.send("first", "second", message_id="same")
    queue.send("brief", time_to_live=timedelta(seconds=1))
    queue.holds(active=1, dead_letters=1)
    [brief] = queue.receiver(sub_queue="deadletter").peek_messages(5)
    assert (str(brief), brief.dead_letter_reason) == ("brief", "TTLExpiredException")


def test_a_partitioned_queue_keeps_each_key_in_order(make_queue):
    queue = make_queue("--partitions", 4)
    for key in "abcdef":
        queue.send(f"{key}1", f"{key}2", partition_key=key)
    receiver = queue.receiver()
    messages = take(receiver, 12)
    assert len({it.sequence_number >> 48 for it in messages}) > 1
    assert texts(sorted(messages, key=lambda it: it.partition_key)) == sorted(texts(messages))
    assert sorted(texts(receiver.peek_messages(20, sequence_number=1))) == sorted(texts(messages))
    for message in messages:
        receiver.defer_message(message)
    queue.holds(deferred=12)
    assert len(receiver.receive_deferred_messages([it.sequence_number for it in messages])) == 12


def test_a_topic_filters_changes_and_forwards(bus, cluster, queue, name):
    cluster.tercet("topic", "create", name)
    rule = ["--filter", "size > 5 AND sys.Label = 'piano'", "--action", "SET heavy = TRUE"]
    cluster.tercet("subscription", "create", f"{name}/large", *rule)
    cluster.tercet("subscription", "create", f"{name}/all", "--forward-dead-letters-to", queue.name)
    bus.get_topic_sender(name, **QUICK).send_messages(
        [
            ServiceBusMessage(f"{n}", subject="piano", application_properties={"size": n})
            for n in (1, 9)
        ]
    )
    [large] = take(bus.get_subscription_receiver(name, "large", **QUICK), 1)
    assert (large.application_properties[b"size"], large.application_properties[b"heavy"]) == (
        9,
        True,
    )

    everything = bus.get_subscription_receiver(name, "all", **QUICK)
    everything.dead_letter_message(take(everything, 2)[0], reason="small")
    [letter] = take(queue.receiver(), 1)
    assert (str(letter), letter.dead_letter_reason) == ("1", "small")
    assert letter.dead_letter_source.startswith(name)


def test_what_cannot_be_forwarded_is_a_transfer_dead_letter(make_queue):
    queue = make_queue("--forward-to", make_queue("--sessions").name)
    queue.send("no session")
    [letter] = take(queue.receiver(sub_queue=ServiceBusSubQueue.TRANSFER_DEAD_LETTER), 1)
    assert (str(letter), letter.dead_letter_reason) == ("no session", "SessionRequired")
