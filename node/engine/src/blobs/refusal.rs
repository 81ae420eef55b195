use minicbor::{Decode, Encode};

/// Why the store did nothing. Clients branch on these, so each is named as Azure's error code is.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, Encode, Decode, strum::IntoStaticStr, thiserror::Error,
)]
#[cbor(index_only)]
pub enum Refusal {
    #[n(0)]
    #[error("there is no such container; create it")]
    ContainerNotFound,
    #[n(1)]
    #[error("there is no such blob")]
    BlobNotFound,
    #[n(2)]
    #[error("the container exists")]
    ContainerAlreadyExists,
    #[n(3)]
    #[error("the blob exists")]
    BlobAlreadyExists,
    #[n(4)]
    #[error("a condition of the request is not met")]
    ConditionNotMet,
    /// Only for a read.
    #[n(5)]
    #[error("the caller has the present version")]
    NotModified,
    #[n(6)]
    #[error(
        "a container's name has 3 to 63 small letters, digits and single hyphens between them; \
         a blob's has 1 to {} characters, and no control characters",
        super::MAX_NAME_LEN
    )]
    InvalidResourceName,
    #[n(7)]
    #[error("a name in metadata has letters, digits and `_`, and begins with no digit")]
    InvalidMetadata,
    #[n(8)]
    #[error(
        "metadata, and also the headers that describe a body, take up to {} bytes",
        super::MAX_METADATA_BYTES
    )]
    MetadataTooLarge,
    #[n(9)]
    #[error("a blob takes up to {} bytes; this store is for checkpoints", super::MAX_BLOB_BYTES)]
    RequestBodyTooLarge,
    #[n(10)]
    #[error(
        "the store holds up to {} containers and {} bytes; delete some",
        super::MAX_CONTAINERS,
        super::MAX_STORED_BYTES
    )]
    AccountIsFull,
    #[n(11)]
    #[error("a lease lasts 15 to 60 seconds or for ever, and takes up to 60 seconds to break")]
    InvalidHeaderValue,
    #[n(12)]
    #[error("it is leased, and the request names no lease")]
    LeaseIdMissing,
    #[n(13)]
    #[error("the lease has expired")]
    LeaseLost,
    #[n(14)]
    #[error("the blob has another lease")]
    LeaseIdMismatchWithBlobOperation,
    #[n(15)]
    #[error("the container has another lease")]
    LeaseIdMismatchWithContainerOperation,
    #[n(16)]
    #[error("the blob is not leased")]
    LeaseNotPresentWithBlobOperation,
    #[n(17)]
    #[error("the container is not leased")]
    LeaseNotPresentWithContainerOperation,
    #[n(18)]
    #[error("someone else has the lease")]
    LeaseAlreadyPresent,
    #[n(19)]
    #[error("the lease has another id, or there is none")]
    LeaseIdMismatchWithLeaseOperation,
    #[n(20)]
    #[error("there is no lease")]
    LeaseNotPresentWithLeaseOperation,
    #[n(21)]
    #[error("the lease is breaking, and can be acquired once it is broken")]
    LeaseIsBreakingAndCannotBeAcquired,
    #[n(22)]
    #[error("the lease is breaking")]
    LeaseIsBreakingAndCannotBeChanged,
    #[n(23)]
    #[error("the lease has been broken")]
    LeaseIsBrokenAndCannotBeRenewed,
}
