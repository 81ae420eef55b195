//! Where one file ends and the next begins.
//!
//! Windows follow each other without a pause, and go by the times at which events were stored. So a
//! backlog is cut into the files that it would have made without the delay.

use std::time::Duration;

use tercet_model::{CaptureWindow, HubId, PartitionId, Result, Timestamp};

use super::{CaptureRow, FileId, PlannedFile};
use crate::hubs::PartitionRow;
use crate::keys;
use crate::table::Table;

const SECOND: Duration = Duration::from_secs(1);
/// Each file needs a second of its own, so names run ahead while files fill faster than that. Beyond
/// this lead, files grow instead.
const MAX_LEAD: Duration = Duration::from_secs(60);
const BATCHES_PER_STEP: usize = 1024;

impl CaptureRow {
    /// The start of the window that holds `time`, or of the present one if that is later.
    fn window_around(&self, window: CaptureWindow, time: Timestamp) -> Timestamp {
        let (passed, interval) = (time.since(self.window_start), window.interval.as_millis());
        self.window_start + Duration::from_millis((passed.as_millis() / interval * interval) as u64)
    }

    /// When the next file can be planned, given the time of the `oldest` event that waits.
    pub(super) fn window_due(
        &self,
        window: CaptureWindow,
        oldest: Option<Timestamp>,
        now: Timestamp,
    ) -> Option<Timestamp> {
        match oldest {
            Some(_) if self.backlog >= window.size => Some(now),
            _ if window.write_empty => Some(self.window_start + window.interval),
            _ => Some(self.window_around(window, oldest?) + window.interval),
        }
    }
}

/// Plans a partition's next file in bounded steps, since a window may hold millions of batches.
pub struct Planner {
    hub: HubId,
    partition: PartitionId,
    now: Timestamp,
    file: PlannedFile,
    /// Whether the window is known to have ended.
    is_over: bool,
}

impl Planner {
    /// `None` if there is nothing to plan.
    pub fn new(
        table: &dyn Table,
        hub: HubId,
        id: PartitionId,
        now: Timestamp,
        file_id: FileId,
    ) -> Result<Option<Self>> {
        let partition = PartitionRow::load(table, hub, id)?;
        let (Some((row, window)), Some((name, settings))) =
            (partition.capturing(), keys::capture_settings(hub).get(table)?)
        else {
            return Ok(None);
        };
        let next = partition.next_to_capture();
        let oldest = partition.batch_at(table, next)?.map(|batch| batch.enqueued);
        let quiet_until = row.window_around(window, oldest.unwrap_or(now));
        let (start, window_end) = match oldest {
            // After an outage, one file stands for all the empty windows in a row.
            _ if window.write_empty && quiet_until > row.window_start => {
                (row.window_start, quiet_until)
            }
            Some(_) => (quiet_until, quiet_until + window.interval),
            None => return Ok(None),
        };
        let own_second = Timestamp(start.0 / 1000 * 1000);
        let time = row.last_time.map_or(own_second, |last| own_second.max(last + SECOND));
        let file = PlannedFile {
            id: file_id,
            hub: name,
            settings,
            time,
            offsets: next..next,
            events: 0,
            bytes: 0,
            window_end,
        };
        Ok(Some(Self { hub, partition: id, now, file, is_over: window_end <= now }))
    }

    /// Takes in more batches, and says whether there may be still more.
    pub fn step(&mut self, table: &dyn Table) -> Result<bool> {
        let partition = PartitionRow::load(table, self.hub, self.partition)?;
        let mut batches = partition.batches_from(table, self.file.offsets.end);
        for _ in 0..BATCHES_PER_STEP {
            let Some(batch) = batches.next().transpose()? else {
                self.end_if_full(self.now);
                return Ok(false);
            };
            if batch.enqueued >= self.file.window_end {
                self.is_over = true;
                return Ok(false);
            }
            self.file.offsets.end = batch.end_offset();
            self.file.events += batch.event_count();
            self.file.bytes += u64::from(batch.len);
            if self.end_if_full(batch.enqueued) {
                return Ok(false);
            }
        }
        Ok(true)
    }

    /// The plan, if the window has ended.
    pub fn finish(self) -> Option<PlannedFile> {
        self.is_over.then_some(self.file)
    }

    fn end_if_full(&mut self, at: Timestamp) -> bool {
        let file = &mut self.file;
        let is_full = file.bytes >= file.settings.window.size && file.time <= at + MAX_LEAD;
        if is_full {
            (file.window_end, self.is_over) = (file.window_end.min(at), true);
        }
        is_full
    }
}
