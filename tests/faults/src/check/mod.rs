//! Judging a history. Each module holds a few of the [`Rule`]s, and none looks at the cluster.

mod grants;
mod index;
mod positions;
mod presence;
mod progress;
mod registers;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;
use tercet_client::ErrorKind;

use self::index::Index;
use crate::{History, OperationId};

/// One fault tends to break a rule thousands of times.
const VIOLATIONS_PER_RULE: usize = 5;

/// A promise that Tercet makes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    /// What was acknowledged, or seen by anyone, stays on every replica until it is completed.
    AcknowledgedIsPresent,
    /// What was refused, or never sent, is nowhere.
    RefusedIsAbsent,
    /// Nothing is stored twice, or read twice by one reader.
    NothingTwice,
    /// An offset or sequence number holds the same item for everyone.
    OneValuePerOffset,
    /// A producer's items with one key are stored in the order sent, and are read, or delivered in
    /// a session, in that order and without a gap.
    OrderIsKept,
    /// A checkpoint or a session's state is never older than one that was acknowledged or read.
    NeverStale,
    /// A message, session or partition has one holder at a time.
    OneHolder,
    /// A lock lasts as long as it was granted for.
    NoLockEndsEarly,
    /// A message that was completed or dead-lettered does not come back.
    CompletedStaysGone,
    /// Every message reaches a receiver, and every event a member.
    AllIsDelivered,
    /// A batch or a transaction happens whole or not at all.
    TransactionsAreWhole,
    /// Every event is in exactly one capture file.
    CapturedOnce,
    /// Everything moves within [`Bounds::progress`](crate::Bounds::progress) when it can.
    ProgressResumes,
    /// A fault is not reported as the caller's mistake.
    ErrorsFit,
}

impl Rule {
    /// Whether a cluster that breaks it may only be behind with its work.
    pub(crate) fn may_pass(self) -> bool {
        matches!(self, Self::AllIsDelivered | Self::TransactionsAreWhole | Self::CapturedOnce)
    }
}

/// A broken rule. Displays with a line for each of its operations.
#[derive(Clone, PartialEq, Eq)]
pub struct Violation {
    pub rule: Rule,
    pub operations: Vec<OperationId>,
    text: String,
}

/// The first few violations of each rule.
pub fn check(history: &History) -> Vec<Violation> {
    let index = Index::new(history);
    let mut findings = Findings { history, by_rule: BTreeMap::new() };
    positions::check(&index, &mut findings);
    presence::check(&index, &mut findings);
    grants::check(&index, &mut findings);
    registers::check(&index, &mut findings);
    progress::check(history, &mut findings);
    check_errors(history, &mut findings);
    findings.by_rule.into_values().flatten().collect()
}

fn check_errors(history: &History, findings: &mut Findings) {
    use ErrorKind::{LockLost, NotOwner, OutOfSequence, SessionLockLost};
    for (id, operation) in history.iter() {
        if let Some(kind) = operation.refusal()
            && !kind.is_transient()
            && !matches!(kind, LockLost | NotOwner | OutOfSequence | SessionLockLost)
        {
            findings.add(Rule::ErrorsFit, [id], format_args!("nothing calls for {kind:?}"));
        }
    }
}

struct Findings<'a> {
    history: &'a History,
    by_rule: BTreeMap<Rule, Vec<Violation>>,
}

impl Findings<'_> {
    fn add(
        &mut self,
        rule: Rule,
        operations: impl IntoIterator<Item = OperationId>,
        what: fmt::Arguments,
    ) {
        let violations = self.by_rule.entry(rule).or_default();
        if violations.len() < VIOLATIONS_PER_RULE {
            let operations = operations.into_iter().unique().collect_vec();
            let lines = operations.iter().map(|&id| format!("\n  {id:?} {}", self.history[id]));
            let text = format!("{what}{}", lines.format(""));
            violations.push(Violation { rule, operations, text });
        }
    }
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:?} is broken: {}", self.rule, self.text)
    }
}

/// For failed assertions.
impl fmt::Debug for Violation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(f, "{self}")
    }
}
