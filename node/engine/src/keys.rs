//! Every kind of row, and its key. Integers are big-endian, so keys sort as the numbers do.

use std::collections::BTreeSet;

use minicbor::bytes::ByteVec;
use tercet_model::{
    Capture, EntityId, EntityName, EntityPath, GroupId, GroupName, HubId, HubName, Offset,
    PartitionId, PolicyPath, SequenceNumber, ShardId, SubQueue, Throughput, Timestamp,
};

use crate::blobs::{Account, CheckpointRow, ContainerRow, Properties};
use crate::bodies::{BundleRow, ChunkRow};
use crate::catalog::access::PolicyRow;
use crate::catalog::entities::{EntityRow, RuleRow};
use crate::catalog::notes::Sections;
use crate::catalog::{GroupRow, HubRow, Totals};
use crate::groups::{Commit, GroupKey, Member, Reader, Roster, Seats, Takeover};
use crate::hubs::capture::Fault;
use crate::hubs::{BatchRow, Chore, PartitionRow, ProducerRow};
use crate::kafka::{self, MemberId};
use crate::map::Map;
use crate::outbox::{InboxRow, OutboxRow, Parcel};
use crate::queues::{Fingerprint, QueueKey, QueueRow, Run, SessionRow};
use crate::requests::{Caller, CallerRow};
use crate::table::Key;
use crate::timers::Timer;
use crate::{Intent, Task, encode};

/// The latest time that any command has carried.
pub(crate) fn clock() -> Key<Timestamp> {
    Key::tagged(0)
}

/// Followed by the time at which the timer is due, and the key of the row that it concerns.
pub(crate) fn timers() -> Key<(Timestamp, Timer)> {
    Key::tagged(1)
}

/// No timer is due before this time.
pub(crate) fn timers_start() -> Key<Timestamp> {
    Key::tagged(2)
}

pub(crate) fn tasks() -> Key<Task> {
    Key::tagged(3)
}

pub(crate) fn task(task: Task) -> Key<Task> {
    tasks().and(encode(&task))
}

pub(crate) fn caller(caller: Caller) -> Key<CallerRow> {
    Key::tagged(4).and(encode(&caller))
}

/// How many producers and callers the shard remembers.
pub(crate) fn remembered() -> Key<u64> {
    Key::tagged(15)
}

pub(crate) fn catalog_totals() -> Key<Totals> {
    Key::tagged(16)
}

pub(crate) fn hubs() -> Key<HubRow> {
    Key::tagged(17)
}

pub(crate) fn hub(name: &HubName) -> Key<HubRow> {
    hubs().and(name.folded())
}

pub(crate) fn groups(hub: HubId) -> Key<GroupRow> {
    Key::tagged(18).and(hub.0.to_be_bytes())
}

pub(crate) fn group(hub: HubId, name: &GroupName) -> Key<GroupRow> {
    groups(hub).and(name.folded())
}

pub(crate) fn all_intents() -> Key<(u64, Intent)> {
    Key::tagged(19)
}

/// Followed by the intent's sequence number.
pub(crate) fn intents(shard: ShardId) -> Key<(u64, Intent)> {
    all_intents().and(shard.0.to_be_bytes())
}

pub(crate) fn cluster_throughput() -> Key<Option<Throughput>> {
    Key::tagged(20)
}

pub(crate) fn all_entities() -> Key<EntityRow> {
    Key::tagged(21)
}

/// The subscriptions of a topic, or else the queues and topics.
pub(crate) fn entities(topic: Option<EntityId>) -> Key<EntityRow> {
    all_entities().and(topic.map_or(0, |id| id.0).to_be_bytes())
}

pub(crate) fn entity(topic: Option<EntityId>, folded_name: &str) -> Key<EntityRow> {
    entities(topic).and(folded_name)
}

pub(crate) fn entity_path(id: EntityId) -> Key<EntityPath> {
    Key::tagged(22).and(id.0.to_be_bytes())
}

pub(crate) fn topic_rules(topic: EntityId) -> Key<RuleRow> {
    Key::tagged(23).and(topic.0.to_be_bytes())
}

/// Followed by the rule's folded name.
pub(crate) fn rules(topic: EntityId, subscription: EntityId) -> Key<RuleRow> {
    topic_rules(topic).and(subscription.0.to_be_bytes())
}

/// The entities that forward to this name.
pub(crate) fn forwarders(target: &EntityName) -> Key<()> {
    Key::tagged(24).and(target.folded()).and([0])
}

pub(crate) fn forwarder(target: &EntityName, source: EntityId) -> Key<()> {
    forwarders(target).and(source.0.to_be_bytes())
}

pub(crate) fn map() -> Key<Map> {
    Key::tagged(25)
}

pub(crate) fn all_policies() -> Key<PolicyRow> {
    Key::tagged(26)
}

/// Those of an entity, or else of the cluster.
pub(crate) fn policies(entity: Option<&EntityName>) -> Key<PolicyRow> {
    all_policies().and(entity.map(EntityName::folded).unwrap_or_default()).and([0])
}

pub(crate) fn policy(path: &PolicyPath) -> Key<PolicyRow> {
    policies(path.entity.as_ref()).and(path.name.folded())
}

pub(crate) fn revoked_publishers(hub: HubId) -> Key<String> {
    Key::tagged(27).and(hub.0.to_be_bytes())
}

/// Holds the name as it was written.
pub(crate) fn revoked_publisher(hub: HubId, name: &str) -> Key<String> {
    revoked_publishers(hub).and(name.to_lowercase())
}

/// The sequence number of the last intent that this shard has fulfilled.
pub(crate) fn fulfilled() -> Key<u64> {
    Key::tagged(32)
}

pub(crate) fn all_partitions() -> Key<PartitionRow> {
    Key::tagged(33)
}

pub(crate) fn partitions(hub: HubId) -> Key<PartitionRow> {
    all_partitions().and(hub.0.to_be_bytes())
}

pub(crate) fn partition(hub: HubId, partition: PartitionId) -> Key<PartitionRow> {
    partitions(hub).and(partition.to_be_bytes())
}

pub(crate) fn all_batches() -> Key<BatchRow> {
    Key::tagged(34)
}

pub(crate) fn hub_batches(hub: HubId) -> Key<BatchRow> {
    all_batches().and(hub.0.to_be_bytes())
}

pub(crate) fn partition_of_batch(key: &Key<BatchRow>) -> (HubId, PartitionId) {
    let (hub, rest) = key.as_bytes()[1..].split_first_chunk().expect("the key is a batch's");
    let partition = rest.first_chunk().expect("the key is a batch's");
    (HubId(u64::from_be_bytes(*hub)), PartitionId::from_be_bytes(*partition))
}

/// Followed by the batch's last offset, so that a seek to any of its offsets finds it.
pub(crate) fn batches(hub: HubId, partition: PartitionId) -> Key<BatchRow> {
    hub_batches(hub).and(partition.to_be_bytes())
}

pub(crate) fn hub_producers(hub: HubId) -> Key<ProducerRow> {
    Key::tagged(35).and(hub.0.to_be_bytes())
}

pub(crate) fn producer(hub: HubId, partition: PartitionId, producer: u64) -> Key<ProducerRow> {
    hub_producers(hub).and(partition.to_be_bytes()).and(producer.to_be_bytes())
}

pub(crate) fn hub_checkpoints(hub: HubId) -> Key<Offset> {
    Key::tagged(36).and(hub.0.to_be_bytes())
}

pub(crate) fn checkpoints(hub: HubId, group: GroupId) -> Key<Offset> {
    hub_checkpoints(hub).and(group.0.to_be_bytes())
}

pub(crate) fn checkpoint(hub: HubId, group: GroupId, partition: PartitionId) -> Key<Offset> {
    checkpoints(hub, group).and(partition.to_be_bytes())
}

pub(crate) fn partition_of_checkpoint(key: &Key<Offset>) -> PartitionId {
    PartitionId::from_be_bytes(*key.as_bytes().last_chunk().expect("the key is a checkpoint's"))
}

/// The group in the key of a checkpoint, a deleted group or a place.
pub(crate) fn group_of(key: &[u8]) -> GroupId {
    let after_hub = &key[1 + size_of::<HubId>()..];
    GroupId(u64::from_be_bytes(*after_hub.first_chunk().expect("the key names a group")))
}

pub(crate) fn hub_deleted_groups(hub: HubId) -> Key<()> {
    Key::tagged(37).and(hub.0.to_be_bytes())
}

/// Stops a node whose catalog is behind from using the group.
pub(crate) fn deleted_group(hub: HubId, group: GroupId) -> Key<()> {
    hub_deleted_groups(hub).and(group.0.to_be_bytes())
}

/// What the groups of a hub hold besides their checkpoints: the rows of the next seven kinds.
pub(crate) fn hub_places<T>(hub: HubId) -> Key<T> {
    Key::tagged(38).and(hub.0.to_be_bytes())
}

pub(crate) fn places<T>(key: GroupKey) -> Key<T> {
    hub_places(key.hub).and(key.group.0.to_be_bytes())
}

/// How many partitions the hub had at the group's first checkpoint.
pub(crate) fn first_partition_count(group: GroupKey) -> Key<u32> {
    places(group).and([0])
}

pub(crate) fn roster(group: GroupKey) -> Key<Roster> {
    places(group).and([1])
}

pub(crate) fn member(group: GroupKey, id: u64) -> Key<Member> {
    places(group).and([2]).and(id.to_be_bytes())
}

pub(crate) fn reader(group: GroupKey, id: u64) -> Key<Reader> {
    places(group).and([3]).and(id.to_be_bytes())
}

pub(crate) fn seats(group: GroupKey, partition: PartitionId) -> Key<Seats> {
    places(group).and([4]).and(partition.to_be_bytes())
}

pub(crate) fn takeover(group: GroupKey, partition: PartitionId) -> Key<Takeover> {
    places(group).and([5]).and(partition.to_be_bytes())
}

/// The last one of a Kafka consumer, and when its coordinator allowed it.
pub(crate) fn commit(group: GroupKey, partition: PartitionId) -> Key<(Timestamp, Commit)> {
    places(group).and([6]).and(partition.to_be_bytes())
}

/// Followed by the time at which the chore is due, and the key of its partition.
pub(crate) fn chores(chore: Chore) -> Key<(Timestamp, HubId, PartitionId)> {
    Key::tagged(39).and([chore as u8])
}

pub(crate) fn capture_settings(hub: HubId) -> Key<(HubName, Capture)> {
    Key::tagged(40).and(hub.0.to_be_bytes())
}

/// Followed by the hub and the partition.
pub(crate) fn capture_faults() -> Key<Fault> {
    Key::tagged(41)
}

pub(crate) fn capture_fault(hub: HubId, partition: PartitionId) -> Key<Fault> {
    capture_faults().and(hub.0.to_be_bytes()).and(partition.to_be_bytes())
}

fn of_kafka_group<T>(tag: u8, group: &GroupName) -> Key<T> {
    Key::tagged(tag).and(group.folded()).and([0])
}

const KAFKA_GROUPS: u8 = 112;
const KAFKA_EXPIRED: u8 = 113;

pub(crate) fn kafka_groups() -> Key<kafka::Group> {
    Key::tagged(KAFKA_GROUPS)
}

pub(crate) fn kafka_group(group: &GroupName) -> Key<kafka::Group> {
    of_kafka_group(KAFKA_GROUPS, group)
}

pub(crate) fn kafka_expired_groups() -> Key<GroupName> {
    Key::tagged(KAFKA_EXPIRED)
}

pub(crate) fn kafka_expired(group: &GroupName) -> Key<GroupName> {
    of_kafka_group(KAFKA_EXPIRED, group)
}

pub(crate) fn kafka_group_count() -> Key<u64> {
    Key::tagged(114)
}

pub(crate) fn kafka_members(group: &GroupName) -> Key<kafka::Member> {
    of_kafka_group(115, group)
}

pub(crate) fn kafka_member(group: &GroupName, member: MemberId) -> Key<kafka::Member> {
    kafka_members(group).and(encode(&member))
}

pub(crate) fn kafka_papers(group: &GroupName, member: MemberId) -> Key<kafka::Papers> {
    of_kafka_group(116, group).and(encode(&member))
}

pub(crate) fn kafka_scope(group: &GroupName) -> Key<BTreeSet<Option<String>>> {
    of_kafka_group(117, group)
}

/// Those in which the group has offsets.
pub(crate) fn kafka_hubs(group: &GroupName) -> Key<HubName> {
    of_kafka_group(118, group)
}

pub(crate) fn kafka_hub(group: &GroupName, hub: &HubName) -> Key<HubName> {
    kafka_hubs(group).and(hub.folded())
}

fn of_queue<T>(tag: u8, queue: QueueKey) -> Key<T> {
    Key::tagged(tag).and(queue.entity.0.to_be_bytes()).and((queue.partition as u16).to_be_bytes())
}

const QUEUES: u8 = 64;

pub(crate) fn all_queues() -> Key<QueueRow> {
    Key::tagged(QUEUES)
}

pub(crate) fn queue(queue: QueueKey) -> Key<QueueRow> {
    of_queue(QUEUES, queue)
}

pub(crate) fn subscriptions(topic: QueueKey) -> Key<EntityId> {
    of_queue(65, topic)
}

pub(crate) fn subscription(topic: QueueKey, id: EntityId) -> Key<EntityId> {
    subscriptions(topic).and(id.0.to_be_bytes())
}

pub(crate) fn runs(queue: QueueKey, sub_queue: SubQueue) -> Key<Run> {
    of_queue(66, queue).and([sub_queue as u8])
}

pub(crate) fn run(queue: QueueKey, sub_queue: SubQueue, last: SequenceNumber) -> Key<Run> {
    runs(queue, sub_queue).and(last.to_be_bytes())
}

/// Followed by the lane, and the last number of a run in it.
pub(crate) fn lanes(
    queue: QueueKey,
    sub_queue: SubQueue,
    session: Option<&str>,
) -> Key<SequenceNumber> {
    let session = session.unwrap_or_default();
    of_queue(67, queue)
        .and([sub_queue as u8])
        .and((session.len() as u16).to_be_bytes())
        .and(session)
}

pub(crate) fn sessions(queue: QueueKey) -> Key<SessionRow> {
    of_queue(68, queue)
}

pub(crate) fn session(queue: QueueKey, id: &str) -> Key<SessionRow> {
    sessions(queue).and(id)
}

/// Followed by the lane and the last number of the session's first run. Holds that and its id.
pub(crate) fn free_sessions(queue: QueueKey) -> Key<(SequenceNumber, String)> {
    of_queue(69, queue)
}

pub(crate) fn fingerprints(queue: QueueKey) -> Key<Timestamp> {
    of_queue(70, queue)
}

/// Holds the end of its duplicate window.
pub(crate) fn fingerprint(queue: QueueKey, fingerprint: &Fingerprint) -> Key<Timestamp> {
    fingerprints(queue).and(&fingerprint[..])
}

/// Holds the latest attempt of a receiver that has had several, and when that is forgotten.
pub(crate) fn fence(queue: QueueKey, receiver: u64) -> Key<(u32, Timestamp)> {
    of_queue(71, queue).and(receiver.to_be_bytes())
}

pub(crate) fn bundles() -> Key<BundleRow> {
    Key::tagged(72)
}

pub(crate) fn bundle(bundle: u64) -> Key<BundleRow> {
    bundles().and(bundle.to_be_bytes())
}

pub(crate) fn id_of_bundle(key: &Key<BundleRow>) -> u64 {
    u64::from_be_bytes(*key.as_bytes().last_chunk().expect("the key is a bundle's"))
}

pub(crate) fn chunk(bundle: u64, number: u32) -> Key<ChunkRow> {
    Key::tagged(73).and(bundle.to_be_bytes()).and(number.to_be_bytes())
}

pub(crate) fn outbox(target: ShardId) -> Key<OutboxRow> {
    Key::tagged(74).and(target.0.to_be_bytes())
}

pub(crate) fn parcel(target: ShardId, number: u64) -> Key<Parcel> {
    Key::tagged(75).and(target.0.to_be_bytes()).and(number.to_be_bytes())
}

pub(crate) fn inbox(source: ShardId) -> Key<InboxRow> {
    Key::tagged(76).and(source.0.to_be_bytes())
}

pub(crate) fn queue_service() -> Key<Sections> {
    Key::tagged(128)
}

pub(crate) fn lost_zones() -> Key<BTreeSet<String>> {
    Key::tagged(129)
}

pub(crate) fn blob_account() -> Key<Account> {
    Key::tagged(96)
}

pub(crate) fn containers() -> Key<ContainerRow> {
    Key::tagged(97)
}

pub(crate) fn container(name: &str) -> Key<ContainerRow> {
    containers().and(name)
}

/// What a container holds: the rows of the next three kinds.
pub(crate) fn contents<T>(container: u64) -> Key<T> {
    Key::tagged(98).and(container.to_be_bytes())
}

/// Followed by the blob's name.
pub(crate) fn blobs(container: u64) -> Key<Properties> {
    contents(container).and([0])
}

pub(crate) fn blob_body(container: u64, name: &str) -> Key<ByteVec> {
    contents(container).and([1]).and(name)
}

/// Followed by the blob's name.
pub(crate) fn blob_checkpoints(container: u64, hub: &str, group: &str) -> Key<CheckpointRow> {
    contents(container).and([2]).and(format!("{hub}/{group}/").to_ascii_lowercase())
}
