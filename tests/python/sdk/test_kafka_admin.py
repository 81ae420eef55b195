"""Topics and their settings."""

import pytest
from confluent_kafka import KafkaException
from confluent_kafka.admin import (
    AdminClient,
    AlterConfigOpType,
    ConfigEntry,
    ConfigResource,
    NewPartitions,
    NewTopic,
)
from kafka_support import outcome, settings
from support import PATIENCE_SECONDS, eventually


@pytest.fixture(scope="module")
def kafka(cluster):
    return AdminClient(settings(cluster))


def configs(kafka, hub):
    entries = outcome(kafka.describe_configs([ConfigResource("topic", hub)]))
    return [entries[it].value for it in ("cleanup.policy", "retention.ms", "retention.bytes")]


def test_the_cluster_has_its_nodes_and_zones(cluster, kafka):
    def nodes():
        described = kafka.describe_cluster().result(PATIENCE_SECONDS)
        return {(f"{node.host}:{node.port}", node.rack) for node in described.nodes}

    eventually(lambda: nodes() == {(node["kafka"], node["zone"]) for node in cluster.nodes})


def test_a_topic_is_created_grown_and_deleted(kafka, name):
    def described():
        return kafka.list_topics(name, PATIENCE_SECONDS).topics[name]

    outcome(kafka.create_topics([NewTopic(name, 2)], validate_only=True))
    outcome(kafka.create_topics([NewTopic(name, 2, 1, config={"retention.ms": "60000"})]))
    assert configs(kafka, name) == ["delete", "60000", "-1"]
    outcome(kafka.create_partitions([NewPartitions(name, 6)]))
    eventually(lambda: {it.leader for it in described().partitions.values()} == {1, 2, 3})
    assert [sorted(it.replicas) for it in described().partitions.values()] == [[1, 2, 3]] * 6

    with pytest.raises(KafkaException, match="TOPIC_ALREADY_EXISTS"):
        outcome(kafka.create_topics([NewTopic(name, 2)]))
    with pytest.raises(KafkaException, match="INVALID_PARTITIONS"):
        outcome(kafka.create_partitions([NewPartitions(name, 3)]))
    outcome(kafka.delete_topics([name]))
    assert name not in kafka.list_topics(timeout=PATIENCE_SECONDS).topics


def test_retention_applies_only_while_the_policy_says_delete(kafka, name):
    def change(setting, operation, value):
        entry = ConfigEntry(setting, value, incremental_operation=AlterConfigOpType[operation])
        outcome(
            kafka.incremental_alter_configs(
                [ConfigResource("topic", name, incremental_configs=[entry])]
            )
        )
        return configs(kafka, name)

    config = {"cleanup.policy": "compact", "retention.ms": "1000", "segment.bytes": "1000000"}
    outcome(kafka.create_topics([NewTopic(name, 1, config=config)]))
    assert configs(kafka, name) == ["compact", "-1", "-1"]
    assert change("cleanup.policy", "SET", "delete") == ["delete", "-1", "-1"]
    assert change("retention.bytes", "SET", "5000000") == ["delete", "-1", "5000000"]
    assert change("retention.ms", "DELETE", None) == ["delete", "604800000", "5000000"]
    assert change("cleanup.policy", "APPEND", "compact") == [
        "compact,delete",
        "604800000",
        "5000000",
    ]


@pytest.mark.parametrize(
    ("setting", "value", "flaw"),
    [
        ("retention.ms", "soon", "whole number"),
        ("retention.ms", "5", "between 1 second"),
        ("cleanup.policy", "shred", "delete, compact or both"),
        ("message.timestamp.type", "LogAppendTime", "always CreateTime"),
        ("colour", "red", "no such setting"),
    ],
)
def test_a_bad_setting_is_refused_with_its_flaw(kafka, name, setting, value, flaw):
    with pytest.raises(KafkaException, match=f"INVALID_CONFIG.*{setting}.*{flaw}"):
        outcome(kafka.create_topics([NewTopic(name, 1, config={setting: value})]))
