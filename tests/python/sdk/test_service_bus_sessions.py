"""Sessions."""

import pytest
from azure.servicebus import NEXT_AVAILABLE_SESSION, ServiceBusClient, ServiceBusMessage
from azure.servicebus.exceptions import (
    OperationTimeoutError,
    ServiceBusError,
    SessionCannotBeLockedError,
    SessionLockLostError,
)
from service_bus import QUICK, from_now, take, texts
from support import eventually

pytest_plugins = ["service_bus"]


@pytest.fixture
def queue(make_queue):
    return make_queue("--sessions")


def test_each_session_goes_to_one_receiver_in_order(queue):
    queue.send("a1", "a2", session_id="a")
    queue.send("b1", session_id="b")
    queue.send("a3", session_id="a")
    for session, bodies in [("a", ["a1", "a2", "a3"]), ("b", ["b1"])]:
        receiver = queue.receiver(session_id=NEXT_AVAILABLE_SESSION).__enter__()
        assert texts(receiver.peek_messages(5)) == bodies
        assert receiver.session.session_id == session
        assert from_now() < receiver.session.locked_until_utc < from_now(minutes=1)
        messages = take(receiver, len(bodies))
        assert texts(messages) == bodies
        for message in messages:
            receiver.complete_message(message)
    queue.holds()


def test_state_and_unsettled_messages_pass_to_the_next_holder(queue):
    queue.send("1", "2", session_id="a")
    with queue.receiver(session_id="a") as first:
        assert first.session.get_state() is None
        first.session.set_state(b"\x00\xff")
        first.complete_message(take(first, 2)[0])
    second = queue.receiver(session_id="a")
    [left] = take(second, 1)
    assert (str(left), left.delivery_count, second.session.get_state()) == ("2", 0, b"\x00\xff")
    second.session.set_state(None)
    assert second.session.get_state() is None


def test_every_settlement_works_in_a_session(queue):
    receiver = queue.receiver(session_id="a")
    queue.send("again", session_id="a")
    receiver.abandon_message(*take(receiver, 1))
    [again] = take(receiver, 1)
    assert again.delivery_count == 1
    receiver.defer_message(again)
    [deferred] = receiver.receive_deferred_messages(again.sequence_number)
    receiver.complete_message(deferred)
    queue.sender.schedule_messages(ServiceBusMessage("dead", session_id="a"), from_now())
    receiver.dead_letter_message(*take(receiver, 1))
    [letter] = take(queue.receiver(sub_queue="deadletter", receive_mode="receiveanddelete"), 1)
    assert (str(letter), letter.session_id) == ("dead", "a")
    queue.send("deleted", session_id="b")
    assert texts(take(queue.receiver(session_id="b", receive_mode="receiveanddelete"), 1)) == [
        "deleted"
    ]
    queue.holds()


def test_a_session_is_renewed(sdk, make_queue):
    # The renewer acts in a lock's last 10 seconds.
    with make_queue("--sessions", "--lock", "10s").receiver(session_id="a") as receiver:
        first = receiver.session.locked_until_utc
        second = receiver.session.renew_lock()
        assert first < second == receiver.session.locked_until_utc
        with sdk.AutoLockRenewer() as renewer:
            renewer.register(receiver, receiver.session)
            eventually(lambda: receiver.session.locked_until_utc > second)


def test_an_expired_session_is_lost(make_queue):
    queue = make_queue("--sessions", "--lock", "1s")
    with pytest.raises(SessionLockLostError), queue.receiver(session_id="a") as receiver:
        take(receiver, 1)


def test_refusals_name_their_cause(impatient_bus, queue, make_queue):
    def accept(name, **options):
        impatient_bus.get_queue_receiver(name, **QUICK, **options).__enter__()

    with queue.receiver(session_id="a"):
        with pytest.raises(SessionCannotBeLockedError):
            accept(queue.name, session_id="a")
        with pytest.raises(OperationTimeoutError):
            accept(queue.name, session_id=NEXT_AVAILABLE_SESSION, max_wait_time=0.3)
        with pytest.raises(ServiceBusError, match="session"):
            accept(queue.name)
        with pytest.raises(ServiceBusError, match="session"):
            accept(make_queue().name, session_id="a")
        with pytest.raises(ServiceBusError, match="session"):
            queue.send("without a session")


@pytest.mark.skipif(not hasattr(ServiceBusClient, "list_queue_sessions"), reason="since 7.15")
def test_sessions_are_listed(bus, cluster, queue, name):
    sessions = [f"{number:03}" for number in range(150)]
    lines = "".join(f'{{"body":"","session_id":"{it}"}}\n' for it in sessions)
    cluster.tercet("send", queue.name, "--json", input=lines)
    assert list(bus.list_queue_sessions(queue.name)) == sessions

    cluster.tercet("topic", "create", name)
    cluster.tercet("subscription", "create", f"{name}/s", "--sessions")
    cluster.tercet("send", name, "--session", "plain", input="body\n")
    with bus.get_subscription_receiver(name, "s", session_id="stateful", **QUICK) as receiver:
        receiver.session.set_state("state")
    assert list(bus.list_subscription_sessions(name, "s")) == ["plain", "stateful"]
    for hours, wanted in [(-1, ["stateful"]), (1, [])]:
        since = from_now(hours=hours)
        assert list(bus.list_subscription_sessions(name, "s", state_updated_after=since)) == wanted
