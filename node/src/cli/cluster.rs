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
    /// Show the settings that all hubs share
    Show {
        #[command(flatten)]
        format: Format,
    },
    /// Change the limit on the traffic of all hubs together
    Update {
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
        Action::Update { throughput, format } => {
            let update = ClusterUpdate { throughput: throughput.applied_to(old.throughput)? };
            ensure!(
                update != ClusterUpdate::default(),
                "nothing to change; pass --throughput-units or --max-throughput-units"
            );
            (client.update_cluster(update).await?, format)
        }
    };
    format.print(&[SettingsRecord { units: settings.throughput.into() }])
}

#[derive(Serialize)]
struct SettingsRecord {
    #[serde(flatten)]
    units: Units,
}

impl Record for SettingsRecord {
    const HEADER: &str = "THROUGHPUT UNITS";

    fn row(&self) -> String {
        self.units.to_string()
    }
}
