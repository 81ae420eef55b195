//! `tercet consume`.
//!
//! A follower of a whole group is a [`member`] of it; anything else is a [`direct`] reader. Both
//! print on another thread, so that a blocked standard output stalls neither the connections nor
//! the checkpoints.

mod checkpoints;
mod direct;
mod member;

use std::time::Duration;

use anyhow::{Result, ensure};
use tercet_client::{Client, ErrorKind, PartitionId, Position};

use super::{ConnectionArgs, names, note, position};

/// How much a killed process may print again.
const SAVE_INTERVAL: Duration = Duration::from_millis(200);
/// What a second interrupt leaves undone.
const UNFINISHED: &str = "before the last checkpoint";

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

    /// Start at this consumer group's checkpoint, and advance it past what is printed. With
    /// --follow, share the partitions with the group's other followers
    #[arg(long)]
    group: Option<String>,

    /// Read alone: evict the group's direct readers of no level, a lower or the same one.
    /// Without --group, those of $Default
    #[arg(long, value_name = "N", allow_negative_numbers = true)]
    owner_level: Option<i64>,

    /// Read from this zone's node, and from the others only while it is down
    #[arg(long)]
    zone: Option<String>,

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

impl Args {
    fn reads(&self, partition: PartitionId) -> bool {
        self.partition.is_none_or(|only| only == partition)
    }
}

pub(super) async fn run(args: Args) -> Result<()> {
    let from_offset = matches!(args.from, Some(Position::Offset(_)));
    ensure!(!from_offset || args.partition.is_some(), "--from OFFSET needs --partition");
    let client = args.connection.connect().await?;
    names::hub(&client, &args.hub).await?;
    let Some(group) = &args.group else { return direct::run(&client, &args).await };
    prepare_group(&client, &args, group).await?;
    if args.follow && args.partition.is_none() && args.owner_level.is_none() {
        return member::run(&client, &args, group).await;
    }
    direct::await_no_owners(&client, &args, group).await?;
    direct::run(&client, &args).await
}

/// Creates the group on first use.
async fn prepare_group(client: &Client, args: &Args, group: &str) -> Result<()> {
    let partitions = match client.group_progress(&args.hub, group).await {
        Ok(progress) => progress.partitions,
        Err(error) if error.kind() == ErrorKind::GroupNotFound => {
            // A mistyped partition or zone must not leave a group behind.
            args.zone.iter().try_for_each(|zone| client.node_in(zone).map(drop))?;
            client.hub(&args.hub).await?.shard_of(args.partition.unwrap_or(0))?;
            return match client.create_group(&args.hub, group).await {
                Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error.into()),
                _ => Ok(()),
            };
        }
        Err(error) => return Err(error.into()),
    };
    let mut read = partitions.iter().filter(|it| args.reads(it.partition));
    if args.from.is_some() && read.any(|partition| partition.checkpoint.is_some()) {
        note(format_args!("--from applies only where group {group} has no checkpoint"));
    }
    Ok(())
}
