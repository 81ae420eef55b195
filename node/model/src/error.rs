use std::time::Duration;

use minicbor::{Decode, Encode};

/// The result of a request.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a request failed: a kind for programs and a message for people.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error, Encode, Decode)]
#[error("{message}")]
pub struct Error {
    #[n(0)]
    kind: ErrorKind,
    #[n(1)]
    message: String,
    #[n(2)]
    retry_after: Option<Duration>,
}

impl Error {
    /// An error whose `message` names the cause.
    pub fn new(kind: ErrorKind, message: impl Into<String>) -> Self {
        Self { kind, message: message.into(), retry_after: None }
    }

    /// An error of kind [`ErrorKind::InvalidArgument`].
    pub fn invalid(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::InvalidArgument, message)
    }

    /// An error of kind [`ErrorKind::Unavailable`].
    pub fn unavailable(message: impl Into<String>) -> Self {
        Self::new(ErrorKind::Unavailable, message)
    }

    /// The same error, with the time to wait before a retry.
    pub fn with_retry_after(self, wait: Duration) -> Self {
        Self { retry_after: Some(wait), ..self }
    }

    /// How long to wait before a retry. Every [`ErrorKind::Throttled`] from a node has one.
    pub fn retry_after(&self) -> Option<Duration> {
        self.retry_after
    }

    /// What went wrong, for programs.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// What went wrong, for people.
    pub fn message(&self) -> &str {
        &self.message
    }
}

/// Every way in which a request can fail. All but `OutcomeUnknown` and `StorageFault` are
/// refusals: the request changed nothing.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, strum::EnumString, strum::IntoStaticStr,
)]
#[strum(serialize_all = "SCREAMING_SNAKE_CASE")]
#[cbor(index_only)]
pub enum ErrorKind {
    /// A name, setting or other argument is not acceptable.
    #[n(0)]
    InvalidArgument,
    /// The batch is empty or cannot be decoded.
    #[n(1)]
    MalformedBatch,
    /// The batch exceeds [`MAX_BATCH_BYTES`](crate::limits::MAX_BATCH_BYTES).
    #[n(2)]
    BatchTooLarge,
    /// The offset lies past the end of the partition.
    #[n(3)]
    OffsetOutOfRange,
    /// There is no such hub.
    #[n(4)]
    HubNotFound,
    /// The hub has no such partition.
    #[n(5)]
    PartitionNotFound,
    /// The hub has no such consumer group.
    #[n(6)]
    GroupNotFound,
    /// The name is taken.
    #[n(7)]
    AlreadyExists,
    /// There are as many of something as there may be.
    #[n(8)]
    LimitReached,
    /// Storing the batch would break its producer's order.
    #[n(9)]
    OutOfSequence,
    /// The token is missing, has expired, or is signed with no present key.
    #[n(10)]
    Unauthenticated,
    /// The token does not cover the resource, or lacks the right.
    #[n(11)]
    PermissionDenied,
    /// The node has more work waiting than it will hold.
    #[n(12)]
    Busy,
    /// No leader with a majority behind it could be reached.
    #[n(13)]
    Unavailable,
    /// The change may or may not have been made.
    #[n(14)]
    OutcomeUnknown,
    /// This node could not read its copy of the data.
    #[n(15)]
    StorageFault,
    /// Another member or reader has the partition, or the member has expired.
    #[n(16)]
    NotOwner,
    /// The throughput units are used up; see [`Error::retry_after`].
    #[n(17)]
    Throttled,
    /// There is no such queue, topic, subscription, rule or policy.
    #[n(18)]
    EntityNotFound,
    /// The entity's status forbids it.
    #[n(19)]
    EntityDisabled,
    /// The queue or topic has reached its size quota.
    #[n(20)]
    EntityFull,
    /// No scheduled or deferred message has the number.
    #[n(21)]
    MessageNotFound,
    /// The message's lock has expired, or it has been settled.
    #[n(22)]
    LockLost,
    /// The session's lock has expired, or it has been closed.
    #[n(23)]
    SessionLockLost,
    /// Another receiver holds the session.
    #[n(24)]
    SessionLocked,
    /// The entity has sessions, and the message or the receiver names none.
    #[n(25)]
    SessionRequired,
    /// A filter or an action cannot be read, or is beyond a limit. The message says where.
    #[n(26)]
    InvalidFilter,
    /// What the request was to change is no longer as the caller read it.
    #[n(27)]
    Conflict,
    /// Too many of the disks that would store it are nearly full.
    #[n(28)]
    DiskFull,
    /// The device may no longer send to the hub.
    #[n(29)]
    PublisherRevoked,
}

impl ErrorKind {
    /// Whether the same request may succeed later or on another node.
    pub fn is_transient(self) -> bool {
        use ErrorKind::{Busy, DiskFull, OutcomeUnknown, StorageFault, Throttled, Unavailable};
        matches!(self, Busy | Throttled | DiskFull | Unavailable | OutcomeUnknown | StorageFault)
    }
}
