//! Reading without being a member of a group, though perhaps in its name.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures::StreamExt;
use tercet_client::limits::DEFAULT_SESSION_TIMEOUT;
use tercet_client::{Client, ConsumeOptions};
use tokio_util::sync::CancellationToken;

use super::checkpoints::Checkpoints;
use super::{Args, UNFINISHED};
use crate::cli::lockstep::Lockstep;
use crate::cli::note;
use crate::cli::printer::Printer;
use crate::interrupt::stop_on_interrupt;

const OWNER_POLL_INTERVAL: Duration = Duration::from_millis(200);

pub(super) async fn run(client: &Client, args: &Args) -> Result<()> {
    let options = ConsumeOptions {
        partitions: args.partition.into_iter().collect(),
        group: args.group.clone(),
        start: args.from.unwrap_or_default(),
        stop_at_end: !args.follow,
        owner_level: args.owner_level,
        zone: args.zone.clone(),
        ..ConsumeOptions::default()
    };
    let consumer = client.batch_consumer(&args.hub, options).await?;
    let checkpointer = consumer.checkpointer().clone();

    // A group that was told where to start keeps that place even if nothing is printed.
    let start = args.from.map(|_| consumer.start_offsets().clone()).unwrap_or_default();
    let lockstep = if args.group.is_some() { Lockstep::with_stdout() } else { Lockstep::default() };
    let printer = Printer::stdout(args.json, args.count, lockstep);
    let printed = printer.watch_from(start);
    let stop = CancellationToken::new();
    let batches = consumer.take_until(stop.clone().cancelled_owned());
    let printing = tokio::task::spawn_blocking(|| printer.print(batches));

    let Some(group) = &args.group else { return printing.await? };
    let mut checkpoints = Checkpoints::new(checkpointer, group, printed);
    let work = async {
        checkpoints.follow_printer().await?;
        // After a closed pipe the last events were written, but most likely not read.
        printing.await??;
        checkpoints.save().await
    };
    let was_interrupted = stop_on_interrupt(work, &stop, UNFINISHED).await?;
    ensure!(
        args.follow || !was_interrupted,
        "interrupted; group {group} resumes after the last event printed"
    );
    Ok(())
}

/// While members own the partitions, a direct reader could print but not checkpoint. Waits for
/// members that have died to expire, and fails as soon as one shows that it is alive.
pub(super) async fn await_no_owners(client: &Client, args: &Args, group: &str) -> Result<()> {
    let mut first_heard = BTreeMap::new();
    let mut explain_at = Some(Instant::now() + 2 * DEFAULT_SESSION_TIMEOUT);
    loop {
        let mut progress = client.group_progress(&args.hub, group).await?;
        progress.partitions.retain(|it| args.reads(it.partition) && it.owner.is_some());
        if progress.partitions.is_empty() {
            return Ok(());
        }
        for member in progress.members {
            let is_owner = progress.partitions.iter().any(|it| it.owner == Some(member.id));
            let is_alive =
                *first_heard.entry(member.id).or_insert(member.heartbeat) < member.heartbeat;
            ensure!(
                !(is_owner && is_alive),
                "members of group {group} own its partitions; join them with --follow and no \
                 --partition or --owner-level, or read without --group"
            );
        }
        if explain_at.take_if(|due| *due <= Instant::now()).is_some() {
            note(format_args!("waiting for the silent members of group {group} to expire"));
        }
        tokio::time::sleep(OWNER_POLL_INTERVAL).await;
    }
}
