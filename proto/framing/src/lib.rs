//! gRPC streams whose large `bytes` fields are not copied.
//!
//! tonic copies every message into one buffer when it encodes, and out of HTTP/2's frames when it
//! decodes. For a replicated batch that is six copies, which cost more than everything else that a
//! node does with it. The few calls that carry batches use this crate instead: a large field goes
//! out as a frame of its own, and comes in as a slice of the frame that brought it.
//!
//! # Invariants
//!
//! - The wire is plain gRPC without compression, so either end may be any implementation.
//! - [`Incoming`] reads only what nodes send, and no message beyond [`MAX_MESSAGE_BYTES`].

mod decode;
mod encode;
mod rope;
mod route;

use futures::{Stream, StreamExt};
use http::header::{CONTENT_TYPE, TE};
use prost::Message;
use tonic::body::Body;
use tonic::client::GrpcService;
use tonic::codegen::{Bytes, StdError};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::{Code, Status};

pub use crate::decode::{Incoming, MAX_MESSAGE_BYTES};
pub use crate::rope::LARGE_FIELD;
pub use crate::route::Route;

/// A flag for compression, and the message's length.
const PREFIX_LEN: usize = 5;

/// Calls the method at `path`, and returns once the server has accepted the call.
pub async fn call<Transport, Response: Message + Default>(
    mut transport: Transport,
    path: &'static str,
    requests: impl Stream<Item: Message + 'static> + Send + 'static,
) -> Result<Incoming<Response>, Status>
where
    Transport: GrpcService<Body, ResponseBody: http_body::Body<Data = Bytes> + Send + 'static>,
    <Transport::ResponseBody as http_body::Body>::Error: Into<StdError>,
{
    let request = http::Request::post(path)
        .version(http::Version::HTTP_2)
        .header(TE, "trailers")
        .header(CONTENT_TYPE, GRPC_CONTENT_TYPE)
        .body(encode::request(requests.map(Ok)))
        .expect("the path and the headers are constants");
    let failed = |error: Transport::Error| Status::from_error(error.into());
    std::future::poll_fn(|cx| transport.poll_ready(cx)).await.map_err(failed)?;
    let response = transport.call(request).await.map_err(failed)?;
    match Status::from_header_map(response.headers()) {
        Some(status) if status.code() != Code::Ok => Err(status),
        Some(_) => Ok(Incoming::requests(Body::empty())),
        None => Ok(Incoming::responses(Body::new(response.into_body()))),
    }
}

#[cfg(test)]
mod tests;
