//! Metadata, and the headers of a response.

use std::collections::BTreeMap;
use std::fmt::Display;

use axum::http::{HeaderMap, HeaderName, HeaderValue};

use super::Result;
use crate::request::Request;

pub(crate) const METADATA: &str = "x-ms-meta-";

pub(crate) fn metadata(request: &Request) -> Result<BTreeMap<String, String>> {
    let mut metadata = BTreeMap::new();
    for header in request.headers.keys().map(HeaderName::as_str) {
        if let Some(name) = header.strip_prefix(METADATA) {
            metadata
                .insert(name.to_owned(), request.header(header)?.unwrap_or_default().to_owned());
        }
    }
    Ok(metadata)
}

#[derive(Default)]
pub(crate) struct Headers(pub HeaderMap);

impl Headers {
    /// Leaves out what a header cannot hold.
    pub(crate) fn set(&mut self, name: &str, value: impl Display) {
        if let (Ok(name), Ok(value)) =
            (HeaderName::try_from(name), HeaderValue::try_from(value.to_string()))
        {
            self.0.insert(name, value);
        }
    }
}
