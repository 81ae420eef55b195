//! What Azure Storage's services have in common: signatures, errors and headers.
//!
//! Every account sees the same data.

mod fault;
mod headers;
mod paging;
mod sas;
mod shared_key;

use axum::http::HeaderValue;
use axum::http::header::AUTHORIZATION;
use axum::response::Response;
use uuid::Builder;

pub(crate) use self::fault::{Fault, Result};
pub(crate) use self::headers::{Headers, METADATA, metadata};
pub(crate) use self::paging::Paging;
use crate::request::Request;

const VERSION: &str = "x-ms-version";
/// For a request that names none. Others get their own back, as none changes what is served.
const DEFAULT_VERSION: HeaderValue = HeaderValue::from_static("2021-12-02");
const CLIENT_REQUEST_ID: &str = "x-ms-client-request-id";

/// What a request does, in the terms of a shared access signature.
pub(crate) struct Need<'a> {
    /// Such as `blob`.
    pub service: &'static str,
    pub account: &'a str,
    /// Or a queue. `None` is the service itself.
    pub container: Option<&'a str>,
    pub object: Option<&'a str>,
    /// Any one of these letters is enough.
    pub permissions: &'static str,
    /// Whether a signature for a container or an object can allow it. One for the account can.
    pub is_delegable: bool,
}

/// Shows the request's credentials to its requester. Returns those of the needed permissions that
/// they give.
pub(crate) async fn sign_in(request: &Request, need: &Need<'_>) -> Result<String> {
    let requester = &request.requester;
    if request.parameter("sig").is_some() {
        let terms = sas::terms(request, need).await?;
        requester.present_for_storage(&sas::signature(request, need, &terms)?).await?;
        return sas::permissions(request, need, &terms);
    }
    match request.header(AUTHORIZATION.as_str())?.and_then(|value| value.split_once(' ')) {
        Some(("SharedKey", claim)) => {
            requester.present_for_storage(&shared_key::signature(request, claim)?).await?
        }
        Some(("Bearer", token)) => requester.present(token).await?,
        _ => {
            let advice = "sign the request with SharedKey, or send a shared access signature or a bearer token";
            return Err(requester.refuse_anonymous(advice).into());
        }
    }
    Ok(need.permissions.to_owned())
}

/// Adds the headers that every response has.
pub(crate) fn conclude(request: &Request, outcome: Result<Response>) -> Response {
    let mut response = outcome.unwrap_or_else(|fault| fault.response());
    let (headers, echo) = (response.headers_mut(), |name| request.headers.get(name).cloned());
    headers.insert(VERSION, echo(VERSION).unwrap_or(DEFAULT_VERSION));
    if let Some(id) = echo(CLIENT_REQUEST_ID) {
        headers.insert(CLIENT_REQUEST_ID, id);
    }
    let id = Builder::from_random_bytes(rand::random()).into_uuid().to_string();
    headers.insert("x-ms-request-id", id.try_into().expect("a UUID is ASCII"));
    response
}
