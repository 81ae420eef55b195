//! Writing events as lines, and telling how far they have been flushed.

use std::io::Write;
use std::pin::pin;

use anyhow::{Context, Result};
use futures::{FutureExt, Stream, StreamExt};
use indicatif::ProgressBar;
use tercet_client::{Gap, Received, ReceivedBatch, ReceivedEvent};
use tokio::runtime::Handle;
use tokio::sync::watch;

use super::Offsets;
use crate::cli::{event_json, note};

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
}

impl<W: Write> Printer<W> {
    pub(super) fn new(
        output: W,
        json: bool,
        count: Option<u64>,
        flushed: watch::Sender<Offsets>,
        progress: ProgressBar,
    ) -> Self {
        let events_left = count.unwrap_or(u64::MAX);
        Self {
            output,
            json,
            events_left,
            lines: Vec::new(),
            unflushed: Offsets::new(),
            flushed,
            progress,
        }
    }

    /// Prints until `batches` or the count ends. Blocks the thread.
    pub(super) fn print(
        mut self,
        batches: impl Stream<Item = tercet_client::Result<Received<ReceivedBatch>>>,
    ) -> Result<()> {
        let mut batches = pin!(batches);
        while self.events_left > 0 {
            let ready = batches.next().now_or_never();
            if !matches!(ready, Some(Some(Ok(_)))) {
                self.flush()?;
            }
            match ready.unwrap_or_else(|| Handle::current().block_on(batches.next())).transpose()? {
                Some(Received::Data(batch)) => self.print_events(batch)?,
                Some(Received::Gap(gap)) => self.report(gap),
                None => break,
            }
        }
        self.flush()
    }

    fn print_events(
        &mut self,
        events: impl Iterator<Item = tercet_client::Result<ReceivedEvent>>,
    ) -> Result<()> {
        for received in events.take(self.events_left.try_into().unwrap_or(usize::MAX)) {
            let received = received?;
            if self.json {
                event_json::write(&mut self.lines, &received)?;
            } else {
                self.lines.extend_from_slice(received.event.body());
            }
            self.lines.push(b'\n');
            self.events_left -= 1;
            self.unflushed.insert(received.partition, received.offset + 1);
            if self.lines.len() >= FLUSH_BYTES {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn report(&mut self, Gap { partition, offsets }: Gap) {
        let (first, last) = (offsets.start, offsets.end - 1);
        let warning = format!(
            "warning: retention removed offsets {first} to {last} of partition {partition} \
             before they were read"
        );
        self.progress.suspend(|| note(warning));
        self.unflushed.insert(partition, offsets.end);
    }

    fn flush(&mut self) -> Result<()> {
        if self.unflushed.is_empty() {
            return Ok(());
        }
        let written = self.output.write_all(&self.lines).and_then(|()| self.output.flush());
        written.context("cannot write to standard output")?;
        self.progress.inc(self.lines.len() as u64);
        self.lines.clear();
        self.flushed.send_modify(|flushed| flushed.extend(std::mem::take(&mut self.unflushed)));
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use tercet_client::{Event, Timestamp};

    use super::*;

    fn events(partition: u32) -> impl Iterator<Item = tercet_client::Result<ReceivedEvent>> {
        (10..13).map(move |offset| {
            let event = Event::new(format!("{partition}/{offset}"));
            Ok(ReceivedEvent { partition, offset, enqueued: Timestamp(0), event })
        })
    }

    #[test]
    fn the_count_cuts_a_batch_and_its_checkpoint_alike() {
        let (flushed, printed) = watch::channel(Offsets::new());
        let mut printer = Printer::new(Vec::new(), false, Some(4), flushed, ProgressBar::hidden());
        printer.print_events(events(0)).unwrap();
        printer.print_events(events(1)).unwrap();
        assert_eq!(*printed.borrow(), Offsets::new());

        printer.flush().unwrap();
        assert_eq!(printer.output, b"0/10\n0/11\n0/12\n1/10\n");
        assert_eq!(*printed.borrow(), [(0, 13), (1, 11)].into());
    }

    #[test]
    fn a_failed_write_moves_no_checkpoint() {
        let (flushed, printed) = watch::channel(Offsets::new());
        let full_disk = &mut [0; 7][..];
        let mut printer = Printer::new(full_disk, false, None, flushed, ProgressBar::hidden());
        printer.print_events(events(0)).unwrap();
        assert!(printer.flush().is_err());
        assert_eq!(*printed.borrow(), Offsets::new());
    }
}
