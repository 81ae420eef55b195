//! `tercet hub`.

pub(super) mod losses;
mod records;
pub(super) mod settings;

use anyhow::{Result, ensure};
use futures::TryStreamExt;
use tercet_client::limits::DEFAULT_PARTITIONS;
use tercet_client::{Client, Hub, HubUpdate, Switch};

use self::records::{HubDetails, HubRecord};
use self::settings::{ChangeArgs, SettingArgs};
use super::confirm::Confirmation;
use super::output::Format;
use super::{ConnectionArgs, names, note};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Create a hub, which keeps events for 7 days unless it is compacted or told otherwise
    Create {
        hub: String,
        /// From 1 to 1,024; can rise later, unless the hub is compacted
        #[arg(long, value_name = "N", default_value_t = DEFAULT_PARTITIONS)]
        partitions: u32,
        #[command(flatten)]
        settings: SettingArgs,
        #[command(flatten)]
        format: Format,
    },
    /// List the hubs
    List {
        #[command(flatten)]
        format: Format,
    },
    /// Show a hub's settings and what each partition holds
    Show {
        hub: String,
        #[command(flatten)]
        format: Format,
    },
    /// Change a hub's settings, also for the events already stored; those not named stay
    Update {
        hub: String,
        #[command(flatten)]
        change: ChangeArgs,
        #[command(flatten)]
        confirmation: Confirmation,
        #[command(flatten)]
        format: Format,
    },
    /// Delete a hub with its events and consumer groups
    Delete {
        hub: String,
        #[command(flatten)]
        confirmation: Confirmation,
    },
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    match args.action {
        Action::Create { hub, partitions, settings, format } => {
            let settings = settings.of_new_hub(partitions)?;
            format.print(&[HubRecord::from(client.create_hub(&hub, settings).await?)])
        }
        Action::List { format } => {
            format.print(&client.hubs().map_ok(HubRecord::from).try_collect::<Vec<_>>().await?)
        }
        Action::Show { hub, format } => {
            HubDetails::new(names::hub(&client, &hub).await?, client.partitions(&hub).await?)
                .print(format)
        }
        Action::Update { hub, change, confirmation, format } => {
            format.print(&[HubRecord::from(update(&client, &hub, &change, &confirmation).await?)])
        }
        Action::Delete { hub, confirmation } => {
            let doomed = names::hub(&client, &hub).await?;
            confirmation.ask(&losses::of_deletion(&doomed, uncaptured(&client, &doomed).await?))?;
            client.delete_hub(&hub).await?;
            note(format_args!("deleted hub {}", doomed.name));
            Ok(())
        }
    }
}

async fn update(
    client: &Client,
    name: &str,
    change: &ChangeArgs,
    confirmation: &Confirmation,
) -> Result<Hub> {
    let old = names::hub(client, name).await?;
    let update = change.applied_to(&old)?;
    ensure!(
        update != HubUpdate::default(),
        "nothing to change; `hub update --help` lists the settings"
    );
    let stops_capture = update.capture == Some(Switch::Off);
    let abandoned = if stops_capture { uncaptured(client, &old).await? } else { 0 };
    let losses = losses::of_update(&old, &update, abandoned);
    if !losses.is_empty() {
        confirmation.ask(&losses.join(", and "))?;
    }
    let new = client.update_hub(name, update).await?;
    if new.partition_count > old.partition_count {
        note(format_args!(
            "keys now choose among all {} partitions, so a key's later events may lie in another \
             partition than its earlier ones",
            new.partition_count
        ));
    }
    Ok(new)
}

/// How many of the hub's events wait to be captured.
pub(super) async fn uncaptured(client: &Client, hub: &Hub) -> Result<u64> {
    if hub.capture.is_none() {
        return Ok(0);
    }
    let partitions = client.partitions(hub.name.as_str()).await?.into_iter();
    Ok(partitions.filter_map(|partition| Some(partition.capture?.lag.events)).sum())
}
