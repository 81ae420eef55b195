//! `tercet token`.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tercet_model::{HubName, Timestamp};

use super::ConnectionArgs;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Cover only this hub, instead of the whole cluster
    #[arg(long)]
    hub: Option<HubName>,

    /// How long the token is good for
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    #[arg(value_parser = humantime::parse_duration)]
    valid_for: Duration,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) fn run(args: Args) -> Result<()> {
    let expiry = Timestamp::from(SystemTime::now()) + args.valid_for;
    let token = tercet_client::sign_token(&args.connection.resolve()?, args.hub.as_ref(), expiry);
    Ok(writeln!(io::stdout(), "{token}")?)
}
