//! The commands that use a cluster. Data goes to standard output, all else to standard error.

mod backup;
mod capture;
mod cluster;
mod confirm;
mod connection;
mod consume;
mod entity;
mod event_filter;
mod feed;
mod fields;
mod group;
mod hub;
mod json;
mod lockstep;
mod manifest;
mod message_printer;
mod names;
mod node;
mod options;
mod output;
mod peek;
mod policy;
mod position;
mod printer;
mod produce;
mod progress;
mod property;
mod publisher;
mod purge;
mod receive;
mod redrive;
mod rule;
mod send;
mod session;
mod source;
mod status;
mod throughput;
mod time;
mod token;

use std::time::Duration;
use std::{fs, process};

use anyhow::Result;

pub(crate) use self::backup::restore_nodes;
pub(crate) use self::connection::{ConnectionArgs, hide_connection_argument};
pub(crate) use self::output::note;

const STORE_PATIENCE: Duration = Duration::from_secs(5);

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Say whether the cluster is well, and if not what to do; fails if data is unavailable
    Status(status::Args),
    /// Add, drain, remove and list nodes
    Node(node::Args),
    /// Manage the cluster's settings
    Cluster(cluster::Args),
    /// Copy all that a cluster holds to a folder or an object store
    Backup(backup::BackupArgs),
    /// Fill a new node's data folder from a backup
    Restore(backup::RestoreArgs),
    /// Start over from the data folders of one zone, when the other two are lost for good
    Recover(backup::RecoverArgs),
    /// Create and update what a file describes
    Apply(manifest::ApplyArgs),
    /// Print the cluster's entities and policies as a file for `apply`
    Export(manifest::ExportArgs),
    /// Manage shared access policies: rights, and the keys that give them
    Policy(policy::Args),
    /// Revoke and restore the devices that send to a hub
    Publisher(publisher::Args),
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
    /// Manage queues
    Queue(entity::Args<entity::Queue>),
    /// Manage topics
    Topic(entity::Args<entity::Topic>),
    /// Manage a topic's subscriptions
    Subscription(Box<entity::Args<entity::Subscription>>),
    /// Manage the rules by which a subscription takes messages
    Rule(rule::Args),
    /// List the sessions of a queue or subscription, and manage their state
    Session(session::Args),
    /// Send each line of a file as a message to a queue or topic
    Send(send::Args),
    /// Print the messages of a queue or subscription, one a line, and remove them
    Receive(receive::Args),
    /// Print the messages of a queue or subscription, one a line, and change nothing
    Peek(peek::Args),
    /// Delete scheduled messages by their numbers
    Cancel(purge::CancelArgs),
    /// Delete the messages of a queue or subscription by their state; locked ones stay
    Purge(purge::Args),
    /// Move dead letters back to their queue or subscription
    Redrive(redrive::Args),
    /// Print a token for the `authorization` metadata of gRPC calls
    Token(token::Args),
}

pub(crate) fn run(command: Command) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let opens_stores =
        matches!(command, Command::Backup(_) | Command::Restore(_) | Command::Recover(_));
    if opens_stores {
        // What these write holds the policies' keys.
        rustix::process::umask(rustix::fs::Mode::from_raw_mode(0o077));
    }
    let outcome = runtime.block_on(async {
        match command {
            Command::Status(args) => status::run(args).await,
            Command::Node(args) => node::run(args).await,
            Command::Cluster(args) => cluster::run(args).await,
            Command::Backup(args) => backup::back_up(args).await,
            Command::Restore(args) => backup::restore(args).await,
            Command::Recover(args) => backup::recover(args).await,
            Command::Apply(args) => manifest::apply(args).await,
            Command::Export(args) => manifest::export(args).await,
            Command::Policy(args) => policy::run(args).await,
            Command::Publisher(args) => publisher::run(args).await,
            Command::Hub(args) => hub::run(args).await,
            Command::Group(args) => group::run(args).await,
            Command::Produce(args) => produce::run(args).await,
            Command::Consume(args) => consume::run(args).await,
            Command::Capture(action) => capture::run(action).await,
            Command::Queue(args) => entity::run(args).await,
            Command::Topic(args) => entity::run(args).await,
            Command::Subscription(args) => entity::run(*args).await,
            Command::Rule(args) => rule::run(args).await,
            Command::Session(args) => session::run(args).await,
            Command::Send(args) => send::run(args).await,
            Command::Receive(args) => receive::run(args).await,
            Command::Peek(args) => peek::run(args).await,
            Command::Cancel(args) => purge::cancel(args).await,
            Command::Purge(args) => purge::run(args).await,
            Command::Redrive(args) => redrive::run(args).await,
            Command::Token(args) => token::run(args),
        }
    });
    // A thread may be blocked on standard input or output for good. But one that is still in RocksDB
    // when the process exits makes it abort.
    runtime.shutdown_timeout(if opens_stores { STORE_PATIENCE } else { Duration::ZERO });
    outcome
}

/// What others see this process as, when it is a group's member or holds a session.
fn process_name() -> String {
    let host = fs::read_to_string("/proc/sys/kernel/hostname");
    format!("{}:{}", host.as_deref().map_or("unknown", str::trim), process::id())
}
