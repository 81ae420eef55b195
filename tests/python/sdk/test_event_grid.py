"""azure-eventgrid, and plain HTTP for what it does not send."""

import json
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
import requests
from azure.core.credentials import AzureKeyCredential, AzureSasCredential
from azure.core.exceptions import ClientAuthenticationError, ResourceNotFoundError
from azure.core.rest import HttpRequest
from azure.eventgrid import EventGridEvent, SystemEventNames, aio, generate_sas
from event_grid import Topic, cloud_event, grid_event
from support import eventually

SOON = datetime.now(UTC) + timedelta(hours=1)
EVENT = {"specversion": "1.0", "id": "1", "source": "/tests", "type": "Test"}
SINGLE, BATCH = "application/cloudevents+json", "application/cloudevents-batch+json"


@pytest.fixture
def topic(cluster, name):
    topic = Topic(cluster, name)
    topic.subscribe("all", "--lock", "1h")
    return topic


def post(topic, body, content_type=BATCH, url=None, **headers):
    headers = {"aeg-sas-key": topic.cluster.key, "Content-Type": content_type, **headers}
    data = body if isinstance(body, str | bytes) else json.dumps(body)
    return requests.post(url or f"{topic.url}:publish", data, headers=headers, timeout=120)


def pull(consumer, count):
    received = []
    while len(received) < count:
        received += consumer.receive(max_events=count - len(received), max_wait_time=60)
    return received


def tokens(received):
    return [it.broker_properties.lock_token for it in received]


def ids(messages):
    return [json.loads(message["body"])["id"] for message in messages]


def test_cloud_events_come_back_as_they_were_published(topic):
    sent = [
        cloud_event(1, {"big": 2**70, "text": "é"}, subject="s", extensions={"tenant": "a"}),
        cloud_event(2, b"\x00\xff", datacontenttype="application/octet-stream"),
        cloud_event(3, "text"),
    ]
    with topic.publisher() as publisher, topic.consumer("all") as consumer:
        publisher.send(sent[:2])
        topic.basic().send(sent[2])
        received = pull(consumer, 3)
        for expected, event in zip(sent, (it.event for it in received), strict=True):
            for name in ["id", "source", "type", "subject", "data", "extensions", "time"]:
                assert getattr(event, name) == getattr(expected, name)
        assert consumer.acknowledge(lock_tokens=tokens(received)).failed_lock_tokens == []
        assert consumer.receive(max_wait_time=0) == []


def test_an_event_names_its_topic_alike_however_the_address_spells_it(topic):
    event = {"id": "1", "subject": "s", "eventType": "t", "eventTime": "2026-01-02T03:04:05Z"}
    url = f"{topic.base}/topics/{topic.name.upper()}/api/events"
    post(topic, [{**event, "data": 1}], "application/json", url).raise_for_status()
    [message] = topic.peek("all")
    assert json.loads(message["body"])["topic"] == f"/topics/{topic.name}"


def test_an_event_in_event_grids_schema_is_completed_and_pulled_as_a_cloud_event(topic):
    topic.basic().send([grid_event(1, {"a": 1})])
    [message] = topic.peek("all")
    stored = EventGridEvent.from_json(message["body"])
    assert (stored.topic, stored.metadata_version) == (f"/topics/{topic.name}", "1")
    [received] = pull(topic.consumer("all"), 1)
    assert (received.event.type, received.event.data) == ("Test", {"a": 1})


def test_structured_and_binary_mode_and_a_topic_in_the_host(topic):
    assert post(topic, EVENT, SINGLE).json() == {}
    binary = {f"ce-{name}": value for name, value in EVENT.items()} | {"ce-subject": "a%20%C3%A9"}
    post(topic, '{"a":1}', "application/json", **binary).raise_for_status()
    post(topic, b"\xff", "image/png", **binary).raise_for_status()
    url, host = f"{topic.base}/api/events", f"{topic.name}.example.com"
    post(topic, [EVENT], url=url, Host=host).raise_for_status()
    request = HttpRequest(
        "POST", f"{topic.url}:publish", json=EVENT, headers={"Content-Type": SINGLE}
    )
    topic.publisher().send_request(request).raise_for_status()
    events = [it.event for it in pull(topic.consumer("all"), 5)]
    assert [it.data for it in events] == [None, {"a": 1}, b"\xff", None, None]
    assert (events[2].subject, events[2].datacontenttype) == ("a é", "image/png")


def test_a_byte_order_mark_and_a_final_slash_are_passed_over(topic):
    post(topic, json.dumps([EVENT]).encode("utf-8-sig")).raise_for_status()
    post(topic, [EVENT], url=f"{topic.url}/api/events/").raise_for_status()
    assert ids(topic.peek("all")) == ["1", "1"]
    locks = tokens(pull(topic.consumer("all"), 1))
    body = json.dumps({"lockTokens": locks}).encode("utf-8-sig")
    settled = post(topic, body, url=f"{topic.url}/eventsubscriptions/all:acknowledge")
    assert settled.json()["succeededLockTokens"] == locks


def test_a_wrong_address_or_form_is_told_the_right_one(topic):
    for response, status, advice in [
        (post(topic, [EVENT], url=topic.url), 404, "/topics/TOPIC:publish"),
        (post(topic, [EVENT], url=f"{topic.base}/{topic.name}/api/events"), 404, "/topics/TOPIC/"),
        (post(topic, [EVENT], url=f"{topic.base}/api/events"), 404, "the host names no topic"),
        (post(topic, [EVENT], "application/json"), 400, "an array in Event Grid's schema"),
        (post(topic, [EVENT], SINGLE), 400, "one CloudEvent"),
        (post(topic, [EVENT], **{"Content-Encoding": "gzip"}), 400, "uncompressed"),
    ]:
        assert response.status_code == status
        assert advice in response.json()["error"]["message"]


def test_a_time_without_an_offset_does_not_spoil_a_receive(topic):
    times = ["2027-01-02T15:04:05.0000001", "2027-01-02 16:04:05+0100"]
    post(topic, [{**EVENT, "time": it} for it in times]).raise_for_status()
    received = {it.event.time for it in pull(topic.consumer("all"), 2)}
    assert received == {datetime(2027, 1, 2, 15, 4, 5, tzinfo=UTC)}


def test_events_are_released_renewed_and_rejected(topic):
    consumer = topic.consumer("all")
    with ThreadPoolExecutor() as pool:
        waiting = pool.submit(pull, consumer, 3)
        topic.publisher().send([cloud_event(id) for id in "abc"])
        a, b, c = tokens(waiting.result())
    assert consumer.renew_locks(lock_tokens=[a]).succeeded_lock_tokens == [a]
    consumer.release(lock_tokens=[b], release_delay=3600)
    consumer.reject(lock_tokens=[c])
    outcome = consumer.release(lock_tokens=[a, c, "nonsense"])
    assert outcome.succeeded_lock_tokens == [a]
    failed = {it.lock_token: it.error.code for it in outcome.failed_lock_tokens}
    assert failed == {c: "LockLost", "nonsense": "InvalidLockToken"}
    [again] = consumer.receive(max_events=3)
    assert (again.event.id, again.broker_properties.delivery_count) == ("a", 2)
    assert consumer.acknowledge(lock_tokens=[a]).succeeded_lock_tokens == []
    assert (topic.show("all")["delayed"], ids(topic.peek("all", "--dead-letters"))) == (1, ["c"])


def test_a_batch_is_stored_whole_or_not_at_all(topic):
    for status, body, content_type in [
        (400, [EVENT, {**EVENT, "type": ""}], BATCH),
        (400, json.dumps([EVENT])[:-1], BATCH),
        (400, b"\xff", SINGLE),
        (400, [], BATCH),
        (400, [EVENT], "application/json"),
        (400, [EVENT], "text/plain"),
        (413, [EVENT] * 5001, BATCH),
        (413, [EVENT, {**EVENT, "data": "x" * (1 << 20)}], BATCH),
    ]:
        response = post(topic, body, content_type)
        code = {400: "BadRequest", 413: "RequestEntityTooLarge"}[status]
        assert (response.status_code, response.json()["error"]["code"]) == (status, code)
    assert topic.show("all")["active"] == 0
    # As messages they take more than one batch of Tercet's.
    post(topic, [{**EVENT, "subject": "s" * 900}] * 1000).raise_for_status()
    eventually(lambda: topic.show("all")["active"] == 1000)
    assert post(topic, [EVENT], url=f"{topic.url}-not:publish").status_code == 404
    with pytest.raises(ResourceNotFoundError):
        topic.consumer("none").receive()


def test_a_batch_may_span_partitions_when_ids_choose_them(cluster, name):
    topic = Topic(cluster, name, "--partitions", 4, "--duplicate-window", "1h")
    topic.subscribe("all")
    for count in [10, 20]:
        topic.publisher().send([cloud_event(id) for id in range(count)])
    eventually(lambda: sorted(map(int, ids(topic.peek("all", "--count", 100)))) == list(range(20)))


def test_a_key_or_a_token_gives_only_the_rights_of_its_policy_on_its_topic(cluster, topic, name):
    create = ["policy", "create", "sender", "--on", name, "--rights", "send"]
    key, other = cluster.records(*create)[0]["secondary_key"], Topic(cluster, f"{name}-other")

    def token(url, key=key, expiry=SOON):
        return AzureSasCredential(generate_sas(url, key, expiry))

    events = f"{topic.url}/api/events"
    for credential in [AzureKeyCredential(key), token(events), token(topic.base, cluster.key)]:
        topic.basic(credential).send(grid_event(1))
    for refused in [
        topic.basic(AzureKeyCredential(key[::-1])),
        topic.basic(token(events, expiry=SOON - timedelta(days=1))),
        topic.basic(AzureSasCredential(token(events).signature.replace("&e=2", "&e=3"))),
        other.basic(AzureKeyCredential(key)),
        other.basic(token(topic.base)),
        other.basic(token(events, cluster.key)),
    ]:
        with pytest.raises(ClientAuthenticationError):
            refused.send(grid_event(2))
    with pytest.raises(ClientAuthenticationError):
        topic.consumer("all", key).receive()
    assert requests.post(events, "[]", timeout=120).json()["error"]["code"] == "Unauthorized"
    assert ids(topic.peek("all")) == ["1"] * 3
    assert cluster.records("topic", "show", other.name)[0]["unmatched"] == 0


def test_filters_choose_by_type_subject_and_data_in_both_schemas(topic):
    topic.subscribe("typed", "--event-type", "placed", "--subject-ends-with", ".JSON")
    topic.subscribe("large", "--advanced-filter", "data.size NumberGreaterThan 5")
    topic.subscribe("sql", "--filter", "eventType = 'Placed'")
    topic.basic().send([grid_event(1, {"size": 9}, "a.json", "Placed"), grid_event(2, {"size": 1})])
    topic.publisher().send(
        [cloud_event(3, {"size": 6}), cloud_event(4, type="Placed", subject="b")]
    )
    taken = {name: ids(topic.peek(name)) for name in ["typed", "large", "sql"]}
    assert taken == {"typed": ["1"], "large": ["1", "3"], "sql": ["1", "4"]}


def test_events_are_pushed_into_a_queue_and_a_hub(cluster, topic, name):
    cluster.tercet("queue", "create", f"{name}-queue")
    cluster.tercet("hub", "create", f"{name}-hub")
    for target in ["queue", "hub"]:
        topic.subscribe(target, "--forward-to", f"{name}-{target}")
    topic.publisher().send([cloud_event(id) for id in "ab"])
    assert ids(eventually(lambda: cluster.records("peek", f"{name}-queue"))) == ["a", "b"]
    events = eventually(lambda: cluster.records("consume", f"{name}-hub"))
    assert (ids(events), events[0]["properties"]["content_type"]) == (["a", "b"], SINGLE)

    cluster.tercet("hub", "delete", f"{name}-hub", "--yes")
    topic.publisher().send(cloud_event("c"))
    eventually(lambda: topic.show("hub")["transfer_dead_letters"] == 1)


def test_a_subscription_expires(cluster, topic, name):
    for seconds in [2, 10, 60]:
        expiry = datetime.now(UTC) + timedelta(seconds=seconds)
        try:
            topic.subscribe("brief", "--expires", expiry.isoformat())
            break
        except AssertionError as refusal:
            # The machine is slow.
            assert "has passed" in str(refusal) and seconds < 60
    eventually(lambda: len(cluster.records("subscription", "list", name)) == 1)


def test_a_file_may_give_the_expiry_as_a_time_of_toml(cluster, topic, name):
    entry = "{ name = 'all', expires = 2099-01-02T15:04:05Z }"
    file = f"topics = [{{ name = '{name}', subscriptions = [{entry}] }}]"
    cluster.tercet("apply", "-", "--yes", input=file)
    assert topic.show("all")["expires"].startswith("2099-01-02T15:04:05")


def test_the_system_topic_tells_of_dead_letters_and_capture_files(cluster, topic, name):
    cluster.tercet("subscription", "create", f"tercet.system/{name}", "--subject-begins-with", name)
    topic.publisher().send([cloud_event(id) for id in "ab"])
    consumer = topic.consumer("all")
    consumer.reject(lock_tokens=tokens(pull(consumer, 2)))
    hub = f"{name}-hub"
    cluster.tercet(
        "hub", "create", hub, "--partitions", 1, "--capture", name, "--capture-interval", "1s"
    )
    cluster.tercet("produce", hub, input="a\n")

    def announced():
        messages = cluster.records("peek", f"tercet.system/{name}")
        events = {it["type"]: it for it in (json.loads(message["body"]) for message in messages)}
        return len(events) == 2 and events

    events = eventually(announced)
    dead, file = (
        events["Tercet.MessagesDeadLettered"],
        events[SystemEventNames.EventHubCaptureFileCreatedEventName.value],
    )
    assert (dead["subject"], dead["data"]["count"]) == (f"{name}/all", 2)
    assert (file["subject"], file["data"]["eventCount"]) == (hub, 1)
    assert Path(file["data"]["fileUrl"]).is_file()


async def test_the_async_clients_work_too(cluster, topic, name):
    key = AzureKeyCredential(cluster.key)
    publisher = aio.EventGridPublisherClient(topic.base, key, namespace_topic=name)
    consumer = aio.EventGridConsumerClient(
        topic.base, key, namespace_topic=name, subscription="all"
    )
    async with publisher, consumer:
        await publisher.send(cloud_event(1))
        received = tokens(await consumer.receive())
        assert (await consumer.acknowledge(lock_tokens=received)).succeeded_lock_tokens == received
