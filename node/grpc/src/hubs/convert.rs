//! The messages of the `Hubs` service, to and from the broker's values.

use tercet_broker::{
    Batch, Capacity, Consuming, Delivery, DirectReader, Encoding, EventRun, GroupMember,
    GroupProgress, PartitionRange, Progress, Requester,
};
use tercet_model::{Group, Hub, HubUpdate, NodeId, Receipt, Result};
use tercet_proto::{to_duration, to_timestamp, v1};

use crate::convert::{detached, group_or_default, hub_ref, optional, to_sequence};

pub(super) fn to_update(request: v1::UpdateHubRequest) -> Result<HubUpdate> {
    Ok(HubUpdate {
        max_age: optional(request.time_retention)?,
        max_bytes: optional(request.size_retention)?,
        partition_count: request.partition_count,
        capture: optional(request.capture)?,
        compaction: optional(request.compaction)?,
        throughput: optional(request.throughput)?,
    })
}

pub(super) fn to_settings(request: v1::CreateHubRequest) -> Result<HubUpdate> {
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

pub(super) fn to_batch(request: v1::ProduceRequest) -> Result<Batch> {
    Ok(Batch {
        hub: hub_ref(&request.hub, request.hub_id)?,
        partition: request.partition,
        producer: request.producer.map(to_sequence),
        publisher: None,
        encoding: Encoding::Native,
        bytes: detached(request.batch),
    })
}

pub(super) fn to_consuming(request: v1::ConsumeRequest) -> Result<Consuming> {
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

pub(super) fn hub(requester: &Requester, hub: Hub) -> Result<v1::Hub> {
    Ok(v1::Hub {
        effective_units: requester.effective_units(&hub)?,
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

pub(super) fn group(group: Group) -> v1::Group {
    v1::Group { name: group.name.to_string(), create_time: Some(to_timestamp(group.created)) }
}

pub(super) fn progress(progress: GroupProgress) -> v1::GroupProgress {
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

pub(super) fn receipt((receipt, capacity): (Receipt, Capacity)) -> v1::ProduceResponse {
    v1::ProduceResponse {
        partition: receipt.partition,
        first_offset: receipt.first_offset,
        event_count: receipt.event_count,
        enqueue_time: Some(to_timestamp(receipt.enqueued)),
        partition_count: capacity.partition_count,
        effective_units: capacity.effective_units,
    }
}

pub(super) fn delivery(node: NodeId, delivery: Delivery) -> Result<v1::ConsumeResponse> {
    let Delivery { hub, partition_count, partition, gap, runs, next_offset, end_offset, epoch } =
        delivery;
    let batch = |run: EventRun| {
        let EventRun { offsets, enqueued, bytes, .. } = run.into_encoding(Encoding::Native)?;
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
