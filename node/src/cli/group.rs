//! `tercet group`.

use anyhow::Result;
use serde::Serialize;
use tercet_client::{Group, Offset, PartitionId, PartitionProgress};

use super::confirm::Confirmation;
use super::output::{Format, Record, Time, cell};
use super::{ConnectionArgs, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a consumer group
    Create {
        hub: String,
        group: String,
        #[command(flatten)]
        format: Format,
    },
    /// List a hub's consumer groups
    List {
        hub: String,
        #[command(flatten)]
        format: Format,
    },
    /// Show a group's checkpoint and lag in each partition
    Show {
        hub: String,
        #[arg(default_value = "$Default")]
        group: String,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a consumer group with its checkpoints
    Delete {
        hub: String,
        group: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    match args.action {
        Action::Create { hub, group, format } => {
            format.print(&[GroupRecord::from(client.create_group(&hub, &group).await?)])
        }
        Action::List { hub, format } => {
            let groups = client.groups(&hub).await?;
            format.print(&groups.into_iter().map(GroupRecord::from).collect::<Vec<_>>())
        }
        Action::Show { hub, group, format } => {
            let progress = client.group_progress(&hub, &group).await?;
            let partitions: Vec<_> = progress.partitions.into_iter().map(Position::from).collect();
            let lag = partitions.iter().map(|partition| partition.lag).sum();
            format
                .print_with_partitions(GroupLag { group: progress.group.into(), lag }, &partitions)
        }
        Action::Delete { hub, group, confirmation } => {
            confirmation
                .ask(&format!("deletes group {group} of hub {hub} with its checkpoints"))?;
            client.delete_group(&hub, &group).await?;
            note(format_args!("deleted group {group} of hub {hub}"));
            Ok(())
        }
    }
}

#[derive(Serialize)]
struct GroupRecord {
    name: String,
    created: Time,
}

impl From<Group> for GroupRecord {
    fn from(group: Group) -> Self {
        Self { name: group.name, created: Time(group.created) }
    }
}

impl Record for GroupRecord {
    const HEADER: &str = "GROUP\tCREATED";

    fn row(&self) -> String {
        format!("{}\t{}", self.name, self.created)
    }
}

#[derive(Serialize)]
struct GroupLag {
    #[serde(flatten)]
    group: GroupRecord,
    lag: u64,
}

impl Record for GroupLag {
    const HEADER: &str = "GROUP\tCREATED\tLAG";

    fn row(&self) -> String {
        format!("{}\t{}", self.group.row(), self.lag)
    }
}

#[derive(Serialize)]
struct Position {
    partition: PartitionId,
    checkpoint: Option<Offset>,
    end_offset: Offset,
    lag: u64,
}

impl From<PartitionProgress> for Position {
    fn from(
        PartitionProgress { partition, checkpoint, end_offset, lag, .. }: PartitionProgress,
    ) -> Self {
        Self { partition, checkpoint, end_offset, lag }
    }
}

impl Record for Position {
    const HEADER: &str = "PARTITION\tCHECKPOINT\tEND OFFSET\tLAG";

    fn row(&self) -> String {
        format!("{}\t{}\t{}\t{}", self.partition, cell(self.checkpoint), self.end_offset, self.lag)
    }
}
