//! Streams of requests.

use futures::{Stream, StreamExt};
use tercet_model::{Error, Result};
use tercet_proto::to_status;
use tonic::body::Body;
use tonic::codec::BufferSettings;
use tonic::codegen::http;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::oversized;

/// Why a stream of batches ended: the transport's reason, or the broker's.
pub(crate) struct Ended(pub Status);

impl From<Error> for Ended {
    fn from(error: Error) -> Self {
        Self(to_status(error))
    }
}

pub(crate) fn converted<Wire, T>(
    requests: Streaming<Wire>,
    convert: fn(Wire) -> Result<T>,
) -> impl Stream<Item = Result<T, Ended>> {
    requests.map(move |request| Ok(convert(request.map_err(oversized::in_stream).map_err(Ended)?)?))
}

/// The first request of a call that bypasses tonic's server, and the rest.
pub(crate) async fn first_request<M: prost::Message + Default + 'static>(
    call: http::Request<Body>,
    max_bytes: usize,
) -> Result<(Request<M>, Streaming<M>), Status> {
    let (parts, body) = call.into_parts();
    let decoder = ProstCodec::<(), _>::raw_decoder(BufferSettings::default());
    let mut requests = Streaming::new_request(decoder, body, None, Some(max_bytes));
    let first =
        requests.message().await.map_err(|status| to_status(Error::invalid(status.message())))?;
    let first = first.ok_or_else(|| Status::internal("the call has no request"))?;
    Ok((Request::from_http(http::Request::from_parts(parts, first)), requests))
}
