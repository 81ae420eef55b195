//! The commands that use a cluster. Data goes to standard output, all else to standard error.

mod capture;
mod cluster;
mod confirm;
mod connection;
mod consume;
mod event_json;
mod group;
mod hub;
mod output;
mod position;
mod printer;
mod produce;
mod status;
mod throughput;
mod token;

use anyhow::Result;

pub(crate) use self::connection::ConnectionArgs;
pub(crate) use self::output::note;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Show the state of every node and replica
    Status(status::Args),
    /// Manage the settings that all hubs share
    Cluster(cluster::Args),
    /// Manage hubs
    Hub(hub::Args),
    /// Manage a hub's consumer groups
    Group(group::Args),
    /// Send each line of a file as an event
    Produce(produce::Args),
    /// Print a hub's events, one a line
    Consume(consume::Args),
    /// Read the files that capture has written
    #[command(subcommand)]
    Capture(capture::Action),
    /// Print a token for the `authorization` metadata of gRPC calls
    Token(token::Args),
}

pub(crate) fn run(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let outcome = runtime.block_on(async {
        match command {
            Command::Status(args) => status::run(args).await,
            Command::Cluster(args) => cluster::run(args).await,
            Command::Hub(args) => hub::run(args).await,
            Command::Group(args) => group::run(args).await,
            Command::Produce(args) => produce::run(args).await,
            Command::Consume(args) => consume::run(args).await,
            Command::Capture(action) => capture::run(action).await,
            Command::Token(args) => token::run(args),
        }
    });
    // A thread may be blocked on standard input or output for good.
    runtime.shutdown_background();
    outcome
}
