//! `tercet group`.

mod records;

use anyhow::Result;
use tercet_client::{PartitionId, Position};

use self::records::{Checkpoint, GroupDetails, GroupRecord};
use super::confirm::Confirmation;
use super::output::Format;
use super::{ConnectionArgs, note, position};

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
    /// Show a group's members, and its checkpoint, lag and readers in each partition
    Show {
        hub: String,
        #[arg(default_value = "$Default")]
        group: String,
        #[command(flatten)]
        format: Format,
    },
    /// Move a group's checkpoints; its members start over there
    Reset {
        hub: String,
        group: String,
        /// earliest, latest, an offset, or a time such as 2027-01-02T15:04:05Z or "10m ago"
        #[arg(long, value_name = "POSITION", value_parser = position::parse)]
        to: Position,
        /// Move only this partition's checkpoint
        #[arg(long, value_name = "P")]
        partition: Option<PartitionId>,
        #[command(flatten)]
        confirmation: Confirmation,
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
            GroupDetails::from(client.group_progress(&hub, &group).await?).print(format)
        }
        Action::Reset { hub, group, to, partition, confirmation, format } => {
            let (hub, _) = tokio::try_join!(client.hub(&hub), client.group_progress(&hub, &group))?;
            confirmation.ask(&format!(
                "moves the checkpoints of group {group} of hub {}, which then skips or repeats events",
                hub.name
            ))?;
            let moved = client.reset_group(&hub, &group, partition.as_slice(), to).await?;
            format.print(&moved.into_iter().map(Checkpoint::from).collect::<Vec<_>>())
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
