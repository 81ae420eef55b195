//! Sending the lines of a file, and saying what became of them: the body of `produce` and `send`.

mod lines;
mod report;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::Path;
use std::time::Instant;

use anyhow::{Context, Result, anyhow, ensure};
use bytes::Bytes;
use indicatif::ProgressBar;
use tercet_client::limits::MAX_BATCH_BYTES;
use tercet_client::{Error, Unacknowledged};
use tokio::sync::mpsc;

use self::lines::Chunks;
use super::note;
use super::output::{counted, size};
use super::progress::progress_bar;
use crate::interrupt::Interrupts;

/// Escapes make the JSON of an event up to six times its size.
const MAX_JSON_LINE_BYTES: usize = 8 * MAX_BATCH_BYTES;
const READ_AHEAD_CHUNKS: usize = 4;

/// Where lines go. It numbers them from 0, those that it skips included.
pub(super) trait Sink {
    /// What a line becomes.
    const NOUN: &str;

    /// Accepts a line for sending, or returns `false` if it holds nothing to send.
    async fn accept(&mut self, line: Bytes) -> Result<bool>;

    /// Waits until all that is accepted is acknowledged, or else for the failure.
    async fn flush(&self) -> Result<(), Error>;

    /// Resolves when a failure has stopped the sending.
    async fn failed(&self) -> Error;

    fn stop(self) -> Unacknowledged;

    /// More to say after the count of what was sent.
    fn remark(&self) -> Option<String> {
        None
    }
}

pub(super) struct Input {
    reader: Box<dyn Read + Send>,
    progress: ProgressBar,
    json: bool,
}

impl Input {
    /// A file, or else standard input.
    pub(super) fn open(path: Option<&Path>, json: bool) -> Result<Self> {
        let Some(path) = path.filter(|path| path.as_os_str() != "-") else {
            // A bar would draw over what is being typed.
            let typed = io::stdin().is_terminal();
            let progress = if typed { ProgressBar::hidden() } else { progress_bar(None) };
            return Ok(Self { reader: Box::new(io::stdin()), progress, json });
        };
        let file = File::open(path).map_err(|error| {
            anyhow!("cannot open the file {}: {error}; to send text, pipe it in", path.display())
        })?;
        let metadata = file.metadata()?;
        let progress = progress_bar(metadata.is_file().then_some(metadata.len()));
        Ok(Self { reader: Box::new(file), progress, json })
    }

    /// Succeeds once every line is acknowledged. A failure says which were.
    pub(super) async fn feed<S: Sink>(self, sink: S) -> Result<()> {
        let mut interrupts = Interrupts::catch()?;
        let (started, progress) = (Instant::now(), self.progress.clone());

        let mut feeder = Feeder { sink, lines: 0, sent: 0 };
        let fed = interrupts.unless(feeder.feed(self)).await;
        let Feeder { sink, lines, sent } = feeder;
        if fed.is_none() {
            progress
                .suspend(|| note("waiting for the lines under way; interrupt again to give up"));
        }
        // Also after a bad line, so that everything before it is stored.
        let flushed = interrupts.unless(sink.flush()).await;
        progress.finish_and_clear();

        let cause = match (fed, flushed) {
            (Some(Ok(())), Some(Ok(()))) => {
                let (sent, size) = (counted(sent, S::NOUN), size(progress.position()));
                let remark = sink.remark().map(|it| format!("; {it}")).unwrap_or_default();
                note(format_args!("sent {sent} ({size}) in {:.2?}{remark}", started.elapsed()));
                return Ok(());
            }
            // First, since the line at which this failure came to light is not to blame.
            (_, Some(Err(error))) => error.into(),
            (Some(Err(error)), _) => error,
            _ => anyhow!("interrupted"),
        };
        Err(anyhow!("{cause:#}; {}", report::describe(lines, &sink.stop())))
    }
}

struct Feeder<S> {
    sink: S,
    /// Lines that the sink has accepted, blank lines of JSON included.
    lines: u64,
    sent: u64,
}

impl<S: Sink> Feeder<S> {
    async fn feed(&mut self, Input { reader, progress, json }: Input) -> Result<()> {
        let max_line_bytes = if json { MAX_JSON_LINE_BYTES } else { MAX_BATCH_BYTES };
        let (sender, mut chunks) = mpsc::channel(READ_AHEAD_CHUNKS);
        tokio::task::spawn_blocking(move || {
            Chunks::new(reader, max_line_bytes).try_for_each(|chunk| sender.blocking_send(chunk))
        });
        loop {
            let chunk = tokio::select! {
                chunk = chunks.recv() => chunk,
                // The input may stay silent for hours.
                failure = self.sink.failed() => return Err(failure.into()),
            };
            let Some(chunk) = chunk else { return Ok(()) };
            let chunk = chunk.with_context(|| self.next_line())?;
            ensure!(
                self.lines > 0 || !lines::is_utf16(&chunk),
                "the input is UTF-16, which cannot be cut into lines; save it as UTF-8"
            );
            if self.lines == 0
                && !json
                && let Some(marks) = lines::invisible_marks(&chunk)
            {
                progress.suspend(|| {
                    note(format_args!(
                        "the input has {marks}; each {} keeps every byte of its line but the \\n",
                        S::NOUN
                    ))
                });
            }
            for line in lines::split(&chunk) {
                let is_sent = self.sink.accept(chunk.slice_ref(line)).await;
                self.sent += u64::from(is_sent.with_context(|| self.next_line())?);
                self.lines += 1;
            }
            progress.inc(chunk.len() as u64);
            // The sink shares this thread, and would otherwise run only once its buffer is full.
            tokio::task::yield_now().await;
        }
    }

    fn next_line(&self) -> String {
        format!("line {}", self.lines + 1)
    }
}
