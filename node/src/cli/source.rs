//! The arguments that choose a queue or subscription, a part of it, and messages by their state.

use anyhow::{Result, ensure};
use tercet_client::{Client, EntityKind, Inbox, MessageState, SubQueue};

use super::names;

#[derive(clap::Args)]
pub(super) struct SourceArgs {
    /// QUEUE, or TOPIC/NAME for a subscription
    source: String,
    /// Its dead letters instead
    #[arg(long)]
    dead_letters: bool,
    /// The messages that it could not forward instead
    #[arg(long, conflicts_with = "dead_letters")]
    transfer_dead_letters: bool,
}

impl SourceArgs {
    pub(super) fn is_dead(&self) -> bool {
        self.dead_letters || self.transfer_dead_letters
    }

    pub(super) async fn open(&self, client: &Client, kinds: &[EntityKind]) -> Result<Inbox> {
        let kinds = if self.is_dead() { names::SOURCES } else { kinds };
        let inbox = client.inbox(names::entity(client, &self.source, kinds).await?).await?;
        Ok(match (self.dead_letters, self.transfer_dead_letters) {
            (true, _) => inbox.dead_letters(),
            (_, true) => inbox.transfer_dead_letters(),
            _ => inbox,
        })
    }
}

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
enum State {
    Active,
    Locked,
    Delayed,
    Deferred,
    Scheduled,
    Dead,
}

impl State {
    /// The dead are a sub-queue of their own, in which a message has a state again.
    fn within_sub_queue(&self) -> Option<MessageState> {
        Some(match self {
            Self::Active => MessageState::Active,
            Self::Locked => MessageState::Locked,
            Self::Delayed => MessageState::Delayed,
            Self::Deferred => MessageState::Deferred,
            Self::Scheduled => MessageState::Scheduled,
            Self::Dead => return None,
        })
    }
}

#[derive(clap::Args)]
pub(super) struct SelectionArgs {
    #[command(flatten)]
    source: SourceArgs,
    /// Only the messages in these states, separated by commas [default: all but the dead]
    #[arg(long = "state", value_name = "STATE", value_delimiter = ',', ignore_case = true)]
    states: Vec<State>,
}

/// Messages of one sub-queue.
pub(super) struct Selection {
    pub inbox: Inbox,
    /// Empty means all.
    pub states: Vec<MessageState>,
}

impl SelectionArgs {
    /// One or two, since the dead letters may be wanted beside other messages.
    pub(super) async fn open(&self, client: &Client) -> Result<Vec<Selection>> {
        let states: Vec<_> = self.states.iter().filter_map(State::within_sub_queue).collect();
        let is_only_scheduled = self.states.iter().all(|&state| state == State::Scheduled);
        let kinds = if is_only_scheduled { names::ANY } else { names::SOURCES };
        let inbox = self.source.open(client, kinds).await?;
        let entity = inbox.entity();
        ensure!(
            entity.kind != EntityKind::Subscription || self.states != [State::Scheduled],
            "scheduled messages wait in the topic; name {} instead",
            entity.path.name
        );
        if !self.states.contains(&State::Dead) || inbox.sub_queue() != SubQueue::Main {
            return Ok(vec![Selection { inbox, states }]);
        }
        let dead = Selection { inbox: inbox.dead_letters(), states: Vec::new() };
        let living = (!states.is_empty()).then_some(Selection { inbox, states });
        Ok(living.into_iter().chain([dead]).collect())
    }
}
