//! Defeats de-duplication from outside the product, to show that the checker notices.

use std::sync::Arc;

use futures::{StreamExt, TryStreamExt, stream};
use hyper_util::rt::TokioIo;
use tercet_client::Connector;
use tercet_framing::Incoming;
use tercet_proto::path::PRODUCE_STREAM;
use tercet_proto::v1::ProduceRequest;
use tonic::body::Body;
use tonic::codec::{BufferSettings, EncodeBody};
use tonic::transport::Server;
use tonic_prost::ProstEncoder;
use tower::ServiceExt;

const PIPE_BYTES: usize = 1 << 20;

/// Puts a proxy into each channel that `direct` makes.
pub(crate) fn without_sequences(direct: Connector) -> Connector {
    Arc::new(move |endpoint| {
        let proxy = direct(endpoint.clone()).map_request(strip_sequences);
        endpoint.connect_with_connector_lazy(tower::service_fn(move |_| {
            let (near, far) = tokio::io::duplex(PIPE_BYTES);
            let connections = stream::iter([std::io::Result::Ok(far)]).chain(stream::pending());
            tokio::spawn(Server::builder().serve_with_incoming(proxy.clone(), connections));
            std::future::ready(std::io::Result::Ok(TokioIo::new(near)))
        }))
    })
}

fn strip_sequences(request: http::Request<Body>) -> http::Request<Body> {
    if request.uri().path() != PRODUCE_STREAM {
        return request;
    }
    request.map(|body| {
        let batches = Incoming::requests(body).map_ok(|it| ProduceRequest { producer: None, ..it });
        let encoder = ProstEncoder::new(BufferSettings::default());
        Body::new(EncodeBody::new_client(encoder, batches, None, None))
    })
}
