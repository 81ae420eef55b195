//! What a partition remembers of its producers, so that their retries are exact.

use tercet_model::{Error, HubId, PartitionId, ProducerSequence, Receipt, Result, Timestamp};

use super::PartitionRow;
use crate::requests::{Recent, out_of_sequence};
use crate::table::{Table, TableMut};
use crate::timers::Timer;
use crate::{Append, Stamp, keys, memory};

/// A producer's latest batches in one partition.
pub(crate) type ProducerRow = Recent<Receipt>;

/// Whether a partition has a producer's batch, for a node that knows the hub to have `partition_count`.
///
/// Fails until this replica knows that too. From then on it takes no batch whose partition was chosen
/// among fewer, so a batch that it lacks now cannot arrive that way later.
pub fn has_stored(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    partition_count: u32,
    ProducerSequence { producer, sequence, .. }: ProducerSequence,
) -> Result<bool> {
    if PartitionRow::load(table, hub, id)?.partition_count < partition_count {
        return Err(Error::unavailable("the hub is gaining partitions; retry"));
    }
    let recent = keys::producer(hub, id, producer).get(table)?;
    Ok(recent.is_some_and(|recent| recent.find(sequence).is_some()))
}

/// Returns the first receipt if the batch is a repeat. Otherwise records `receipt` for it.
pub(super) fn admit(
    table: &mut dyn TableMut,
    stamp: Stamp,
    &Append { hub, kafka, checksum, .. }: &Append,
    request: ProducerSequence,
    receipt: Receipt,
) -> Result<Option<Receipt>> {
    let key = keys::producer(hub, receipt.partition, request.producer);
    let mut recent = key.get(table)?.unwrap_or_default();
    if let Some(&original) = recent.find(request.sequence) {
        let latest = recent.checksum.filter(|_| recent.last_sequence() == Some(request.sequence));
        if original.event_count != receipt.event_count
            || latest.zip(checksum).is_some_and(|(stored, sent)| stored != sent)
        {
            let why = "was stored with other events; give each batch its own number";
            return Err(out_of_sequence(request, why));
        }
        return Ok(Some(original));
    }
    match kafka {
        Some(_) => super::kafka::require_turn(&recent, request, receipt.event_count)?,
        None => recent.require_turn(request)?,
    }
    if recent.last().is_none() {
        memory::begin(table, stamp, Timer::Producer(hub, receipt.partition, request.producer))?;
    }
    recent.record(request.sequence, receipt);
    recent.checksum = checksum;
    key.put(table, &recent);
    Ok(None)
}

pub(crate) fn on_producer_due(
    table: &mut dyn TableMut,
    now: Timestamp,
    hub: HubId,
    partition: PartitionId,
    producer: u64,
) -> Result<()> {
    let key = keys::producer(hub, partition, producer);
    let heard = key.get(table)?.and_then(|recent| Some(recent.last()?.enqueued));
    if memory::ends(table, now, Timer::Producer(hub, partition, producer), heard)? {
        key.delete(table);
    }
    Ok(())
}
