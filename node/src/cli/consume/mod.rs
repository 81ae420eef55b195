//! `tercet consume`.
//!
//! The [`printer`] has a thread of its own, so that a blocked standard output stalls neither the
//! connections nor the [`checkpoints`].

mod checkpoints;
mod position;
mod printer;

use std::collections::BTreeMap;
use std::io::{self, IsTerminal};
use std::pin::pin;

use anyhow::{Context, Result, ensure};
use futures::StreamExt;
use indicatif::ProgressBar;
use tercet_client::{Client, ConsumeOptions, ErrorKind, Offset, PartitionId, Position};
use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use self::checkpoints::Checkpoints;
use self::printer::Printer;
use super::output::progress_bar;
use super::{ConnectionArgs, note};
use crate::interrupt::Interrupts;

/// By partition, the offset that comes next.
type Offsets = BTreeMap<PartitionId, Offset>;

#[derive(clap::Args)]
pub(crate) struct Args {
    hub: String,

    /// Read only this partition
    #[arg(long, value_name = "P")]
    partition: Option<PartitionId>,

    /// Where to start, unless the group has a checkpoint: earliest, latest, an offset (with
    /// --partition), or a time such as 2027-01-02T15:04:05Z, "2027-01-02 15:04" or "10m ago"
    #[arg(long, value_name = "START", value_parser = position::parse)]
    from: Option<Position>,

    /// Start at this consumer group's checkpoint, and advance it past what is printed
    #[arg(long)]
    group: Option<String>,

    /// Stop after this many events
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Wait for new events instead of stopping at the present end
    #[arg(long, short)]
    follow: bool,

    /// Print each event as an object, with its offset, key and properties
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn run(args: Args) -> Result<()> {
    let from_offset = matches!(args.from, Some(Position::Offset(_)));
    ensure!(!from_offset || args.partition.is_some(), "--from OFFSET needs --partition");
    let client = args.connection.connect().await?;
    if let Some(group) = &args.group {
        join_group(&client, &args, group).await?;
    }
    let options = ConsumeOptions {
        partitions: args.partition.into_iter().collect(),
        group: args.group.clone(),
        start: args.from.unwrap_or_default(),
        stop_at_end: !args.follow,
        ..ConsumeOptions::default()
    };
    let consumer = client.batch_consumer(&args.hub, options).await?;
    let hub = consumer.hub().clone();

    // A group that was told where to start keeps that place even if nothing is printed.
    let start = args.from.map(|_| consumer.start_offsets().clone()).unwrap_or_default();
    let (flushed, printed) = watch::channel(start);
    // A bar would draw over the events.
    let progress =
        if io::stdout().is_terminal() { ProgressBar::hidden() } else { progress_bar(None) };
    let printer = Printer::new(io::stdout(), args.json, args.count, flushed, progress);
    let stop = CancellationToken::new();
    let batches = consumer.take_until(stop.clone().cancelled_owned());
    let printing = tokio::task::spawn_blocking(|| printer.print(batches));

    let Some(group) = &args.group else { return printing.await? };
    let mut checkpoints = Checkpoints::new(&client, &hub, group, printed);
    let mut interrupts = Interrupts::catch()?;
    let mut work = pin!(async {
        checkpoints.follow_printer().await?;
        // After a closed pipe the last events were written, but most likely not read.
        printing.await??;
        checkpoints.save().await
    });
    if let Some(outcome) = interrupts.unless(&mut work).await {
        return outcome;
    }
    stop.cancel();
    interrupts.unless(work).await.context("interrupted before the last checkpoint")??;
    ensure!(args.follow, "interrupted; group {group} resumes after the last event printed");
    Ok(())
}

/// Creates the group on first use.
async fn join_group(client: &Client, args: &Args, group: &str) -> Result<()> {
    let partitions = match client.group_progress(&args.hub, group).await {
        Ok(progress) => progress.partitions,
        Err(error) if error.kind() == ErrorKind::GroupNotFound => {
            // A mistyped partition must not leave a group behind.
            client.hub(&args.hub).await?.shard_of(args.partition.unwrap_or(0))?;
            return match client.create_group(&args.hub, group).await {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
                _ => Ok(()),
            };
        }
        Err(error) => return Err(error.into()),
    };
    let mut read =
        partitions.iter().filter(|it| args.partition.is_none_or(|id| id == it.partition));
    if args.from.is_some() && read.any(|partition| partition.checkpoint.is_some()) {
        note(format_args!("--from applies only where group {group} has no checkpoint"));
    }
    Ok(())
}
