//! Queues, topics and subscriptions. A queue is a topic that is its own one subscription.

use std::fmt;

use minicbor::{Decode, Encode};

use crate::{
    EntityId, EntityName, Error, ErrorKind, Field, Message, PartitionId, Result, Settings, ShardId,
    SubscriptionName, Timestamp, partition_for_key, shard_of,
};

/// What an entity is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, strum::Display)]
#[strum(serialize_all = "lowercase")]
#[cbor(index_only)]
pub enum EntityKind {
    /// Takes messages, and gives each to one receiver.
    #[n(0)]
    Queue,
    /// Takes messages for its subscriptions.
    #[n(1)]
    Topic,
    /// Gives each message that its rules take to one receiver.
    #[n(2)]
    Subscription,
}

/// Names an entity. Displays as `QUEUE`, `TOPIC` or `TOPIC/SUBSCRIPTION`.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct EntityPath {
    /// The queue or topic.
    #[n(0)]
    pub name: EntityName,
    #[n(1)]
    pub subscription: Option<SubscriptionName>,
}

impl EntityPath {
    /// Checks the names.
    pub fn parse(name: &str, subscription: Option<&str>) -> Result<Self> {
        Ok(Self { name: name.parse()?, subscription: subscription.map(str::parse).transpose()? })
    }

    /// Its own name, in the form in which names are compared and ordered.
    pub fn folded_name(&self) -> String {
        self.subscription.as_ref().map_or_else(|| self.name.folded(), SubscriptionName::folded)
    }

    /// The path of its URL in Azure, in lower case.
    pub fn address(&self) -> String {
        match &self.subscription {
            None => self.name.folded(),
            Some(name) => format!("{}/subscriptions/{}", self.name.folded(), name.folded()),
        }
    }
}

impl From<EntityName> for EntityPath {
    fn from(name: EntityName) -> Self {
        Self { name, subscription: None }
    }
}

impl fmt::Display for EntityPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.subscription {
            None => self.name.fmt(f),
            Some(subscription) => write!(f, "{}/{subscription}", self.name),
        }
    }
}

/// One of the three parts of a queue or subscription.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Encode, Decode)]
#[cbor(index_only)]
pub enum SubQueue {
    /// Where messages arrive.
    #[default]
    #[n(0)]
    Main,
    /// Those that could not be processed.
    #[n(1)]
    DeadLetters,
    /// Those that could not be forwarded.
    #[n(2)]
    TransferDeadLetters,
}

/// Where messages are received or looked at.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Source {
    pub path: EntityPath,
    /// If given, a later entity of the same name is not found.
    pub id: Option<EntityId>,
    pub sub_queue: SubQueue,
}

impl From<EntityPath> for Source {
    fn from(path: EntityPath) -> Self {
        Self { path, id: None, sub_queue: SubQueue::Main }
    }
}

/// An entity's settings and placement.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Entity {
    #[n(0)]
    pub id: EntityId,
    #[n(1)]
    pub kind: EntityKind,
    #[n(2)]
    pub path: EntityPath,
    /// A subscription's `partition_count` is its topic's.
    #[n(3)]
    pub settings: Settings,
    /// Rises with each update.
    #[n(4)]
    pub version: u64,
    #[n(5)]
    pub created: Timestamp,
    #[n(6)]
    pub updated: Timestamp,
    /// The shards over which the partitions are dealt; see [`shard_of`].
    #[n(7)]
    pub shards: Vec<ShardId>,
    /// A topic's; otherwise 0.
    #[n(8)]
    pub subscription_count: u32,
}

impl Entity {
    /// The shard that holds `partition`, which the entity must have.
    pub fn shard_of(&self, partition: PartitionId) -> ShardId {
        shard_of(&self.shards, partition)
    }

    /// The shards that hold any of the partitions.
    pub fn used_shards(&self) -> impl Iterator<Item = ShardId> {
        self.shards.iter().copied().take(self.settings.partition_count as usize)
    }

    /// The partition that holds a session.
    pub fn partition_of_session(&self, session: &str) -> PartitionId {
        partition_for_key(session, self.settings.partition_count)
    }

    /// The partition of a queue or topic to which `message` must go, if any must. Fails if the
    /// entity cannot take it.
    pub fn partition_for(&self, message: &Message) -> Result<Option<PartitionId>> {
        let session = message.field(Field::SessionId);
        if self.settings.sessions && session.is_none() {
            let message = format!("{self} has sessions, and the message has no session id");
            return Err(Error::new(ErrorKind::SessionRequired, message));
        }
        let id = || message.field(Field::MessageId).filter(|_| self.detects_duplicates());
        let key = session.or_else(|| message.field(Field::PartitionKey)).or_else(id);
        Ok(key.map(|key| partition_for_key(key, self.settings.partition_count)))
    }

    /// Whether it discards messages whose id it has seen.
    pub fn detects_duplicates(&self) -> bool {
        self.settings.duplicate_window.is_some()
    }
}

impl fmt::Display for Entity {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} {}", self.kind, self.path)
    }
}
