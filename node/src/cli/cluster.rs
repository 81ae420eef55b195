//! `tercet cluster`.

use anyhow::{Result, ensure};
use serde::Serialize;
use tercet_client::ClusterUpdate;

use super::ConnectionArgs;
use super::output::{Format, Record};
use super::throughput::{ThroughputArgs, Units};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Show the cluster's settings
    Show {
        #[command(flatten)]
        format: Format,
    },
    /// Change the limit on the traffic of all hubs together, or add shards
    Update {
        /// Raise the number of shards for hubs, and of those for queues and topics. Only what is
        /// created afterwards uses the new ones
        #[arg(long, value_name = "N")]
        shards: Option<u32>,
        #[command(flatten)]
        throughput: ThroughputArgs,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let old = client.cluster_settings().await?;
    let (settings, format) = match args.action {
        Action::Show { format } => (old, format),
        Action::Update { shards, throughput, format } => {
            let update = ClusterUpdate { throughput: throughput.applied_to(old.throughput)? };
            ensure!(
                update != ClusterUpdate::default() || shards.is_some(),
                "nothing to change; pass --throughput-units, --max-throughput-units or --shards"
            );
            if let Some(count) = shards {
                client.raise_shard_count(count).await?;
            }
            (client.update_cluster(update).await?, format)
        }
    };
    let shards = client.shard_count().await?;
    format.print(&[SettingsRecord { units: settings.throughput.into(), shards }])
}

#[derive(Serialize)]
struct SettingsRecord {
    #[serde(flatten)]
    units: Units,
    shards: u32,
}

impl Record for SettingsRecord {
    const HEADER: &str = "THROUGHPUT UNITS\tSHARDS";

    fn row(&self) -> String {
        format!("{}\t{}", self.units, self.shards)
    }
}
