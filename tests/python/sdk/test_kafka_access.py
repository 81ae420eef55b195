"""Authentication, and what each right allows."""

import time

import pytest
from confluent_kafka import ConsumerGroupTopicPartitions, KafkaException, Producer, TopicPartition
from confluent_kafka.admin import AdminClient, ConfigResource, NewPartitions, NewTopic
from kafka_support import consumer, outcome, produce, read, settings
from support import PATIENCE_SECONDS, eventually, unique_name


def check(error):
    if error:
        raise KafkaException(error)


class Caller:
    """Each method is one of Kafka's operations, on a hub that has a record."""

    def __init__(self, cluster, hub, password):
        self.cluster, self.hub, self.password = cluster, hub, password
        self.admin = AdminClient(settings(cluster, password))
        self.group = unique_name()

    def consumer(self):
        return consumer(self.cluster, self.group, password=self.password, fetch_wait_max_ms=20)

    def metadata(self):
        check(self.admin.list_topics(self.hub, PATIENCE_SECONDS).topics[self.hub].error)

    def describe_configs(self):
        outcome(self.admin.describe_configs([ConfigResource("topic", self.hub)]))

    def produce(self):
        (report,) = produce(self.cluster, self.hub, [{"partition": 0}], password=self.password)
        check(report.error())

    def fetch(self):
        # librdkafka would wait in silence for a topic that it may not describe.
        self.metadata()
        with self.consumer() as reader:
            reader.assign([TopicPartition(self.hub, 0, 0)])
            check(reader.poll(PATIENCE_SECONDS).error())

    def join(self):
        with self.consumer() as member:
            member.subscribe([self.hub])
            check(member.poll(PATIENCE_SECONDS).error())

    def commit(self):
        with self.consumer() as reader:
            reader.commit(offsets=[TopicPartition(self.hub, 0, 1)], asynchronous=False)

    def committed(self):
        wanted = ConsumerGroupTopicPartitions(self.group, [TopicPartition(self.hub, 0)])
        outcome(self.admin.list_consumer_group_offsets([wanted]))

    def list_groups(self):
        for error in self.admin.list_consumer_groups().result(PATIENCE_SECONDS).errors:
            check(error)

    def delete_group(self):
        outcome(self.admin.delete_consumer_groups([self.group]))

    def grow(self):
        outcome(self.admin.create_partitions([NewPartitions(self.hub, 2)]))

    def create(self):
        outcome(self.admin.create_topics([NewTopic(unique_name(), 1)]))

    def delete(self):
        outcome(self.admin.delete_topics([self.hub]))


ANY = {"send", "listen", "monitor", "manage"}
RIGHTS = {
    Caller.metadata: ANY,
    Caller.describe_configs: ANY,
    Caller.produce: {"send", "manage"},
    Caller.fetch: {"listen", "manage"},
    Caller.join: {"listen", "manage"},
    Caller.commit: {"listen", "manage"},
    Caller.committed: {"listen", "monitor", "manage"},
    Caller.list_groups: {"monitor", "manage"},
    Caller.delete_group: {"manage"},
    Caller.grow: {"manage"},
    Caller.create: {"manage"},
    Caller.delete: {"manage"},
}


@pytest.fixture
def hub(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", 1)
    cluster.tercet("produce", name, input="first")
    return name


def allows(operation, caller):
    try:
        operation(caller)
    except KafkaException as refusal:
        assert "authorization failed" in str(refusal).lower().replace("_", " "), operation
        return False
    return True


def key_of(cluster, *words):
    (policy,) = cluster.records("policy", "create", unique_name(), *words)
    return policy["connection_string"]


@pytest.mark.parametrize("right", sorted(ANY))
def test_each_operation_takes_its_right(cluster, hub, right):
    caller = Caller(cluster, hub, key_of(cluster, "--rights", right))
    allowed = {operation.__name__: allows(operation, caller) for operation in RIGHTS}
    assert allowed == {operation.__name__: right in rights for operation, rights in RIGHTS.items()}


def test_the_key_of_one_hub_reaches_neither_another_nor_its_groups(cluster, hub):
    own = unique_name()
    cluster.tercet("hub", "create", own, "--partitions", 1)
    cluster.tercet("produce", own, input="own")
    key = key_of(cluster, "--on", own, "--rights", "manage")
    trespasser, owner = Caller(cluster, hub, key), Caller(cluster, own, key)
    assert [operation.__name__ for operation in RIGHTS if allows(operation, trespasser)] == []
    assert list(owner.admin.list_topics(timeout=PATIENCE_SECONDS).topics) == [own]
    with consumer(cluster, owner.group) as member:
        member.subscribe([hub])
        assert member.poll(PATIENCE_SECONDS).value() == b"first"
        assert not allows(Caller.join, owner)
    assert allows(Caller.join, owner)


@pytest.mark.parametrize(
    ("change", "advice"),
    [
        ({"sasl.username": "admin"}, "must be $ConnectionString"),
        ({"sasl.password": "secret"}, "lacks Endpoint"),
        (
            {"sasl.password": "Endpoint=sb://a;SharedAccessKeyName=n;SharedAccessKey=k"},
            "not signed",
        ),
    ],
)
def test_wrong_credentials_are_refused_with_advice(cluster, change, advice):
    errors = []
    producer = Producer({**settings(cluster, error_cb=errors.append), **change})
    producer.produce("any", b"")
    eventually(lambda: producer.poll(0.05) and any(advice in error.str() for error in errors))


def test_tls_carries_records(cluster, hub):
    secured = {"security_protocol": "SASL_SSL", "ssl_ca_location": cluster.ca_file}
    produce(cluster, hub, [{"value": bytes(500_000)}], **secured)
    assert [len(record.value()) for record in read(cluster, hub, **secured)] == [5, 500_000]


def test_a_bearer_of_short_tokens_renews_them_and_carries_on(cluster, hub):
    tokens = []

    def renew(_):
        tokens.append(cluster.tercet("token", "--hub", hub, "--valid-for", "8s").strip())
        return tokens[-1], time.time() + 2

    bearer = settings(
        cluster, sasl_mechanism="OAUTHBEARER", oauth_cb=renew, enable_idempotence=True
    )
    del bearer["sasl.username"], bearer["sasl.password"]
    producer, errors, first_expiry = Producer(bearer), [], time.monotonic() + 9
    while time.monotonic() < first_expiry or not errors:
        producer.produce(hub, b"", on_delivery=lambda error, _: errors.append(error))
        assert producer.flush(PATIENCE_SECONDS) == 0
        time.sleep(0.2)
    assert not any(errors)
    assert len(tokens) > 1
