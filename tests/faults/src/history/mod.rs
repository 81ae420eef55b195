//! What clients did and saw.

mod fact;
mod recorder;
mod summary;

use std::fmt;
use std::time::Duration;

use itertools::Itertools;
use tercet_client::{Error, ErrorKind};

pub(crate) use self::fact::{Effect, Fact, Flow, Lane, Position, Register, Resource, Witness};
pub(crate) use self::recorder::Recorder;
pub use self::summary::Summary;

const FACTS_SHOWN: usize = 12;

/// The operations of one workload. Displays as one line for each.
#[derive(Clone, Debug, Default)]
pub struct History {
    pub(crate) bounds: Bounds,
    pub(crate) operations: Vec<Operation>,
}

/// The times by which a history is judged.
#[derive(Clone, Copy, Debug)]
pub struct Bounds {
    /// How long the locks of messages and sessions last.
    pub lock: Duration,
    /// How much earlier than that one may end, since clocks are not exact.
    pub clock_error: Duration,
    /// How long a cluster that can work may leave any part of the workload standing still.
    pub progress: Duration,
}

impl Default for Bounds {
    fn default() -> Self {
        Self {
            lock: Duration::from_secs(2),
            clock_error: Duration::from_millis(100),
            progress: Duration::from_secs(60),
        }
    }
}

/// An operation's position in its history.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct OperationId(pub(crate) u32);

/// One call. Times count from the start of the history, and no two are the same.
#[derive(Clone, Debug)]
pub struct Operation {
    pub(crate) actor: ActorId,
    pub(crate) start: Duration,
    /// [`Duration::MAX`] until there is an answer.
    pub(crate) end: Duration,
    pub(crate) outcome: Outcome,
    /// All of them hold, or none.
    pub(crate) facts: Vec<Fact>,
}

/// A role, and the index of the client that plays it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ActorId(pub &'static str, pub u8);

#[derive(Clone, Debug)]
pub(crate) enum Outcome {
    Acknowledged,
    Refused(Box<Error>),
    /// Has no error while there is no answer.
    Unknown(Option<Box<Error>>),
}

impl From<Option<&Error>> for Outcome {
    fn from(failure: Option<&Error>) -> Self {
        match failure.cloned().map(Box::new) {
            None => Self::Acknowledged,
            Some(error) if error.kind() == ErrorKind::OutcomeUnknown => Self::Unknown(Some(error)),
            Some(error) => Self::Refused(error),
        }
    }
}

impl Operation {
    pub(crate) fn is_acknowledged(&self) -> bool {
        matches!(self.outcome, Outcome::Acknowledged)
    }

    pub(crate) fn refusal(&self) -> Option<ErrorKind> {
        let Outcome::Refused(error) = &self.outcome else { return None };
        Some(error.kind())
    }
}

impl History {
    pub(crate) fn iter(&self) -> impl Iterator<Item = (OperationId, &Operation)> {
        (0..).map(OperationId).zip(&self.operations)
    }

    pub(crate) fn facts(&self) -> impl Iterator<Item = (OperationId, &Fact)> {
        self.iter().flat_map(|(id, operation)| operation.facts.iter().map(move |fact| (id, fact)))
    }
}

impl std::ops::Index<OperationId> for History {
    type Output = Operation;

    fn index(&self, id: OperationId) -> &Operation {
        &self.operations[id.0 as usize]
    }
}

impl fmt::Display for History {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.iter().try_for_each(|(id, operation)| writeln!(f, "{id:?} {operation:#}"))
    }
}

impl fmt::Debug for OperationId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "#{}", self.0)
    }
}

/// The alternate form has every fact.
impl fmt::Display for Operation {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { actor: ActorId(role, client), start, end, outcome, facts } = self;
        write!(f, "{role} {client}, {:.4}..", start.as_secs_f64())?;
        if *end < Duration::MAX {
            write!(f, "{:.4}", end.as_secs_f64())?;
        }
        match outcome {
            Outcome::Acknowledged => write!(f, " s, acknowledged: "),
            Outcome::Refused(error) => write!(f, " s, refused ({:?}: {error}): ", error.kind()),
            Outcome::Unknown(Some(error)) => write!(f, " s, unknown ({error}): "),
            Outcome::Unknown(None) => write!(f, " s, unanswered: "),
        }?;
        let shown = if f.alternate() { facts.len() } else { facts.len().min(FACTS_SHOWN) };
        write!(f, "{:?}", facts[..shown].iter().format("; "))?;
        match facts.len() - shown {
            0 => Ok(()),
            more => write!(f, "; and {more} more"),
        }
    }
}
