//! What can be done to a queue, and the replies.

use std::ops::Range;
use std::time::Duration;

use minicbor::{Decode, Encode};
use tercet_model::{
    Error, LockId, MessageState, ProducerSequence, Route, SequenceNumber, SessionLock, Settlement,
    ShardId, SubQueue, Timestamp,
};

use super::{Fingerprint, PopReceipt, PushStep, QueueKey, RedriveStep};
use crate::Encoding;
use crate::bodies::Layout;
use crate::outbox::Target;

#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Command {
    #[n(0)]
    pub queue: QueueKey,
    #[n(1)]
    pub request: Option<ProducerSequence>,
    #[n(2)]
    pub action: Action,
}

/// The ranges in a list do not overlap, but for those of settlements.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub enum Action {
    #[n(0)]
    Send(#[n(0)] Box<Send>),
    /// Removes scheduled messages.
    #[n(1)]
    Cancel(#[n(0)] Vec<Range<SequenceNumber>>),
    /// Passes a topic's due messages to its subscriptions. Those that are gone are passed over.
    #[n(2)]
    Activate {
        #[n(0)]
        routing: Option<u64>,
        #[n(1)]
        routes: Vec<Route>,
        /// Messages, each with an index into `routes`.
        #[n(2)]
        picks: Vec<(Range<SequenceNumber>, u32)>,
    },
    /// Locks the first active messages, if there are any. The first may exceed `max_bytes`.
    #[n(3)]
    Lock {
        #[n(0)]
        sub_queue: SubQueue,
        #[n(1)]
        session: Option<SessionRef>,
        #[n(2)]
        max_count: u32,
        #[n(3)]
        max_bytes: u32,
        #[n(4)]
        receiver: Option<Receiver>,
    },
    #[n(4)]
    LockDeferred {
        #[n(0)]
        sub_queue: SubQueue,
        #[n(1)]
        session: Option<SessionRef>,
        #[n(2)]
        messages: Vec<Range<SequenceNumber>>,
    },
    /// Lets the receiver's earlier attempts lock nothing more.
    #[n(5)]
    Fence(#[n(0)] Receiver),
    #[n(6)]
    Settle(#[n(0)] SubQueue, #[n(1)] Vec<Settlement>),
    /// Without a `session`, takes the next free one, or is refused with `MessageNotFound`.
    #[n(7)]
    Accept {
        #[n(0)]
        session: Option<String>,
        #[n(1)]
        holder: String,
    },
    #[n(8)]
    RenewSession(#[n(0)] SessionRef),
    #[n(9)]
    CloseSession(#[n(0)] SessionRef),
    /// Removes a bounded number of messages.
    #[n(10)]
    Purge {
        #[n(0)]
        sub_queue: SubQueue,
        #[n(1)]
        states: Vec<MessageState>,
        #[n(2)]
        from: SequenceNumber,
        #[n(3)]
        before: Timestamp,
    },
    /// Moves active messages into the outbox. Those that are gone are passed over.
    #[n(11)]
    Forward(#[n(0)] SubQueue, #[n(1)] Vec<Forwarding>),
    #[n(12)]
    Redrive(#[n(0)] RedriveStep),
    /// Adds messages to a queue, and delays them for this long. They keep their numbers.
    #[n(60)]
    SendHidden(#[n(0)] Box<Send>, #[n(1)] Duration),
    /// Delays the first active messages, counts that as a delivery, and gives them a receipt.
    #[n(61)]
    Dequeue {
        #[n(0)]
        max_count: u32,
        #[n(1)]
        hidden_for: Duration,
    },
    /// Gives a message a new receipt and a new delay.
    #[n(62)]
    Revise {
        #[n(0)]
        receipt: PopReceipt,
        #[n(1)]
        hidden_for: Duration,
        /// If present, the entry's payload takes the message's place, in the native encoding.
        #[n(2)]
        body: Option<Layout>,
    },
    /// Removes a message.
    #[n(63)]
    Withdraw(#[n(0)] PopReceipt),
    /// Settles, and delays for this long what that makes active.
    #[n(64)]
    Postpone(#[n(0)] Vec<Settlement>, #[n(1)] Duration),
    #[n(65)]
    Push(#[n(0)] PushStep),
    /// Like [`Self::Forward`].
    #[n(66)]
    ForwardToHub(#[n(0)] SubQueue, #[n(1)] Vec<Forwarding<Target>>),
    /// The system topic knows of this many of all the dead letters that there have been.
    #[n(67)]
    Announced(#[n(0)] u64),
}

/// Adds the entry's payload, a batch of messages, to a queue or topic.
#[derive(Clone, Debug, PartialEq, Encode, Decode)]
pub struct Send {
    #[n(0)]
    pub encoding: Encoding,
    #[n(1)]
    pub layout: Layout,
    /// Cover the messages, in order.
    #[n(2)]
    pub groups: Vec<Group>,
    #[n(3)]
    pub routes: Vec<Route>,
    /// The version of the rules that made the routes; refused if the shard knows of a later one.
    /// `None` says that they were the latest at some time since the send began.
    #[n(4)]
    pub routing: Option<u64>,
    /// For each message, or empty if duplicates are not detected.
    #[n(5)]
    pub fingerprints: Vec<Option<Fingerprint>>,
    /// What the other partitions hold. `None` overrides the quota and the status.
    #[n(6)]
    pub bytes_elsewhere: Option<u64>,
}

/// Neighbouring messages that are treated alike.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Group {
    #[n(0)]
    pub count: u32,
    #[n(1)]
    pub traits: Traits,
    /// An index into the routes. Scheduled messages have none yet.
    #[n(2)]
    pub route: u32,
    #[n(3)]
    pub scheduled: Option<Timestamp>,
}

/// What the engine needs to know of a message.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Traits {
    #[n(0)]
    pub priority: u8,
    /// How often it has been forwarded.
    #[n(1)]
    pub hops: u8,
    #[n(2)]
    pub time_to_live: Option<Duration>,
    #[n(3)]
    pub session: Option<String>,
}

/// One stream of a receiver, which may go on in another.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Receiver {
    #[n(0)]
    pub id: u64,
    #[n(1)]
    pub attempt: u32,
}

/// A session, and the lock by which the caller claims to hold it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct SessionRef {
    #[n(0)]
    pub id: String,
    #[n(1)]
    pub lock: LockId,
}

impl From<SessionLock> for SessionRef {
    fn from(SessionLock { session, lock, .. }: SessionLock) -> Self {
        Self { id: session, lock }
    }
}

/// Messages, and where they go or why they cannot.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Forwarding<To = QueueKey> {
    #[n(0)]
    pub messages: Vec<Range<SequenceNumber>>,
    #[n(1)]
    pub target: Result<(ShardId, To), Error>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Sent {
    /// For each so many messages, the first one's number; duplicates have none.
    #[n(0)]
    pub numbers: Vec<(u32, Option<SequenceNumber>)>,
    #[n(1)]
    pub enqueued: Timestamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Locked {
    /// The index of the entry, too.
    #[n(0)]
    pub lock: LockId,
    /// In the order of their delivery.
    #[n(1)]
    pub messages: Vec<Range<SequenceNumber>>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Settled {
    /// Messages that their lock no longer held, each with its settlement's position.
    #[n(0)]
    pub lost: Vec<(u32, Range<SequenceNumber>)>,
    /// When renewed locks expire.
    #[n(1)]
    pub locked_until: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Purged {
    #[n(0)]
    pub count: u64,
    /// Where to go on, unless it is done.
    #[n(1)]
    pub next: Option<SequenceNumber>,
}
