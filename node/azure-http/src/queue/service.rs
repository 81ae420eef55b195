//! The list of queues, and the properties of the service.

use std::collections::BTreeMap;
use std::time::SystemTime;

use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use tercet_model::EntityKind;

use super::{XML, cors, document, invalid_document, queues};
use crate::request::Request;
use crate::storage::{Paging, Result};
use crate::time::http_date;
use crate::xml::Element;

const MAX_RESULTS: usize = 5000;
/// Metadata ends a page early once it comes to this.
const PAGE_BYTES: usize = 4 << 20;
const MAX_SECTION_BYTES: usize = 16 << 10;
const PROPERTIES: &str = "StorageServiceProperties";
/// Only the last has any effect.
const SECTIONS: [&str; 4] = ["Logging", "HourMetrics", "MinuteMetrics", cors::SECTION];

/// Leaves out the queues whose names this API cannot address.
pub(super) async fn list(request: &Request, service_path: &str) -> Result<Response> {
    let paging = Paging::of(request)?;
    let (prefix, limit) =
        (paging.text("prefix").unwrap_or_default(), paging.limit.unwrap_or(MAX_RESULTS));
    let mut next = Some(paging.first.clone().unwrap_or_default().max(prefix.to_string()));
    let (mut listed, mut bytes) = (Vec::new(), 0);
    'pages: while let Some(first) = next.take().filter(|it| it.starts_with(prefix)) {
        let page = request.requester.entities((EntityKind::Queue, None), false, &first).await?;
        next = page.next;
        for (queue, _) in page.entities {
            let name = queue.path.folded_name();
            if !name.starts_with(prefix) || super::name(&name).is_err() {
                continue;
            } else if listed.len() == limit.min(MAX_RESULTS) || bytes >= PAGE_BYTES {
                next = Some(name);
                break 'pages;
            }
            let metadata = paging.metadata(queues::kept(&queue).metadata);
            bytes += metadata
                .iter()
                .flat_map(|it| &it.children)
                .map(|it| it.name.len() + it.text.len())
                .sum::<usize>();
            listed.push(Element::new("Queue").with("Name", name).holding(metadata));
        }
    }
    Ok(Paging::respond(paging.results(service_path), Element::new("Queues").holding(listed), next))
}

pub(super) async fn properties(request: &Request) -> Result<Response> {
    let (stored, mut properties) =
        (request.requester.queue_service().await?, Element::new(PROPERTIES));
    for name in SECTIONS {
        let section = stored.get(name).map(|xml| Element::parse(xml.as_bytes())).transpose()?;
        properties.children.push(section.unwrap_or_else(|| switched_off(name)));
    }
    Ok(properties.respond(StatusCode::OK, XML))
}

fn switched_off(section: &str) -> Element {
    let switches: &[_] = match section {
        cors::SECTION => return Element::new(section),
        "Logging" => &["Delete", "Read", "Write"],
        _ => &["Enabled"],
    };
    let switches = switches.iter().map(|name| Element::leaf(*name, false));
    let retention = Element::new("RetentionPolicy").with("Enabled", false);
    Element::new(section).with("Version", "1.0").holding(switches).holding([retention])
}

pub(super) async fn set_properties(request: &Request, body: &[u8]) -> Result<Response> {
    let (mut properties, mut sections) = (document(body, PROPERTIES)?, BTreeMap::new());
    for section in SECTIONS.into_iter().filter_map(|name| properties.take(name)) {
        let (name, xml) = (section.name.clone(), section.to_string());
        if xml.len() > MAX_SECTION_BYTES {
            return Err(invalid_document(format!(
                "{name} takes more than {MAX_SECTION_BYTES} bytes"
            )));
        }
        // It must read back, or no request for the properties would succeed.
        let section = Element::parse(xml.as_bytes()).map_err(invalid_document)?;
        if name == cors::SECTION {
            cors::read(section).map_err(invalid_document)?;
        }
        sections.insert(name, xml);
    }
    properties.finish(&[]).map_err(invalid_document)?;
    request.requester.update_queue_service(sections).await?;
    Ok(StatusCode::ACCEPTED.into_response())
}

/// A read shows all that has been acknowledged, so one that succeeds proves this node to be in step.
pub(super) async fn stats(request: &Request) -> Result<Response> {
    let now = http_date(SystemTime::now().into());
    request.requester.queue_service().await?;
    let replication =
        Element::new("GeoReplication").with("Status", "live").with("LastSyncTime", now);
    Ok(Element::new("StorageServiceStats").holding([replication]).respond(StatusCode::OK, XML))
}
