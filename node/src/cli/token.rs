//! `tercet token`.

use std::io::{self, Write};
use std::time::{Duration, SystemTime};

use anyhow::Result;
use tercet_client::sign_token;
use tercet_model::{EntityName, EntityPath, HubName, Timestamp, check_publisher};

use super::{ConnectionArgs, names};

#[derive(clap::Args)]
pub(crate) struct Args {
    /// Cover only this hub, instead of the whole cluster
    #[arg(long, group = "scope")]
    hub: Option<HubName>,

    /// Cover only this queue, and the names below it such as QUEUE/eu
    #[arg(long, group = "scope")]
    queue: Option<EntityName>,

    /// Cover only this topic, its subscriptions, and the names below it
    #[arg(long, group = "scope")]
    topic: Option<EntityName>,

    /// Cover only this subscription
    #[arg(long, group = "scope", value_name = "TOPIC/NAME", value_parser = names::subscription)]
    subscription: Option<EntityPath>,

    /// Let one device send to the hub, only with this name as its key; it can be revoked alone
    #[arg(long, value_name = "NAME", requires = "hub")]
    publisher: Option<String>,

    /// How long the token is good for
    #[arg(long, value_name = "DURATION", default_value = "1h")]
    #[arg(value_parser = humantime::parse_duration)]
    valid_for: Duration,

    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) fn run(args: Args) -> Result<()> {
    let expiry = Timestamp::from(SystemTime::now()) + args.valid_for;
    let connection = args.connection.resolve()?;
    let entity = args.queue.or(args.topic).map(EntityPath::from).or(args.subscription);
    let path = entity.map(|it| it.address()).or(args.hub.map(|hub| hub.to_string()));
    args.publisher.as_deref().map(check_publisher).transpose()?;
    let path = path.map(|path| {
        args.publisher.iter().fold(path, |hub, name| format!("{hub}/publishers/{name}"))
    });
    let token = sign_token(&connection, path.as_deref(), expiry)?;
    Ok(writeln!(io::stdout(), "{token}")?)
}
