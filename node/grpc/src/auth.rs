//! Checks a call's token before its body is read.

use std::sync::Arc;

use tercet_broker::{Broker, Session};
use tercet_model::{Error, ErrorKind, Result};
use tercet_proto::{AUTHORIZATION, to_status};
use tonic::service::Interceptor;
use tonic::{Request, Response, Status};

pub(crate) type Answer<T> = Result<Response<T>, Status>;

#[derive(Clone)]
pub(crate) struct Authenticate(pub Arc<Broker>);

impl Interceptor for Authenticate {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        let token = request.metadata().get(AUTHORIZATION).and_then(|token| token.to_str().ok());
        let missing = || {
            let message = "the call has no `authorization` metadata; `tercet token` prints a token";
            Error::new(ErrorKind::Unauthenticated, message)
        };
        let session = token.ok_or_else(missing).and_then(|token| self.0.authenticate(token));
        request.extensions_mut().insert(session.map_err(to_status)?);
        Ok(request)
    }
}

/// Answers a call that has passed [`Authenticate`].
pub(crate) async fn answer<In, Out, Handled: Future<Output = Result<Out>>>(
    request: Request<In>,
    handle: impl FnOnce(Session, In) -> Handled,
) -> Answer<Out> {
    let (_, mut extensions, message) = request.into_parts();
    let session = extensions.remove().expect("every service lies behind the interceptor");
    handle(session, message).await.map(Response::new).map_err(to_status)
}
