//! Errors as JSON, with the kinds that the gRPC API has.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};
use tercet_model::{Error, ErrorKind};
use tercet_proto::{from_status, to_status};
use tonic::{Code, Status};

pub(super) struct Failure(Error);

impl Failure {
    pub(super) fn to_json(&self) -> Value {
        json!({ "error": { "kind": <&str>::from(self.0.kind()), "message": self.0.message() } })
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self(error)
    }
}

impl From<Status> for Failure {
    fn from(status: Status) -> Self {
        Self(from_status(&status).unwrap_or_else(|| Error::invalid(status.message())))
    }
}

impl From<JsonRejection> for Failure {
    fn from(rejection: JsonRejection) -> Self {
        Self(match rejection.status() {
            StatusCode::PAYLOAD_TOO_LARGE => {
                Error::new(ErrorKind::BatchTooLarge, "the request is too large")
            }
            _ => Error::invalid(rejection.body_text()),
        })
    }
}

impl IntoResponse for Failure {
    fn into_response(self) -> Response {
        let body = Json(self.to_json());
        let status = match to_status(self.0).code() {
            Code::InvalidArgument | Code::OutOfRange => StatusCode::BAD_REQUEST,
            Code::Unauthenticated => StatusCode::UNAUTHORIZED,
            Code::PermissionDenied => StatusCode::FORBIDDEN,
            Code::NotFound => StatusCode::NOT_FOUND,
            Code::AlreadyExists | Code::Aborted | Code::FailedPrecondition => StatusCode::CONFLICT,
            Code::ResourceExhausted => StatusCode::TOO_MANY_REQUESTS,
            _ => StatusCode::SERVICE_UNAVAILABLE,
        };
        (status, body).into_response()
    }
}
