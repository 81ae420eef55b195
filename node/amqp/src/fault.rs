//! Errors, as AMQP conditions that make Azure's SDKs do the right thing.

use tercet_amqp_codec::{Flaw, Writer};
use tercet_model::{Error, ErrorKind};

const ERROR: u64 = 0x1d;
const MAX_DESCRIPTION_CHARS: usize = 1000;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub condition: &'static str,
    /// What `$management` says instead.
    pub status: i32,
    pub description: String,
}

pub(crate) type Result<T, E = Fault> = std::result::Result<T, E>;

impl Fault {
    pub(crate) fn new(condition: &'static str, status: i32, description: impl AsRef<str>) -> Self {
        Self {
            condition,
            status,
            description: description.as_ref().chars().take(MAX_DESCRIPTION_CHARS).collect(),
        }
    }

    pub(crate) fn malformed(flaw: Flaw) -> Self {
        Self::new("amqp:decode-error", 400, flaw)
    }

    pub(crate) fn not_allowed(description: impl AsRef<str>) -> Self {
        Self::new("amqp:not-allowed", 400, description)
    }

    pub(crate) fn argument(description: impl AsRef<str>) -> Self {
        Self::new("com.microsoft:argument-error", 400, description)
    }

    pub(crate) fn too_many(description: impl AsRef<str>) -> Self {
        Self::new("amqp:resource-limit-exceeded", 403, description)
    }

    pub(crate) fn unsupported(description: impl AsRef<str>) -> Self {
        Self::new("amqp:not-implemented", 501, description)
    }

    /// Sends the client to another node. Every SDK retries it.
    pub(crate) fn go_elsewhere(description: impl AsRef<str>) -> Self {
        Self::new("amqp:connection:forced", 503, description)
    }

    pub(crate) fn is_transient(&self) -> bool {
        self.status == 503
    }

    /// Python's SDK needs all three fields.
    pub(crate) fn write<'w, 'o>(out: &'w mut Writer<'o>, fault: &Self) -> &'w mut Writer<'o> {
        out.described(ERROR)
            .list(|list| _ = list.symbol(fault.condition).string(&fault.description).null())
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        use ErrorKind::*;
        let (condition, status) = match error.kind() {
            HubNotFound | GroupNotFound | EntityNotFound => {
                // The SDKs for JavaScript and .NET go by these words.
                return Self::new(
                    "amqp:not-found",
                    404,
                    format!("The messaging entity that was named could not be found: {error}"),
                );
            }
            InvalidArgument | InvalidFilter | OffsetOutOfRange => {
                ("com.microsoft:argument-error", 400)
            }
            MalformedBatch => ("amqp:decode-error", 400),
            BatchTooLarge => ("amqp:link:message-size-exceeded", 403),
            PartitionNotFound => ("com.microsoft:argument-out-of-range", 400),
            AlreadyExists => ("com.microsoft:entity-already-exists", 409),
            LimitReached | EntityFull => ("amqp:resource-limit-exceeded", 403),
            OutOfSequence => ("com.microsoft:out-of-order-sequence", 400),
            Unauthenticated | PermissionDenied => ("amqp:unauthorized-access", 401),
            PublisherRevoked => ("com.microsoft:publisher-revoked", 403),
            NotOwner => ("amqp:link:stolen", 410),
            EntityDisabled => ("com.microsoft:entity-disabled", 400),
            MessageNotFound => ("com.microsoft:message-not-found", 404),
            LockLost => ("com.microsoft:message-lock-lost", 410),
            SessionLockLost => ("com.microsoft:session-lock-lost", 410),
            SessionLocked => ("com.microsoft:session-cannot-be-locked", 410),
            kind if kind.is_transient() => ("com.microsoft:server-busy", 503),
            _ => ("amqp:not-allowed", 400),
        };
        Self::new(condition, status, error.message())
    }
}
