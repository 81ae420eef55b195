//! Removes a partition's oldest batches, by age and by size, once capture has written them.

use std::time::Duration;

use tercet_model::{HubId, PartitionId, Result, Timestamp};

use super::{BatchRow, PartitionRow};
use crate::budget::Budget;
use crate::table::TableMut;
use crate::timers::Timer;

/// A steady stream expires without pause. This lets one tick take many batches.
const MIN_TIMER: Duration = Duration::from_millis(500);

impl PartitionRow {
    /// Whether an append has left something that the timer does not cover.
    pub(super) fn needs_review(&self) -> bool {
        let is_untimed = self.timer.is_none() && self.retention.max_age.get().is_some();
        self.first_offset < self.removable_end() && (self.exceeds_size(self.bytes) || is_untimed)
    }

    /// Removes what retention says must go, and sets the timer for the rest.
    pub(super) fn enforce_retention(
        &mut self,
        table: &mut dyn TableMut,
        now: Timestamp,
        budget: &mut Budget,
    ) -> Result<()> {
        self.restored = self.restored.min(Some(now));
        let (mut removed, mut bytes, mut due) = (Vec::new(), self.bytes, None);
        for batch in self.batches_from(table, self.first_offset) {
            let batch = batch?;
            if batch.end_offset() > self.removable_end() {
                // Capture reviews the partition when it moves on.
                break;
            } else if !self.must_remove(&batch, bytes, now) {
                // An early timer does no harm, and leaving it saves two writes per append.
                due = self.expiry(&batch).map(|expiry| expiry.max(now + MIN_TIMER));
                due = due.map(|due| self.timer.map_or(due, |set| set.min(due)));
                break;
            } else if !budget.spend() {
                due = Some(now);
                break;
            }
            self.first_offset = batch.end_offset();
            bytes -= u64::from(batch.len);
            removed.push(batch);
        }
        for batch in removed {
            self.remove(table, &batch);
        }
        self.set_timer(table, due);
        Ok(())
    }

    pub(super) fn set_timer(&mut self, table: &mut dyn TableMut, due: Option<Timestamp>) {
        if due == self.timer {
            return;
        }
        let timer = Timer::Retention(self.hub, self.id);
        if let Some(old) = std::mem::replace(&mut self.timer, due) {
            timer.cancel(table, old);
        }
        if let Some(due) = due {
            timer.set(table, due);
        }
    }

    fn must_remove(&self, batch: &BatchRow, bytes: u64, now: Timestamp) -> bool {
        let is_newest = batch.end_offset() == self.end_offset;
        (self.exceeds_size(bytes) && !is_newest)
            || self.expiry(batch).is_some_and(|expiry| expiry <= now)
    }

    fn exceeds_size(&self, bytes: u64) -> bool {
        self.retention.max_bytes.get().is_some_and(|max| bytes > max)
    }

    fn expiry(&self, batch: &BatchRow) -> Option<Timestamp> {
        let since = batch.enqueued.max(self.restored.unwrap_or_default());
        self.retention.max_age.get().map(|age| since + age)
    }
}

pub(crate) fn on_retention_due(
    table: &mut dyn TableMut,
    now: Timestamp,
    hub: HubId,
    id: PartitionId,
    budget: &mut Budget,
) -> Result<()> {
    // Deleting a partition cancels its timer, so it is there.
    let mut partition = PartitionRow { timer: None, ..PartitionRow::load(table, hub, id)? };
    partition.enforce_retention(table, now, budget)?;
    partition.save(table);
    Ok(())
}
