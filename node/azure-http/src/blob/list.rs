//! Lists containers and blobs.

use axum::response::Response;
use tercet_broker::blobs::{Listing, Page, Properties};
use tercet_model::Timestamp;

use super::headers;
use crate::request::Request;
use crate::storage::{Paging, Result};
use crate::time::http_date;
use crate::xml::Element;

pub(super) async fn serve(
    request: &Request,
    account: &str,
    container: Option<String>,
) -> Result<Response> {
    let paging = Paging::of(request)?;
    let text = |name| paging.text(name).unwrap_or_default().to_owned();
    let listing = Listing {
        container: container.clone(),
        prefix: text("prefix"),
        delimiter: if container.is_some() { text("delimiter") } else { String::new() },
        first: paging.first.clone().unwrap_or_else(|| text("startfrom")),
        limit: paging.limit.unwrap_or(usize::MAX),
    };
    let Page { items, next, now } = request.requester.blobs(listing).await??;

    let noun = if container.is_some() { "Blob" } else { "Container" };
    let items = items.into_iter().map(|(name, properties)| {
        let Some(properties) = properties else {
            return Element::new("BlobPrefix").with("Name", name);
        };
        let described = describe(&properties, container.is_some(), now);
        let metadata = paging.metadata(properties.metadata);
        Element::new(noun).with("Name", name).holding([described]).holding(metadata)
    });
    let results =
        paging.results(&format!("{account}/")).with_any("Delimiter", paging.text("delimiter"));
    let results =
        container.iter().fold(results, |results, name| results.attributed("ContainerName", name));
    Ok(Paging::respond(results, Element::new(format!("{noun}s")).holding(items), next))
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
