"""The REST APIs for messages, events and hubs, through plain HTTP."""

import base64
import hmac
import json
import time
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import quote_plus
from xml.etree import ElementTree

import pytest
import requests

BATCH = {"Content-Type": "application/vnd.microsoft.servicebus.json"}
UPDATE = {"If-Match": "*"}


class Rest:
    """Signs for `path`, and checks the status of each response."""

    def __init__(self, cluster, path="", key=None):
        self.base = f"http://{cluster.address}/"
        key_name, key = key or (cluster.key_name, cluster.key)
        resource, expiry = quote_plus(self.base + path), int(time.time()) + 3600
        signature = hmac.digest(key.encode(), f"{resource}\n{expiry}".encode(), "sha256")
        signature = quote_plus(base64.b64encode(signature))
        self.token = (
            f"SharedAccessSignature sr={resource}&sig={signature}&se={expiry}&skn={key_name}"
        )

    def __call__(self, status, method, path, data=None, headers=None):
        headers = {"Authorization": self.token, **(headers or {})}
        url = self.base + path.removeprefix(self.base)
        response = requests.request(method, url, data=data, headers=headers, timeout=120)
        assert response.status_code == status, response.text
        return response


@pytest.fixture
def rest(cluster):
    return Rest(cluster)


@pytest.fixture
def queue(admin, name):
    return admin.create_queue(name, max_delivery_count=2).name


@pytest.fixture
def hub(rest, name):
    rest(201, "PUT", name, entry("EventHubDescription", PartitionCount=2))
    return name


def entry(kind, **settings):
    elements = "".join(f"<{name}>{value}</{name}>" for name, value in settings.items())
    return f"<entry><content><{kind}>{elements}</{kind}></content></entry>"


def texts(response, path):
    path = "".join(f"/{{*}}{name}" for name in path.split("/"))
    return [
        element.text for element in ElementTree.fromstring(response.content).findall(f"./{path}")
    ]


def broker_properties(response):
    return json.loads(response.headers["BrokerProperties"])


def test_a_message_keeps_its_body_and_its_typed_properties(rest, cluster, queue):
    fields = {"MessageId": "1", "Label": "é", "CorrelationId": "c", "ReplyTo": "r", "To": "t"}
    fields["TimeToLive"] = 3600.5
    own = {"text": '"42"', "int": "42", "double": "1.5", "isPaid": "true"}
    own |= {"time": '"Fri, 04 Mar 2011 08:49:37 GMT"', "Content-Type": "image/png"}
    headers = own | {"bare": "two words", "BrokerProperties": json.dumps(fields)}
    rest(201, "POST", f"{queue}/messages", b"\x00\xff", headers)
    (stored,) = cluster.records("peek", queue)
    assert stored["properties"].keys() == {"text", "int", "double", "isPaid", "time", "bare"}
    assert [stored["properties"][it] for it in ["text", "int", "isPaid"]] == ["42", 42, True]

    message = rest(200, "DELETE", f"{queue}/messages/head")
    assert message.content == b"\x00\xff"
    assert {name: message.headers[name] for name in own} == own
    assert message.headers["bare"] == '"two words"' and "Location" not in message.headers
    expected = fields | {"SequenceNumber": 1, "DeliveryCount": 1}
    assert expected.items() <= broker_properties(message).items()
    rest(204, "DELETE", f"{queue}/messages/head?timeout=0")


def test_a_locked_message_is_renewed_unlocked_and_completed(rest, cluster, queue):
    rest(201, "POST", f"{queue}/messages", "a")
    first = rest(201, "POST", f"{queue}/messages/head").headers["Location"]
    assert "LockedUntilUtc" in broker_properties(rest(200, "POST", first))
    rest(200, "PUT", first)

    second = broker_properties(rest(201, "POST", f"{queue}/messages/head"))
    assert second["DeliveryCount"] == 2
    rest(404, "DELETE", first)
    rest(200, "DELETE", f"{queue}/messages/{second['MessageId']}/{second['LockToken']}")
    assert cluster.tercet("peek", queue) == ""


def test_dead_letters_are_received_with_their_reason(rest, queue):
    rest(201, "POST", f"{queue}/messages", "poison")
    for _ in range(2):
        rest(200, "PUT", rest(201, "POST", f"{queue}/messages/head").headers["Location"])
    dead = rest(201, "POST", f"{queue}/$DeadLetterQueue/messages/head")
    assert dead.headers["DeadLetterReason"] == '"MaxDeliveryCountExceeded"'
    rest(200, "DELETE", dead.headers["Location"])


def test_each_waiting_receiver_gets_one_message_of_a_batch(rest, admin, name):
    admin.create_topic(name)
    admin.create_subscription(name, "all")
    batch = [
        {"Body": "a", "BrokerProperties": {"Label": "first"}},
        {"Body": "b", "UserProperties": {"Count": 2}},
    ]
    with ThreadPoolExecutor() as pool:
        head = f"{name}/subscriptions/all/messages/head"
        waiting = [pool.submit(rest, 200, "DELETE", head) for _ in batch]
        rest(201, "POST", f"{name}/messages", json.dumps(batch), BATCH)
        a, b = sorted((each.result() for each in waiting), key=lambda it: it.text)
    assert (a.text, broker_properties(a)["Label"]) == ("a", "first")
    assert (b.text, b.headers["Count"]) == ("b", "2")


def test_a_scheduled_message_waits(rest, admin, queue):
    later = json.dumps({"ScheduledEnqueueTimeUtc": "Fri, 01 Jan 2100 00:00:00 GMT"})
    rest(201, "POST", f"{queue}/messages", "a", {"BrokerProperties": later})
    assert admin.get_queue_runtime_properties(queue).scheduled_message_count == 1


def test_events_go_by_partition_key_and_publisher(rest, cluster, hub):
    rest(201, "POST", f"{hub}/partitions/1/messages", "named", {"size": "3"})
    keyed = {"BrokerProperties": {"PartitionKey": "k", "MessageId": "m"}}
    batch = [{"Body": "keyed", **keyed}, {"Body": {"as": "json"}, **keyed}]
    rest(201, "POST", f"{hub}/messages?api-version=2014-01", json.dumps(batch), BATCH)
    device = Rest(cluster, f"{hub}/publishers/oven")
    device(201, "POST", f"{hub}/publishers/oven/messages", "published")
    device(401, "POST", f"{hub}/publishers/fridge/messages", "forged")

    events = {event["body"]: event for event in cluster.records("consume", hub)}
    assert events.keys() == {"named", "keyed", '{"as":"json"}', "published"}
    assert (events["named"]["partition"], events["named"]["properties"]) == (1, {"size": 3})
    assert (events["keyed"]["key"], events["keyed"]["properties"]) == ("k", {"MessageId": "m"})
    assert events["published"]["key"] == "oven"


def test_a_revoked_publisher_cannot_send_until_it_is_restored(rest, hub):
    rest(201, "PUT", f"{hub}/revokedpublishers/oven%201")
    listed = rest(200, "GET", f"{hub}/revokedpublishers")
    assert texts(listed, "RevokedPublisherDescription/Name") == ["oven 1"]
    assert "revoked" in rest(401, "POST", f"{hub}/publishers/oven%201/messages", "a").text
    rest(200, "DELETE", f"{hub}/revokedpublishers/oven%201")
    rest(201, "POST", f"{hub}/publishers/oven%201/messages", "a")


def test_hubs_and_their_groups_are_administered(rest, hub):
    rule = "<KeyName>a</KeyName><Rights><AccessRights>Send</AccessRights></Rights>"
    settings = {"MessageRetentionInDays": 30, "PartitionCount": 3}
    rules = f"<AuthorizationRule>{rule}</AuthorizationRule>"
    rest(
        200, "PUT", hub, entry("EventHubDescription", AuthorizationRules=rules, **settings), UPDATE
    )
    rest(409, "PUT", hub, entry("EventHubDescription"))
    described = rest(200, "GET", hub)
    assert texts(described, "PartitionIds/string") == ["0", "1", "2"]
    assert (texts(described, "MessageRetentionInDays"), texts(described, "KeyName")) == (
        ["30"],
        ["a"],
    )
    rest(200, "PUT", hub, described.content, UPDATE)
    assert rest(200, "GET", hub).content == described.content
    assert hub in texts(rest(200, "GET", "$Resources/EventHubs"), "entry/title")

    group = f"{hub}/consumergroups/Billing"
    rest(201, "PUT", group, entry("ConsumerGroupDescription"))
    rest(409, "PUT", group, entry("ConsumerGroupDescription"))
    assert texts(rest(200, "GET", group.lower()), "title") == ["Billing"]
    assert texts(rest(200, "GET", f"{hub}/consumergroups?$skip=1"), "entry/title") == ["Billing"]
    rest(201, "POST", f"{hub}/partitions/1/messages", "a")
    assert texts(rest(200, "GET", f"{group}/partitions"), "EndSequenceNumber") == ["-1", "0", "-1"]
    assert texts(rest(200, "GET", f"{group}/partitions/1"), "EndSequenceNumber") == ["0"]
    rest(200, "DELETE", group)
    rest(404, "GET", group)
    rest(200, "DELETE", hub)
    rest(404, "POST", f"{hub}/messages", "a")


def test_a_token_does_only_what_its_policy_and_its_path_allow(cluster, name, queue):
    key = (name, cluster.create_policy(name, "send"))
    sender = Rest(cluster, f"{queue}/messages", key)
    sender(201, "POST", f"{queue}/messages", "a")
    sender(401, "DELETE", f"{queue}/messages/head")
    Rest(cluster, "other")(401, "POST", f"{queue}/messages", "b")
    assert requests.post(f"{sender.base}{queue}/messages", data="c").status_code == 401
    receiver = Rest(cluster, f"{queue}/messages")
    receiver(200, "DELETE", receiver(201, "POST", f"{queue}/messages/head").headers["Location"])
    assert cluster.tercet("peek", queue) == ""


def test_health_needs_no_token(rest):
    assert requests.get(rest.base + "health").json() == {"status": "healthy"}


def test_bad_input_is_refused_by_its_cause(rest, cluster, admin, name):
    queue, hub = admin.create_queue(name).name, f"{name}-hub"
    rest(201, "PUT", hub, entry("EventHubDescription"))
    send, described = f"{queue}/messages", "QueueDescription"
    for status, cause, *request in [
        (400, "no JSON object", "POST", send, "a", {"BrokerProperties": "[]"}),
        (400, "TimeToLive", "POST", send, "a", {"BrokerProperties": '{"TimeToLive":-1}'}),
        (400, "JSON array", "POST", send, "[" * 10_000, BATCH),
        (400, "in item 1", "POST", send, '[{}, {"UserProperties": {"a": []}}]', BATCH),
        (400, "no events or messages", "POST", send, "[]", BATCH),
        (413, "the limit is 1048576", "POST", send, "a" * 2**20),
        (413, "2097152", "POST", send, "a" * (2**21 + 1)),
        (404, "no partition 9", "POST", f"{hub}/partitions/9/messages", "a"),
        (404, "no queue or topic", "POST", "missing/messages", "a"),
        (400, "lock token", "POST", f"{send}/1/no-uuid"),
        (400, "timeout", "POST", f"{send}/head?timeout=soon"),
        (400, "not UTF-8", "GET", "%ff"),
        (400, "$top", "GET", "$Resources/queues?$top=0"),
        (405, "PATCH", "PATCH", queue),
        (400, "XML", "PUT", "new", "<entry>"),
        (400, "Colour", "PUT", "new", entry(described, Colour="red")),
        (400, "Anonymous", "PUT", "new", entry(described, IsAnonymousAccessible="true")),
        (400, "LockDuration", "PUT", "new", entry(described, LockDuration="5")),
        (400, "not a TopicDescription", "PUT", queue, entry("TopicDescription"), UPDATE),
        (
            400,
            "CaptureDescription",
            "PUT",
            "new",
            entry("EventHubDescription", CaptureDescription=""),
        ),
    ]:
        (detail,) = texts(rest(status, *request), "Detail")
        assert cause in detail
    assert cluster.tercet("peek", queue) == ""
