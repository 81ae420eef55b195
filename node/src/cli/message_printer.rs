//! Writing messages as lines, and telling how many of them are out.

use std::io::{self, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use indicatif::ProgressBar;
use tercet_client::{Inbox, StoredMessage, SubQueue};
use tokio_util::sync::CancellationToken;

use super::json;
use super::lockstep::Lockstep;
use super::output::WRITE_FAILURE;
use super::progress::output_progress;

/// A pipe takes a write of up to this size whole or not at all. So a write that blocks has put out
/// no line, and the lines of several processes do not mix.
const ATOMIC_WRITE_BYTES: usize = 4096;
/// How long a write that is under way may take to end, once printing is to stop.
const LAST_WRITE_TIMEOUT: Duration = Duration::from_millis(200);

pub(super) struct MessagePrinter {
    json: bool,
    sub_queue: SubQueue,
    progress: ProgressBar,
    lockstep: Arc<Lockstep>,
}

impl MessagePrinter {
    pub(super) fn new(inbox: &Inbox, json: bool, lockstep: Lockstep) -> Self {
        Self {
            json,
            sub_queue: inbox.sub_queue(),
            progress: output_progress(),
            lockstep: Arc::new(lockstep),
        }
    }

    /// Prints and flushes, and returns how many: all, unless `stop` comes first. A blocked standard
    /// output stalls only this future.
    pub(super) async fn print(
        &self,
        messages: impl IntoIterator<Item = &StoredMessage>,
        stop: &CancellationToken,
    ) -> Result<usize> {
        let lines = self.lines(messages)?;
        if lines.ends.is_empty() {
            // A write that was given up may hold standard output for good.
            return Ok(0);
        }
        self.progress.inc(lines.text.len() as u64);
        let printed = Arc::new(AtomicUsize::new(0));
        let writing = tokio::task::spawn_blocking({
            let (lockstep, printed, stop) = (self.lockstep.clone(), printed.clone(), stop.clone());
            move || lines.write(io::stdout().lock(), &lockstep, &printed, &stop)
        });
        let stuck = async {
            stop.cancelled().await;
            tokio::time::sleep(LAST_WRITE_TIMEOUT).await;
        };
        tokio::select! {
            written = writing => written?.context(WRITE_FAILURE)?,
            () = stuck => {}
        }
        Ok(printed.load(Relaxed))
    }

    fn lines<'a>(&self, messages: impl IntoIterator<Item = &'a StoredMessage>) -> Result<Lines> {
        let (mut text, mut ends) = (Vec::new(), Vec::new());
        for stored in messages {
            if self.json {
                json::message::write(&mut text, stored, self.sub_queue)?;
            } else {
                text.extend_from_slice(&stored.message.body);
            }
            text.push(b'\n');
            ends.push(text.len());
        }
        Ok(Lines { text, ends })
    }

    pub(super) fn warn(&self, warning: std::fmt::Arguments<'_>) {
        self.progress.suspend(|| super::note(format_args!("warning: {warning}")));
    }
}

struct Lines {
    text: Vec<u8>,
    ends: Vec<usize>,
}

impl Lines {
    fn write(
        &self,
        mut output: impl Write,
        lockstep: &Lockstep,
        printed: &AtomicUsize,
        stop: &CancellationToken,
    ) -> io::Result<()> {
        let (mut start, mut ends) = (0, &self.ends[..]);
        while !ends.is_empty() && !stop.is_cancelled() {
            let count = ends.partition_point(|end| end - start <= ATOMIC_WRITE_BYTES);
            let count = count.min(ends.len() - usize::from(lockstep.is_on())).max(1);
            let end = ends[count - 1];
            output.write_all(&self.text[start..end])?;
            output.flush()?;
            printed.fetch_add(count, Relaxed);
            (start, ends) = (end, &ends[count..]);
            if ends.len() <= 1 {
                lockstep.await_reader()?;
            }
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_lines_of_whole_writes_count_as_printed() {
        let lines = Lines { text: vec![0; 20_000], ends: vec![10, 4096, 15_000, 15_010, 20_000] };
        let printed_into = |room: usize| {
            let printed = AtomicUsize::new(0);
            let (lockstep, stop) = (Lockstep::default(), CancellationToken::new());
            let written = lines.write(&mut vec![0; room][..], &lockstep, &printed, &stop);
            (printed.into_inner(), written.is_ok())
        };
        let expected = [(0, false), (2, false), (4, false), (5, true)];
        assert_eq!([4095, 14_999, 19_999, 20_000].map(printed_into), expected);
    }
}
