"""Webhooks, all on loopback. For a cluster whose `webhooks.ca_file` is its own `ca.pem`."""

import json
import threading
from pathlib import Path

import pytest
import requests
from azure.core.messaging import CloudEvent
from azure.eventgrid import EventGridEvent
from event_grid import Endpoint, Topic, cloud_event, grid_event
from support import PATIENCE_SECONDS, eventually

CLOUD = ["--webhook-schema", "cloud-events"]


@pytest.fixture
def topic(cluster, name):
    yield Topic(cluster, name)
    cluster.tercet("topic", "delete", name, "--yes")


def health_once(topic, name, condition):
    return eventually(lambda: condition(health := topic.show(name)["webhook_health"]) and health)


def dead_letters(topic, name, count):
    eventually(lambda: topic.show(name)["dead_letters"] == count)
    return [it["properties"] for it in topic.peek(name, "--dead-letters")]


def test_event_grids_handshake_and_delivery_over_tls(cluster, topic):
    endpoint = Endpoint(certificates=Path(cluster.ca_file).parent)
    topic.subscribe("hook", "--webhook", f"{endpoint.url}/in?code=1", "--webhook-header", "Key=a=b")
    topic.basic().send(grid_event(1, {"a": 1}))
    [call], [handshake] = endpoint.wait_for(1), endpoint.handshakes
    assert handshake.body[0]["eventType"] == "Microsoft.EventGrid.SubscriptionValidationEvent"
    assert (handshake.headers["key"], call.headers["key"], call.path) == (
        "a=b",
        "a=b",
        "/in?code=1",
    )
    expected = {
        "aeg-subscription-name": "hook",
        "aeg-delivery-count": "0",
        "aeg-data-version": "2.0",
    }
    assert expected.items() <= call.headers.items()
    event = EventGridEvent.from_dict(call.body[0])
    assert (event.id, event.data, event.topic) == ("1", {"a": 1}, f"/topics/{topic.name}")
    eventually(lambda: topic.peek("hook") == [])
    assert topic.show("hook")["webhook_health"]["state"] == "healthy"


def test_cloud_events_handshake_and_an_ordinary_message(cluster, topic):
    endpoint = Endpoint()
    topic.subscribe("hook", "--webhook", endpoint.url, *CLOUD)
    options = ["--content-type", "application/json", "--subject", "s", "--property", "size=3"]
    cluster.tercet("send", topic.name, *options, input='{"a": 1}\n')
    [call] = endpoint.wait_for(1)
    assert endpoint.handshakes[0].method == "OPTIONS"
    assert call.headers["content-type"].startswith("application/cloudevents+json")
    event = CloudEvent.from_dict(call.body)
    assert (event.type, event.subject) == ("Tercet.Message", "s")
    assert (event.data, event.extensions) == ({"a": 1}, {"size": 3})


def test_an_endpoint_that_does_not_consent_gets_nothing(topic):
    elsewhere = Endpoint()
    for name, reply, options, cause in [
        ("wrong", (200, {}, {"validationResponse": "guess"}), [], "is not the validationCode"),
        ("accepted", (202, {}, None), [], "answered 202"),
        ("mute", (200, {}, None), CLOUD, "lacks WebHook-Allowed-Origin"),
        ("moved", (307, {"Location": elsewhere.url}, None), [], "redirects are not followed"),
    ]:
        endpoint = Endpoint(greet=lambda call, reply=reply: reply)
        topic.subscribe(name, "--webhook", endpoint.url, *options)
        topic.publisher().send(cloud_event(1))
        health = health_once(topic, name, lambda it: it["last_error"])
        assert (health["state"], cause in health["last_error"]) == ("validating", True), health
        assert (endpoint.calls, topic.show(name)["active"]) == ([], 1)
    assert elsewhere.handshakes == []


def test_a_person_consents_by_opening_the_link_and_a_new_url_needs_that_again(cluster, topic):
    endpoint = Endpoint(greet=lambda call: (200, {}, None))

    def link():
        health_once(topic, "hook", lambda it: it["state"] == "awaiting-manual-action")
        return endpoint.handshakes[-1].body[0]["data"]["validationUrl"]

    def status_of(url):
        return requests.get(url, timeout=120).status_code

    topic.subscribe("hook", "--webhook", endpoint.url)
    first = link()
    cluster.tercet("subscription", "update", f"{topic.name}/hook", "--webhook", f"{endpoint.url}/2")
    second = link()
    topic.publisher().send(cloud_event(1))
    assert (status_of(first), status_of(second.replace("token=", "token=1"))) == (401, 401)
    assert endpoint.calls == []
    assert status_of(second) == 200
    assert endpoint.wait_for(1)[0].path == "/2"


def test_batches_keep_to_their_count_and_size(topic):
    endpoint = Endpoint()
    limits = ["--webhook-batch", 10, "--webhook-batch-size", "4kB"]
    topic.subscribe("hook", "--webhook", endpoint.url, *CLOUD, *limits)
    sizes = [1] * 25 + [1500] * 5 + [9000]
    topic.publisher().send([cloud_event(id, "x" * size) for id, size in enumerate(sizes)])
    calls = endpoint.wait_for(len(sizes))
    assert sorted(map(int, endpoint.ids())) == list(range(len(sizes)))
    assert max(len(call.events) for call in calls) == 10
    assert [len(it.events) for it in calls if int(it.headers["content-length"]) > 4000] == [1]
    assert calls[0].headers["content-type"].startswith("application/cloudevents-batch+json")


def test_no_more_requests_are_under_way_than_stated_however_small_the_messages(cluster, topic):
    released = threading.Event()
    endpoint = Endpoint(lambda call: released.wait(PATIENCE_SECONDS) and 200)
    limits = ["--webhook-batch", 5000, "--webhook-batch-size", "1kB"]
    topic.subscribe("hook", "--webhook", endpoint.url, *limits, "--status", "receive-disabled")
    cluster.tercet("send", topic.name, input="x\n" * 500)
    cluster.tercet("subscription", "update", f"{topic.name}/hook", "--status", "active")
    eventually(lambda: 0 < topic.show("hook")["locked"] == len(endpoint.ids()))
    assert len(endpoint.calls) <= 32
    released.set()
    eventually(lambda: len(set(endpoint.ids())) == 500)
    assert {it.headers["aeg-delivery-count"] for it in endpoint.calls} == {"0"}


def test_failures_are_retried_or_not_by_their_status_and_then_dead_lettered(cluster, topic):
    endpoint = Endpoint(lambda call: int(call.events[0]["id"]))
    topic.subscribe(
        "hook", "--webhook", endpoint.url, "--webhook-retry", "20ms,50ms", "--webhook-attempts", 3
    )
    topic.publisher().send([cloud_event(status) for status in [204, 400, 503]])
    assert [
        (it["DeadLetterReason"], it["DeadLetterErrorDescription"])
        for it in dead_letters(topic, "hook", 2)
    ] == [
        ("UndeliverableDueToClientError", "the endpoint answered 400"),
        ("MaxDeliveryAttemptsExceeded", "the endpoint answered 503"),
    ]
    assert sorted(endpoint.ids()) == ["204", "400", "503", "503", "503"]
    counts = [
        it.headers["aeg-delivery-count"] for it in endpoint.calls if it.events[0]["id"] == "503"
    ]
    assert counts == ["0", "1", "2"]

    endpoint.answer = lambda call: 200
    cluster.tercet("redrive", f"{topic.name}/hook")
    endpoint.wait_for(7)


def test_a_dead_endpoint_is_paused_and_a_hung_one_delays_no_other(cluster, topic):
    released = threading.Event()
    dead, sound = Endpoint(lambda call: 500), Endpoint()
    hung = Endpoint(lambda call: released.wait(PATIENCE_SECONDS) and 200)
    for name, endpoint in [("dead", dead), ("hung", hung), ("sound", sound)]:
        topic.subscribe(
            name, "--webhook", endpoint.url, "--webhook-retry", "1h" if name == "dead" else "1s"
        )
    topic.publisher().send([cloud_event(id) for id in range(100)])
    sound.wait_for(100)
    health = health_once(topic, "dead", lambda it: it["state"] == "paused")
    assert (health["last_error"], health["failures_in_a_row"] >= 10) == (
        "the endpoint answered 500",
        True,
    )
    assert len(dead.calls) < 20
    assert "paused" in cluster.tercet("subscription", "list", topic.name)
    released.set()
    eventually(lambda: len(set(hung.ids())) == 100)

    # An update ends the pause.
    dead.answer = lambda call: 200
    cluster.tercet("subscription", "update", f"{topic.name}/dead", "--webhook-retry", "2h")
    dead.wait_for(100)


def test_the_commands_show_secrets_only_when_asked_for_keys(cluster, topic, name):
    endpoint = Endpoint()
    entry = f"name = 'hook', webhook = '{endpoint.url}/secret', webhook_header = ['Key=secret']"
    file = f"topics = [{{ name = '{name}', subscriptions = [{{ {entry} }}] }}]"
    cluster.tercet("apply", "-", input=file)
    changed = cluster.tercet("apply", "-", input=file.replace("secret", "secret2"))
    assert "webhook_header (not shown)" in changed
    full, plain = cluster.tercet("export", "--with-keys"), cluster.tercet("export")
    assert f"{endpoint.url}/secret2" in full and "Key=secret2" in full
    assert (
        cluster.tercet("apply", "-", input=full) == cluster.tercet("apply", "-", input=plain) == ""
    )
    shown = topic.show("hook")
    assert (shown["webhook"]["origin"], shown["webhook"]["header_names"]) == (endpoint.url, ["Key"])
    assert "secret" not in changed + plain + json.dumps(shown)

    cluster.tercet("subscription", "update", f"{name}/hook", "--no-webhook")
    topic.publisher().send(cloud_event(1))
    assert len(topic.consumer("hook").receive()) == 1
