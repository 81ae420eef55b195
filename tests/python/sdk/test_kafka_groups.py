"""Consumer groups and their offsets."""

import subprocess

import pytest
from confluent_kafka import ConsumerGroupState, KafkaError, KafkaException, TopicPartition
from confluent_kafka.admin import AdminClient
from kafka_support import Member, await_shares, consumer, outcome, produce, settings
from support import PATIENCE_SECONDS, eventually


@pytest.fixture
def hub(cluster, name):
    cluster.tercet("hub", "create", name, "--partitions", 4)
    return name


def fill(cluster, hub, start):
    produce(
        cluster, hub, [{"value": b"%d" % it, "partition": it % 4} for it in range(start, start + 8)]
    )


def shown(cluster, hub):
    return cluster.records("group", "show", hub, hub)[0]


def await_commits(cluster, hub):
    eventually(lambda: shown(cluster, hub)["lag"] == 0)


def values(*members):
    return sorted(int(record.value()) for member in members for record in member.records)


@pytest.mark.parametrize(("strategy", "revoked"), [("range", 4), ("cooperative-sticky", 2)])
def test_members_share_the_partitions_and_read_each_record_once(cluster, hub, strategy, revoked):
    with Member(cluster, hub, hub, partition_assignment_strategy=strategy) as first:
        fill(cluster, hub, 0)
        eventually(lambda: len(first.records) == 8)
        eventually(lambda: cluster.records("group", "list", hub)[1:])
        await_commits(cluster, hub)
        with Member(cluster, hub, hub, partition_assignment_strategy=strategy) as second:
            await_shares([first, second], [2, 2])
            assert len(first.revoked) == revoked
            fill(cluster, hub, 8)
            eventually(lambda: len(values(first, second)) >= 16)
            await_commits(cluster, hub)
            owned = sorted(sorted(it.partitions) for it in (first, second))
            eventually(
                lambda: sorted(it["partitions"] for it in shown(cluster, hub)["members"]) == owned
            )
        await_shares([first], [4])
        fill(cluster, hub, 16)
        eventually(lambda: len(values(first, second)) >= 24)
    assert values(first, second) == list(range(24))


def test_a_static_member_comes_back_without_a_rebalance_and_fences_its_earlier_self(cluster, hub):
    def static(instance):
        return Member(cluster, hub, hub, group_instance_id=instance)

    with static("steady") as steady:
        with static("restless") as earlier:
            await_shares([steady, earlier], [2, 2])
            revoked, owned = list(steady.revoked), set(earlier.partitions)
            with static("restless") as later:
                eventually(lambda: later.partitions == owned)
                assert "fenced" in eventually(lambda: earlier.errors)[0].error().str()
        assert steady.revoked == revoked


def test_committed_offsets_are_the_checkpoints_of_the_hubs_group(cluster, hub):
    fill(cluster, hub, 0)
    with consumer(cluster, "billing") as reader:
        reader.commit(offsets=[TopicPartition(hub, 0, 1, "a note")], asynchronous=False)
        first, second = reader.committed([TopicPartition(hub, 0), TopicPartition(hub, 1)])
        assert (first.offset, first.metadata, second.offset < 0) == (1, "a note", True)
        (group,) = cluster.records("group", "show", hub, "billing")
        assert (group["lag"], group["partitions"][0]["checkpoint"]) == (7, 1)

        assert len(cluster.records("consume", hub, "--group", "billing")) == 7
        assert reader.committed([TopicPartition(hub, 0)])[0].offset == 2
        with pytest.raises(KafkaException, match="OFFSET_OUT_OF_RANGE"):
            reader.commit(offsets=[TopicPartition(hub, 0, 3)], asynchronous=False)


def test_a_group_is_reset_only_once_its_members_have_stopped(cluster, hub):
    reset = ["group", "reset", hub, hub, "--to", "earliest", "--yes"]
    with Member(cluster, hub, hub) as member:
        fill(cluster, hub, 0)
        eventually(lambda: len(member.records) == 8)
        eventually(lambda: cluster.records("group", "list", hub)[1:])
        assert "stop them first" in cluster.tercet(*reset, fails=True)
    cluster.tercet(*reset)
    assert shown(cluster, hub)["lag"] == 8


def test_a_group_is_listed_described_and_deleted_once_it_is_empty(cluster, hub):
    admin, group = AdminClient(settings(cluster)), f"any text: {hub}"

    def listed():
        return [it.group_id for it in admin.list_consumer_groups().result(PATIENCE_SECONDS).valid]

    fill(cluster, hub, 0)
    with Member(cluster, group, hub, client_id="worker") as member:
        eventually(lambda: len(member.records) == 8 and group in listed())
        described = outcome(admin.describe_consumer_groups([group]))
        (only,) = described.members
        assert (described.state, only.client_id) == (ConsumerGroupState.STABLE, "worker")
        assert len(only.assignment.topic_partitions) == 4
        with pytest.raises(KafkaException) as refusal:
            outcome(admin.delete_consumer_groups([group]))
        assert refusal.value.args[0].code() == KafkaError.NON_EMPTY_GROUP
        with (
            consumer(cluster, group) as outsider,
            pytest.raises(KafkaException, match="UNKNOWN_MEMBER"),
        ):
            outsider.commit(offsets=[TopicPartition(hub, 0, 0)], asynchronous=False)
    eventually(lambda: not outcome(admin.describe_consumer_groups([group])).members)
    assert len(cluster.records("group", "list", hub)) == 2
    outcome(admin.delete_consumer_groups([group]))
    assert group not in listed()
    assert len(cluster.records("group", "list", hub)) == 1


def test_a_group_is_not_deleted_under_a_native_member(cluster, hub):
    fill(cluster, hub, 0)
    with consumer(cluster, hub) as reader:
        reader.commit(offsets=[TopicPartition(hub, 0, 1)], asynchronous=False)
    admin = AdminClient(settings(cluster))
    command = [cluster.nodes[0]["command"][0], "consume", hub, "--group", hub, "--follow"]
    command += ["--connection", cluster.connection_string]
    with subprocess.Popen(command, stdout=subprocess.PIPE) as native:
        try:
            assert native.stdout.readline()
            with pytest.raises(KafkaException, match="NON_EMPTY_GROUP"):
                outcome(admin.delete_consumer_groups([hub]))
        finally:
            native.kill()
