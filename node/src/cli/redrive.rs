//! `tercet redrive`.

use std::fmt::{self, Display};
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use indicatif::{ProgressBar, ProgressFinish};
use serde::Serialize;
use tercet_client::{Client, Entity, ErrorKind, RedriveOptions, RedriveProgress, Sql};

use super::output::{Format, Record, yes_or_no};
use super::source::SourceArgs;
use super::{ConnectionArgs, names};
use crate::interrupt::Interrupts;

const POLL_INTERVAL: Duration = Duration::from_millis(100);

#[derive(clap::Args)]
#[command(mut_arg("dead_letters", |arg| arg.hide(true)))]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,
    /// Only those for which this is true, such as "DeadLetterReason = 'Timeout'"
    #[arg(long, value_name = "SQL", value_parser = super::options::sql, allow_hyphen_values = true)]
    filter: Option<String>,
    /// Move no more than this many a second
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..))]
    rate: Option<u32>,
    /// Return at once, while the cluster goes on
    #[arg(long)]
    detach: bool,
    /// End the redrive that runs; what it has moved stays moved
    #[arg(long, conflicts_with_all = ["filter", "rate", "detach"])]
    stop: bool,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let inbox = args.source.open(&client, names::SOURCES).await?;
    let entity = inbox.entity();
    let how_to_stop = format!("`tercet redrive {} --stop` ends it", entity.path);
    if args.stop {
        inbox.stop_redrive().await?;
    } else {
        let (filter, messages_per_second) = (args.filter.map(Sql::new), args.rate);
        let started = inbox.start_redrive(RedriveOptions { filter, messages_per_second }).await;
        started.map_err(|error| match error.kind() {
            ErrorKind::AlreadyExists => anyhow!("{error}; {how_to_stop}"),
            _ => error.into(),
        })?;
    }
    let watched = Interrupts::catch()?.unless(watch(&client, entity, args.detach)).await;
    let goes_on = || format!("interrupted, but the redrive goes on; {how_to_stop}");
    args.format.print(&[Redrive::from(watched.with_context(goes_on)??)])
}

/// How far the redrive is when it has ended, or else `at_once`.
async fn watch(client: &Client, entity: &Entity, at_once: bool) -> Result<RedriveProgress> {
    let bar = ProgressBar::new_spinner().with_finish(ProgressFinish::AndClear);
    loop {
        let progress = client.counts(entity).await?.redrive.unwrap_or_default();
        if at_once || !progress.is_running {
            return Ok(progress);
        }
        bar.set_message(Redrive::from(progress).to_string());
        tokio::time::sleep(POLL_INTERVAL).await;
    }
}

#[derive(Serialize)]
pub(super) struct Redrive {
    moved: u64,
    skipped: u64,
    running: bool,
}

impl From<RedriveProgress> for Redrive {
    fn from(RedriveProgress { is_running, moved, skipped }: RedriveProgress) -> Self {
        Self { moved, skipped, running: is_running }
    }
}

impl Record for Redrive {
    const HEADER: &str = "MOVED\tSKIPPED\tRUNNING";

    fn row(&self) -> String {
        format!("{}\t{}\t{}", self.moved, self.skipped, yes_or_no(self.running))
    }
}

impl Display for Redrive {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let state = if self.running { "running" } else { "ended" };
        write!(f, "{state}: {} moved, {} skipped", self.moved, self.skipped)
    }
}
