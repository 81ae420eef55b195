//! Lists containers and blobs.

use axum::http::StatusCode;
use axum::response::Response;
use base64::prelude::{BASE64_URL_SAFE_NO_PAD as MARKER, Engine};
use tercet_broker::blobs::{Listing, Page, Properties};
use tercet_model::Timestamp;

use super::headers;
use crate::request::Request;
use crate::storage::{Fault, Result};
use crate::time::http_date;
use crate::xml::Element;

pub(super) async fn serve(
    request: &Request,
    account: &str,
    container: Option<String>,
) -> Result<Response> {
    let text = |name| request.parameter(name).filter(|it| !it.is_empty());
    let limit = request.number("maxresults")?;
    if limit == Some(0) {
        return Err(Fault::bad_request("OutOfRangeQueryParameterValue", "maxresults is 1 or more"));
    }
    let first = match text("marker") {
        None => text("startfrom").unwrap_or_default().into(),
        Some(marker) => {
            let name = MARKER.decode(&*marker).ok().and_then(|it| String::from_utf8(it).ok());
            name.ok_or_else(|| {
                Fault::bad_request("InvalidMarker", "the marker is not from a list")
            })?
        }
    };
    let listing = Listing {
        container: container.clone(),
        prefix: text("prefix").unwrap_or_default().into(),
        delimiter: text("delimiter").filter(|_| container.is_some()).unwrap_or_default().into(),
        first,
        limit: limit.unwrap_or(usize::MAX),
    };
    let Page { items, next, now } = request.session.blobs(listing).await??;

    let with_metadata =
        text("include").is_some_and(|it| it.split(',').any(|part| part == "metadata"));
    let noun = if container.is_some() { "Blob" } else { "Container" };
    let items = items.into_iter().map(|(name, properties)| {
        let Some(properties) = properties else {
            return Element::new("BlobPrefix").with("Name", name);
        };
        let described = describe(&properties, container.is_some(), now);
        let metadata =
            properties.metadata.into_iter().map(|(name, value)| Element::leaf(name, value));
        let metadata = with_metadata.then(|| Element::new("Metadata").holding(metadata));
        Element::new(noun).with("Name", name).holding([described]).holding(metadata)
    });
    let results = Element::new("EnumerationResults")
        .attributed("ServiceEndpoint", request.url(&format!("{account}/")));
    let results =
        container.iter().fold(results, |results, name| results.attributed("ContainerName", name));
    Ok(results
        .with_any("Prefix", text("prefix"))
        .with_any("Marker", text("marker"))
        .with_any("MaxResults", limit)
        .with_any("Delimiter", text("delimiter"))
        .holding([Element::new(format!("{noun}s")).holding(items)])
        .with("NextMarker", MARKER.encode(next.unwrap_or_default()))
        .respond(StatusCode::OK, "application/xml"))
}

fn describe(properties: &Properties, is_blob: bool, now: Timestamp) -> Element {
    let (status, state, duration) = headers::describe_lease(properties.lease, now);
    // Azure quotes only those of containers.
    let quote = if is_blob { "" } else { "\"" };
    Element::new("Properties")
        .with_any("Creation-Time", is_blob.then(|| http_date(properties.created)))
        .with("Last-Modified", http_date(properties.modified))
        .with("Etag", format_args!("{quote}{}{quote}", headers::etag(properties)))
        .with_any("Content-Length", is_blob.then_some(properties.len))
        .holding(properties.headers.iter().map(|(name, value)| Element::leaf(name, value)))
        .with_any("BlobType", is_blob.then_some("BlockBlob"))
        .with("LeaseStatus", status)
        .with("LeaseState", state)
        .with_any("LeaseDuration", duration)
}
