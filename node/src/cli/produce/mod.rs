//! `tercet produce`.

mod lines;
mod report;

use std::fs::File;
use std::io::{self, IsTerminal, Read};
use std::path::PathBuf;
use std::time::Instant;

use anyhow::{Context, Result, anyhow};
use bytes::Bytes;
use bytesize::ByteSize;
use indicatif::{HumanCount, ProgressBar};
use tercet_client::limits::MAX_BATCH_BYTES;
use tercet_client::{BufferedProducer, ErrorKind, Event, PartitionId};
use tokio::sync::mpsc;

use self::lines::Chunks;
use super::output::progress_bar;
use super::{ConnectionArgs, event_json, note};
use crate::interrupt::Interrupts;

/// Escapes make the JSON of an event up to six times its size.
const MAX_JSON_LINE_BYTES: usize = 8 * MAX_BATCH_BYTES;
const READ_AHEAD_CHUNKS: usize = 4;

#[derive(clap::Args)]
pub(crate) struct Args {
    hub: String,

    /// The file to read [default: standard input]
    file: Option<PathBuf>,

    /// Give every event this key, which keeps them in one partition and in order
    #[arg(long, conflicts_with = "partition")]
    key: Option<String>,

    /// Send every event to this partition
    #[arg(long, value_name = "P")]
    partition: Option<PartitionId>,

    /// Read each line as an object of the form that `consume --json` prints
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let (input, progress) = open(&args)?;
    let producer = args.connection.connect().await?.buffered_producer(&args.hub).await?;
    if let Some(partition) = args.partition {
        producer.hub().shard_of(partition)?;
    }
    let mut interrupts = Interrupts::catch()?;
    let started = Instant::now();

    let mut feeder = Feeder { args: &args, producer: &producer, progress, lines: 0, events: 0 };
    let fed = interrupts.unless(feeder.feed(input)).await;
    let Feeder { progress, lines, events, .. } = feeder;
    if fed.is_none() {
        progress.suspend(|| note("waiting for the lines under way; interrupt again to give up"));
    }
    // Also after a bad line, so that everything before it is stored.
    let flushed = interrupts.unless(producer.flush()).await;
    progress.finish_and_clear();

    let cause = match (fed, flushed) {
        (Some(Ok(())), Some(Ok(()))) => {
            let (size, time) = (ByteSize(progress.position()).display().si(), started.elapsed());
            let plural = if events == 1 { "" } else { "s" };
            note(format_args!("sent {} event{plural} ({size}) in {time:.2?}", HumanCount(events)));
            return Ok(());
        }
        (_, Some(Err(error))) => error.into(),
        (Some(Err(error)), _) => error,
        _ => anyhow!("interrupted"),
    };
    Err(anyhow!("{cause:#}; {}", report::describe(lines, &producer.stop())))
}

fn open(args: &Args) -> Result<(Box<dyn Read + Send>, ProgressBar)> {
    let Some(path) = args.file.as_ref().filter(|path| path.as_os_str() != "-") else {
        // A bar would draw over what is being typed.
        let typed = io::stdin().is_terminal();
        let progress = if typed { ProgressBar::hidden() } else { progress_bar(None) };
        return Ok((Box::new(io::stdin()), progress));
    };
    let file = File::open(path).with_context(|| format!("cannot open {}", path.display()))?;
    let metadata = file.metadata()?;
    Ok((Box::new(file), progress_bar(metadata.is_file().then_some(metadata.len()))))
}

/// Turns lines into events. The producer's event number `n` is line `n + 1`.
struct Feeder<'a> {
    args: &'a Args,
    producer: &'a BufferedProducer,
    progress: ProgressBar,
    /// Lines that the producer has accepted, blank lines of JSON included.
    lines: u64,
    events: u64,
}

impl Feeder<'_> {
    async fn feed(&mut self, input: Box<dyn Read + Send>) -> Result<()> {
        let max_line_bytes = if self.args.json { MAX_JSON_LINE_BYTES } else { MAX_BATCH_BYTES };
        let (sender, mut chunks) = mpsc::channel(READ_AHEAD_CHUNKS);
        tokio::task::spawn_blocking(move || {
            Chunks::new(input, max_line_bytes).try_for_each(|chunk| sender.blocking_send(chunk))
        });
        loop {
            let chunk = tokio::select! {
                chunk = chunks.recv() => chunk,
                // The input may stay silent for hours.
                failure = self.producer.failed() => return Err(failure.into()),
            };
            let Some(chunk) = chunk else { return Ok(()) };
            let chunk = chunk.map_err(|error| self.blame_line(error))?;
            self.send_lines(&chunk).await?;
            self.progress.inc(chunk.len() as u64);
            // The producer shares this thread, and would otherwise run only once its buffer is full.
            tokio::task::yield_now().await;
        }
    }

    async fn send_lines(&mut self, chunk: &Bytes) -> Result<()> {
        let mut event = self.keyed(Event::default());
        for line in lines::split(chunk) {
            if !self.args.json {
                event.set_body(chunk.slice_ref(line));
                self.send(&event).await?;
            } else if let Some(event) = event_json::read(line).map_err(|it| self.blame_line(it))? {
                self.send(&self.keyed(event)).await?;
            } else {
                self.producer.skip_number();
            }
            self.lines += 1;
        }
        Ok(())
    }

    async fn send(&mut self, event: &Event) -> Result<()> {
        let accepted = match self.args.partition {
            Some(partition) => self.producer.send_to(partition, event).await,
            None => self.producer.send(event).await,
        };
        accepted.map_err(|error| match error.kind() {
            ErrorKind::BatchTooLarge => self.blame_line(error),
            _ => error.into(),
        })?;
        self.events += 1;
        Ok(())
    }

    fn keyed(&self, event: Event) -> Event {
        self.args.key.iter().fold(event, Event::with_key)
    }

    fn blame_line(&self, flaw: impl Into<anyhow::Error>) -> anyhow::Error {
        flaw.into().context(format!("line {}", self.lines + 1))
    }
}
