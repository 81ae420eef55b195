//! The ATOM around descriptions, and paging through lists of them.

use axum::http::StatusCode;
use axum::response::Response;
use tercet_model::{Error, Result, Timestamp};

use crate::request::Request;
use crate::time::{NEVER, iso};
use crate::xml::Element;

const ATOM: &str = "http://www.w3.org/2005/Atom";
const SERVICE_BUS: &str = "http://schemas.microsoft.com/netservices/2010/10/servicebus/connect";
const SCHEMA_INSTANCE: &str = "http://www.w3.org/2001/XMLSchema-instance";

const DEFAULT_PAGE: usize = 100;
const MAX_PAGE: usize = 1000;

/// The start of a description.
pub(super) fn describing(name: &str) -> Element {
    Element::new(name).attributed("xmlns", SERVICE_BUS).attributed("xmlns:i", SCHEMA_INSTANCE)
}

/// The description in an entry that a client has sent.
pub(super) fn content_of(document: &[u8]) -> Result<Element> {
    let content = Element::parse(document)?.take("content");
    let description = content.and_then(|content| content.children.into_iter().next());
    description
        .ok_or_else(|| Error::invalid("the body is no ATOM entry with a description as content"))
}

pub(super) fn require_kind(description: &Element, wanted: &str) -> Result<()> {
    let name = &description.name;
    if name != wanted {
        return Err(Error::invalid(format!("this address takes a {wanted}, not a {name:.100}")));
    }
    Ok(())
}

pub(super) struct Entry {
    /// The JavaScript SDK takes names from it, and needs Azure's capitals to find them.
    pub path: String,
    pub title: String,
    pub updated: Option<Timestamp>,
    pub content: Element,
}

impl Entry {
    pub(super) fn respond(self, request: &Request, status: StatusCode) -> Response {
        let entry = self.element(request).attributed("xmlns", ATOM);
        entry.respond(status, "application/atom+xml;type=entry;charset=utf-8")
    }

    fn element(self, request: &Request) -> Element {
        let url = request.url(&self.path);
        let content = Element::new("content").attributed("type", "application/xml");
        Element::new("entry")
            .with("id", &url)
            .with("title", self.title)
            .with("updated", self.updated.map_or_else(|| NEVER.to_owned(), iso))
            .holding([link("self", &url), content.holding([self.content])])
    }
}

fn link(relation: &str, url: &str) -> Element {
    Element::new("link").attributed("rel", relation).attributed("href", url)
}

/// The part of a list that a request asks for.
#[derive(Clone, Copy)]
pub(super) struct Paging {
    pub skip: usize,
    pub top: usize,
}

pub(super) struct Page<T> {
    pub items: Vec<T>,
    pub has_more: bool,
}

impl Paging {
    pub(super) fn of(request: &Request) -> Result<Self> {
        let top = request.number("$top")?.unwrap_or(DEFAULT_PAGE);
        if top == 0 {
            return Err(Error::invalid("$top is 1 or more"));
        }
        Ok(Self { skip: request.number("$skip")?.unwrap_or(0), top: top.min(MAX_PAGE) })
    }

    /// Goes through a list that `fetch` gives in pieces, each with the start of the next.
    pub(super) async fn collect<
        T,
        Start,
        Piece: Future<Output = Result<(Vec<T>, Option<Start>)>>,
    >(
        self,
        mut start: Option<Start>,
        fetch: impl Fn(Option<Start>) -> Piece,
    ) -> Result<Page<T>> {
        let (mut items, mut skip) = (Vec::new(), self.skip);
        loop {
            let piece;
            (piece, start) = fetch(start).await?;
            let skipped = skip.min(piece.len());
            skip -= skipped;
            items.extend(piece.into_iter().skip(skipped));
            if items.len() > self.top || start.is_none() {
                return Ok(Self { skip: 0, ..self }.cut(items));
            }
        }
    }

    pub(super) fn cut<T>(self, list: Vec<T>) -> Page<T> {
        let has_more = list.len() > self.skip.saturating_add(self.top);
        Page { items: list.into_iter().skip(self.skip).take(self.top).collect(), has_more }
    }

    pub(super) fn respond<T>(
        self,
        request: &Request,
        title: &str,
        page: Page<T>,
        entry: impl Fn(T) -> Result<Entry>,
    ) -> Result<Response> {
        let entries: Result<Vec<_>> = page.items.into_iter().map(entry).collect();
        let next = page.has_more.then(|| {
            let (url, skip) = (request.url(request.uri.path()), self.skip + self.top);
            format!("{url}?%24skip={skip}&%24top={}", self.top)
        });
        Ok(feed(request, title, next, entries?))
    }
}

/// What Azure answers for a queue or topic that does not exist, and what its SDKs look for.
pub(super) fn nothing(request: &Request) -> Response {
    feed(request, "Publicly Listed Services", None, Vec::new())
}

/// The Python SDK goes on only if there are exactly two links, the second to the next page.
fn feed(request: &Request, title: &str, next: Option<String>, entries: Vec<Entry>) -> Response {
    let url = request.url(request.uri.path());
    let updated = entries.iter().filter_map(|entry| entry.updated).max();
    Element::new("feed")
        .attributed("xmlns", ATOM)
        .with("title", title)
        .with("id", &url)
        .with("updated", updated.map_or_else(|| NEVER.to_owned(), iso))
        .holding([link("self", &url)])
        .holding(next.map(|url| link("next", &url)))
        .holding(entries.into_iter().map(|entry| entry.element(request)))
        .respond(StatusCode::OK, "application/atom+xml;type=feed;charset=utf-8")
}
