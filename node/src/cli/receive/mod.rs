//! `tercet receive`.
//!
//! A [`taker`] decides what to receive and when there is no more. Its [`handler`] prints messages,
//! and settles them only once they are flushed.

mod handler;
mod sessions;
mod taker;

use std::time::Duration;

use anyhow::{Result, ensure};
use futures::FutureExt;
use futures::future::join_all;
use tercet_client::{Message, Outcome, Properties, SequenceNumber};
use tokio_util::sync::CancellationToken;

use self::handler::Handler;
use self::taker::Taker;
use super::lockstep::Lockstep;
use super::message_printer::MessagePrinter;
use super::source::SourceArgs;
use super::{ConnectionArgs, names, process_name};
use crate::interrupt::stop_on_interrupt;

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    source: SourceArgs,

    /// Stop after this many messages, and take no more than that
    #[arg(long, value_name = "N")]
    count: Option<u64>,

    /// Stop when nothing has come for this long
    #[arg(long, value_name = "DURATION", default_value = "2s")]
    #[arg(value_parser = humantime::parse_duration)]
    wait: Duration,

    /// Wait for new messages for ever
    #[arg(long, short, conflicts_with = "wait")]
    follow: bool,

    /// Receive only this session [default: the free ones, one after another]
    #[arg(long, value_name = "ID", conflicts_with_all = ["dead_letters", "transfer_dead_letters"])]
    session: Option<String>,

    /// Go through this many sessions at a time, which is faster and mixes their lines
    #[arg(long, value_name = "N", default_value_t = 1)]
    #[arg(value_parser = clap::value_parser!(u16).range(1..=256))]
    #[arg(conflicts_with_all = ["count", "session", "dead_letters", "transfer_dead_letters"])]
    concurrent_sessions: u16,

    /// Receive the deferred messages with these sequence numbers, separated by commas
    #[arg(long, value_name = "NUMBERS", value_delimiter = ',')]
    #[arg(conflicts_with_all = ["count", "follow", "delete"])]
    deferred: Vec<SequenceNumber>,

    /// What becomes of a message once it is printed
    #[arg(long, value_name = "OUTCOME", default_value = "complete")]
    then: Then,

    /// With --then dead-letter: the property DeadLetterReason
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// With --then dead-letter: the property DeadLetterErrorDescription
    #[arg(long, value_name = "TEXT")]
    description: Option<String>,

    /// Remove each message before it is printed, so that a failure loses it
    #[arg(long, conflicts_with = "then")]
    delete: bool,

    /// Fetch this many messages ahead, and so keep them from other receivers
    #[arg(long, value_name = "N", default_value_t = 5000)]
    prefetch: u32,

    /// Print each message as an object, with its number and properties
    #[arg(long)]
    json: bool,

    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum Then {
    /// Remove it
    Complete,
    /// Count a failure, and have it delivered again
    Abandon,
    /// Set it aside for --deferred
    Defer,
    /// Move it to the dead letters
    DeadLetter,
}

impl Args {
    fn settlement(&self) -> Result<(Outcome, Properties)> {
        let why = [
            (Message::DEAD_LETTER_REASON, &self.reason),
            (Message::DEAD_LETTER_DESCRIPTION, &self.description),
        ];
        let why = why.into_iter().filter_map(|(name, it)| Some((name.into(), it.clone()?.into())));
        let why: Properties = why.collect();
        if self.then == Then::DeadLetter {
            ensure!(!self.source.is_dead(), "a dead letter cannot be dead-lettered again");
        } else {
            ensure!(why.is_empty(), "--reason and --description need --then dead-letter");
        }
        let outcome = match self.then {
            Then::Complete => Outcome::Complete,
            Then::Abandon => Outcome::Abandon,
            Then::Defer => Outcome::Defer,
            Then::DeadLetter => Outcome::DeadLetter,
        };
        Ok((outcome, why))
    }
}

pub(super) async fn run(args: Args) -> Result<()> {
    ensure!(
        !args.source.is_dead() || args.count.is_some() || !args.deferred.is_empty(),
        "receiving removes dead letters, so it needs --count; `peek` shows them, and `redrive` \
         moves them back"
    );
    let (outcome, properties) = args.settlement()?;
    let client = args.connection.connect().await?;
    let inbox = args.source.open(&client, names::SOURCES).await?.named(&process_name());

    let (printer, stop) =
        (MessagePrinter::new(&inbox, args.json, Lockstep::with_stdout()), CancellationToken::new());
    let take = async |_| {
        let handler = Handler::new(&client, &printer, outcome, properties.clone(), &stop);
        let taker = Taker { args: &args, client: &client, inbox: &inbox, stop: &stop, handler };
        taker.run().await.inspect_err(|_| stop.cancel())
    };
    let entity = inbox.entity();
    ensure!(args.concurrent_sessions == 1 || entity.settings.sessions, "{entity} has no sessions");
    // Each runs to its end, since it has locks to give back.
    let taking = join_all((0..args.concurrent_sessions).map(take));
    let taking = taking.map(|outcomes| outcomes.into_iter().collect());
    let unfinished = "before the last messages were settled";
    let was_interrupted = stop_on_interrupt(taking, &stop, unfinished).await?;
    ensure!(args.follow || !was_interrupted, "interrupted; what was not printed is still there");
    Ok(())
}
