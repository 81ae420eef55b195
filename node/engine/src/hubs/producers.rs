//! Makes retries exact: a batch that is sent again is stored once, and never out of order.

use minicbor::{Decode, Encode};
use tercet_model::limits::{PRODUCER_MEMORY, PRODUCER_WINDOW};
use tercet_model::{
    Error, ErrorKind, HubId, PartitionId, ProducerSequence, Receipt, Result, Timestamp,
};

use super::PartitionRow;
use crate::keys;
use crate::table::{Table, TableMut};
use crate::timers::Timer;

/// A producer's latest batches in one partition, oldest first, by sequence number.
#[derive(Default, Encode, Decode)]
pub(crate) struct ProducerRow(#[n(0)] Vec<(u64, Receipt)>);

impl ProducerRow {
    fn find(&self, sequence: u64) -> Option<Receipt> {
        self.0.iter().find(|(stored, _)| *stored == sequence).map(|(_, receipt)| *receipt)
    }
}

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
    hub: HubId,
    ProducerSequence { producer, sequence, previous }: ProducerSequence,
    receipt: Receipt,
) -> Result<Option<Receipt>> {
    let key = keys::producer(hub, receipt.partition, producer);
    let mut recent = key.get(table)?.unwrap_or_default();
    let refuse = |why: String| {
        Err(Error::new(ErrorKind::OutOfSequence, format!("the producer's batch {sequence} {why}")))
    };
    if let Some(original) = recent.find(sequence) {
        if original.event_count != receipt.event_count {
            return refuse("was stored with other events; give each batch its own number".into());
        }
        return Ok(Some(original));
    }
    if let Some(&(last, _)) = recent.0.last()
        && sequence < last
    {
        return refuse(format!(
            "comes after its batch {last}, and is not among its last {PRODUCER_WINDOW}"
        ));
    }
    if let Some(previous) = previous
        && recent.find(previous).is_none()
    {
        return refuse(format!("must follow its batch {previous}, which has not been stored"));
    }

    if recent.0.is_empty() {
        Timer::Producer(hub, receipt.partition, producer)
            .set(table, receipt.enqueued + PRODUCER_MEMORY);
    } else if recent.0.len() == PRODUCER_WINDOW {
        recent.0.remove(0);
    }
    recent.0.push((sequence, receipt));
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
    let last = key.get(table)?.and_then(|mut recent| recent.0.pop());
    match last.map(|(_, receipt)| receipt.enqueued + PRODUCER_MEMORY) {
        Some(expiry) if expiry > now => {
            Timer::Producer(hub, partition, producer).set(table, expiry)
        }
        _ => key.delete(table),
    }
    Ok(())
}
