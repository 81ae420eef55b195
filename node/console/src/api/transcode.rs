//! Any gRPC method that takes one request, as JSON. A stream of responses has one on each line.
//!
//! Translating megabytes would hold up the heartbeats, so that is done off the threads that serve.

use std::convert::Infallible;

use axum::body::Body;
use axum::extract::{Path, State};
use axum::http::header::CONTENT_TYPE;
use axum::http::{self, uri::PathAndQuery};
use axum::response::{IntoResponse, Response};
use bytes::{Buf, BufMut, Bytes};
use futures::StreamExt;
use prost::Message;
use prost_reflect::MessageDescriptor;
use tercet_broker::computed;
use tercet_proto::AUTHORIZATION;
use tonic::Status;
use tonic::codec::{Codec, DecodeBuf, Decoder, EncodeBuf, Encoder};
use tower::util::BoxCloneSyncService;

use super::Failure;
use super::json::{self, Input, Output, invalid};
use super::token::Caller;
use crate::Node;

/// The gRPC front end, without a transport.
pub type Grpc = BoxCloneSyncService<
    http::Request<tonic::body::Body>,
    http::Response<tonic::body::Body>,
    Infallible,
>;

pub(super) async fn call(
    State(node): State<Node>,
    Path((service, name)): Path<(String, String)>,
    Caller { origin, token, .. }: Caller,
    Input(input): Input<serde_json::Value>,
) -> Result<Response, Failure> {
    let method = json::method(&service, &name).filter(|it| !it.is_client_streaming());
    let method = method.ok_or_else(|| invalid(format!("JSON has no method {service}/{name}")))?;
    let path = PathAndQuery::try_from(format!("/tercet.v1.{service}/{name}")).map_err(invalid)?;
    let descriptor = method.input();
    let encoded = computed(move || Ok(json::parse(descriptor, input)?.encode_to_vec())).await?;
    let mut request = tonic::Request::new(encoded);
    request.metadata_mut().insert(AUTHORIZATION, token.parse().map_err(invalid)?);
    request.extensions_mut().insert(origin);

    let mut client = tonic::client::Grpc::new(node.grpc).max_decoding_message_size(usize::MAX);
    let Ok(()) = client.ready().await;
    let output = method.output();
    if !method.is_server_streaming() {
        let response = client.unary(request, path, Encoded).await?.into_inner();
        let line = to_line(output, Ok(response)).await?;
        return Ok(([(CONTENT_TYPE, "application/json")], line).into_response());
    }
    let responses = client.server_streaming(request, path, Encoded).await?.into_inner();
    let lines = responses
        .then(move |response| to_line(output.clone(), response))
        .map(|line| Ok::<_, Infallible>(line.unwrap_or_else(|it| format!("{}\n", it.to_json()))));
    Ok(([(CONTENT_TYPE, "application/x-ndjson")], Body::from_stream(lines)).into_response())
}

async fn to_line(
    descriptor: MessageDescriptor,
    response: Result<Bytes, Status>,
) -> Result<String, Failure> {
    let response = response?;
    let write = || serde_json::to_string(&Output::decode(descriptor, response)?).map_err(invalid);
    Ok(computed(write).await? + "\n")
}

/// Leaves messages as they are on the wire.
struct Encoded;

impl Codec for Encoded {
    type Encode = Vec<u8>;
    type Decode = Bytes;
    type Encoder = Self;
    type Decoder = Self;

    fn encoder(&mut self) -> Self {
        Self
    }

    fn decoder(&mut self) -> Self {
        Self
    }
}

impl Encoder for Encoded {
    type Item = Vec<u8>;
    type Error = Status;

    fn encode(&mut self, message: Vec<u8>, to: &mut EncodeBuf<'_>) -> Result<(), Status> {
        to.put_slice(&message);
        Ok(())
    }
}

impl Decoder for Encoded {
    type Item = Bytes;
    type Error = Status;

    fn decode(&mut self, from: &mut DecodeBuf<'_>) -> Result<Option<Bytes>, Status> {
        Ok(Some(from.copy_to_bytes(from.remaining())))
    }
}
