//! Calls any method with any token. Requests are written in Protobuf's text format.

use std::sync::LazyLock;

use futures::{Stream, StreamExt, stream};
use prost_reflect::{DescriptorPool, DynamicMessage, MethodDescriptor};
use tercet_model::{AccessKey, Result};
use tercet_tests::{Node, Token, channel, in_time};
use tonic::client::Grpc;
use tonic::service::interceptor::InterceptedService;
use tonic::transport::Channel;
use tonic::{Request, Status, Streaming};
use tonic_prost::ProstCodec;

use crate::support::{error_of, final_answer};

static API: LazyLock<DescriptorPool> =
    LazyLock::new(|| DescriptorPool::decode(tercet_proto::DESCRIPTORS).unwrap());

/// Every method in the `.proto` files, with a name such as `Hubs/Produce`.
pub(super) fn methods() -> impl Iterator<Item = (String, MethodDescriptor)> {
    let methods = API.services().flat_map(|service| Vec::from_iter(service.methods()));
    methods.map(|it| (format!("{}/{}", it.parent_service().name(), it.name()), it))
}

#[derive(Clone)]
pub(super) struct Call {
    path: String,
    request: DynamicMessage,
}

impl Call {
    /// `line` is a method's name, a space, and the request.
    pub(super) fn parse(line: &str) -> Self {
        let (name, request) = line.split_once(' ').unwrap_or((line, ""));
        let (_, method) = methods().find(|it| it.0 == name).expect(name);
        let request = DynamicMessage::parse_text_format(method.input(), request).expect(line);
        Self { path: format!("/tercet.v1.{name}"), request }
    }
}

#[derive(Clone)]
pub(super) struct Caller(Grpc<InterceptedService<Channel, Token>>);

impl Caller {
    pub(super) fn over(channel: Channel, token: Token) -> Self {
        Self(Grpc::new(InterceptedService::new(channel, token)))
    }

    pub(super) fn with_token(node: &Node, token: &str) -> Self {
        Self::over(channel(node.address()), Token(Some(token.trim().to_owned())))
    }

    pub(super) fn with_key(node: &Node, key: &AccessKey, path: &str) -> Self {
        Self::over(channel(node.address()), Token::signed(key, path))
    }

    pub(super) async fn call(&self, line: &str) -> Result<()> {
        self.make(&Call::parse(line)).await
    }

    /// Ends with the first response.
    pub(super) async fn make(&self, call: &Call) -> Result<()> {
        let once = async |caller: &mut Self, call: Call| {
            let mut responses = caller.start(call, stream::empty()).await?;
            responses.message().await.map(|_| tonic::Response::new(()))
        };
        final_answer(self, once, call.clone()).await
    }

    /// A stream that the caller keeps open.
    pub(super) async fn open(&self, line: &str) -> Result<OpenStream> {
        let once = async |caller: &mut Self, call: Call| {
            caller.start(call, stream::pending()).await.map(tonic::Response::new)
        };
        final_answer(self, once, Call::parse(line)).await.map(OpenStream)
    }

    async fn start(
        &mut self,
        Call { path, request }: Call,
        further: impl Stream<Item = DynamicMessage> + Send + 'static,
    ) -> Result<Streaming<()>, Status> {
        self.0.ready().await.map_err(|error| Status::unavailable(error.to_string()))?;
        let requests = Request::new(stream::iter([request]).chain(further));
        let responses = self.0.streaming(requests, path.parse().unwrap(), ProstCodec::default());
        responses.await.map(tonic::Response::into_inner)
    }
}

pub(super) struct OpenStream(Streaming<()>);

impl OpenStream {
    pub(super) async fn next(&mut self) -> Result<()> {
        let response = in_time("a response", self.0.message()).await.map_err(error_of)?;
        response.expect("an open stream");
        Ok(())
    }

    /// The error with which the node ends it.
    pub(super) async fn end(mut self) -> Result<()> {
        loop {
            self.next().await?;
        }
    }
}
