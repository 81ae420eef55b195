//! How much a history holds, which tells a sound run from an idle one.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::AddAssign;

use itertools::Itertools;

use super::{Effect, Fact, History, Outcome, Register, Resource, Witness};
use crate::layout::Place;

/// Counts of operations by outcome, and of what the acknowledged ones did.
#[derive(Clone, Debug, Default)]
pub struct Summary {
    pub acknowledged: u64,
    pub refused: u64,
    pub unknown: u64,
    /// Such as "events sent" and "transactions".
    pub counts: BTreeMap<&'static str, u64>,
}

impl History {
    pub fn summary(&self) -> Summary {
        let mut summary = Summary::default();
        for operation in &self.operations {
            *match operation.outcome {
                Outcome::Acknowledged => &mut summary.acknowledged,
                Outcome::Refused(_) => &mut summary.refused,
                Outcome::Unknown(_) => &mut summary.unknown,
            } += 1;
            let facts = if operation.is_acknowledged() { &operation.facts[..] } else { &[] };
            let is_transaction = facts.iter().any(|it| matches!(it, Fact::Put { lane: None, .. }));
            let transaction = is_transaction.then_some("transactions");
            for label in facts.iter().filter_map(label).chain(transaction) {
                *summary.counts.entry(label).or_default() += 1;
            }
        }
        summary
    }
}

fn label(fact: &Fact) -> Option<&'static str> {
    Some(match fact {
        Fact::Saw { by: Witness::Receipt, place: Place::Events, .. } => "events sent",
        Fact::Saw { by: Witness::Receipt, .. } => "messages sent",
        Fact::Saw { by: Witness::Reader | Witness::Member(_), .. } => "events read live",
        Fact::Saw { by: Witness::Replica, .. } => "events read back",
        Fact::Saw { by: Witness::Capture, .. } => "events in capture files",
        Fact::Saw { by: Witness::Delivery, .. } => "deliveries",
        Fact::Use { effect: Effect::Complete, .. } => "completions",
        Fact::Use { effect: Effect::DeadLetter, .. } => "dead letters",
        Fact::Acquire { resource: Resource::Session(_), .. } => "session locks",
        Fact::Acquire { resource: Resource::Partition(_), .. } => "partition ownerships",
        Fact::Write { register: Register::Checkpoint(_), .. } => "checkpoints",
        Fact::Write { register: Register::SessionState(_), .. } => "session states",
        _ => return None,
    })
}

impl AddAssign<&Self> for Summary {
    fn add_assign(&mut self, other: &Self) {
        self.acknowledged += other.acknowledged;
        self.refused += other.refused;
        self.unknown += other.unknown;
        for (label, count) in &other.counts {
            *self.counts.entry(label).or_default() += count;
        }
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { acknowledged, refused, unknown, counts } = self;
        let counts = counts.iter().map(|(label, count)| format!("{count} {label}")).format(", ");
        write!(
            f,
            "{acknowledged} operations acknowledged, {refused} refused, {unknown} unknown: "
        )?;
        write!(f, "{counts}")
    }
}
