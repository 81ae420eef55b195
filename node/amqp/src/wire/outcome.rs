//! The states of deliveries.

use tercet_amqp_codec::{Item, Writer};

use crate::fault::Fault;

const ACCEPTED: u64 = 0x24;
const REJECTED: u64 = 0x25;
const RELEASED: u64 = 0x26;
const MODIFIED: u64 = 0x27;
const DECLARED: u64 = 0x33;
const TRANSACTIONAL: u64 = 0x34;
const NAMES: [(u64, &str); 5] = [
    (ACCEPTED, "amqp:accepted:list"),
    (REJECTED, "amqp:rejected:list"),
    (RELEASED, "amqp:released:list"),
    (MODIFIED, "amqp:modified:list"),
    (TRANSACTIONAL, "amqp:transactional-state:list"),
];

/// What a client says of a delivery.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct State {
    pub transaction: Option<Vec<u8>>,
    pub verdict: Option<Verdict>,
    /// Encoded: the error of a rejection, or the annotations of a modification.
    pub details: Vec<u8>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Verdict {
    Accepted,
    Rejected,
    Released,
    Modified { is_undeliverable: bool },
}

impl State {
    pub(super) fn read(mut state: Item<'_>) -> Self {
        let mut transaction = None;
        if state.described_as(&NAMES) == Some(TRANSACTIONAL) {
            let [id, outcome] = state.fields();
            (transaction, state) = (Some(id.bytes().unwrap_or_default().to_vec()), outcome);
        }
        let [first, second, third] = state.fields();
        let (verdict, details) = match state.described_as(&NAMES) {
            Some(ACCEPTED) => (Some(Verdict::Accepted), None),
            Some(REJECTED) => (Some(Verdict::Rejected), Some(first)),
            Some(RELEASED) => (Some(Verdict::Released), None),
            Some(MODIFIED) => (
                Some(Verdict::Modified { is_undeliverable: second.flag() == Some(true) }),
                Some(third),
            ),
            _ => (None, None),
        };
        let details = details.map(|it| Writer::encode(|out| _ = out.item(it))).unwrap_or_default();
        Self { transaction, verdict, details }
    }
}

/// What this end says of a delivery as it settles it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Answer {
    /// It has been done, or will be with the transaction. Python's SDK wants its own verdict back.
    Done(Verdict, Option<Vec<u8>>),
    Failed(Fault),
    Declared(Vec<u8>),
}

impl Answer {
    pub(crate) const ACCEPTED: Self = Self::Done(Verdict::Accepted, None);

    pub(super) fn write(&self, out: &mut Writer<'_>) {
        match self {
            Self::Done(verdict, None) => verdict.write(out),
            Self::Done(verdict, Some(transaction)) => {
                out.described(TRANSACTIONAL).list(|list| verdict.write(list.binary(transaction)));
            }
            Self::Failed(fault) => {
                _ = out.described(REJECTED).list(|list| _ = Fault::write(list, fault))
            }
            Self::Declared(transaction) => {
                _ = out.described(DECLARED).list(|list| _ = list.binary(transaction))
            }
        }
    }
}

impl Verdict {
    fn write(self, out: &mut Writer<'_>) {
        match self {
            Self::Accepted => out.described(ACCEPTED).list(|_| {}),
            // With an error, it would mean that dead-lettering has failed.
            Self::Rejected => out.described(REJECTED).list(|list| _ = list.null()),
            Self::Released => out.described(RELEASED).list(|_| {}),
            Self::Modified { is_undeliverable } => out
                .described(MODIFIED)
                .list(|list| _ = list.flag(false).flag(is_undeliverable).null()),
        };
    }
}
