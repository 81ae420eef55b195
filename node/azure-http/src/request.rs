//! What every API needs to know of a request.

use std::borrow::Cow;
use std::str::FromStr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::http::header::HOST;
use axum::http::{Extensions, HeaderMap, Method, Uri};
use bytes::Bytes;
use http_body_util::{BodyExt, LengthLimitError, Limited};
use percent_encoding::percent_decode_str;
use tercet_broker::{Broker, MessageBatch, Origin, Requester};
use tercet_model::limits::MAX_BATCH_BYTES;
use tercet_model::{Error, ErrorKind, Result};

/// A full batch takes more as JSON.
const MAX_BODY_BYTES: usize = 2 * MAX_BATCH_BYTES;
const TIME_FOR_BODY: Duration = Duration::from_mins(1);

/// All but the body.
pub(crate) struct Request {
    pub method: Method,
    pub uri: Uri,
    /// Without escapes, and with names in lower case.
    pub parameters: Vec<(String, String)>,
    pub headers: HeaderMap,
    pub extensions: Extensions,
    pub origin: Arc<Origin>,
    pub broker: Arc<Broker>,
    /// Knows of no token at first.
    pub requester: Requester,
}

impl Request {
    pub(crate) fn split(request: axum::extract::Request, broker: &Arc<Broker>) -> (Self, Body) {
        let (mut parts, body) = request.into_parts();
        let origin: Arc<Origin> = parts.extensions.remove().expect("the gate adds it");
        let request = Self {
            method: parts.method,
            parameters: parameters(&parts.uri),
            uri: parts.uri,
            headers: parts.headers,
            extensions: parts.extensions,
            broker: Arc::clone(broker),
            requester: broker.requester(Arc::clone(&origin)),
            origin,
        };
        (request, body)
    }

    /// Stores the batch once, also through a change of leader.
    pub(crate) async fn send(&self, batch: MessageBatch) -> Result<()> {
        let attempt = |request| self.requester.send(MessageBatch { request, ..batch.clone() });
        self.broker.exactly_once(attempt).await.map(drop)
    }

    /// Without escapes.
    pub(crate) fn path(&self) -> Result<Cow<'_, str>> {
        let path = percent_decode_str(self.uri.path()).decode_utf8();
        path.map_err(|_| Error::invalid("the path is not UTF-8"))
    }

    pub(crate) fn header(&self, name: &str) -> Result<Option<&str>> {
        let text = self.headers.get(name).map(|value| str::from_utf8(value.as_bytes()));
        text.transpose().map_err(|_| Error::invalid(format!("the header {name} is not UTF-8")))
    }

    pub(crate) fn parameter(&self, name: &str) -> Option<&str> {
        self.parameters.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    pub(crate) fn number<T: FromStr>(&self, parameter: &str) -> Result<Option<T>> {
        self.parameter(parameter).map(|text| number(parameter, text)).transpose()
    }

    /// As the client knows this node.
    pub(crate) fn host(&self) -> &str {
        self.headers.get(HOST).and_then(|host| host.to_str().ok()).unwrap_or("localhost")
    }

    /// Of a `path` that has been escaped.
    pub(crate) fn url(&self, path: &str) -> String {
        let scheme = if self.origin.is_encrypted { "https" } else { "http" };
        format!("{scheme}://{}/{}", self.host(), path.trim_start_matches('/'))
    }
}

/// A `+` stays one, as Azure's SDKs take it when they sign.
fn parameters(uri: &Uri) -> Vec<(String, String)> {
    let decode = |text| percent_decode_str(text).decode_utf8_lossy();
    let pairs = uri.query().unwrap_or_default().split('&').filter(|it| !it.is_empty());
    let pairs = pairs.map(|pair| pair.split_once('=').unwrap_or((pair, "")));
    pairs.map(|(name, value)| (decode(name).to_ascii_lowercase(), decode(value).into())).collect()
}

pub(crate) async fn read_body(body: Body) -> Result<Bytes> {
    read_body_within(body, MAX_BODY_BYTES).await
}

/// Reads on past a small limit, since a client that is cut off while it sends may miss the refusal.
pub(crate) async fn read_body_within(body: Body, max_bytes: usize) -> Result<Bytes> {
    let read = tokio::time::timeout(TIME_FOR_BODY, Limited::new(body, MAX_BODY_BYTES).collect());
    let too_large = || {
        Error::new(ErrorKind::BatchTooLarge, format!("the body takes more than {max_bytes} bytes"))
    };
    match read.await {
        Ok(Ok(body)) => {
            Some(body.to_bytes()).filter(|it| it.len() <= max_bytes).ok_or_else(too_large)
        }
        Ok(Err(error)) if error.is::<LengthLimitError>() => Err(too_large()),
        Ok(Err(error)) => Err(Error::invalid(format!("the body broke off: {error}"))),
        Err(_) => Err(Error::invalid("the body did not arrive within a minute")),
    }
}

/// Reads the value of what has this `name`.
pub(crate) fn number<T: FromStr>(name: &str, text: &str) -> Result<T> {
    text.trim().parse().map_err(|_| not_a("number in range", name, text))
}

/// The refusal of a value.
pub(crate) fn not_a(wanted: &str, name: &str, text: &str) -> Error {
    Error::invalid(format!("{name} is {:?}, which is no {wanted}", format!("{text:.100}")))
}
