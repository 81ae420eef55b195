//! Reads a blob, or the properties of a blob or a container.

use axum::http::{Method, StatusCode};
use axum::response::{IntoResponse, Response};
use tercet_broker::blobs::{Found, Target};

use super::headers::{self, CONTENT_MD5, CONTENT_TYPE, Headers, METADATA};
use crate::request::Request;
use crate::storage::{Fault, Result};
use crate::time::http_date;

/// The headers that a shared access signature may give a download.
const OVERRIDES: [(&str, &str); 5] = [
    ("rscc", "Cache-Control"),
    ("rscd", "Content-Disposition"),
    ("rsce", "Content-Encoding"),
    ("rscl", "Content-Language"),
    ("rsct", CONTENT_TYPE),
];

pub(super) async fn describe(request: &Request, target: Target) -> Result<Response> {
    let is_about_body = target.blob.is_some()
        && request.method == Method::HEAD
        && request.parameter("comp").is_none();
    let found = request.requester.blob(target, headers::conditions(request)?, false).await??;
    let mut headers = of_any(&found);
    if is_about_body {
        add_those_of_body(request, &found, &mut headers);
        headers.set("content-length", found.properties.len);
    }
    Ok(headers.0.into_response())
}

pub(super) async fn download(request: &Request, target: Target) -> Result<Response> {
    let range = |name| headers::value(request, name, "range such as bytes=0-99", read_range);
    let range = range("x-ms-range")?.or(range("range")?);
    let mut found = request.requester.blob(target, headers::conditions(request)?, true).await??;
    let (body, mut headers) =
        (found.body.take().map(Vec::from).unwrap_or_default(), of_any(&found));
    add_those_of_body(request, &found, &mut headers);
    let Some((first, last)) = range else { return Ok((headers.0, body).into_response()) };
    if first >= body.len() {
        let message = format!("the blob has {} bytes", body.len());
        return Err(Fault::new(StatusCode::RANGE_NOT_SATISFIABLE, "InvalidRange", message));
    }
    let last = last.min(body.len() - 1);
    let part = body[first..=last].to_vec();
    headers.set("content-range", format_args!("bytes {first}-{last}/{}", body.len()));
    if let Some(of_whole) = headers.0.remove(CONTENT_MD5) {
        headers.0.insert("x-ms-blob-content-md5", of_whole);
    }
    if request
        .header("x-ms-range-get-content-md5")?
        .is_some_and(|it| it.eq_ignore_ascii_case("true"))
    {
        headers.set(CONTENT_MD5, headers::md5(&part));
    }
    Ok((StatusCode::PARTIAL_CONTENT, headers.0, part).into_response())
}

/// The first byte and the last.
fn read_range(text: &str) -> Option<(usize, usize)> {
    let (first, last) = text.strip_prefix("bytes=")?.split_once('-')?;
    let (first, last) =
        (first.parse().ok()?, if last.is_empty() { usize::MAX } else { last.parse().ok()? });
    (first <= last).then_some((first, last))
}

fn of_any(Found { properties, now, .. }: &Found) -> Headers {
    let mut headers = Headers::version_of(properties);
    for (name, value) in &properties.metadata {
        headers.set(&format!("{METADATA}{name}"), value);
    }
    let (status, state, duration) = headers::describe_lease(properties.lease, *now);
    headers.set("x-ms-lease-status", status);
    headers.set("x-ms-lease-state", state);
    duration.into_iter().for_each(|it| headers.set("x-ms-lease-duration", it));
    headers
}

fn add_those_of_body(request: &Request, Found { properties, .. }: &Found, headers: &mut Headers) {
    properties.headers.iter().for_each(|(name, value)| headers.set(name, value));
    // Only a signature for a container or a blob covers them.
    if request.parameter("sig").is_some() && request.parameter("ss").is_none() {
        for (parameter, name) in OVERRIDES {
            request.parameter(parameter).into_iter().for_each(|value| headers.set(name, value));
        }
    }
    headers.set("x-ms-blob-type", "BlockBlob");
    headers.set("x-ms-creation-time", http_date(properties.created));
    headers.set("accept-ranges", "bytes");
    // A blob that is a page must not run scripts on the console's host.
    headers.set("content-security-policy", "sandbox");
}
