//! The rules by which subscriptions take a topic's messages. docs/filters.md defines the language.
//!
//! ```text
//! SQL text ───────────syntax──▶ tree ──eval──▶ Condition, and a rule's action
//! correlation filter ─────────▶  └───demands──▶ the Router's index
//! Event Grid's filter ────────▶
//! ```
//!
//! # Invariants
//!
//! - Every kind of filter becomes the same tree, which has one evaluator.
//! - The index only chooses which rules to evaluate. A route is what evaluating all of them gives,
//!   faults included.
//! - No text or message causes a panic, or work or recursion beyond the limits.
//! - A fault quotes the rule, and never the message.
//!
//! The crate does no I/O. Its results depend on its input alone, except for `newid()`: the leader
//! routes a message once, and the route is replicated.

mod action;
mod budget;
mod condition;
mod datum;
mod eval;
mod event;
mod fault;
mod like;
mod limits;
mod properties;
mod router;
mod rule;
mod syntax;
mod system;
#[cfg(test)]
mod tests;
mod tree;

pub use condition::Condition;
pub use fault::Fault;
pub use router::{Router, Subscriber};
pub use rule::check_rule;
use tercet_model::{Message, SequenceNumber, Timestamp};

/// A message, with what the broker knows about it.
#[derive(Clone, Copy)]
pub struct Facts<'a> {
    pub message: &'a Message,
    pub enqueued: Timestamp,
    /// `None` until it has been stored. Reading it then is a [`Fault`].
    pub sequence_number: Option<SequenceNumber>,
    pub failed_deliveries: u32,
}
