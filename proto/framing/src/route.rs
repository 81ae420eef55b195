//! Serves one method of a service that tonic otherwise serves.

use std::convert::Infallible;
use std::task::{Context, Poll};

use futures::future::{BoxFuture, Either};
use futures::{FutureExt, Stream};
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use prost::Message;
use tonic::Status;
use tonic::body::Body;
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::server::NamedService;
use tower::Service;

use crate::encode;

/// Answers calls to `path` with the stream that `handler` opens, and leaves the rest to `others`.
#[derive(Clone)]
pub struct Route<Handler, Others> {
    pub path: &'static str,
    pub handler: Handler,
    pub others: Others,
}

impl<Handler, Others: NamedService> NamedService for Route<Handler, Others> {
    const NAME: &'static str = Others::NAME;
}

impl<Handler, Opening, Responses, M, Others> Service<Request<Body>> for Route<Handler, Others>
where
    Handler: Fn(Request<Body>) -> Opening,
    Opening: Future<Output = Result<Responses, Status>> + Send + 'static,
    Responses: Stream<Item = Result<M, Status>> + Send + 'static,
    M: Message + 'static,
    Others: Service<Request<Body>, Response = Response<Body>, Error = Infallible>,
{
    type Response = Response<Body>;
    type Error = Infallible;
    type Future = Either<BoxFuture<'static, Result<Response<Body>, Infallible>>, Others::Future>;

    fn poll_ready(&mut self, cx: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.others.poll_ready(cx)
    }

    fn call(&mut self, request: Request<Body>) -> Self::Future {
        if request.uri().path() != self.path {
            return Either::Right(self.others.call(request));
        }
        let respond = |responses| {
            let mut response = Response::new(encode::response(responses));
            response.headers_mut().insert(CONTENT_TYPE, GRPC_CONTENT_TYPE);
            response
        };
        let opening = (self.handler)(request);
        Either::Left(
            opening.map(move |opened| Ok(opened.map_or_else(Status::into_http, respond))).boxed(),
        )
    }
}
