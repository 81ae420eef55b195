//! Event Grid's API for publishing to a topic, and for pulling from a subscription.

mod address;
mod credentials;
mod publish;
mod pull;

use axum::Json;
use axum::body::Body;
use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use serde_json::json;
use tercet_broker::VALIDATION_PATH;
use tercet_model::{Error, ErrorKind, Result};

use self::address::Address;
use crate::failure;
use crate::request::{Request, read_body_within};

const MAX_BODY_BYTES: usize = 1 << 20;

/// A request that only Event Grid could let in gets its answer too, even at a wrong address.
pub(crate) fn is_for_grid(request: &Request) -> bool {
    let path = request.path().unwrap_or_default();
    path == VALIDATION_PATH || is_operation(request, &path) || credentials::are_only_grids(request)
}

/// No other API has a `POST` at such an address, and no entity has such a name.
fn is_operation(request: &Request, path: &str) -> bool {
    request.method == Method::POST && address::is_of_grid(path)
}

pub(crate) async fn serve(request: &Request, body: Body) -> Response {
    answer(request, body).await.unwrap_or_else(|error| {
        let status = failure::status(error.kind());
        let (code, message) = (code(status), error.message());
        let details = [json!({"code": <&str>::from(error.kind()), "message": message})];
        let body = json!({"error": {"code": code, "message": message, "details": details}});
        failure::with_retry_after((status, Json(body)).into_response(), &error)
    })
}

async fn answer(request: &Request, body: Body) -> Result<Response> {
    let path = request.path()?;
    if path == VALIDATION_PATH {
        request.broker.confirm_webhook(request.parameter("token").unwrap_or_default()).await?;
        return Ok("The webhook has been validated.\n".into_response());
    }
    if !is_operation(request, &path) {
        return Err(no_operation());
    }
    let Address { path, verb } = Address::parse(request.host(), &path)?;
    credentials::sign_in(request, &path.name).await?;
    let body = read_body_within(body, MAX_BODY_BYTES).await?;
    match (verb.as_deref(), &path.subscription) {
        (Some("publish"), None) => publish::serve(request, path.name, &body).await,
        (Some("receive"), Some(_)) => pull::receive(request, path).await,
        (Some(verb), Some(_)) => pull::settle(request, path, verb, &body).await,
        _ => Err(no_operation()),
    }
}

fn no_operation() -> Error {
    let message = "Event Grid takes a POST at /topics/TOPIC/api/events, /topics/TOPIC:publish or \
                   /topics/TOPIC/eventsubscriptions/NAME:VERB";
    Error::new(ErrorKind::EntityNotFound, message)
}

/// Windows's tools begin a file with one.
fn without_byte_order_mark(body: &[u8]) -> &[u8] {
    body.strip_prefix("\u{feff}".as_bytes()).unwrap_or(body)
}

fn code(status: StatusCode) -> String {
    match status {
        StatusCode::PAYLOAD_TOO_LARGE => "RequestEntityTooLarge".to_owned(),
        _ => status.canonical_reason().unwrap_or_default().replace(' ', ""),
    }
}
