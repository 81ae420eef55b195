//! The messages of the `Hubs` service, to and from the broker's values.

use std::ops::Range;

use bytes::Bytes;
use tercet_broker::{
    Batch, Delivery, Encoding, Format, HubRef, PartitionRange, Progress, StoredBatch, Subscription,
};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Group, GroupName, Hub, HubId, Offset, ProducerSequence, Receipt, Result};
use tercet_proto::{batch, to_timestamp, v1};

const NATIVE: Format =
    Format { encoding: Encoding::Native, validate: |bytes, on_key| batch::validate(bytes, on_key) };

/// Converts a field that may be absent.
pub(crate) fn optional<Wire, T: TryFrom<Wire>>(field: Option<Wire>) -> Result<Option<T>, T::Error> {
    field.map(T::try_from).transpose()
}

/// Parses a name that is absent when it is empty.
pub(crate) fn optional_name<T: std::str::FromStr>(name: &str) -> Result<Option<T>, T::Err> {
    (!name.is_empty()).then(|| name.parse()).transpose()
}

pub(crate) fn group_or_default(name: &str) -> Result<GroupName> {
    Ok(optional_name(name)?.unwrap_or_default())
}

pub(crate) fn hub_ref(name: &str, id: Option<u64>) -> Result<HubRef> {
    Ok(HubRef { name: name.parse()?, id: id.map(HubId) })
}

pub(crate) fn to_batch(request: v1::ProduceRequest) -> Result<Batch> {
    let sequence = |v1::ProducerSequence { id, sequence, previous }| ProducerSequence {
        producer: id,
        sequence,
        previous,
    };
    Ok(Batch {
        hub: hub_ref(&request.hub, request.hub_id)?,
        partition: request.partition,
        producer: request.producer.map(sequence),
        format: NATIVE,
        bytes: detached(request.batch),
    })
}

/// A batch is a slice of the buffer that it arrived in, and the log's cache would hold all of that.
fn detached(batch: Bytes) -> Bytes {
    if batch.len() < MAX_BATCH_BYTES / 2 { Bytes::copy_from_slice(&batch) } else { batch }
}

pub(crate) fn to_subscription(request: v1::ConsumeRequest) -> Result<Subscription> {
    let range = |v1::PartitionRange { partition, start, end_offset }| {
        Ok(PartitionRange { partition, start: optional(start)?, end_offset })
    };
    Ok(Subscription {
        hub: hub_ref(&request.hub, request.hub_id)?,
        partitions: request.partitions.into_iter().map(range).collect::<Result<_>>()?,
        group: optional_name(&request.group)?,
        start: optional(request.start)?.unwrap_or_default(),
        stop_at_end: request.stop_at_end,
    })
}

pub(crate) fn hub(hub: Hub) -> v1::Hub {
    v1::Hub {
        name: hub.name.to_string(),
        id: hub.id.0,
        partition_count: hub.partition_count,
        time_retention: Some(hub.retention.max_age.into()),
        size_retention: Some(hub.retention.max_bytes.into()),
        create_time: Some(to_timestamp(hub.created)),
        shards: hub.shards.iter().map(|shard| shard.0).collect(),
        ..Default::default()
    }
}

pub(crate) fn group(group: Group) -> v1::Group {
    v1::Group { name: group.name.to_string(), create_time: Some(to_timestamp(group.created)) }
}

pub(crate) fn progress(progress: Progress) -> v1::PartitionProgress {
    let Progress { partition, checkpoint, end_offset, lag } = progress;
    v1::PartitionProgress { partition, checkpoint, end_offset, lag, ..Default::default() }
}

pub(crate) fn receipt(receipt: Receipt) -> v1::ProduceResponse {
    let Receipt { partition, first_offset, event_count, enqueued } = receipt;
    v1::ProduceResponse {
        partition,
        first_offset,
        event_count,
        enqueue_time: Some(to_timestamp(enqueued)),
        ..Default::default()
    }
}

pub(crate) fn delivery(delivery: Delivery) -> Result<v1::ConsumeResponse> {
    let Delivery { hub, partition, gap, offsets, batches, end_offset } = delivery;
    Ok(v1::ConsumeResponse {
        partition,
        gap: (!gap.is_empty()).then_some(v1::Gap { first_offset: gap.start, end_offset: gap.end }),
        batches: batches
            .into_iter()
            .map(|batch| part_within(batch, &offsets))
            .collect::<Result<_>>()?,
        next_offset: offsets.end,
        end_offset,
        hub_id: hub.0,
        ..Default::default()
    })
}

fn part_within(stored: StoredBatch, wanted: &Range<Offset>) -> Result<v1::StoredBatch> {
    let StoredBatch { offsets, enqueued, encoding: Encoding::Native, mut bytes } = stored;
    let part = offsets.start.max(wanted.start)..offsets.end.min(wanted.end);
    let event_count = part.end - part.start;
    if part != offsets {
        // A copy, so that a slow reader holds the part and not the whole.
        bytes =
            Bytes::copy_from_slice(&batch::slice(&bytes, part.start - offsets.start, event_count)?);
    }
    Ok(v1::StoredBatch {
        first_offset: part.start,
        event_count: event_count as u32,
        enqueue_time: Some(to_timestamp(enqueued)),
        batch: bytes,
    })
}
