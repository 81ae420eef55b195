//! The names of a request's headers in the letter case that the client gave them.
//!
//! hyper keeps that among the request's extensions, and shows it only when it writes the request again.

use std::collections::HashMap;
use std::io;

use axum::http::{Extensions, HeaderMap, HeaderName, HeaderValue};
use bytes::Bytes;
use http_body_util::Empty;
use hyper::client::conn::http1::Builder;
use hyper_util::rt::TokioIo;
use tercet_model::{Error, Result};
use tokio::io::{AsyncBufReadExt, BufReader, duplex};

const PIPE_BYTES: usize = 4096;

/// Each of `names`, and its first spelling.
pub(crate) async fn of(
    names: impl Iterator<Item = &HeaderName>,
    extensions: &Extensions,
) -> Result<HashMap<HeaderName, String>> {
    let headers: HeaderMap = names.map(|name| (name.clone(), HeaderValue::from(0))).collect();
    if headers.is_empty() {
        return Ok(HashMap::new());
    }
    let mut request = hyper::Request::new(Empty::new());
    (*request.headers_mut(), *request.extensions_mut()) = (headers, extensions.clone());
    written_names(request)
        .await
        .map_err(|cause| Error::invalid(format!("unusable headers: {cause}")))
}

async fn written_names(
    request: hyper::Request<Empty<Bytes>>,
) -> io::Result<HashMap<HeaderName, String>> {
    let (pipe, other_end) = duplex(PIPE_BYTES);
    let handshake = Builder::new().preserve_header_case(true).handshake(TokioIo::new(pipe));
    let (mut sender, writing) = handshake.await.map_err(io::Error::other)?;
    // To drop it would withdraw the request.
    let _answer = sender.send_request(request);
    let reading = async {
        let (mut lines, mut names) = (BufReader::new(other_end).lines(), HashMap::new());
        while let Some(line) = lines.next_line().await?.filter(|line| !line.is_empty()) {
            if let Some((name, _)) = line.split_once(':') {
                names.insert(name.parse().map_err(io::Error::other)?, name.to_owned());
            }
        }
        Ok(names)
    };
    tokio::select! {
        biased;
        names = reading => names,
        _ = writing => Err(io::ErrorKind::UnexpectedEof.into()),
    }
}
