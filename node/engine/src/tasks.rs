//! Work that the engine cannot do alone, because it needs payloads or another shard.
//!
//! A task has a row for as long as there is something to do. The shard's leader does it in steps,
//! and commits each.

use minicbor::{Decode, Encode};
use tercet_model::{EntityId, Result, ShardId, SubQueue};

use crate::context::Context;
use crate::queues::QueueKey;
use crate::table::Table;
use crate::{Effect, keys};

/// Those that others wait for come first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Encode, Decode)]
pub enum Task {
    /// Takes the outbox's parcels to this shard.
    #[n(0)]
    Deliver(#[n(0)] ShardId),
    /// Applies a topic's rules to its scheduled messages whose time has come.
    #[n(1)]
    Activate(#[n(0)] QueueKey),
    /// Finds where active messages go, so that they can enter the outbox.
    #[n(2)]
    Forward(#[n(0)] QueueKey, #[n(1)] SubQueue),
    /// Copies what still lives of the bodies that this entry brought.
    #[n(3)]
    Repack(#[n(0)] u64),
    /// In the catalog: deletes an idle entity, unless its messages keep it alive.
    #[n(4)]
    Retire(#[n(0)] EntityId),
    #[n(5)]
    Redrive(#[n(0)] QueueKey),
    /// In the catalog: asks a subscription's webhook for its consent.
    #[n(60)]
    Validate(#[n(0)] EntityId),
    /// Tells the system topic of new dead letters.
    #[n(61)]
    Announce(#[n(0)] QueueKey),
    /// Takes a subscription's messages to its webhook.
    #[n(62)]
    Push(#[n(0)] QueueKey),
}

impl Task {
    /// The first `limit` that are pending.
    pub fn pending(table: &dyn Table, limit: usize) -> Result<Vec<Self>> {
        keys::tasks().scan(table).take(limit).map(|row| Ok(row?.1)).collect()
    }

    pub fn is_pending(self, table: &dyn Table) -> Result<bool> {
        Ok(keys::task(self).get(table)?.is_some())
    }

    pub(crate) fn begin(self, cx: &mut Context<'_>) {
        keys::task(self).put(cx.table, &self);
        cx.effects.push(Effect::TaskBegun);
    }

    pub(crate) fn end(self, cx: &mut Context<'_>) {
        keys::task(self).delete(cx.table);
    }
}
