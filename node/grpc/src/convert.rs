//! The messages of the `Hubs` service and those that others share, to and from the broker's values.

use bytes::Bytes;
use tercet_broker::{
    Batch, Capacity, Consuming, Delivery, DirectReader, Encoding, GroupMember, GroupProgress,
    GroupRef, HubRef, PartitionRange, Progress, Run, Session,
};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{
    Group, GroupName, Hub, HubId, HubUpdate, MessageState, NodeId, ProducerSequence, Receipt,
    Result,
};
use tercet_proto::{from_enum, to_duration, to_timestamp, v1};

/// Converts a field that may be absent.
pub(crate) fn optional<Wire, T: TryFrom<Wire>>(field: Option<Wire>) -> Result<Option<T>, T::Error> {
    field.map(T::try_from).transpose()
}

/// Converts a field that stands for an empty message when it is absent.
pub(crate) fn or_default<Wire: Default, T: TryFrom<Wire>>(
    field: Option<Wire>,
) -> Result<T, T::Error> {
    field.unwrap_or_default().try_into()
}

/// The states in a list, or if that is empty those that are there `by_default`.
pub(crate) fn states(
    numbers: &[i32],
    by_default: impl Fn(MessageState) -> bool,
) -> Result<Vec<MessageState>> {
    let state = |&number| from_enum::<v1::MessageState, MessageState>(number, "state");
    let named = numbers.iter().map(state).collect::<Result<Vec<_>>>()?;
    let is_wanted =
        |&state: &_| if named.is_empty() { by_default(state) } else { named.contains(&state) };
    Ok(MessageState::ALL.iter().copied().filter(is_wanted).collect())
}

pub(crate) fn to_sequence(
    v1::ProducerSequence { id, sequence, previous }: v1::ProducerSequence,
) -> ProducerSequence {
    ProducerSequence { producer: id, sequence, previous }
}

/// Parses a name that is absent when it is empty.
pub(crate) fn optional_name<T: std::str::FromStr>(name: &str) -> Result<Option<T>, T::Err> {
    (!name.is_empty()).then(|| name.parse()).transpose()
}

fn group_or_default(name: &str) -> Result<GroupName> {
    Ok(optional_name(name)?.unwrap_or_default())
}

pub(crate) fn hub_ref(name: &str, id: Option<u64>) -> Result<HubRef> {
    Ok(HubRef { name: name.parse()?, id: id.map(HubId) })
}

pub(crate) fn group_ref(hub: &str, hub_id: Option<u64>, group: &str) -> Result<GroupRef> {
    Ok(GroupRef { hub: hub_ref(hub, hub_id)?, name: group_or_default(group)? })
}

pub(crate) fn to_update(request: v1::UpdateHubRequest) -> Result<HubUpdate> {
    Ok(HubUpdate {
        max_age: optional(request.time_retention)?,
        max_bytes: optional(request.size_retention)?,
        partition_count: request.partition_count,
        capture: optional(request.capture)?,
        compaction: optional(request.compaction)?,
        throughput: optional(request.throughput)?,
    })
}

pub(crate) fn to_settings(request: v1::CreateHubRequest) -> Result<HubUpdate> {
    to_update(v1::UpdateHubRequest {
        name: request.name,
        time_retention: request.time_retention,
        size_retention: request.size_retention,
        partition_count: request.partition_count,
        capture: request.capture,
        compaction: request.compaction,
        throughput: request.throughput,
    })
}

pub(crate) fn to_batch(request: v1::ProduceRequest) -> Result<Batch> {
    Ok(Batch {
        hub: hub_ref(&request.hub, request.hub_id)?,
        partition: request.partition,
        producer: request.producer.map(to_sequence),
        publisher: None,
        encoding: Encoding::Native,
        bytes: detached(request.batch),
    })
}

/// A batch is a slice of the buffer that it arrived in, and the log's cache would hold all of that.
pub(crate) fn detached(batch: Bytes) -> Bytes {
    if batch.len() < MAX_BATCH_BYTES / 2 { Bytes::copy_from_slice(&batch) } else { batch }
}

pub(crate) fn to_consuming(request: v1::ConsumeRequest) -> Result<Consuming> {
    let range = |v1::PartitionRange { partition, start, end_offset }| {
        Ok(PartitionRange { partition, start: optional(start)?, end_offset })
    };
    let (id, owner_level) = (request.reader_id, request.owner_level);
    let reader = DirectReader { group: group_or_default(&request.group)?, id, owner_level };
    Ok(Consuming {
        hub: hub_ref(&request.hub, request.hub_id)?,
        partitions: request.partitions.into_iter().map(range).collect::<Result<_>>()?,
        reader: (!request.group.is_empty() || owner_level.is_some()).then_some(reader),
        start: optional(request.start)?.unwrap_or_default(),
        stop_at_end: request.stop_at_end,
    })
}

pub(crate) fn hub(session: &Session, hub: Hub) -> Result<v1::Hub> {
    Ok(v1::Hub {
        effective_units: session.effective_units(&hub)?,
        name: hub.name.to_string(),
        id: hub.id.0,
        partition_count: hub.partition_count,
        time_retention: Some(hub.retention.max_age.into()),
        size_retention: Some(hub.retention.max_bytes.into()),
        create_time: Some(to_timestamp(hub.created)),
        shards: hub.shards.iter().map(|shard| shard.0).collect(),
        capture: hub.capture.map(Into::into),
        compaction: hub.compaction.map(Into::into),
        throughput: hub.throughput.map(Into::into),
    })
}

pub(crate) fn group(group: Group) -> v1::Group {
    v1::Group { name: group.name.to_string(), create_time: Some(to_timestamp(group.created)) }
}

pub(crate) fn progress(progress: GroupProgress) -> v1::GroupProgress {
    let member = |GroupMember { id, name, joined, heard, .. }| v1::GroupMember {
        id,
        name,
        join_time: Some(to_timestamp(joined)),
        heartbeat_time: Some(to_timestamp(heard)),
    };
    let partition = |Progress { partition, checkpoint, end_offset, lag, owner, direct }| {
        v1::PartitionProgress {
            partition,
            checkpoint,
            end_offset,
            lag: lag.events,
            lag_time: Some(to_duration(lag.time)),
            owner,
            direct_readers: direct.readers.len() as u32,
            owner_level: direct.owner_level,
        }
    };
    v1::GroupProgress {
        group: Some(group(progress.group)),
        members: progress.members.into_iter().map(member).collect(),
        partitions: progress.partitions.into_iter().map(partition).collect(),
    }
}

pub(crate) fn receipt((receipt, capacity): (Receipt, Capacity)) -> v1::ProduceResponse {
    v1::ProduceResponse {
        partition: receipt.partition,
        first_offset: receipt.first_offset,
        event_count: receipt.event_count,
        enqueue_time: Some(to_timestamp(receipt.enqueued)),
        partition_count: capacity.partition_count,
        effective_units: capacity.effective_units,
    }
}

pub(crate) fn delivery(node: NodeId, delivery: Delivery) -> Result<v1::ConsumeResponse> {
    let Delivery { hub, partition_count, partition, gap, runs, next_offset, end_offset, epoch } =
        delivery;
    let batch = |run: Run| {
        let Run { offsets, enqueued, bytes, .. } = run.into_encoding(Encoding::Native)?;
        Ok(v1::StoredBatch {
            first_offset: offsets.start,
            event_count: (offsets.end - offsets.start) as u32,
            enqueue_time: Some(to_timestamp(enqueued)),
            batch: bytes,
        })
    };
    Ok(v1::ConsumeResponse {
        partition,
        gap: (!gap.is_empty()).then_some(v1::Gap { first_offset: gap.start, end_offset: gap.end }),
        batches: runs.into_iter().map(batch).collect::<Result<_>>()?,
        next_offset,
        end_offset,
        hub_id: hub.0,
        partition_count,
        node: node.0,
        epoch,
    })
}
