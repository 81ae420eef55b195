//! `tercet purge` and `tercet cancel`, which remove messages without receiving them.

use anyhow::{Result, ensure};
use itertools::Itertools;
use serde::Serialize;
use tercet_client::{
    Counts, EntityKind, MessageState, PurgeOptions, SequenceNumber, SubQueue, Timestamp,
};

use super::confirm::Confirmation;
use super::output::{Format, Record, Time, counted};
use super::source::{Selection, SelectionArgs};
use super::{ConnectionArgs, names, note, time};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(flatten)]
    selection: SelectionArgs,
    /// Only those that were enqueued before a time such as "2027-01-02 15:04" or "2 days ago"
    #[arg(long, value_name = "TIME", value_parser = time::parse)]
    before: Option<Timestamp>,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    format: Format,
    #[command(flatten)]
    connection: ConnectionArgs,
}

#[derive(Serialize)]
struct Purged {
    purged: u64,
}

impl Record for Purged {
    const HEADER: &str = "PURGED";

    fn row(&self) -> String {
        self.purged.to_string()
    }
}

pub(super) async fn run(args: Args) -> Result<()> {
    let client = args.connection.connect().await?;
    let selections = args.selection.open(&client).await?;
    let entity = selections[0].inbox.entity().clone();
    let names_locked = selections.iter().any(|it| it.states.contains(&MessageState::Locked));
    ensure!(!names_locked, "locked messages cannot be purged; wait until their locks have ended");

    let counts = client.counts(&entity).await?;
    let doomed = selections.iter().flat_map(|it| describe(it, &counts)).join(", ");
    let age = args.before.map(|time| format!(" enqueued before {}", Time(time)));
    let age = age.unwrap_or_default();
    args.confirmation.ask(&format!("deletes the messages{age} of {entity} that are {doomed}"))?;

    let mut purged = 0;
    for Selection { inbox, states } in selections {
        purged += inbox.purge(PurgeOptions { states, before: args.before }).await?;
    }
    args.format.print(&[Purged { purged }])
}

/// Each state that is chosen, with the number of messages in it.
fn describe(Selection { inbox, states }: &Selection, counts: &Counts) -> Vec<String> {
    let dead = |name: &str, count: u64| match &states[..] {
        [] => vec![format!("{name} ({count})")],
        states => vec![format!("{name} and {}", states.iter().join(" or "))],
    };
    let all = match (inbox.sub_queue(), inbox.entity().kind) {
        (SubQueue::DeadLetters, _) => return dead("dead", counts.dead_letters),
        (SubQueue::TransferDeadLetters, _) => {
            return dead("dead in transfer", counts.transfer_dead_letters);
        }
        (_, EntityKind::Topic) => &[(MessageState::Scheduled, counts.scheduled)][..],
        _ => &[
            (MessageState::Active, counts.active),
            (MessageState::Delayed, counts.delayed),
            (MessageState::Deferred, counts.deferred),
            (MessageState::Scheduled, counts.scheduled),
        ],
    };
    let chosen = all.iter().filter(|(state, _)| states.is_empty() || states.contains(state));
    chosen.map(|(state, count)| format!("{state} ({count})")).collect()
}

#[derive(clap::Args)]
pub(crate) struct CancelArgs {
    #[arg(value_name = "QUEUE_OR_TOPIC")]
    target: String,
    /// Their sequence numbers, as `peek --state scheduled --json` shows them
    #[arg(value_name = "NUMBER", required = true, value_delimiter = ',')]
    numbers: Vec<SequenceNumber>,
    #[command(flatten)]
    confirmation: Confirmation,
    #[command(flatten)]
    connection: ConnectionArgs,
}

pub(super) async fn cancel(args: CancelArgs) -> Result<()> {
    let client = args.connection.connect().await?;
    let target = names::entity(&client, &args.target, names::TARGETS).await?;
    let messages = counted(args.numbers.iter().unique().count() as u64, "scheduled message");
    args.confirmation.ask(&format!("deletes {messages} of {target}"))?;
    client.sender(target.path.name.as_str()).await?.cancel_scheduled(&args.numbers).await?;
    note(format_args!("cancelled {messages}"));
    Ok(())
}
