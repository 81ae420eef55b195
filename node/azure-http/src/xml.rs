//! XML documents as small trees.
//!
//! Reading goes by local names alone: SDKs differ in their prefixes, and no document of these APIs
//! has one name in two namespaces.

use std::fmt::{self, Display};
use std::str::FromStr;
use std::time::Duration;

use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use quick_xml::escape::{escape, unescape};
use quick_xml::events::{BytesStart, Event};
use quick_xml::{Reader, XmlVersion};
use tercet_model::{Error, Result};

use crate::request::{not_a, number};
use crate::time::parse_iso_duration;

pub(crate) const MAX_BYTES: usize = 512 << 10;
const MAX_DEPTH: usize = 16;
const MAX_ELEMENTS: usize = 10_000;
const MAX_ATTRIBUTES: usize = 32;

#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Element {
    pub name: String,
    attributes: Vec<(String, String)>,
    pub text: String,
    pub children: Vec<Element>,
}

/// Writing.
impl Element {
    pub(crate) fn new(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    pub(crate) fn leaf(name: impl Into<String>, text: impl Display) -> Self {
        Self { text: text.to_string(), ..Self::new(name) }
    }

    pub(crate) fn attributed(mut self, name: &str, value: impl Display) -> Self {
        self.attributes.push((name.to_owned(), value.to_string()));
        self
    }

    pub(crate) fn holding(mut self, children: impl IntoIterator<Item = Self>) -> Self {
        self.children.extend(children);
        self
    }

    pub(crate) fn with(self, name: &str, text: impl Display) -> Self {
        self.with_any(name, Some(text))
    }

    pub(crate) fn with_any(self, name: &str, text: Option<impl Display>) -> Self {
        self.holding(text.map(|text| Self::leaf(name, text)))
    }

    pub(crate) fn respond(&self, status: StatusCode, content_type: &'static str) -> Response {
        (status, [(CONTENT_TYPE, content_type)], self.to_string()).into_response()
    }
}

/// XML has no way at all to write these.
pub(crate) fn is_illegal(c: char) -> bool {
    matches!(c, '\0'..='\x08' | '\x0b' | '\x0c' | '\x0e'..='\x1f' | '\u{fffe}' | '\u{ffff}')
}

impl Display for Element {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let escaped = |text: &str| escape(text).replace(is_illegal, "\u{fffd}");
        write!(f, "<{}", self.name)?;
        for (name, value) in &self.attributes {
            write!(f, " {name}=\"{}\"", escaped(value))?;
        }
        write!(f, ">{}", escaped(&self.text))?;
        self.children.iter().try_for_each(|child| child.fmt(f))?;
        write!(f, "</{}>", self.name)
    }
}

/// Reading. Children are taken out, so that what nobody has read can be refused.
impl Element {
    pub(crate) fn parse(document: &[u8]) -> Result<Self> {
        read(document)
            .map_err(|cause| Error::invalid(format!("the body is no usable XML: {cause}")))
    }

    pub(crate) fn attribute(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|it| it.0 == name).map(|it| it.1.as_str())
    }

    /// Its `xsi:type`, without the prefix.
    pub(crate) fn declared_type(&self) -> &str {
        self.attribute("type").and_then(|name| name.rsplit(':').next()).unwrap_or_default()
    }

    /// One that is `xsi:nil` counts as absent.
    pub(crate) fn take(&mut self, name: &str) -> Option<Self> {
        let child = self.children.remove(self.children.iter().position(|it| it.name == name)?);
        Some(child).filter(|it| it.attribute("nil") != Some("true"))
    }

    pub(crate) fn take_text(&mut self, name: &str) -> Option<String> {
        self.take(name).map(|child| child.text)
    }

    pub(crate) fn require_text(&mut self, name: &str) -> Result<String> {
        self.take_text(name).ok_or_else(|| Error::invalid(format!("{} lacks {name}", self.name)))
    }

    pub(crate) fn take_number<T: FromStr>(&mut self, name: &str) -> Result<Option<T>> {
        self.take_text(name).map(|text| number(name, &text)).transpose()
    }

    pub(crate) fn take_flag(&mut self, name: &str) -> Result<Option<bool>> {
        self.take(name).map(|child| child.flag()).transpose()
    }

    pub(crate) fn take_duration(&mut self, name: &str) -> Result<Option<Duration>> {
        self.take(name).map(|child| child.duration()).transpose()
    }

    pub(crate) fn flag(&self) -> Result<bool> {
        match &*self.text.trim().to_ascii_lowercase() {
            "true" | "1" => Ok(true),
            "false" | "0" => Ok(false),
            _ => Err(not_a("boolean", &self.name, &self.text)),
        }
    }

    pub(crate) fn duration(&self) -> Result<Duration> {
        let refusal = || not_a("duration such as P1DT2H3M4S", &self.name, &self.text);
        parse_iso_duration(self.text.trim()).ok_or_else(refusal)
    }

    /// Fails if any child is left but the `ignored` ones.
    pub(crate) fn finish(self, ignored: &[&str]) -> Result<()> {
        let Some(child) = self.children.iter().find(|it| !ignored.contains(&&*it.name)) else {
            return Ok(());
        };
        let (parent, child) = (&self.name, &child.name);
        Err(Error::invalid(format!("{child:.100} is repeated in {parent}, or not supported there")))
    }
}

type Flaw = Box<dyn std::error::Error>;

fn read(document: &[u8]) -> Result<Element, Flaw> {
    if document.len() > MAX_BYTES {
        return Err(format!("it takes more than {MAX_BYTES} bytes").into());
    }
    let mut reader = Reader::from_str(str::from_utf8(document)?);
    reader.config_mut().expand_empty_elements = true;
    let (mut open, mut count, mut root) = (Vec::<Element>::new(), 0, None::<Element>);
    loop {
        let text = match reader.read_event()? {
            Event::Start(_) if root.is_some() => return Err("it has two root elements".into()),
            Event::Start(tag) => {
                count += 1;
                if open.len() == MAX_DEPTH || count > MAX_ELEMENTS {
                    let limits = format!("{MAX_DEPTH} levels or {MAX_ELEMENTS} elements");
                    return Err(format!("it has more than {limits}").into());
                }
                open.push(begin(&tag)?);
                continue;
            }
            Event::End(_) => {
                let element = open.pop().ok_or("an end tag has no start")?;
                match open.last_mut() {
                    Some(parent) => parent.children.push(element),
                    None => root = Some(element),
                }
                continue;
            }
            Event::Text(text) => text.xml10_content(),
            Event::CData(text) => text.xml10_content(),
            Event::GeneralRef(name) => {
                unescape(&format!("&{};", name.into_inner()))?.into_owned().into()
            }
            Event::DocType(_) => return Err("it has a DOCTYPE".into()),
            Event::Eof => return root.ok_or_else(|| "it ends before its root element does".into()),
            _ => continue,
        };
        match open.last_mut() {
            Some(element) => element.text.push_str(&text),
            None if text.chars().all(|c| c.is_whitespace() || c == '\u{feff}') => {}
            None => return Err("it has text outside its root element".into()),
        }
    }
}

fn begin(tag: &BytesStart<'_>) -> Result<Element, Flaw> {
    let mut element = Element::new(tag.local_name().into_inner());
    for attribute in tag.attributes() {
        if element.attributes.len() == MAX_ATTRIBUTES {
            return Err(format!("an element has more than {MAX_ATTRIBUTES} attributes").into());
        }
        let attribute = attribute?;
        let value = attribute.normalized_value(XmlVersion::Implicit1_0)?;
        element = element.attributed(attribute.key.local_name().into_inner(), value);
    }
    Ok(element)
}
