//! What sets Kafka's batches apart: their own timestamps, and how their producers number them.

use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{HubId, Offset, PartitionId, ProducerSequence, Result, Timestamp};

use super::{BatchRow, PartitionRow, ProducerRow};
use crate::Table;
use crate::requests::out_of_sequence;

/// A producer numbers its records, and starts again from 0 after so many. A batch goes by the number of
/// its last.
pub const KAFKA_SEQUENCES: u64 = 1 << 31;
/// A timestamp counts as no further ahead than this, since it hides those that follow it from a search.
const MAX_STAMP_LEAD: Duration = Duration::from_hours(1);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct KafkaBatch {
    /// If it is compressed, its size otherwise.
    #[n(0)]
    pub expanded_len: Option<u32>,
    #[n(1)]
    pub latest_stamp: Timestamp,
}

/// Succeeds if a batch of `count` records that is no repeat begins where the last one ended.
pub(super) fn require_turn(
    recent: &ProducerRow,
    request: ProducerSequence,
    count: u32,
) -> Result<()> {
    let is_next = match recent.last_sequence() {
        Some(last) => (last + u64::from(count)) % KAFKA_SEQUENCES == request.sequence,
        None => request.previous.is_none(),
    };
    if is_next { Ok(()) } else { Err(out_of_sequence(request, "does not follow its last one")) }
}

impl PartitionRow {
    /// Takes in a batch that is being added `now`, and returns its [`BatchRow::latest_stamp`].
    pub(super) fn stamp(
        &mut self,
        table: &dyn Table,
        now: Timestamp,
        kafka: Option<KafkaBatch>,
    ) -> Result<Option<Timestamp>> {
        let own = kafka.map_or(now, |batch| batch.latest_stamp.min(now + MAX_STAMP_LEAD));
        let before = match self.latest_stamp {
            None if own < now => self.last_batch(table)?.map(|batch| batch.enqueued),
            known => known,
        };
        self.latest_stamp =
            Some(own.max(before.unwrap_or_default())).filter(|&latest| latest != now);
        Ok(self.latest_stamp)
    }
}

/// The start of the first batch that has an event whose timestamp is at least `time`. Events of other
/// protocols bear the time at which they were stored.
pub fn first_stamped_since(
    table: &dyn Table,
    hub: HubId,
    id: PartitionId,
    time: Timestamp,
) -> Result<Offset> {
    let is_earlier = |batch: &BatchRow| batch.latest_stamp.unwrap_or(batch.enqueued) < time;
    PartitionRow::load(table, hub, id)?.first_offset_after(table, is_earlier)
}
