//! Tercet's rules, as deterministic state machines over ordered rows.
//!
//! [`apply`] takes a committed [`Command`] and changes the rows; [`catalog`], [`hubs`], [`groups`]
//! and [`queues`] read them, and a [`query`] is such a read that can travel to another node. The
//! [`map`] says which nodes hold which shards. There is no clock, socket, file or thread here: time arrives in the
//! [`Stamp`], and whatever happens later is a timer that a [`Command::Tick`] fires.
//!
//! # Invariants
//!
//! - The same commands give the same rows and replies on every replica.
//! - A refused command changes nothing but the clock. So every check comes before the first write,
//!   or the command undoes its writes.
//! - An error of kind `StorageFault` is no refusal: the rows could not be read, and the replica
//!   must stop.
//! - Each command does a bounded amount of work, however much is stored.
//! - Commands and rows are stored. Their field and variant numbers never change.

pub mod blobs;
pub mod bodies;
mod budget;
pub mod catalog;
mod command;
mod context;
pub mod groups;
pub mod hubs;
mod intents;
pub mod kafka;
mod keys;
pub mod map;
mod memory;
pub mod outbox;
pub mod query;
pub mod queues;
mod requests;
pub mod salvage;
mod table;
mod tasks;
mod timers;
pub mod transaction;
mod undo;

pub use command::{Append, Command, Effect, Encoding, Intent, Reply, Stamp};
pub use requests::recall;
pub use table::{Rows, Table, TableMut, decode, encode};
pub use tasks::Task;
use tercet_model::{Result, Timestamp};
pub use timers::TimerWatch;

use crate::budget::Budget;
use crate::context::Context;

/// The version of these rules. A replica that meets an entry from later rules stops.
pub const VERSION: u32 = 3;

/// The latest time that any command has carried.
pub fn clock(table: &dyn Table) -> Result<Timestamp> {
    Ok(keys::clock().get(table)?.unwrap_or_default())
}

/// Carries out one committed command.
pub fn apply(
    table: &mut dyn TableMut,
    stamp: Stamp,
    command: Command,
    effects: &mut Vec<Effect>,
) -> Result<Reply> {
    // A new leader's clock may be behind the last one's.
    let now = clock(table)?.max(stamp.now);
    keys::clock().put(table, &now);
    let stamp = Stamp { now, ..stamp };
    let cx = &mut Context { table, stamp, effects, budget: &mut Budget::new() };
    match command {
        Command::Catalog(command) => return catalog::apply(cx.table, now, command, cx.effects),
        Command::Entities(command) => return catalog::apply_to_entities(cx, *command),
        Command::Access(command) => return catalog::access::apply(cx, *command),
        Command::Blob(command) => {
            return blobs::apply(cx.table, now, *command).map(|it| Reply::Blob(Box::new(it)));
        }
        Command::Append(append) => {
            return hubs::append(cx.table, stamp, append, cx.effects).map(Reply::Appended);
        }
        Command::Kafka(command) => return kafka::apply(cx, *command),
        Command::Queue(command) => return queues::apply(cx, command),
        Command::Transact(transaction) => return transaction::apply(cx, transaction),
        Command::Deliver(delivery) => return outbox::receive(cx, delivery),
        Command::Delivered(report) => outbox::conclude(cx, report),
        Command::Repack { bundle, replaces, layout } => {
            bodies::repack(cx, bundle, replaces, &layout)
        }
        Command::Fulfil { sequence, intent } => intents::fulfil(cx, sequence, intent),
        Command::Group(command) => groups::apply(cx.table, stamp, command, cx.effects),
        Command::FirstCheckpoint { hub, group, next_offsets } => {
            groups::put_checkpoints(cx.table, groups::GroupKey { hub, group }, &next_offsets);
            Ok(())
        }
        Command::Capture(hub, id, step) => hubs::capture::apply(cx.table, now, hub, id, step),
        Command::Compact(hub, id, step) => hubs::compaction::apply(cx.table, stamp, hub, id, step),
        Command::Note(command) => catalog::notes::apply(cx.table, command),
        Command::Redraw(map) => map::replace(cx, &map),
        Command::Tick => timers::fire(cx),
    }?;
    Ok(Reply::Done)
}

/// Prepares the rows of a backup for a new cluster, which would otherwise find its events too old
/// and its entities idle, and delete them at once.
pub fn mark_restored(table: &mut dyn TableMut) -> Result<()> {
    hubs::mark_restored(table)?;
    catalog::entities::mark_restored(table)
}
