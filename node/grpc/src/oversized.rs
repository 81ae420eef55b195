//! tonic refuses a request that is too large to read before any handler sees it. This gives that
//! refusal the kind that the API promises.

use tercet_model::limits::{MAX_BATCH_BYTES, MAX_TRANSACTION_BYTES};
use tercet_model::{Error, ErrorKind};
use tercet_proto::{from_status, to_status};
use tonic::body::Body;
use tonic::codegen::http::Response;
use tonic::{Code, Status};

/// Above the limit for a batch, so that a batch just over it is refused with its size.
pub(crate) const MAX_REQUEST_BYTES: usize = MAX_BATCH_BYTES + (64 << 10);
/// The same for a transaction, with room for its settlements.
pub(crate) const MAX_MESSAGING_REQUEST_BYTES: usize = MAX_TRANSACTION_BYTES + MAX_REQUEST_BYTES;

fn refusal(status: &Status) -> Option<Status> {
    (status.code() == Code::OutOfRange && from_status(status).is_none()).then(|| {
        let message = format!(
            "the request is too large; the limit for a batch is {MAX_BATCH_BYTES} bytes, and for a \
             transaction {MAX_TRANSACTION_BYTES}"
        );
        to_status(Error::new(ErrorKind::BatchTooLarge, message))
    })
}

/// For a failure to read the next request of a stream.
pub(crate) fn in_stream(status: Status) -> Status {
    refusal(&status).unwrap_or(status)
}

/// For the response to a single request.
pub(crate) fn in_response(response: Response<Body>) -> Response<Body> {
    let status = Status::from_header_map(response.headers());
    status.as_ref().and_then(refusal).map_or(response, Status::into_http)
}
