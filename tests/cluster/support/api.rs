//! Calls to one node.

use std::fmt::Debug;

use tercet_model::{Error, ErrorKind, Result};
use tercet_proto::from_status;
use tercet_tests::{HubsRpc, Node, wait_for};
use tonic::{Code, Response, Status};

/// One node's `Hubs` service.
#[derive(Clone)]
pub(crate) struct Api(pub HubsRpc);

impl Api {
    pub(crate) fn of(node: &Node) -> Self {
        Self(node.hubs())
    }

    /// Repeats a call for as long as the API says to, and returns the final answer.
    pub(crate) async fn call<R: Clone, T>(
        &self,
        method: impl AsyncFn(&mut HubsRpc, R) -> Result<Response<T>, Status>,
        request: R,
    ) -> Result<T> {
        final_answer(&self.0, method, request).await
    }
}

/// Like [`Api::call`], for any service.
pub(crate) async fn final_answer<Stub: Clone, R: Clone, T>(
    stub: &Stub,
    method: impl AsyncFn(&mut Stub, R) -> Result<Response<T>, Status>,
    request: R,
) -> Result<T> {
    wait_for("a final answer", async || {
        let answer = method(&mut stub.clone(), request.clone()).await;
        match answer.map_err(error_of) {
            // Transient too, but no story expects one to pass.
            Err(error) if error.kind() == ErrorKind::StorageFault => Some(Err(error)),
            Err(error) if error.kind().is_transient() => {
                eprintln!("retrying after: {error}");
                None
            }
            answer => Some(answer.map(Response::into_inner)),
        }
    })
    .await
}

/// What the node said. Panics on a status that is neither the node's nor a broken connection's.
pub(crate) fn error_of(status: Status) -> Error {
    from_status(&status).unwrap_or_else(|| {
        let is_transport = matches!(status.code(), Code::Unavailable | Code::Unknown);
        assert!(is_transport, "a status without `tercet-error`: {status:?}");
        Error::unavailable(status.message())
    })
}

/// Asserts that a call was refused as `kind`, with a message that holds `cause`.
#[track_caller]
pub(crate) fn assert_refused(answer: Result<impl Debug>, kind: ErrorKind, cause: &str) {
    let error = answer.expect_err("a refusal");
    assert_eq!(error.kind(), kind, "{error}");
    assert!(error.message().contains(cause), "{:?} does not mention {cause:?}", error.message());
}
