"""Every public method of azure-servicebus's administration clients, the sync and the async one."""

import asyncio
import inspect
from datetime import UTC, datetime, timedelta
from unittest.mock import ANY

import pytest
from azure.core.async_paging import AsyncItemPaged
from azure.core.exceptions import (
    ClientAuthenticationError,
    HttpResponseError,
    ResourceExistsError,
    ResourceNotFoundError,
)
from azure.servicebus.aio.management import ServiceBusAdministrationClient as AsyncClient
from azure.servicebus.management import (
    AuthorizationRule,
    CorrelationRuleFilter,
    FalseRuleFilter,
    SqlRuleAction,
    SqlRuleFilter,
    TrueRuleFilter,
)
from azure.servicebus.management import ServiceBusAdministrationClient as SyncClient

KEY = "a" * 43 + "="


class Awaited:
    """Gives the async client the face of the sync one, so that one test serves both."""

    def __init__(self, client, runner):
        self.client, self.runner = client, runner

    def __getattr__(self, method):
        async def call(*args, **options):
            result = getattr(self.client, method)(*args, **options)
            if isinstance(result, AsyncItemPaged):
                return [item async for item in result]
            return await result if inspect.isawaitable(result) else result

        return lambda *args, **options: self.runner.run(call(*args, **options))


@pytest.fixture(params=["sync", "async"])
def connect(request, cluster):
    clients = []

    def connect(key_name=cluster.key_name, key=cluster.key):
        string = cluster.connection_string.replace(cluster.key_name, key_name)
        kind = SyncClient if request.param == "sync" else AsyncClient
        client = kind.from_connection_string(
            string.replace(cluster.key, key), connection_verify=cluster.ca_file
        )
        clients.append(client if kind is SyncClient else Awaited(client, runner))
        return clients[-1]

    with asyncio.Runner() as runner:
        yield connect
        for client in clients:
            client.close()


@pytest.fixture
def admin(connect):
    return connect()


def assert_has(properties, expected):
    assert {name: getattr(properties, name) for name in expected} == expected


def named(name, listed):
    (match,) = (each for each in listed if each.name == name)
    return match


def test_a_queue_keeps_every_setting(admin, cluster, name):
    admin.create_queue(f"{name}-next")
    settings = {
        "auto_delete_on_idle": timedelta(days=2),
        "dead_lettering_on_message_expiration": True,
        "default_message_time_to_live": timedelta(minutes=11, milliseconds=500),
        "duplicate_detection_history_time_window": timedelta(minutes=12),
        "enable_batched_operations": False,
        "enable_express": True,
        "enable_partitioning": True,
        "lock_duration": timedelta(seconds=13),
        "max_delivery_count": 14,
        "max_size_in_megabytes": 3072,
        "max_message_size_in_kilobytes": 1024,
        "requires_duplicate_detection": True,
        "requires_session": True,
        "user_metadata": "<é> & 'more'",
        "forward_dead_lettered_messages_to": f"sb://{cluster.address}/{name}-next",
    }
    assert_has(admin.create_queue(f"EU/{name}", **settings), settings)
    queue = admin.get_queue(f"eu/{name}")
    assert_has(queue, settings | {"status": "Active", "availability_status": "Available"})
    assert_has(named(f"EU/{name}", admin.list_queues()), settings)

    changes = {"max_delivery_count": 3, "status": "SendDisabled", "enable_express": False}
    admin.update_queue(queue, **changes)
    assert_has(admin.get_queue(f"eu/{name}"), settings | changes)
    with pytest.raises(HttpResponseError, match="sessions cannot change"):
        admin.update_queue(queue, requires_session=False)
    with pytest.raises(ResourceExistsError):
        admin.create_queue(f"eu/{name}")

    admin.delete_queue(f"eu/{name}")
    for call in [admin.get_queue, admin.get_queue_runtime_properties, admin.delete_queue]:
        with pytest.raises(ResourceNotFoundError):
            call(f"eu/{name}")
    with pytest.raises(ResourceNotFoundError):
        admin.update_queue(queue)


def test_defaults_survive_being_sent_back_and_an_update_by_tercets_own_tools(admin, cluster, name):
    created = admin.create_queue(name, enable_express=True)
    assert created.default_message_time_to_live.days == 10675199
    assert_has(created, {"lock_duration": timedelta(minutes=1), "max_delivery_count": 10})
    (before,) = cluster.records("queue", "show", name)
    admin.update_queue(created)
    assert cluster.records("queue", "show", name) == [before | {"updated": ANY}]
    cluster.tercet("queue", "update", name, "--max-deliveries", 4)
    assert_has(admin.get_queue(name), {"enable_express": True, "max_delivery_count": 4})


def test_a_queue_counts_its_messages(admin, cluster, name):
    admin.create_queue(name)
    cluster.tercet("send", name, input="a\nb\n")
    cluster.tercet("send", name, "--delay", "1h", input="c\n")
    counts = {
        "active_message_count": 2,
        "scheduled_message_count": 1,
        "total_message_count": 3,
        "dead_letter_message_count": 0,
        "transfer_message_count": 0,
        "transfer_dead_letter_message_count": 0,
    }
    runtime = admin.get_queue_runtime_properties(name)
    assert_has(runtime, counts)
    assert runtime.size_in_bytes > 0
    assert abs(datetime.now(UTC) - runtime.created_at_utc) < timedelta(hours=1)
    assert_has(named(name, admin.list_queues_runtime_properties()), counts)


def test_a_topic_keeps_every_setting(admin, cluster, name):
    settings = {
        "auto_delete_on_idle": timedelta(hours=10),
        "default_message_time_to_live": timedelta(days=14),
        "duplicate_detection_history_time_window": timedelta(seconds=30),
        "requires_duplicate_detection": False,
        "enable_batched_operations": False,
        "support_ordering": False,
        "max_size_in_megabytes": 1024,
        "user_metadata": "news",
    }
    assert_has(admin.create_topic(name, **settings), settings)
    admin.update_topic(admin.get_topic(name), user_metadata="old news")
    assert_has(named(name, admin.list_topics()), settings | {"user_metadata": "old news"})
    assert name not in [queue.name for queue in admin.list_queues()]

    admin.create_subscription(name, "all")
    cluster.tercet("send", name, "--delay", "1h", input="a\n")
    counts = {"subscription_count": 1, "scheduled_message_count": 1}
    assert_has(admin.get_topic_runtime_properties(name), counts)
    assert_has(named(name, admin.list_topics_runtime_properties()), counts)
    admin.delete_topic(name)
    with pytest.raises(ResourceNotFoundError):
        admin.get_topic(name)


def test_a_subscription_keeps_every_setting(admin, cluster, name):
    admin.create_topic(name)
    admin.create_queue(f"{name}-next")
    settings = {
        "lock_duration": timedelta(seconds=30),
        "default_message_time_to_live": timedelta(hours=1),
        "dead_lettering_on_message_expiration": True,
        "dead_lettering_on_filter_evaluation_exceptions": False,
        "max_delivery_count": 2,
        "enable_batched_operations": False,
        "auto_delete_on_idle": timedelta(days=1),
        "user_metadata": "mine",
    }
    created = admin.create_subscription(name, "Late", forward_to=f"{name}-next", **settings)
    assert_has(created, settings | {"forward_to": f"sb://{cluster.address}/{name}-next"})
    admin.update_subscription(name, admin.get_subscription(name, "late"), forward_to=None)
    assert_has(named("Late", admin.list_subscriptions(name)), settings | {"forward_to": None})

    cluster.tercet("send", name, input="a\nb\n")
    counts = {"active_message_count": 2, "total_message_count": 2, "dead_letter_message_count": 0}
    assert_has(admin.get_subscription_runtime_properties(name, "late"), counts)
    assert_has(named("Late", admin.list_subscriptions_runtime_properties(name)), counts)
    admin.delete_subscription(name, "late")
    with pytest.raises(ResourceNotFoundError):
        admin.get_subscription(name, "late")


def test_rules_keep_their_types_and_choose_messages(admin, cluster, name):
    admin.create_topic(name)
    admin.create_subscription(name, "s")
    assert type(admin.get_rule(name, "s", "$Default").filter) is TrueRuleFilter
    admin.delete_rule(name, "s", "$Default")

    values = {"text": "é", "int": 7, "long": 2**40, "double": 1.5, "flag": True}
    values["time"] = datetime(2020, 7, 5, 11, 12, 13, tzinfo=UTC)
    fields = {field: field for field in ["correlation_id", "message_id", "to", "reply_to"]}
    fields |= {field: field for field in ["label", "session_id", "reply_to_session_id"]}
    fields |= {"content_type": "text/plain", "properties": values}
    admin.create_rule(name, "s", "exact", filter=CorrelationRuleFilter(**fields))
    assert_has(admin.get_rule(name, "s", "exact").filter, fields)

    parameters = {"@colour": "red", "@wait": timedelta(hours=25)}
    action = SqlRuleAction("SET seen = @seen", parameters={"@seen": True})
    condition = SqlRuleFilter("colour = @colour", parameters=parameters)
    admin.create_rule(name, "s", "sql", filter=condition, action=action)
    admin.create_rule(name, "s", "never", filter=FalseRuleFilter())
    exact, never, sql = admin.list_rules(name, "s", max_page_size=2)
    assert (exact.action, type(never.filter)) == (None, FalseRuleFilter)
    assert_has(sql.filter, {"sql_expression": "colour = @colour", "parameters": parameters})
    assert_has(sql.action, {"sql_expression": "SET seen = @seen", "parameters": {"@seen": True}})

    sql.filter.parameters["@colour"] = "blue"
    admin.update_rule(name, "s", sql)
    for colour in ["red", "blue"]:
        cluster.tercet("send", name, "--property", f"colour={colour}", input=colour)
    assert cluster.tercet("peek", f"{name}/s") == "blue\n"

    with pytest.raises(ResourceExistsError):
        admin.create_rule(name, "s", "sql")
    with pytest.raises(HttpResponseError, match="filter"):
        admin.create_rule(name, "s", "broken", filter=SqlRuleFilter("colour = "))
    admin.delete_rule(name, "s", "sql")
    with pytest.raises(ResourceNotFoundError):
        admin.update_rule(name, "s", sql)


def test_lists_come_in_pages_of_any_size(admin, name):
    admin.create_topic(name)
    names = [f"s{number}" for number in range(4)]
    for each in names:
        admin.create_subscription(name, each)
    for size in [1, 3, 4, 5]:
        assert [it.name for it in admin.list_subscriptions(name, max_page_size=size)] == names
    assert [it.name for it in admin.list_subscriptions(name, start_index=3)] == ["s3"]
    assert list(admin.list_subscriptions(name, start_index=4)) == []


def test_authorization_rules_are_policies(admin, name):
    rules = [
        AuthorizationRule(key_name="reader", rights=["Listen"], primary_key=KEY),
        AuthorizationRule(key_name="owner", rights=["Manage", "Send", "Listen"]),
    ]
    queue = admin.create_queue(name, authorization_rules=rules)
    owner, reader = queue.authorization_rules
    assert_has(reader, {"key_name": "reader", "rights": ["Listen"], "primary_key": KEY})
    assert owner.rights == ["Manage", "Send", "Listen"] and len(owner.secondary_key) == 44

    reader.rights = ["Send"]
    admin.update_queue(queue, authorization_rules=[reader])
    (kept,) = named(name, admin.list_queues()).authorization_rules
    assert_has(kept, {"rights": ["Send"], "secondary_key": reader.secondary_key})
    admin.update_queue(queue, authorization_rules=[])
    assert not admin.get_queue(name).authorization_rules


def test_a_key_that_may_not_manage_sees_no_keys_and_changes_nothing(admin, connect, cluster, name):
    admin.create_queue(name, authorization_rules=[AuthorizationRule(key_name="a", rights=["Send"])])
    listener = connect(name, cluster.create_policy(name, "listen"))
    assert not listener.get_queue(name).authorization_rules
    with pytest.raises(ClientAuthenticationError, match="lacks the right"):
        listener.delete_queue(name)
    with pytest.raises(ClientAuthenticationError, match="not signed"):
        connect(key=KEY).get_namespace_properties()


def test_what_cannot_be_honoured_is_refused_by_name(admin, name):
    for create, settings, cause in [
        (admin.create_queue, {"max_message_size_in_kilobytes": 102400}, "MaxMessageSize"),
        (admin.create_topic, {"auto_delete_on_idle": timedelta(seconds=1)}, "idle time"),
        (admin.create_queue, {"lock_duration": timedelta(0)}, "a lock lasts"),
        (admin.create_queue, {"forward_to": "nowhere"}, "cannot forward to nowhere"),
    ]:
        with pytest.raises(HttpResponseError, match=cause):
            create(name, **settings)


def test_the_namespace_is_named_after_its_host(admin):
    assert_has(admin.get_namespace_properties(), {"name": "localhost", "messaging_sku": "Premium"})
