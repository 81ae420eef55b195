//! Tercet's rules, as deterministic state machines over ordered rows.
//!
//! [`apply`] takes a committed [`Command`] and changes the rows; [`catalog`], [`hubs`] and
//! [`groups`] read them. There is no clock, socket, file or task here: time arrives in the [`Stamp`], and whatever
//! happens later is a timer that a [`Command::Tick`] fires.
//!
//! # Invariants
//!
//! - The same commands give the same rows and replies on every replica.
//! - A refused command changes nothing but the clock. So every check comes before the first write.
//! - An error of kind `StorageFault` is no refusal: the rows could not be read, and the replica
//!   must stop.
//! - Each command does a bounded amount of work, however much is stored.
//! - Commands and rows are stored. Their field and variant numbers never change.

pub mod catalog;
mod command;
pub mod groups;
pub mod hubs;
mod keys;
mod table;
mod timers;

pub use command::{Append, Command, Effect, Encoding, Intent, Reply, Stamp};
pub use table::{Rows, Table, TableMut, decode, encode};
use tercet_model::Result;
pub use timers::next_due;

/// The version of these rules. A replica that meets an entry from later rules stops.
pub const VERSION: u32 = 2;

/// Carries out one committed command.
pub fn apply(
    table: &mut dyn TableMut,
    stamp: Stamp,
    command: Command,
    effects: &mut Vec<Effect>,
) -> Result<Reply> {
    // A new leader's clock may be behind the last one's.
    let now = keys::clock().get(table)?.unwrap_or_default().max(stamp.now);
    keys::clock().put(table, &now);
    let stamp = Stamp { now, ..stamp };
    match command {
        Command::Catalog(command) => return catalog::apply(table, now, command, effects),
        Command::Append(append) => {
            return hubs::append(table, stamp, append, effects).map(Reply::Appended);
        }
        Command::Fulfil { sequence, intent } => hubs::fulfil(table, now, sequence, intent, effects),
        Command::Group(command) => groups::apply(table, stamp, command, effects),
        Command::FirstCheckpoint { hub, group, next_offsets } => {
            groups::put_checkpoints(table, groups::GroupKey { hub, group }, &next_offsets);
            Ok(())
        }
        Command::Capture(hub, id, step) => hubs::capture::apply(table, now, hub, id, step),
        Command::Compact(hub, id, step) => hubs::compaction::apply(table, stamp, hub, id, step),
        Command::Tick => timers::fire(table, stamp, effects),
    }?;
    Ok(Reply::Done)
}
