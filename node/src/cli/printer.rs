//! Writing events as lines, and telling how far they have been flushed.

use std::collections::BTreeMap;
use std::io::{self, Stdout, Write};
use std::pin::pin;

use anyhow::{Context, Result};
use futures::{FutureExt, Stream, StreamExt};
use indicatif::ProgressBar;
use tercet_client::{Gap, Offset, PartitionId, Received, ReceivedBatch};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::json::event::{self, StoredEvent};
use super::lockstep::Lockstep;
use super::note;
use super::output::WRITE_FAILURE;
use super::progress::output_progress;

/// By partition, the offset that comes next.
pub(super) type Offsets = BTreeMap<PartitionId, Offset>;

const FLUSH_BYTES: usize = 256 << 10;

pub(super) struct Printer<W> {
    output: W,
    json: bool,
    events_left: u64,
    lines: Vec<u8>,
    /// Where the partitions will stand once `lines` is flushed.
    unflushed: Offsets,
    flushed: watch::Sender<Offsets>,
    progress: ProgressBar,
    lockstep: Lockstep,
}

impl Printer<Stdout> {
    pub(super) fn stdout(json: bool, count: Option<u64>, lockstep: Lockstep) -> Self {
        Self { lockstep, ..Self::new(io::stdout(), json, count, output_progress()) }
    }
}

impl<W: Write> Printer<W> {
    fn new(output: W, json: bool, count: Option<u64>, progress: ProgressBar) -> Self {
        Self {
            output,
            json,
            events_left: count.unwrap_or(u64::MAX),
            lines: Vec::new(),
            unflushed: Offsets::new(),
            flushed: watch::Sender::default(),
            progress,
            lockstep: Lockstep::default(),
        }
    }

    /// Follows what has been flushed, from `start` on. Closes when the printer is dropped.
    pub(super) fn watch_from(&self, start: Offsets) -> watch::Receiver<Offsets> {
        self.flushed.send_replace(start);
        self.flushed.subscribe()
    }

    /// Whether the count is reached.
    pub(super) fn is_done(&self) -> bool {
        self.events_left == 0
    }

    /// Prints until `batches` or the count ends. Blocks the thread.
    pub(super) fn print(
        mut self,
        batches: impl Stream<Item = tercet_client::Result<Received<ReceivedBatch>>>,
    ) -> Result<()> {
        let mut batches = pin!(batches);
        while !self.is_done() {
            let ready = batches.next().now_or_never();
            if !matches!(ready, Some(Some(Ok(_)))) {
                self.flush()?;
            }
            match ready.unwrap_or_else(|| Handle::current().block_on(batches.next())).transpose()? {
                Some(received) => self.print_received(received)?,
                None => break,
            }
        }
        self.flush()
    }

    /// Prints and flushes a run of one partition, and says where that then stands, if it has moved.
    /// Blocks the thread.
    pub(super) fn print_run(
        &mut self,
        run: Vec<Received<ReceivedBatch>>,
    ) -> Result<Option<Offset>> {
        let flushed = self.watch_from(Offsets::new());
        run.into_iter().try_for_each(|received| self.print_received(received))?;
        self.flush()?;
        Ok(flushed.borrow().values().next().copied())
    }

    fn print_received(&mut self, received: Received<ReceivedBatch>) -> Result<()> {
        let (partition, end) = received.end();
        match received {
            _ if self.is_done() => return Ok(()),
            Received::Data(batch) if !batch.offsets().is_empty() => {
                return self.print_events(batch);
            }
            Received::Data(_) => {}
            Received::Gap(gap) => self.report(gap),
        }
        self.unflushed.insert(partition, end);
        Ok(())
    }

    /// Prints as many of `events` as the count allows, and may leave some unflushed.
    pub(super) fn print_events(
        &mut self,
        events: impl Iterator<Item = tercet_client::Result<impl Into<StoredEvent>>>,
    ) -> Result<()> {
        for stored in events.take(self.events_left.try_into().unwrap_or(usize::MAX)) {
            let stored = stored?.into();
            if self.json {
                event::write(&mut self.lines, &stored)?;
            } else {
                self.lines.extend_from_slice(stored.event.body());
            }
            self.lines.push(b'\n');
            self.events_left -= 1;
            if let Some(partition) = stored.partition {
                self.unflushed.insert(partition, stored.offset.saturating_add(1));
            }
            if self.lines.len() >= FLUSH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn report(&self, Gap { partition, offsets }: Gap) {
        let (first, last) = (offsets.start, offsets.end - 1);
        let warning = format!(
            "warning: retention removed offsets {first} to {last} of partition {partition} \
             before they were read"
        );
        self.progress.suspend(|| note(warning));
    }

    pub(super) fn flush(&mut self) -> Result<()> {
        if self.lines.is_empty() && self.unflushed.is_empty() {
            return Ok(());
        }
        let line_end = self.lines.iter().rev().skip(1).position(|&byte| byte == b'\n');
        let last_line = line_end.map_or(0, |back| self.lines.len() - 1 - back);
        let written = <[_; 2]>::from(self.lines.split_at(last_line)).iter().try_for_each(|part| {
            self.output.write_all(part)?;
            self.output.flush()?;
            self.lockstep.await_reader()
        });
        self.progress.inc(self.lines.len() as u64);
        // Also after a failure, so that a later run does not take these for its own.
        self.lines.clear();
        let offsets = std::mem::take(&mut self.unflushed);
        written.context(WRITE_FAILURE)?;
        self.flushed.send_modify(|flushed| flushed.extend(offsets));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tercet_client::{Event, ReceivedEvent, Timestamp};

    use super::*;

    fn events(partition: u32) -> impl Iterator<Item = tercet_client::Result<ReceivedEvent>> {
        (10..13).map(move |offset| {
            let event = Event::new(format!("{partition}/{offset}"));
            Ok(ReceivedEvent { partition, offset, enqueued: Timestamp(0), event })
        })
    }

    #[test]
    fn the_count_cuts_a_batch_and_its_checkpoint_alike() {
        let mut printer = Printer::new(Vec::new(), false, Some(4), ProgressBar::hidden());
        let printed = printer.watch_from(Offsets::new());
        printer.print_events(events(0)).unwrap();
        printer.print_events(events(1)).unwrap();
        assert_eq!(*printed.borrow(), Offsets::new());

        printer.flush().unwrap();
        assert_eq!(printer.output, b"0/10\n0/11\n0/12\n1/10\n");
        assert_eq!(*printed.borrow(), [(0, 13), (1, 11)].into());
    }

    #[test]
    fn a_failed_write_moves_no_checkpoint() {
        let full_disk = &mut [0; 7][..];
        let mut printer = Printer::new(full_disk, false, None, ProgressBar::hidden());
        let printed = printer.watch_from(Offsets::new());
        printer.print_events(events(0)).unwrap();
        assert!(printer.flush().is_err());
        assert_eq!(*printed.borrow(), Offsets::new());
    }
}
