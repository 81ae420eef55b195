//! The catalog's queues, topics, subscriptions and rules.

mod change;
mod handshake;
mod idle;
mod rules;

use minicbor::{Decode, Encode};
use tercet_model::limits::{MAX_BATCH_COPIES, MAX_BATCH_MESSAGES};
use tercet_model::{
    Entity, EntityId, EntityName, EntityPath, Error, ErrorKind, Result, Rule, RuleName, Settings,
    ShardId, Timestamp,
};

pub(super) use self::change::Entities;
pub use self::handshake::{Answer, Handshake, MANUAL_VALIDATION_TIME};
pub(crate) use self::idle::mark_restored;
pub(crate) use self::rules::RuleRow;
use self::rules::RuleTotals;
pub use self::rules::{rule, rules};
use crate::keys;
use crate::table::Table;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Command {
    #[n(0)]
    Create {
        #[n(0)]
        path: EntityPath,
        /// Otherwise it is a queue, unless the path names a subscription.
        #[n(1)]
        is_topic: bool,
        #[n(2)]
        settings: Settings,
        /// A subscription's first one.
        #[n(3)]
        rule: Option<Rule>,
        /// The shards that may hold its partitions; at least one.
        #[n(4)]
        shards: Vec<ShardId>,
        /// Tells a retry from another attempt to use the name.
        #[n(5)]
        request: Option<u64>,
    },
    /// Refused if the entity no longer has this version, if that is given.
    #[n(1)]
    Update(#[n(0)] EntityPath, #[n(1)] Settings, #[n(2)] Option<u64>),
    #[n(2)]
    Delete(#[n(0)] EntityPath, #[n(1)] Option<EntityId>),
    #[n(3)]
    CreateRule {
        #[n(0)]
        path: EntityPath,
        #[n(1)]
        rule: Rule,
        #[n(2)]
        replace: bool,
        #[n(3)]
        request: Option<u64>,
    },
    #[n(4)]
    DeleteRule(#[n(0)] EntityPath, #[n(1)] RuleName),
    /// The entity is in use, and so is a subscription's topic.
    #[n(5)]
    Touch(#[n(0)] EntityId),
    /// Deletes the entity if it is still idle, or has expired.
    #[n(6)]
    Retire(#[n(0)] EntityId),
    /// What has come of the handshake with this epoch. Ignored if that is over.
    #[n(60)]
    Validated(#[n(0)] EntityId, #[n(1)] u64, #[n(2)] Answer),
}

#[derive(Clone, Debug, Encode, Decode)]
pub struct EntityRow {
    #[n(0)]
    pub entity: Entity,
    /// Rises with each change that bears on where a topic's messages go.
    #[n(1)]
    pub routing: u64,
    #[n(2)]
    pub routing_changed: Timestamp,
    /// When it was last known to be in use.
    #[n(3)]
    used: Timestamp,
    /// A topic's are those of its subscriptions.
    #[n(4)]
    rules: RuleTotals,
    #[n(5)]
    request: Option<u64>,
    /// Present until a subscription's webhook has consented.
    #[n(6)]
    pub handshake: Option<Handshake>,
    /// It comes from a backup, and nobody could use it since that was taken.
    #[n(7)]
    #[cbor(default)]
    is_restored: bool,
}

/// An entity with the queue or topic that it belongs to.
#[derive(Clone, Debug)]
pub struct Found {
    pub topic: EntityRow,
    pub subscription: Option<EntityRow>,
}

impl Found {
    pub fn entity(&self) -> &Entity {
        &self.row().entity
    }

    /// How many messages a batch may hold, whatever the rules make of them.
    pub fn safe_batch_messages(&self) -> usize {
        let copies = self.topic.entity.subscription_count + self.topic.rules.with_sql;
        (MAX_BATCH_COPIES / copies.max(1) as usize).min(MAX_BATCH_MESSAGES)
    }

    pub fn require_subscription(&self) -> Result<&Entity> {
        let wrong_kind =
            || Error::invalid(format!("{} has no rules; name a subscription", self.entity()));
        self.subscription.as_ref().map(|row| &row.entity).ok_or_else(wrong_kind)
    }

    pub fn row(&self) -> &EntityRow {
        self.subscription.as_ref().unwrap_or(&self.topic)
    }

    fn row_mut(&mut self) -> &mut EntityRow {
        self.subscription.as_mut().unwrap_or(&mut self.topic)
    }
}

/// The entity at `path`, which must have `id` if that is given.
pub fn find(table: &dyn Table, path: &EntityPath, id: Option<EntityId>) -> Result<Found> {
    let missing = |message| Error::new(ErrorKind::EntityNotFound, message);
    let Some(topic) = keys::entity(None, &path.name.folded()).get(table)? else {
        let name = &path.name;
        return Err(missing(match keys::hubs().and(name.folded()).get(table)? {
            Some(_) => format!("{name} is a hub, not a queue or topic"),
            None => {
                format!("there is no queue or topic named {name}; check the name, or create it")
            }
        }));
    };
    let subscription = path.subscription.as_ref().map(|name| {
        let row = keys::entity(Some(topic.entity.id), &name.folded()).get(table)?;
        row.ok_or_else(|| missing(format!("{} has no subscription named {name}", topic.entity)))
    });
    let found = Found { subscription: subscription.transpose()?, topic };
    if id.is_some_and(|id| id != found.entity().id) {
        return Err(missing(format!("{path} has been deleted, and another created in its place")));
    }
    Ok(found)
}

/// Succeeds if there is a queue, topic or hub of this name to forward to.
pub(crate) fn require_target(table: &dyn Table, name: &EntityName) -> Result<()> {
    let folded = name.folded();
    if keys::hubs().and(&folded).get(table)?.is_some()
        || keys::entity(None, &folded).get(table)?.is_some()
    {
        return Ok(());
    }
    let message =
        format!("there is no queue, topic or hub named {name}; check the name, or create it");
    Err(Error::new(ErrorKind::EntityNotFound, message))
}

pub fn find_by_id(table: &dyn Table, id: EntityId) -> Result<Found> {
    let missing = || Error::new(ErrorKind::EntityNotFound, "the entity has been deleted");
    find(table, &keys::entity_path(id).get(table)?.ok_or_else(missing)?, Some(id))
}

/// Up to `limit` subscriptions of a topic, or else queues and topics, from the folded name `first` on.
pub fn list(
    table: &dyn Table,
    topic: Option<EntityId>,
    first: &str,
    limit: usize,
) -> Result<Vec<Entity>> {
    keys::entities(topic).scan_from(table, first).take(limit).map(|row| Ok(row?.1.entity)).collect()
}
