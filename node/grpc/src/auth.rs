//! Checks a call's token before its body is read.

use std::convert::Infallible;
use std::sync::Arc;

use tercet_broker::{Broker, Origin, Requester};
use tercet_model::Result;
use tercet_proto::{AUTHORIZATION, to_status};
use tonic::body::Body;
use tonic::codegen::http;
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tower::ServiceExt;

pub(crate) type Answer<T> = Result<Response<T>, Status>;

const OPEN_TO_ALL: &str = "/grpc.health.v1.Health/";
/// A node that dials this port by mistake should hear that, not that it lacks a token.
const OF_PEERS: &str = "/tercet.peer.";

pub(crate) async fn authenticate(
    broker: Arc<Broker>,
    routes: Routes,
    mut request: http::Request<Body>,
) -> Result<http::Response<Body>, Infallible> {
    if request.uri().path().starts_with(OF_PEERS) {
        return Ok(Status::unimplemented("this port is for clients").into_http());
    } else if !request.uri().path().starts_with(OPEN_TO_ALL) {
        let requester =
            broker.requester(request.extensions_mut().remove::<Arc<Origin>>().unwrap_or_default());
        let presented = match request.headers_mut().remove(AUTHORIZATION) {
            Some(token) => requester.present(token.to_str().unwrap_or_default()).await,
            None => Err(requester.refuse_anonymous(
                "the call has no `authorization` metadata; `tercet token` prints a token",
            )),
        };
        if let Err(refusal) = presented {
            return Ok(to_status(refusal).into_http());
        }
        request.extensions_mut().insert(requester);
    }
    routes.oneshot(request).await
}

/// Answers a call that has passed [`authenticate`].
pub(crate) async fn answer<In, Out, Handled: Future<Output = Result<Out>>>(
    request: Request<In>,
    handle: impl FnOnce(Requester, In) -> Handled,
) -> Answer<Out> {
    let (_, mut extensions, message) = request.into_parts();
    let requester = extensions.remove().expect("every call is authenticated first");
    handle(requester, message).await.map(Response::new).map_err(to_status)
}
