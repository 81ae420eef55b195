//! Errors as gRPC statuses, in both directions.

use tercet_model::{Error, ErrorKind};
use tonic::metadata::MetadataValue;
use tonic::{Code, Status};

const KIND: &str = "tercet-error";

/// The status that reports `error`.
pub fn to_status(error: Error) -> Status {
    use ErrorKind::*;
    let code = match error.kind() {
        InvalidArgument | MalformedBatch | BatchTooLarge => Code::InvalidArgument,
        OffsetOutOfRange => Code::OutOfRange,
        HubNotFound | PartitionNotFound | GroupNotFound => Code::NotFound,
        AlreadyExists => Code::AlreadyExists,
        LimitReached => Code::FailedPrecondition,
        OutOfSequence => Code::Aborted,
        Unauthenticated => Code::Unauthenticated,
        PermissionDenied => Code::PermissionDenied,
        Busy => Code::ResourceExhausted,
        Unavailable => Code::Unavailable,
        OutcomeUnknown => Code::DeadlineExceeded,
        StorageFault => Code::DataLoss,
    };
    let mut status = Status::new(code, error.message());
    status.metadata_mut().insert(KIND, MetadataValue::from_static(error.kind().into()));
    status
}

/// The error that a node reported, or `None` if the status came from the transport.
pub fn from_status(status: &Status) -> Option<Error> {
    let kind = status.metadata().get(KIND)?.to_str().ok()?.parse().ok()?;
    Some(Error::new(kind, status.message()))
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
    }
}
