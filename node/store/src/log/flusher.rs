//! The thread that writes the log. Whatever arrives during one sync shares the next.

use std::io;
use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use tercet_threads::Next;

use super::Shared;
use super::record::{Mark, Record};
use crate::segment::{FRAME_TARGET, Payload, SegmentWriter};

/// After this long without work, an empty frame is written. Damage to the frame before it can then
/// no longer be taken for a torn write.
const SEAL_AFTER: Duration = Duration::from_millis(500);

type Callback = Box<dyn FnOnce(io::Result<()>) + Send>;

pub(super) enum Job {
    Write(Record, Option<Payload>),
    Mark(Mark),
    Notify(Callback),
}

impl Job {
    /// At least the room that the job takes in a frame.
    pub(super) fn size(&self) -> usize {
        const OVERHEAD: usize = 64;
        match self {
            Self::Write(Record::Entry { body, .. }, payload) => {
                OVERHEAD + body.len() + payload.as_ref().map_or(0, |payload| payload.bytes().len())
            }
            Self::Write(..) => OVERHEAD,
            Self::Mark(_) | Self::Notify(_) => 0,
        }
    }
}

pub(super) struct Flusher {
    shared: Arc<Shared>,
    writer: SegmentWriter,
    cache_bytes: u64,
    mark: Mark,
    /// `None` while the log is sealed.
    seal_at: Option<Instant>,
    failure: Option<io::Error>,
    records: Vec<(Record, Option<Payload>)>,
    callbacks: Vec<Callback>,
}

enum Work {
    Write,
    Seal,
    /// Only callbacks: everything before them is synced already.
    Notify,
}

impl Flusher {
    pub(super) fn new(
        shared: Arc<Shared>,
        writer: SegmentWriter,
        mark: Mark,
        cache_bytes: u64,
    ) -> Self {
        let (records, callbacks) = (Vec::new(), Vec::new());
        Self { shared, writer, cache_bytes, mark, seal_at: None, failure: None, records, callbacks }
    }

    /// Writes a frame if one is due. The last step seals a log that is closing.
    pub(super) fn step(&mut self) -> Next {
        let work = match self.gather() {
            Continue(work) => work,
            Break(next) => return next,
        };
        if !matches!(work, Work::Notify) {
            if self.failure.is_none() {
                self.failure = self.write_frame().err();
            }
            self.seal_at = matches!(work, Work::Write).then(|| Instant::now() + SEAL_AFTER);
        }
        for callback in self.callbacks.drain(..) {
            let failure = self.failure.as_ref();
            callback(failure.map_or(Ok(()), |e| Err(io::Error::new(e.kind(), e.to_string()))));
        }
        self.records.clear();
        Next::Now
    }

    /// Takes a frame's worth of jobs, or says when to look again.
    fn gather(&mut self) -> ControlFlow<Next, Work> {
        let mut inner = self.shared.inner.lock();
        if inner.jobs.is_empty() {
            return match self.seal_at.map(|at| at.saturating_duration_since(Instant::now())) {
                Some(left) if left.is_zero() || inner.closing => Continue(Work::Seal),
                Some(left) => Break(Next::Within(left)),
                None if inner.closing => Break(Next::Never),
                None => Break(Next::WhenWoken),
            };
        }
        let (mut work, mut size) = (Work::Notify, 0);
        while let Some(job) = inner.jobs.pop_front_if(|job| size < FRAME_TARGET || job.size() == 0)
        {
            size += job.size();
            match job {
                Job::Write(record, payload) => self.records.push((record, payload)),
                Job::Mark(mark) => self.mark = mark,
                Job::Notify(callback) => {
                    self.callbacks.push(callback);
                    continue;
                }
            }
            work = Work::Write;
        }
        inner.queued_bytes -= size;
        Continue(work)
    }

    fn write_frame(&mut self) -> io::Result<()> {
        self.records.push((Record::Mark(self.mark), None));
        let locations = self.writer.append(&self.records)?;
        let segment = self.writer.current().expect("a frame was just written").number;

        let mut inner = self.shared.inner.lock();
        for ((record, _), location) in self.records.iter().zip(locations) {
            if let Record::Entry { id, .. } = record {
                inner.entries.place(*id, segment, location);
            }
        }
        inner.entries.evict(self.cache_bytes);
        (inner.synced_mark, inner.last_segment) = (self.mark, segment);
        Ok(())
    }
}
