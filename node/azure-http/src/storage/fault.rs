//! Errors, as Azure Storage reports them.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode};
use axum::response::Response;
use tercet_model::{Error, ErrorKind};

use crate::failure;
use crate::xml::Element;

pub(crate) type Result<T> = std::result::Result<T, Fault>;

#[derive(Debug)]
pub(crate) struct Fault {
    status: StatusCode,
    /// What SDKs go by.
    code: &'static str,
    message: String,
    /// Further elements of the document.
    details: Vec<Element>,
}

impl Fault {
    pub(crate) fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, message: message.to_string(), details: Vec::new() }
    }

    pub(crate) fn with(mut self, name: &str, text: impl Display) -> Self {
        self.details.push(Element::leaf(name, text));
        self
    }

    pub(crate) fn bad_request(code: &'static str, message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub(crate) fn forbidden(code: &'static str, message: impl Display) -> Self {
        Self::new(StatusCode::FORBIDDEN, code, message)
    }

    pub(super) fn unauthenticated(message: impl Display) -> Self {
        Self::forbidden("AuthenticationFailed", message)
    }

    pub(super) fn response(&self) -> Response {
        let error = Element::new("Error").with("Code", self.code).with("Message", &self.message);
        let mut response =
            error.holding(self.details.clone()).respond(self.status, "application/xml");
        response.headers_mut().insert("x-ms-error-code", HeaderValue::from_static(self.code));
        response
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        let status = failure::status(error.kind());
        match (error.kind(), status) {
            (ErrorKind::Unauthenticated, _) => Self::unauthenticated(error),
            (ErrorKind::PermissionDenied, _) => {
                Self::forbidden("AuthorizationPermissionMismatch", error)
            }
            (ErrorKind::EntityNotFound, _) => Self::new(status, "QueueNotFound", error),
            (ErrorKind::MessageNotFound, _) => Self::new(status, "MessageNotFound", error),
            (ErrorKind::EntityDisabled, _) => {
                Self::new(StatusCode::CONFLICT, "QueueDisabled", error)
            }
            (ErrorKind::BatchTooLarge, _) => Self::new(status, "RequestBodyTooLarge", error),
            (_, StatusCode::SERVICE_UNAVAILABLE) => Self::new(status, "ServerBusy", error),
            (_, StatusCode::INTERNAL_SERVER_ERROR) => Self::new(status, "InternalError", error),
            _ => Self::new(status, "InvalidInput", error),
        }
    }
}
