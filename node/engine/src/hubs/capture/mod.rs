//! Puts every event in exactly one file, whenever a leader dies.
//!
//! A file is committed as a plan before it is written, and as written afterwards. The plan fixes its
//! name and its events, so a new leader that finds one writes the very same file, or finds it there.
//! Until then retention and compaction leave the events alone.

mod window;

use std::ops::Range;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{
    Capture, CaptureProgress, CaptureWindow, Error, HubId, HubName, Offset, PartitionId, Result,
    Timestamp,
};

pub use self::window::Planner;
use super::{BatchRow, Chore, PartitionRow};
use crate::budget::Budget;
use crate::keys;
use crate::table::{Table, TableMut};

/// A failed file is tried again after half the time that it has been failing, within these bounds.
const RETRY_PAUSE: Range<Duration> = Duration::from_secs(1)..Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Step {
    #[n(0)]
    Plan(#[n(0)] Box<PlannedFile>),
    /// The file with this id is whole and durable.
    #[n(1)]
    Written(#[n(0)] FileId),
    /// It is not there and cannot be written as planned, so its events need another plan.
    #[n(2)]
    Abandon(#[n(0)] FileId),
    #[n(3)]
    Failed(#[n(0)] FileId, #[n(1)] String),
}

/// A random number, which the file carries.
pub type FileId = [u8; 16];

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PlannedFile {
    #[n(0)]
    pub id: FileId,
    #[n(1)]
    pub hub: HubName,
    #[n(2)]
    pub settings: Capture,
    /// The second that names it, later than that of every earlier file of the partition.
    #[n(3)]
    pub time: Timestamp,
    /// Whole batches.
    #[n(4)]
    pub offsets: Range<Offset>,
    #[n(5)]
    pub events: u64,
    #[n(6)]
    bytes: u64,
    #[n(7)]
    window_end: Timestamp,
}

/// Why a partition's last attempt at a file failed.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Fault {
    #[n(0)]
    pub hub_id: HubId,
    #[n(1)]
    pub hub: HubName,
    #[n(2)]
    pub target: String,
    /// When the first of the attempts failed.
    #[n(3)]
    pub since: Timestamp,
    #[n(4)]
    pub message: String,
}

#[derive(Clone, Default, Encode, Decode)]
pub(super) struct CaptureRow {
    /// `None` while capture is off.
    #[n(0)]
    window: Option<CaptureWindow>,
    /// The events before this offset are in files.
    #[n(1)]
    next: Offset,
    /// The size of the batches from there on.
    #[n(2)]
    backlog: u64,
    #[n(3)]
    window_start: Timestamp,
    /// The time of the last plan.
    #[n(4)]
    last_time: Option<Timestamp>,
    #[n(5)]
    planned: Option<Box<PlannedFile>>,
    #[n(6)]
    due: Option<Timestamp>,
}

impl CaptureRow {
    /// Keeps the backlog in step with a batch that comes or goes.
    pub(super) fn count(&mut self, batch: &BatchRow, bytes: i64) {
        if batch.first_offset >= self.next {
            self.backlog = self.backlog.saturating_add_signed(bytes);
        }
    }
}

/// The file that is planned and not yet known to be written.
pub fn planned(table: &dyn Table, hub: HubId, id: PartitionId) -> Result<Option<PlannedFile>> {
    let partition = PartitionRow::load(table, hub, id)?;
    Ok(partition.capturing().and_then(|(row, _)| row.planned.as_deref().cloned()))
}

/// The settings for the next plan, unless capture is off.
pub fn settings(table: &dyn Table, hub: HubId) -> Result<Option<Capture>> {
    Ok(keys::capture_settings(hub).get(table)?.map(|(_, settings)| settings))
}

/// One fault of the first hub from `first` on that has any.
pub fn next_fault(table: &dyn Table, first: HubId) -> Result<Option<Fault>> {
    let mut faults = keys::capture_faults().scan_from(table, first.0.to_be_bytes());
    faults.next().map(|row| Ok(row?.1)).transpose()
}

pub(crate) fn apply(
    table: &mut dyn TableMut,
    now: Timestamp,
    hub: HubId,
    id: PartitionId,
    step: Step,
) -> Result<()> {
    let mut partition = PartitionRow::load(table, hub, id)?;
    let (next, fault) = (partition.next_to_capture(), keys::capture_fault(hub, id));
    let overtaken = || Error::invalid("another leader has overtaken this step of capture");
    let row = partition.capture.as_mut().ok_or_else(overtaken)?;
    let is_on = row.window.is_some();
    match (step, row.planned.take()) {
        (Step::Plan(file), None)
            if is_on && file.offsets.start == next && Some(file.time) > row.last_time =>
        {
            (row.last_time, row.planned) = (Some(file.time), Some(file));
        }
        (Step::Written(done), Some(file)) if done == file.id => {
            (row.next, row.window_start) = (file.offsets.end, file.window_end);
            row.backlog = row.backlog.saturating_sub(file.bytes);
            fault.delete(table);
            partition.enforce_retention(table, now, &mut Budget::new())?;
            partition.schedule_compaction(table, now);
        }
        (Step::Abandon(abandoned), Some(file)) if abandoned == file.id => fault.delete(table),
        (Step::Failed(failed, message), Some(file)) if is_on && failed == file.id => {
            let since = fault.get(table)?.map_or(now, |earlier| earlier.since);
            let (name, target) = (file.hub.clone(), file.settings.target.clone());
            fault.put(table, &Fault { hub_id: hub, hub: name, target, since, message });
            let pause = (now.since(since) / 2).clamp(RETRY_PAUSE.start, RETRY_PAUSE.end);
            Chore::Capture.schedule(table, (hub, id), &mut row.due, Some(now + pause));
            row.planned = Some(file);
            partition.save(table);
            return Ok(());
        }
        _ => return Err(overtaken()),
    }
    partition.schedule_capture(table, now)?;
    partition.save(table);
    Ok(())
}

impl PartitionRow {
    fn capturing(&self) -> Option<(&CaptureRow, CaptureWindow)> {
        self.capture.as_ref().and_then(|row| Some((row, row.window?)))
    }

    /// Retention may have passed capture while that was off.
    fn next_to_capture(&self) -> Offset {
        self.capture.as_ref().map_or(0, |row| row.next).max(self.first_offset)
    }

    /// The offset up to which retention and compaction may remove events.
    pub(super) fn removable_end(&self) -> Offset {
        self.capturing().map_or(self.end_offset, |_| self.next_to_capture())
    }

    pub(super) fn capture_progress(
        &self,
        table: &dyn Table,
        now: Timestamp,
    ) -> Result<Option<CaptureProgress>> {
        let progress = self.capturing().map(|_| {
            let next_offset = self.next_to_capture();
            let fault = keys::capture_fault(self.hub, self.id).get(table)?.map(|it| it.message);
            Ok(CaptureProgress { next_offset, lag: self.lag(table, next_offset, now)?, fault })
        });
        progress.transpose()
    }

    pub(super) fn configure_capture(
        &mut self,
        table: &mut dyn TableMut,
        now: Timestamp,
        window: Option<CaptureWindow>,
    ) -> Result<()> {
        if window.is_some() && self.capturing().is_none() {
            let oldest = self.batch_at(table, self.next_to_capture())?;
            let first = || CaptureRow { backlog: self.bytes, ..CaptureRow::default() };
            let row = self.capture.take().unwrap_or_else(first);
            let window_start = oldest.map_or(now, |batch| batch.enqueued);
            self.capture = Some(CaptureRow { window_start, ..row });
        }
        let Some(row) = &mut self.capture else { return Ok(()) };
        row.window = window;
        if window.is_none() {
            keys::capture_fault(self.hub, self.id).delete(table);
        }
        self.schedule_capture(table, now)
    }

    /// Takes note of an append, without reading any row.
    pub(super) fn capture_soon(&mut self, table: &mut dyn TableMut, now: Timestamp) {
        if let Some((row, window)) = self.capturing()
            && row.planned.is_none()
        {
            let due = row.window_due(window, Some(now), now).into_iter().chain(row.due).min();
            self.set_capture_due(table, due);
        }
    }

    fn schedule_capture(&mut self, table: &mut dyn TableMut, now: Timestamp) -> Result<()> {
        let due = match self.capturing() {
            None => None,
            Some((CaptureRow { planned: Some(_), .. }, _)) => Some(now),
            Some((row, window)) => {
                let oldest = self.batch_at(table, self.next_to_capture())?;
                row.window_due(window, oldest.map(|batch| batch.enqueued), now)
            }
        };
        self.set_capture_due(table, due);
        Ok(())
    }

    fn set_capture_due(&mut self, table: &mut dyn TableMut, due: Option<Timestamp>) {
        if let Some(row) = &mut self.capture {
            Chore::Capture.schedule(table, (self.hub, self.id), &mut row.due, due);
        }
    }
}
