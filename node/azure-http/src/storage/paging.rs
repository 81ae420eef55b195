//! What lists of containers, blobs and queues have in common.

use std::collections::BTreeMap;

use axum::http::StatusCode;
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as MARKER, Engine};

use super::{Fault, Result};
use crate::request::Request;
use crate::xml::Element;

pub(crate) struct Paging<'a> {
    request: &'a Request,
    /// The name with which the page starts, unless it is the first.
    pub first: Option<String>,
    pub limit: Option<usize>,
}

impl<'a> Paging<'a> {
    pub(crate) fn of(request: &'a Request) -> Result<Self> {
        let mut paging = Self { request, first: None, limit: request.number("maxresults")? };
        if paging.limit == Some(0) {
            return Err(Fault::bad_request(
                "OutOfRangeQueryParameterValue",
                "maxresults is 1 or more",
            ));
        }
        if let Some(marker) = paging.text("marker") {
            let name = MARKER.decode(marker).ok().and_then(|it| String::from_utf8(it).ok());
            let foreign = || Fault::bad_request("InvalidMarker", "the marker is not from a list");
            paging.first = Some(name.ok_or_else(foreign)?);
        }
        Ok(paging)
    }

    /// A parameter, unless it is empty.
    pub(crate) fn text(&self, name: &str) -> Option<&'a str> {
        self.request.parameter(name).filter(|it| !it.is_empty())
    }

    /// An item's metadata, if that is asked for.
    pub(crate) fn metadata(&self, metadata: BTreeMap<String, String>) -> Option<Element> {
        let is_wanted =
            self.text("include").is_some_and(|it| it.split(',').any(|part| part == "metadata"));
        let items = metadata.into_iter().map(|(name, value)| Element::leaf(name, value));
        is_wanted.then(|| Element::new("Metadata").holding(items))
    }

    /// The start of the document, for the service at this path.
    pub(crate) fn results(&self, service: &str) -> Element {
        Element::new("EnumerationResults")
            .attributed("ServiceEndpoint", self.request.url(service))
            .with_any("Prefix", self.text("prefix"))
            .with_any("Marker", self.text("marker"))
            .with_any("MaxResults", self.limit)
    }

    pub(crate) fn respond(results: Element, items: Element, next: Option<String>) -> Response {
        let results =
            results.holding([items]).with("NextMarker", MARKER.encode(next.unwrap_or_default()));
        results.respond(StatusCode::OK, "application/xml")
    }
}
