//! Reads and lists containers and blobs.

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::{Result, Timestamp};

use super::{Conditions, Outcome, Properties, Refusal, Target, lease};
use crate::table::{Key, Table};
use crate::{encode, keys};

const MAX_PAGE_ITEMS: usize = 5000;
const PAGE_BYTES: usize = 1 << 20;

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Found {
    #[n(0)]
    pub properties: Properties,
    #[n(1)]
    pub body: Option<ByteVec>,
    /// The time by which to judge its lease.
    #[n(2)]
    pub now: Timestamp,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Listing {
    /// The one whose blobs are wanted. Otherwise the containers are.
    #[n(0)]
    pub container: Option<String>,
    #[n(1)]
    pub prefix: String,
    /// Unless it is empty, names that go on after it are listed once, as a folder.
    #[n(2)]
    pub delimiter: String,
    /// No name before this one is listed.
    #[n(3)]
    pub first: String,
    #[n(4)]
    pub limit: usize,
}

#[derive(Clone, Debug, Default, Encode, Decode)]
pub struct Page {
    /// In the order of their names. A folder has no properties.
    #[n(0)]
    pub items: Vec<(String, Option<Properties>)>,
    #[n(1)]
    pub next: Option<String>,
    #[n(2)]
    pub now: Timestamp,
}

impl Target {
    pub(super) fn missing(&self) -> Refusal {
        if self.blob.is_some() { Refusal::BlobNotFound } else { Refusal::ContainerNotFound }
    }
}

pub(crate) fn find(
    table: &dyn Table,
    target: &Target,
    conditions: &Conditions,
    with_body: bool,
    now: Timestamp,
) -> Result<Outcome<Found>> {
    let Some(container) = keys::container(&target.container).get(table)? else {
        return Ok(Err(Refusal::ContainerNotFound));
    };
    let (mut properties, mut body) = (Some(container.properties), None);
    if let Some(name) = &target.blob {
        properties = keys::blobs(container.id).and(name).get(table)?;
        if with_body {
            body = keys::blob_body(container.id, name).get(table)?;
        }
    }
    Ok(properties.ok_or(target.missing()).and_then(|properties| {
        conditions.check(Some(&properties))?;
        lease::require(conditions.lease, properties.lease, target, now)?;
        Ok(Found { properties, body, now })
    }))
}

pub(crate) fn list(table: &dyn Table, listing: &Listing, now: Timestamp) -> Result<Outcome<Page>> {
    let page = match &listing.container {
        None => page(table, listing, keys::containers, |row| row.properties)?,
        Some(name) => match keys::container(name).get(table)? {
            Some(container) => page(table, listing, || keys::blobs(container.id), |row| row)?,
            None => return Ok(Err(Refusal::ContainerNotFound)),
        },
    };
    Ok(Ok(Page { now, ..page }))
}

/// The keys of the rows are `all()` followed by a name.
fn page<Row: Encode<()> + for<'a> Decode<'a, ()>>(
    table: &dyn Table,
    Listing { prefix, delimiter, first, limit, .. }: &Listing,
    all: impl Fn() -> Key<Row>,
    properties: impl Fn(Row) -> Properties,
) -> Result<Page> {
    let (mut page, mut bytes, name_start) = (Page::default(), 0, all().as_bytes().len());
    let mut start = first.max(prefix).as_bytes().to_vec();
    'folders: loop {
        for row in all().scan_from(table, start.clone()) {
            let (key, row) = row?;
            let name = String::from_utf8_lossy(&key.as_bytes()[name_start..]);
            let Some(rest) = name.strip_prefix(prefix.as_str()) else { break };
            if page.items.len() >= MAX_PAGE_ITEMS.min(*limit) || bytes >= PAGE_BYTES {
                page.next = Some(name.into_owned());
                break;
            }
            bytes += name.len() + encode(&row).len();
            let Some((folder, _)) =
                rest.split_once(delimiter.as_str()).filter(|_| !delimiter.is_empty())
            else {
                page.items.push((name.into_owned(), Some(properties(row))));
                continue;
            };
            let folder = format!("{prefix}{folder}{delimiter}");
            // UTF-8 has no such byte, so this lies after all that is in the folder.
            start = [folder.as_bytes(), &[u8::MAX]].concat();
            page.items.push((folder, None));
            continue 'folders;
        }
        return Ok(page);
    }
}
