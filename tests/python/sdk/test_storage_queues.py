"""azure-storage-queue. `scripts/test-azurite` runs those tests that Azurite should pass too."""

from datetime import UTC, datetime, timedelta
from urllib.parse import urlparse
from xml.etree import ElementTree

import pytest
import requests
from azure.core.exceptions import HttpResponseError, ResourceExistsError
from azure.storage.queue import (
    AccessPolicy,
    BinaryBase64DecodePolicy,
    BinaryBase64EncodePolicy,
    CorsRule,
    Metrics,
    QueueAnalyticsLogging,
    QueueClient,
    QueueServiceClient,
    RetentionPolicy,
    aio,
    generate_account_sas,
    generate_queue_sas,
)
from support import eventually, settings_in

HOUR = 3600
SOON = (datetime.now(UTC) + timedelta(hours=1)).replace(microsecond=0)
MESSAGE = "<QueueMessage><MessageText>text</MessageText></QueueMessage>"


@pytest.fixture
def tercet(cluster):
    if cluster.is_azurite:
        pytest.skip("it needs more than Azurite has")
    return cluster


@pytest.fixture
def service(cluster):
    connection = cluster.storage_connection_string
    # Otherwise the SDK takes the secondary to be in Azure.
    host = urlparse(settings_in(connection)["QueueEndpoint"]).netloc
    connect = QueueServiceClient.from_connection_string
    with connect(connection, secondary_hostname=host, retry_total=0) as client:
        yield client


@pytest.fixture
def queue(service, name):
    return service.create_queue(name)


def refusal(call, *args, **options):
    with pytest.raises(HttpResponseError) as raised:
        call(*args, **options)
    return raised.value.status_code, raised.value.response.headers["x-ms-error-code"]


def texts(messages):
    return [message.content for message in messages]


def account_sas(client, resource_types="sco", permission="rwdlacup", **options):
    key = client.credential.account_key
    return generate_account_sas(
        client.account_name, key, resource_types, permission, SOON, **options
    )


def signed(queue, name=None, **terms):
    name, key = name or queue.queue_name, queue.credential.account_key
    token = generate_queue_sas(queue.account_name, name, key, **terms)
    return QueueClient.from_queue_url(queue.url, token, retry_total=0)


def raw(queue, method, rest, data=None):
    url = f"{queue.url}{rest}{'&' if '?' in rest else '?'}{account_sas(queue)}"
    headers = {"Content-Type": "application/xml"}
    response = requests.request(method, url, data=data, headers=headers, timeout=120)
    return response.status_code, response.headers.get("x-ms-error-code")


def test_a_queue_is_created_described_and_deleted(cluster, service, name):
    with QueueClient.from_connection_string(cluster.storage_connection_string, name) as queue:
        queue.create_queue(metadata={"a_b": "1", "a1": "two words"})
        for metadata, status in [({"a_b": "1", "a1": "two words"}, 204), ({}, 409)]:
            with pytest.raises(ResourceExistsError) as raised:
                queue.create_queue(metadata=metadata)
            assert raised.value.status_code == status
        queue.set_queue_metadata({"c": "3"})
        queue.send_message("seen")
        queue.send_message("hidden", visibility_timeout=HOUR)
        properties = queue.get_queue_properties()
        assert (properties.metadata, properties.approximate_message_count) == ({"c": "3"}, 2)
        queue.delete_queue()
        for call in [queue.get_queue_properties, queue.receive_message, queue.clear_messages]:
            assert refusal(call) == (404, "QueueNotFound")
    service.create_queue(name)
    assert service.get_queue_client(name).peek_messages() == []
    service.delete_queue(name)
    assert refusal(service.delete_queue, name) == (404, "QueueNotFound")


@pytest.mark.parametrize(
    ("name", "code"),
    [("ab", "OutOfRangeInput"), ("a" * 64, "OutOfRangeInput")]
    + [(name, "InvalidResourceName") for name in ["Upper", "a--b", "-ab", "a_b"]],
)
def test_a_bad_name_is_refused(service, name, code):
    assert refusal(service.create_queue, name) == (400, code)


def test_queues_are_listed_by_prefix_in_pages(service, name):
    # Azurite's pages never end unless the queues were created in this order.
    for suffix in "abc":
        service.create_queue(f"{name}-{suffix}", metadata={"suffix": suffix})
    service.create_queue(f"{name}x")
    pages = service.list_queues(f"{name}-", include_metadata=True, results_per_page=2).by_page()
    assert [[it.metadata["suffix"] for it in page] for page in pages] == [["a", "b"], ["c"]]
    assert not any(it.metadata for it in service.list_queues(name))


def test_a_message_is_put_peeked_at_got_and_deleted(queue):
    text = "<é> & \"'\n😀"
    sent = queue.send_message(text)
    assert sent.expires_on - sent.inserted_on == timedelta(days=7)
    [peeked] = queue.peek_messages()
    assert (peeked.id, peeked.content, peeked.dequeue_count) == (sent.id, text, 0)
    got = queue.receive_message(visibility_timeout=HOUR)
    assert (got.id, got.content, got.dequeue_count) == (sent.id, text, 1)
    assert got.next_visible_on >= got.inserted_on + timedelta(hours=1)
    assert (queue.receive_message(), queue.peek_messages()) == (None, [])
    queue.delete_message(got)
    assert refusal(queue.delete_message, got) == (404, "MessageNotFound")


def test_a_receipt_outlasts_its_timeout_until_the_next_get(cluster, queue):
    queue.delete_message(queue.send_message("never got", visibility_timeout=HOUR))
    queue.send_message("a", visibility_timeout=1)
    first = eventually(lambda: queue.receive_message(visibility_timeout=1))
    assert eventually(queue.peek_messages)[0].dequeue_count == 1
    second = queue.receive_message(visibility_timeout=1)
    assert (second.id, second.dequeue_count) == (first.id, 2)
    # Azure's users report the first.
    stale = (400, "PopReceiptMismatch") if cluster.is_azurite else (404, "MessageNotFound")
    assert refusal(queue.delete_message, first) == stale
    assert refusal(queue.delete_message, second.id, "AAAA") == (400, "PopReceiptMismatch")
    eventually(queue.peek_messages)
    queue.delete_message(second)
    assert queue.get_queue_properties().approximate_message_count == 0


def test_an_update_changes_the_text_or_only_the_timeout(queue):
    queue.send_message("old")
    got = queue.receive_message(visibility_timeout=HOUR)
    updated = queue.update_message(got, content="new", visibility_timeout=2 * HOUR)
    assert updated.next_visible_on > got.next_visible_on
    assert refusal(queue.update_message, got)[0] in (400, 404)
    queue.update_message(got.id, updated.pop_receipt, visibility_timeout=0)
    [again] = eventually(queue.peek_messages)
    assert (again.id, again.content, again.dequeue_count) == (got.id, "new", 1)


def test_messages_come_in_pages_and_are_cleared_even_if_hidden(queue):
    sent = [queue.send_message(str(number)).content for number in range(40)]
    assert texts(queue.peek_messages(32)) == sent[:32]
    pages = queue.receive_messages(messages_per_page=32, max_messages=35, visibility_timeout=HOUR)
    assert [texts(page) for page in pages.by_page()] == [sent[:32], sent[32:35]]
    queue.clear_messages()
    assert queue.get_queue_properties().approximate_message_count == 0


def test_a_message_lives_for_its_time_or_for_ever(queue):
    queue.send_message("brief", time_to_live=1)
    assert queue.send_message("lasting", time_to_live=-1).expires_on.year == 9999
    eventually(lambda: texts(queue.peek_messages(2)) == ["lasting"])


def test_text_takes_up_to_64_kib(service, queue):
    queue.send_message("x" * 65536)
    assert queue.receive_message(visibility_timeout=HOUR).content == "x" * 65536
    assert refusal(queue.send_message, "é" * 32768 + "x") == (413, "RequestBodyTooLarge")
    binary = service.get_queue_client(
        queue.queue_name,
        message_encode_policy=BinaryBase64EncodePolicy(),
        message_decode_policy=BinaryBase64DecodePolicy(),
    )
    binary.send_message(bytes(range(256)))
    assert binary.receive_message().content == bytes(range(256))


def test_bad_input_gets_azures_codes_and_stores_nothing(queue):
    out_of_range = (400, "OutOfRangeQueryParameterValue")
    for query in ["numofmessages=33", "visibilitytimeout=604801", "peekonly=true&numofmessages=33"]:
        assert raw(queue, "GET", f"/messages?{query}") == out_of_range
    assert raw(queue, "POST", "/messages?visibilitytimeout=604801", MESSAGE) == out_of_range
    for query in ["messagettl=0", "messagettl=5&visibilitytimeout=6"]:
        assert raw(queue, "POST", f"/messages?{query}", MESSAGE) == (
            400,
            "InvalidQueryParameterValue",
        )
    assert raw(queue, "POST", "/messages", "<QueueMessage/>") == (400, "InvalidXmlDocument")
    assert queue.get_queue_properties().approximate_message_count == 0


def test_malformed_and_oversized_bodies_are_refused(tercet, queue):
    for body in [MESSAGE[:-1], "", b"\xff", MESSAGE.replace("text", "&#1;"), "<a>" * 100]:
        assert raw(queue, "POST", "/messages", body) == (400, "InvalidXmlDocument")
    for body in [MESSAGE.replace("text", "<a>b</a>"), MESSAGE * 2, MESSAGE + "x", "x" + MESSAGE]:
        assert raw(queue, "POST", "/messages", body) == (400, "InvalidXmlDocument")
    assert raw(queue, "POST", "/messages", "x" * 600_000) == (413, "RequestBodyTooLarge")
    assert raw(queue, "POST", "/other") == (400, "InvalidUri")
    body = "\ufeff<?xml version='1.0'?>\r\n" + MESSAGE.replace("text", "a&#13;&#10;") + "\r\n"
    assert raw(queue, "POST", "/messages", body.encode()) == (201, None)
    assert texts(queue.peek_messages(32)) == ["a\r\n"]


def test_a_mistaken_delete_or_peek_leaves_the_messages_alone(tercet, queue):
    receipt = queue.send_message("a").pop_receipt
    assert raw(queue, "DELETE", f"/messages/?popreceipt={receipt}") == (400, "InvalidUri")
    assert raw(queue, "GET", "/messages?peekonly=1") == (400, "InvalidQueryParameterValue")
    assert raw(queue, "GET", "/messages?peekOnly=True") == (200, None)
    assert texts(queue.peek_messages()) == ["a"]


def test_a_queues_signature_allows_its_letters_on_its_queue(queue):
    sent = signed(queue, permission="a", expiry=SOON).send_message("a")
    assert texts(signed(queue, permission="r", expiry=SOON).peek_messages()) == ["a"]
    signed(queue, permission="u", expiry=SOON).update_message(sent, visibility_timeout=0)
    others = signed(queue, permission="rau", expiry=SOON)
    assert refusal(others.receive_message) == (403, "AuthorizationPermissionMismatch")
    processor = signed(queue, permission="p", expiry=SOON)
    processor.delete_message(eventually(processor.receive_message))

    everything = {"permission": "raup", "expiry": SOON}
    for call in [
        signed(queue, **everything).delete_queue,
        signed(queue, **everything).get_queue_access_policy,
        signed(queue, "another", **everything).peek_messages,
        signed(queue, protocol="https", **everything).peek_messages,
        signed(queue, permission="r", expiry=SOON - timedelta(days=1)).peek_messages,
    ]:
        assert refusal(call)[0] == 403


def test_a_refusal_says_what_the_signature_lacks(tercet, queue):
    reader = signed(queue, permission="r", expiry=SOON)
    of_containers = QueueClient.from_queue_url(queue.url, account_sas(queue, "c"))
    for call, advice in [
        (reader.receive_message, "lacks the permission p"),
        (reader.delete_queue, "one for the account"),
        (reader.get_queue_access_policy, "the account's key"),
        (of_containers.peek_messages, "lacks the type o"),
    ]:
        with pytest.raises(HttpResponseError, match=advice):
            call()


def test_a_stored_policy_gives_a_signature_its_terms_until_it_is_removed(queue):
    start = SOON - timedelta(days=1)
    queue.set_queue_access_policy({"readers": AccessPolicy("r", SOON, start)})
    [(name, policy)] = queue.get_queue_access_policy().items()
    assert (name, policy.permission) == ("readers", "r")
    assert [datetime.fromisoformat(str(it)) for it in (policy.start, policy.expiry)] == [
        start,
        SOON,
    ]
    reader = signed(queue, policy_id="readers")
    assert reader.peek_messages() == []
    assert refusal(reader.send_message, "a")[0] == 403
    queue.set_queue_access_policy({})
    assert (queue.get_queue_access_policy(), refusal(reader.peek_messages)[0]) == ({}, 403)


def test_an_accounts_signature_is_confined_to_its_types_and_letters(service, name):
    def client(*terms):
        return QueueServiceClient(service.url, account_sas(service, *terms), retry_total=0)

    client("c", "c").create_queue(name)
    assert [it.name for it in client("s", "l").list_queues(name)] == [name]
    assert refusal(client("so", "d").delete_queue, name) == (
        403,
        "AuthorizationResourceTypeMismatch",
    )
    assert refusal(client("c", "rw").delete_queue, name) == (403, "AuthorizationPermissionMismatch")
    wrong = {"account_name": service.account_name, "account_key": "A" * 44}
    assert refusal(QueueServiceClient(service.url, wrong).delete_queue, name)[0] == 403


def test_the_services_properties_are_kept_and_its_cors_rules_applied(cluster, service, queue):
    # Azurite knows no wildcard for subdomains.
    origins = "https://app.example.com" if cluster.is_azurite else "https://*.example.com"
    week = RetentionPolicy(enabled=True, days=7)
    rule = CorsRule(
        [origins],
        ["GET"],
        allowed_headers=["x-ms-*"],
        exposed_headers=["x-ms-request-id"],
        max_age_in_seconds=60,
    )
    service.set_service_properties(QueueAnalyticsLogging(read=True, retention_policy=week))
    service.set_service_properties(
        hour_metrics=Metrics(enabled=True, include_apis=True), cors=[rule]
    )
    properties = service.get_service_properties()
    assert properties["analytics_logging"].retention_policy.days == 7
    assert properties["hour_metrics"].enabled and not properties["minute_metrics"].enabled
    assert [it.allowed_origins for it in properties["cors"]] == [origins]

    def preflight(origin="https://app.example.com", method="GET", header="x-ms-date"):
        asked = {"Access-Control-Request-Method": method, "Access-Control-Request-Headers": header}
        return requests.options(queue.url, headers={"Origin": origin, **asked}, timeout=120)

    assert preflight().headers["Access-Control-Max-Age"] == "60"
    for other in [{"origin": "https://example.org"}, {"method": "PUT"}, {"header": "secret"}]:
        assert preflight(**other).status_code == 403
    url, origin = f"{queue.url}/messages?{account_sas(queue)}", "https://app.example.com"
    headers = requests.get(url, headers={"Origin": origin}, timeout=120).headers
    assert headers["Access-Control-Allow-Origin"] == origin
    assert headers["Access-Control-Expose-Headers"] == "x-ms-request-id"
    service.set_service_properties(cors=[])
    assert preflight().status_code == 403


def test_the_service_has_stats_and_no_delegation_keys(tercet, service):
    assert service.get_service_stats()["geo_replication"]["status"] == "live"
    assert refusal(service.get_user_delegation_key, start=datetime.now(UTC), expiry=SOON) == (
        400,
        "UnsupportedQueryParameter",
    )


def test_the_account_may_be_in_the_host_and_any_version_is_served(tercet, queue):
    queue.send_message("a")
    url = f"http://{tercet.nodes[0]['queue']}/{queue.queue_name}/messages?{account_sas(queue)}"
    headers = {"Host": "tercet.Queue.example.com", "x-ms-version": "2099-01-01"}
    response = requests.get(url, headers=headers, timeout=120)
    assert response.headers["x-ms-version"] == "2099-01-01"
    assert ElementTree.fromstring(response.content).findtext("*/MessageText") == "a"


def test_it_is_an_ordinary_queue(tercet, queue, name):
    queue.set_queue_metadata({"kept": "yes"})
    tercet.tercet("queue", "update", name, "--lock", "1h")
    assert queue.get_queue_properties().metadata == {"kept": "yes"}
    tercet.tercet("send", name, "--property", "size=3", input="from the command\n")
    got = queue.receive_message(visibility_timeout=HOUR)
    assert got.content == "from the command"
    queue.update_message(got, content="from the SDK")
    [message] = tercet.records("receive", name, "--count", 1)
    assert (message["body"], message["properties"]) == ("from the SDK", {"size": 3})


def test_partitions_topics_and_queues_of_the_same_name_are_told_apart(tercet, service, name):
    queue = service.create_queue(name)
    earlier = queue.send_message("earlier")
    queue.delete_queue()
    tercet.tercet("queue", "create", name, "--partitions", 3)
    sent = {queue.send_message(str(number)).content for number in range(6)}
    assert refusal(queue.delete_message, earlier) == (404, "MessageNotFound")
    assert set(texts(queue.peek_messages(32))) == sent
    got = list(queue.receive_messages(visibility_timeout=HOUR))
    assert set(texts(got)) == sent
    for message in got:
        queue.delete_message(message)

    tercet.tercet("topic", "create", f"{name}-topic")
    topic = service.get_queue_client(f"{name}-topic")
    assert refusal(topic.send_message, "a") == refusal(topic.delete_queue) == (404, "QueueNotFound")
    assert refusal(topic.create_queue) == (409, "QueueAlreadyExists")
    assert [it.name for it in service.list_queues(name)] == [name]


def test_an_account_has_the_rights_of_its_policy(tercet, queue, name):
    credential = {"account_name": name, "account_key": tercet.create_policy(name, "listen")}
    listener = QueueClient(f"http://{tercet.nodes[0]['queue']}/{name}", name, credential)
    queue.send_message("a")
    got, denied = listener.receive_message(), (403, "AuthorizationPermissionMismatch")
    assert refusal(listener.send_message, "b") == refusal(listener.clear_messages) == denied
    assert refusal(listener.update_message, got, content="forged") == denied
    listener.delete_message(listener.update_message(got.id, got.pop_receipt))


async def test_the_async_client_works_too(cluster, name):
    connect = aio.QueueServiceClient.from_connection_string
    async with connect(cluster.storage_connection_string) as service:
        queue = await service.create_queue(name)
        await queue.send_message("a")
        got = await queue.update_message(await queue.receive_message(), visibility_timeout=HOUR)
        await queue.delete_message(got)
        assert [it.name async for it in service.list_queues(name)] == [name]
