//! Errors as gRPC statuses, in both directions.

use std::time::Duration;

use tercet_model::{Error, ErrorKind};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

const KIND: &str = "tercet-error";
/// The name that gRPC's own retry policies obey.
const RETRY_AFTER_MS: &str = "grpc-retry-pushback-ms";

/// The status that reports `error`.
pub fn to_status(error: Error) -> Status {
    use ErrorKind::*;
    let code = match error.kind() {
        InvalidArgument | MalformedBatch | BatchTooLarge | InvalidFilter => Code::InvalidArgument,
        OffsetOutOfRange => Code::OutOfRange,
        HubNotFound | PartitionNotFound | GroupNotFound | EntityNotFound | MessageNotFound => {
            Code::NotFound
        }
        AlreadyExists => Code::AlreadyExists,
        LimitReached | NotOwner | EntityDisabled | EntityFull | LockLost | SessionLockLost
        | SessionLocked | SessionRequired => Code::FailedPrecondition,
        OutOfSequence | Conflict => Code::Aborted,
        Unauthenticated => Code::Unauthenticated,
        PermissionDenied | PublisherRevoked => Code::PermissionDenied,
        Busy | Throttled | DiskFull => Code::ResourceExhausted,
        Unavailable => Code::Unavailable,
        OutcomeUnknown => Code::DeadlineExceeded,
        StorageFault => Code::DataLoss,
    };
    let mut status = Status::new(code, error.message());
    status.metadata_mut().insert(KIND, MetadataValue::from_static(error.kind().into()));
    if let Some(wait) = error.retry_after() {
        let millis = wait.as_micros().div_ceil(1000) as u64;
        status.metadata_mut().insert(RETRY_AFTER_MS, millis.into());
    }
    status
}

/// The error that a node reported, or `None` if the status came from the transport.
pub fn from_status(status: &Status) -> Option<Error> {
    let text = |key| status.metadata().get(key)?.to_str().ok();
    let error = Error::new(text(KIND)?.parse().ok()?, status.message());
    Some(match text(RETRY_AFTER_MS).and_then(|millis| millis.parse().ok()) {
        Some(millis) => error.with_retry_after(Duration::from_millis(millis)),
        None => error,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_error_survives_the_trip_and_a_transport_failure_is_not_mistaken_for_one() {
        let error = Error::new(ErrorKind::PartitionNotFound, "no partition 9");
        let status = to_status(error.clone());
        assert_eq!(status.code(), Code::NotFound);
        assert_eq!(status.metadata().get(KIND).unwrap(), "PARTITION_NOT_FOUND");
        assert_eq!(from_status(&status), Some(error));
        assert_eq!(from_status(&Status::unavailable("connection reset")), None);

        let throttled =
            Error::new(ErrorKind::Throttled, "later").with_retry_after(Duration::from_millis(1250));
        assert_eq!(from_status(&to_status(throttled.clone())), Some(throttled));
    }
}
