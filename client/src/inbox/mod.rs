//! What is done with the messages that a queue or subscription holds.
//!
//! Each partition has a [`settler`], which gathers settlements into [`ranges`].

mod accept;
mod answer;
mod browse;
mod message;
mod ranges;
mod redrive;
mod run;
mod session;
mod settler;

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Weak};

use futures::future::join_all;
use parking_lot::Mutex;
use tercet_model::{
    Entity, Error, ErrorKind, Outcome, PartitionId, Result, SequenceNumber, Settlement, ShardId,
    Source, SubQueue, Timestamp, Value, partition_of,
};
use tercet_proto::v1;
use tokio::runtime::Handle;

pub use self::browse::{PeekOptions, PurgeOptions};
pub use self::message::{LockToken, ReceivedMessage, dead_letter_properties};
pub(crate) use self::message::{Origin, Witness};
pub(crate) use self::ranges::Ranges;
pub use self::redrive::RedriveOptions;
pub(crate) use self::run::Run;
pub use self::run::StoredMessage;
pub use self::session::Session;
use self::settler::Settler;
pub use self::settler::Settling;
use crate::receiver::Shelf;
use crate::{Address, Client};

/// User properties, by name.
pub type Properties = BTreeMap<String, Value>;

/// A queue or subscription, or its dead letters, as a place to receive from. That of a topic can
/// only peek at and purge its scheduled messages.
///
/// Clones are cheap, and their settlements share calls. It never finds a later entity of the same
/// name.
///
/// ```no_run
/// # use futures::TryStreamExt;
/// # use tercet_client::{Client, ReceiveOptions};
/// # async fn example(client: Client) -> tercet_client::Result<()> {
/// let sport = client.inbox(("news", "sport")).await?;
/// let mut receiver = sport.receiver(ReceiveOptions::default()).await?;
/// while let Some(article) = receiver.try_next().await? {
///     println!("{:?}", article.message.body);
///     article.complete().await?;
/// }
/// # Ok(()) }
/// ```
#[derive(Clone)]
pub struct Inbox(Arc<Shared>);

struct Shared {
    client: Client,
    entity: Entity,
    sub_queue: SubQueue,
    holder: String,
    /// By partition.
    settlers: Vec<Arc<Settler>>,
    /// Those of the sessions' receivers, each with its partition.
    shelves: Mutex<Vec<(PartitionId, Weak<Shelf>)>>,
    /// Messages may be settled, and sessions dropped, outside it.
    runtime: Handle,
}

impl Client {
    /// The main sub-queue of a queue or subscription.
    pub async fn inbox(&self, address: impl Address) -> Result<Inbox> {
        let entity = self.entity(address).await?;
        Ok(Inbox::new(self.clone(), entity, SubQueue::Main, String::new(), Handle::current()))
    }
}

impl Inbox {
    fn new(
        client: Client,
        entity: Entity,
        sub_queue: SubQueue,
        holder: String,
        runtime: Handle,
    ) -> Self {
        let settlers = (0..entity.settings.partition_count).map(|partition| {
            let (source, shard) = (source_of(&entity, sub_queue), entity.shard_of(partition));
            Arc::new(Settler::new(client.clone(), source, shard, runtime.clone()))
        });
        let (settlers, shelves) = (settlers.collect(), Mutex::default());
        Self(Arc::new(Shared { client, entity, sub_queue, holder, settlers, shelves, runtime }))
    }

    /// The entity, as it was when the inbox was made.
    pub fn entity(&self) -> &Entity {
        &self.0.entity
    }

    /// Which part of the entity this is.
    pub fn sub_queue(&self) -> SubQueue {
        self.0.sub_queue
    }

    /// The entity's messages that could not be processed.
    #[must_use]
    pub fn dead_letters(&self) -> Self {
        self.with(SubQueue::DeadLetters, &self.0.holder)
    }

    /// The entity's messages that could not be forwarded.
    #[must_use]
    pub fn transfer_dead_letters(&self) -> Self {
        self.with(SubQueue::TransferDeadLetters, &self.0.holder)
    }

    /// The same inbox, whose sessions are [listed](Self::sessions) as held by `holder`: up to 256
    /// characters, none of them a control character.
    #[must_use]
    pub fn named(&self, holder: &str) -> Self {
        self.with(self.0.sub_queue, holder)
    }

    fn with(&self, sub_queue: SubQueue, holder: &str) -> Self {
        let Shared { client, entity, runtime, .. } = &*self.0;
        Self::new(client.clone(), entity.clone(), sub_queue, holder.to_owned(), runtime.clone())
    }

    /// Like [`ReceivedMessage::settle`], by a token that may come from another process.
    pub fn settle(&self, token: LockToken, outcome: Outcome, properties: Properties) -> Settling {
        let settling = self.submit(token.settlement(outcome, properties));
        self.note(token, outcome);
        settling
    }

    /// Like [`ReceivedMessage::renew`], by a token that may come from another process.
    pub async fn renew(&self, token: LockToken) -> Result<Timestamp> {
        self.settle(token, Outcome::Renew, Properties::new()).locked_until().await
    }

    /// Waits until every settlement made so far has its outcome, whichever that is.
    pub async fn settled(&self) {
        join_all(self.0.settlers.iter().map(|settler| settler.settled())).await;
    }

    pub(crate) fn submit(&self, settlement: Settlement) -> Settling {
        match self.settler_of(settlement.messages.start) {
            Ok(settler) => settler.submit(settlement),
            Err(error) => Settling::refused(error),
        }
    }

    /// Keeps sessions in order when a token gives a message back. It does not name its session.
    pub(crate) fn note(&self, token: LockToken, outcome: Outcome) {
        if gives_back(outcome) {
            let shelves = self.0.shelves.lock().clone();
            let near = shelves.iter().filter(|it| it.0 == partition_of(token.sequence_number));
            near.filter_map(|(_, shelf)| shelf.upgrade()).for_each(|shelf| shelf.rewind());
        }
    }

    fn enrol(&self, session: &str, shelf: &Arc<Shelf>) {
        let mut shelves = self.0.shelves.lock();
        shelves.retain(|(_, shelf)| shelf.strong_count() > 0);
        shelves.push((self.entity().partition_of_session(session), Arc::downgrade(shelf)));
    }

    fn settler_of(&self, number: SequenceNumber) -> Result<&Arc<Settler>> {
        self.0.settlers.get(partition_of(number) as usize).ok_or_else(|| {
            let message = format!("{} has no partition with message {number}", self.entity());
            Error::new(ErrorKind::MessageNotFound, message)
        })
    }

    pub(crate) fn client(&self) -> &Client {
        &self.0.client
    }

    pub(crate) fn source(&self) -> Option<v1::Source> {
        Some(source_of(self.entity(), self.sub_queue()))
    }

    pub(crate) fn shard_with(&self, number: SequenceNumber) -> ShardId {
        self.entity().shard_of(partition_of(number))
    }

    fn shard_of(&self, session: &str) -> ShardId {
        self.entity().shard_of(self.entity().partition_of_session(session))
    }

    /// For a call that concerns every partition, so that such calls spread over the leaders.
    pub(crate) fn any_shard(&self) -> ShardId {
        self.entity().shard_of(rand::random_range(0..self.entity().settings.partition_count))
    }
}

impl fmt::Debug for Inbox {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Inbox({}, {:?})", self.entity(), self.sub_queue())
    }
}

fn source_of(entity: &Entity, sub_queue: SubQueue) -> v1::Source {
    Source { path: entity.path.clone(), id: Some(entity.id), sub_queue }.into()
}

fn gives_back(outcome: Outcome) -> bool {
    matches!(outcome, Outcome::Abandon | Outcome::Release)
}
