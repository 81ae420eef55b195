//! Kafka's error code for each failure. A client decides by the code alone whether to try again.

use kafka_protocol::ResponseError::{self, *};
use kafka_protocol::protocol::StrBytes;
use tercet_broker::kafka::{Objection, Refusal};
use tercet_model::{Error, ErrorKind};

use crate::text;

/// For a request about a partition.
pub(crate) fn of_partition(error: &Error) -> ResponseError {
    match error.kind() {
        ErrorKind::HubNotFound | ErrorKind::PartitionNotFound => UnknownTopicOrPartition,
        ErrorKind::InvalidArgument => InvalidTopicException,
        ErrorKind::PermissionDenied | ErrorKind::PublisherRevoked => TopicAuthorizationFailed,
        ErrorKind::OffsetOutOfRange => OffsetOutOfRange,
        ErrorKind::MalformedBatch => CorruptMessage,
        ErrorKind::BatchTooLarge => MessageTooLarge,
        ErrorKind::OutOfSequence => OutOfOrderSequenceNumber,
        ErrorKind::StorageFault | ErrorKind::DiskFull => KafkaStorageError,
        // The batch may have been stored, and an idempotent producer sends it again under its number.
        ErrorKind::OutcomeUnknown => RequestTimedOut,
        ErrorKind::Busy | ErrorKind::Throttled => NotEnoughReplicas,
        // Asking for metadata leads to another node, or to a new connection and token.
        ErrorKind::Unavailable | ErrorKind::Unauthenticated => NotLeaderOrFollower,
        _ => UnknownServerError,
    }
}

/// The same for a read. Consumers know fewer codes than producers do.
pub(crate) fn of_read(error: &Error) -> ResponseError {
    if error.kind().is_transient() { NotLeaderOrFollower } else { of_partition(error) }
}

pub(crate) fn of_group(refusal: &Refusal) -> ResponseError {
    match refusal {
        Refusal::SessionTimeout => InvalidSessionTimeout,
        Refusal::Objection(objection) => match objection {
            Objection::UnknownMember => UnknownMemberId,
            Objection::Fenced => FencedInstanceId,
            Objection::WrongGeneration => IllegalGeneration,
            Objection::Rebalancing => RebalanceInProgress,
            Objection::NoCommonProtocol => InconsistentGroupProtocol,
            Objection::NotEmpty => NonEmptyGroup,
        },
        Refusal::Error(error) => match error.kind() {
            ErrorKind::InvalidArgument => InvalidGroupId,
            ErrorKind::PermissionDenied => GroupAuthorizationFailed,
            ErrorKind::GroupNotFound => GroupIdNotFound,
            ErrorKind::LimitReached => GroupMaxSizeReached,
            ErrorKind::BatchTooLarge => OffsetMetadataTooLarge,
            // Clients of another protocol are reading for the group.
            ErrorKind::NotOwner => InconsistentGroupProtocol,
            kind if kind.is_transient() || kind == ErrorKind::Unauthenticated => NotCoordinator,
            _ => of_partition(error),
        },
    }
}

pub(crate) fn of_outcome<T>(outcome: &Result<T, Refusal>) -> i16 {
    outcome.as_ref().err().map_or(0, |refusal| of_group(refusal).code())
}

/// A failure to administer a topic, which comes with a message.
pub(crate) struct Failure(pub ResponseError, pub String);

impl Failure {
    /// `invalid` says which of the request's arguments the broker could have refused.
    pub(crate) fn new(error: &Error, invalid: ResponseError) -> Self {
        let code = match error.kind() {
            ErrorKind::InvalidArgument => invalid,
            ErrorKind::AlreadyExists => TopicAlreadyExists,
            ErrorKind::LimitReached => PolicyViolation,
            kind if kind.is_transient() => RequestTimedOut,
            _ => of_partition(error),
        };
        Self(code, error.to_string())
    }

    pub(crate) fn code_and_message<T>(outcome: &Result<T, Self>) -> (i16, Option<StrBytes>) {
        outcome
            .as_ref()
            .err()
            .map_or((0, None), |Self(code, message)| (code.code(), Some(text(message))))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::new(&error, InvalidTopicException)
    }
}

#[cfg(test)]
mod tests {
    use ErrorKind::*;

    use super::*;

    #[test]
    fn clients_try_again_after_every_passing_failure() {
        for kind in
            [Busy, Throttled, DiskFull, Unavailable, OutcomeUnknown, StorageFault, Unauthenticated]
        {
            let error = Error::new(kind, "");
            let codes = [
                of_partition(&error),
                of_read(&error),
                Failure::from(error.clone()).0,
                of_group(&error.into()),
            ];
            assert!(codes.iter().all(ResponseError::is_retriable), "{kind:?}: {codes:?}");
        }
    }
}
