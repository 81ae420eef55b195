"""Sending, receiving and settling."""

from itertools import islice

import pytest
from azure.servicebus import ServiceBusMessage, ServiceBusMessageState, ServiceBusSubQueue
from azure.servicebus.exceptions import MessageLockLostError, MessageNotFoundError, ServiceBusError
from service_bus import QUICK, from_now, take, texts
from support import PATIENCE_SECONDS, eventually

pytest_plugins = ["service_bus"]


def test_messages_come_in_order_however_they_were_sent(queue):
    before = from_now(seconds=-1)
    queue.sender.send_messages(ServiceBusMessage("0"))
    queue.send("1", "2")
    batch = queue.sender.create_message_batch()
    for number in range(3, 50):
        batch.add_message(ServiceBusMessage(str(number)))
    queue.sender.send_messages(batch)

    receiver = queue.receiver(prefetch_count=20, max_wait_time=PATIENCE_SECONDS)
    messages = list(islice(receiver, 50))
    assert texts(messages) == [str(number) for number in range(50)]
    assert [it.sequence_number for it in messages] == list(range(1, 51))
    for message in messages:
        assert before < message.enqueued_time_utc < message.locked_until_utc
        assert (message.delivery_count, message.state) == (0, ServiceBusMessageState.ACTIVE)
        assert message.enqueued_sequence_number == message.sequence_number
        receiver.complete_message(message)
    queue.holds()


def test_receive_and_delete_needs_no_settlement(queue):
    receiver = queue.receiver(receive_mode="receiveanddelete").__enter__()
    assert receiver.receive_messages(max_wait_time=0.2) == []
    queue.send("a", "b")
    messages = take(receiver, 2)
    assert (texts(messages), messages[0].lock_token) == (["a", "b"], None)
    queue.holds()


def test_a_closed_receiver_leaves_what_it_did_not_ask_for(queue):
    queue.send("a", "b", "c", "d")
    with queue.receiver() as receiver:
        receiver.complete_message(*take(receiver, 1))
    [first] = queue.cluster.records("peek", queue.name, "--state", "active", "--count", 1)
    assert first["failed_deliveries"] == 0


def test_abandoned_and_refused_messages_end_as_dead_letters(make_queue):
    queue = make_queue("--max-deliveries", 2)
    receiver = queue.receiver()
    queue.send("poison")
    for failures in range(2):
        [message] = take(receiver, 1)
        assert (str(message), message.delivery_count) == ("poison", failures)
        receiver.abandon_message(message)
    queue.send("wrong", "plain")
    plain, wrong = sorted(take(receiver, 2), key=str)
    receiver.dead_letter_message(wrong, reason="why", error_description="in detail")
    receiver.dead_letter_message(plain)
    queue.holds(dead_letters=3)

    dead = queue.receiver(sub_queue=ServiceBusSubQueue.DEAD_LETTER)
    assert texts(dead.peek_messages(5)) == ["poison", "wrong", "plain"]
    letters = take(dead, 3)
    assert [it.dead_letter_reason for it in letters] == ["MaxDeliveryCountExceeded", "why", None]
    assert letters[1].dead_letter_error_description == "in detail"
    for letter in letters:
        dead.complete_message(letter)
    queue.holds()


def test_deferred_messages_are_received_by_number(impatient_bus, queue):
    queue.send("complete", "abandon", "dead", "delete")
    receiver = queue.receiver()
    for message in take(receiver, 4):
        receiver.defer_message(message)
    queue.holds(deferred=4)
    assert {it.state for it in receiver.peek_messages(4, sequence_number=1)} == {1}

    complete, abandon, dead = receiver.receive_deferred_messages([1, 2, 3])
    assert (str(complete), complete.state) == ("complete", ServiceBusMessageState.DEFERRED)
    assert complete.locked_until_utc <= receiver.renew_message_lock(complete)
    receiver.complete_message(complete)
    receiver.abandon_message(abandon)
    receiver.dead_letter_message(dead, reason="late")
    deleting = queue.receiver(receive_mode="receiveanddelete")
    assert texts(deleting.receive_deferred_messages(4)) == ["delete"]
    queue.holds(deferred=1, dead_letters=1)
    with pytest.raises(MessageNotFoundError):
        impatient_bus.get_queue_receiver(queue.name, **QUICK).receive_deferred_messages(1)


def test_locks_are_renewed(sdk, queue):
    queue.send("a")
    receiver = queue.receiver()
    [message] = take(receiver, 1)
    first = message.locked_until_utc
    assert first < receiver.renew_message_lock(message) == message.locked_until_utc

    # The renewer acts in a lock's last 10 seconds.
    queue.cluster.tercet("queue", "update", queue.name, "--lock", "10s")
    until = eventually(lambda: (it := receiver.renew_message_lock(message)) < first and it)
    with sdk.AutoLockRenewer() as renewer:
        renewer.register(receiver, message)
        eventually(lambda: message.locked_until_utc > until)
    receiver.complete_message(message)
    queue.holds()


def test_an_expired_lock_counts_as_a_failure(make_queue):
    queue = make_queue("--lock", "1s", "--max-deliveries", 1)
    queue.send("a")
    receiver = queue.receiver()
    [message] = take(receiver, 1)
    queue.holds(dead_letters=1)
    with pytest.raises(MessageLockLostError):
        receiver.renew_message_lock(message)
    with pytest.raises(ServiceBusError, match="expired"):
        receiver.complete_message(message)
