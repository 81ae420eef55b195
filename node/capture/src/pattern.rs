//! The names of capture files.
//!
//! Of the nine fields only `{EventHub}` and `{PartitionId}` vary in width within a cluster. A name
//! can therefore be read back, and is unique, as soon as it gives away the width of one of the two.

use itertools::Itertools;
use jiff::civil::DateTime;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use sha2::{Digest, Sha256};
use strum::VariantArray;
use tercet_model::{CaptureFormat, Error, PartitionId, Result};

use crate::format::hex;
use crate::location::MAX_SEGMENT_BYTES;

const MAX_PATTERN_BYTES: usize = 256;

#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString, VariantArray)]
#[strum(ascii_case_insensitive)]
enum Field {
    Namespace,
    EventHub,
    PartitionId,
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

#[derive(Clone, Debug, PartialEq, Eq)]
enum Piece {
    Text(String),
    Field(Field),
}

/// What a pattern's fields stand for in the name of one file.
pub(crate) struct Values<'a> {
    pub(crate) namespace: &'a str,
    pub(crate) hub: &'a str,
    pub(crate) partition: PartitionId,
    pub(crate) time: DateTime,
}

/// A pattern that gives every file a name of its own, within the target.
#[derive(Clone, Debug)]
pub(crate) struct Pattern {
    segments: Vec<Vec<Piece>>,
    extension: String,
}

impl Pattern {
    pub(crate) fn parse(text: &str, format: CaptureFormat) -> Result<Self> {
        if text.len() > MAX_PATTERN_BYTES {
            let message = format!("the capture pattern is longer than {MAX_PATTERN_BYTES} bytes");
            return Err(Error::invalid(message));
        }
        let extension = format!(".{format}");
        let segments = parse_segments(text.strip_suffix(&extension).unwrap_or(text))
            .map_err(|flaw| Error::invalid(format!("the capture pattern {text:?} {flaw}")))?;
        Ok(Self { segments, extension })
    }

    /// The segments of a file's path within the target.
    pub(crate) fn render(&self, values: &Values<'_>) -> Vec<String> {
        let last = self.segments.len() - 1;
        let segments = self.segments.iter().enumerate().map(|(index, pieces)| {
            let stem = pieces.iter().map(|piece| piece.render(values)).collect();
            fit(stem, if index == last { &self.extension } else { "" })
        });
        segments.collect()
    }
}

impl Piece {
    fn render(&self, &Values { namespace, hub, partition, time }: &Values<'_>) -> String {
        match self {
            Self::Text(text) => text.clone(),
            Self::Field(Field::Namespace) => escape(namespace),
            Self::Field(Field::EventHub) => hub.to_owned(),
            Self::Field(Field::PartitionId) => partition.to_string(),
            Self::Field(Field::Year) => format!("{:04}", time.year()),
            Self::Field(Field::Month) => format!("{:02}", time.month()),
            Self::Field(Field::Day) => format!("{:02}", time.day()),
            Self::Field(Field::Hour) => format!("{:02}", time.hour()),
            Self::Field(Field::Minute) => format!("{:02}", time.minute()),
            Self::Field(Field::Second) => format!("{:02}", time.second()),
        }
    }
}

fn parse_segments(text: &str) -> Result<Vec<Vec<Piece>>, String> {
    if text.is_empty() {
        return Err("is empty".into());
    }
    if text.starts_with('/') {
        return Err("is an absolute path; it must lie within the target".into());
    }
    if let Some(bad) = text.chars().find(|&c| c.is_control() || r"\%?#".contains(c)) {
        return Err(format!("holds the character {bad:?}"));
    }
    let segments: Vec<_> = text.split('/').map(parse_segment).try_collect()?;
    let has = |field| segments.iter().flatten().contains(&Piece::Field(field));
    let missing = braced(Field::VARIANTS.iter().filter(|&&field| !has(field)));
    if !missing.is_empty() {
        return Err(format!("lacks {missing}; all nine fields are required"));
    }
    if !segments.iter().any(|pieces| gives_away_a_width(pieces)) {
        return Err("could give two files the same name; put a '/' between {EventHub} and \
                    {PartitionId}, or name each once with a '-' between them"
            .into());
    }
    Ok(segments)
}

fn parse_segment(mut text: &str) -> Result<Vec<Piece>, String> {
    const UNBALANCED: &str = "has unbalanced braces";

    match text {
        "" => return Err("has an empty segment".into()),
        ".." => return Err("holds '..'".into()),
        // Query engines skip hidden files, and unfinished ones lie in a hidden folder.
        _ if text.starts_with('.') => return Err("has a segment that starts with '.'".into()),
        _ => {}
    }
    let mut pieces = Vec::new();
    while !text.is_empty() {
        let (literal, rest) = text.split_at(text.find(['{', '}']).unwrap_or(text.len()));
        if !literal.is_empty() {
            pieces.push(Piece::Text(literal.to_owned()));
            text = rest;
            continue;
        }
        let (name, rest) = (rest.strip_prefix('{').and_then(|rest| rest.split_once('}')))
            .filter(|(name, _)| !name.contains('{'))
            .ok_or(UNBALANCED)?;
        pieces.push(Piece::Field(name.parse().map_err(|_| {
            format!("has the unknown field {{{name}}}; the fields are {}", braced(Field::VARIANTS))
        })?));
        text = rest;
    }
    Ok(pieces)
}

fn braced<'a>(fields: impl IntoIterator<Item = &'a Field>) -> String {
    fields.into_iter().map(|field| format!("{{{field}}}")).join(", ")
}

/// A segment does so by its length if it has only one of the two fields. If it has each once, the
/// partition's digits must run into something between them that is not a digit.
fn gives_away_a_width(pieces: &[Piece]) -> bool {
    let places = |field| pieces.iter().positions(|it| *it == Piece::Field(field)).collect_vec();
    let stops_digits = |piece: &Piece| matches!(piece, Piece::Text(text) if text.contains(|c: char| !c.is_ascii_digit()));
    match (&places(Field::EventHub)[..], &places(Field::PartitionId)[..]) {
        ([], [_, ..]) | ([_, ..], []) => true,
        (&[hub], &[partition]) => {
            pieces[hub.min(partition)..hub.max(partition)].iter().any(stops_digits)
        }
        _ => false,
    }
}

/// Makes one visible segment of any text that is not empty.
fn escape(text: &str) -> String {
    const UNSAFE: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.');

    let escaped = utf8_percent_encode(text, UNSAFE).to_string();
    escaped.strip_prefix('.').map(|rest| format!("%2E{rest}")).unwrap_or(escaped)
}

/// Replaces the end of a stem that is too long for a file system with a hash of the whole.
fn fit(mut stem: String, extension: &str) -> String {
    let room = MAX_SEGMENT_BYTES - extension.len();
    if stem.len() > room {
        let hash = format!("~{}", hex(&Sha256::digest(&stem)[..16]));
        stem.truncate(stem.floor_char_boundary(room - hash.len()));
        stem += &hash;
    }
    stem + extension
}

/// The namespace, hub and partition in a path that follows Azure's default pattern.
pub(crate) fn default_origin(path: &str) -> Option<(&str, &str, PartitionId)> {
    let mut segments = path.rsplit_once('.')?.0.rsplit('/');
    for width in [2, 2, 2, 2, 2, 4] {
        segments.next().filter(|it| it.len() == width && it.bytes().all(|b| b.is_ascii_digit()))?;
    }
    let (partition, hub, namespace) = segments.next_tuple()?;
    Some((namespace, hub, partition.parse().ok()?))
}
