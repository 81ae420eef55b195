//! Errors, as Service Bus and Event Hubs report them.

use axum::http::header::RETRY_AFTER;
use axum::http::{Method, StatusCode};
use axum::response::Response;
use tercet_model::{Error, ErrorKind};

use crate::xml::Element;

pub(crate) fn response(error: &Error) -> Response {
    with_retry_after(document(status(error.kind()), error.message()), error)
}

pub(crate) fn with_retry_after(mut response: Response, error: &Error) -> Response {
    if let Some(wait) = error.retry_after() {
        response.headers_mut().insert(RETRY_AFTER, (wait.as_secs() + 1).into());
    }
    response
}

pub(crate) fn wrong_method(method: &Method) -> Response {
    document(StatusCode::METHOD_NOT_ALLOWED, &format!("this address takes no {method:.20}"))
}

pub(crate) fn status(kind: ErrorKind) -> StatusCode {
    use ErrorKind::*;
    match kind {
        // Azure's SDKs read 403 as a quota.
        Unauthenticated | PermissionDenied | PublisherRevoked => StatusCode::UNAUTHORIZED,
        LimitReached | EntityFull | EntityDisabled => StatusCode::FORBIDDEN,
        HubNotFound | PartitionNotFound | GroupNotFound | EntityNotFound | MessageNotFound
        | LockLost => StatusCode::NOT_FOUND,
        AlreadyExists | Conflict => StatusCode::CONFLICT,
        BatchTooLarge => StatusCode::PAYLOAD_TOO_LARGE,
        // Unlike 503, this does not promise that nothing has happened.
        OutcomeUnknown | StorageFault => StatusCode::INTERNAL_SERVER_ERROR,
        _ if kind.is_transient() => StatusCode::SERVICE_UNAVAILABLE,
        _ => StatusCode::BAD_REQUEST,
    }
}

fn document(status: StatusCode, detail: &str) -> Response {
    let error = Element::new("Error").with("Code", status.as_u16()).with("Detail", detail);
    error.respond(status, "application/xml; charset=utf-8")
}
