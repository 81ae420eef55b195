//! `tercet publisher`.

use anyhow::Result;
use futures::TryStreamExt;
use serde::Serialize;

use super::output::{Format, Record, Text};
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
    /// Stop a device from sending to a hub, whatever token it has
    Revoke { hub: String, name: String },
    /// Let it send again
    Restore { hub: String, name: String },
    /// List a hub's revoked publishers
    List {
        hub: String,
        #[command(flatten)]
        format: Format,
    },
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let (hub, name, is_revoked) = match args.action {
        Action::Revoke { hub, name } => (hub, name, true),
        Action::Restore { hub, name } => (hub, name, false),
        Action::List { hub, format } => {
            let records =
                client.revoked_publishers(&hub).map_ok(|name| Revoked { name: Text(name) });
            return format.print(&records.try_collect::<Vec<_>>().await?);
        }
    };
    client.set_publisher_revoked(&hub, &name, is_revoked).await?;
    let may = if is_revoked { "may no longer" } else { "may" };
    note(format_args!("publisher {} {may} send to hub {hub}", Text(name)));
    Ok(())
}

#[derive(Serialize)]
struct Revoked {
    name: Text,
}

impl Record for Revoked {
    const HEADER: &str = "REVOKED PUBLISHER";

    fn row(&self) -> String {
        self.name.to_string()
    }
}
