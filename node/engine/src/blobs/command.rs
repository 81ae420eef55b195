//! What can be asked of the store, and what must hold for it.

use std::time::Duration;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::Timestamp;

use super::{
    LeaseAction, MAX_BLOB_BYTES, MAX_METADATA_BYTES, MAX_NAME_LEN, Outcome, Properties, Refusal,
    Texts, size_of_texts,
};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Command {
    #[n(0)]
    pub target: Target,
    #[n(1)]
    pub conditions: Conditions,
    #[n(2)]
    pub action: Action,
}

/// A container, or a blob in it.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Target {
    #[n(0)]
    pub container: String,
    #[n(1)]
    pub blob: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Action {
    /// Creates a container, which keeps no body. Creates or replaces a blob.
    #[n(0)]
    Put {
        #[n(0)]
        metadata: Texts,
        #[n(1)]
        headers: Texts,
        #[n(2)]
        body: ByteVec,
    },
    #[n(1)]
    SetMetadata(#[n(0)] Texts),
    #[n(2)]
    SetHeaders(#[n(0)] Texts),
    #[n(3)]
    Lease(#[n(0)] LeaseAction),
    #[n(4)]
    Delete,
}

/// Those of HTTP, and the lease that the caller believes it has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Conditions {
    #[n(0)]
    pub matches: Option<Tags>,
    #[n(1)]
    pub matches_none: Option<Tags>,
    #[n(2)]
    pub modified_since: Option<Timestamp>,
    #[n(3)]
    pub unmodified_since: Option<Timestamp>,
    #[n(4)]
    pub lease: Option<[u8; 16]>,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Tags {
    #[n(0)]
    Any,
    #[n(1)]
    OneOf(#[n(0)] Vec<u64>),
}

impl Command {
    /// Refuses what is wrong whatever is stored, so that it need not be logged.
    pub fn check(&self) -> Outcome<()> {
        self.target.check()?;
        match &self.action {
            Action::Put { body, .. } if body.len() > MAX_BLOB_BYTES => {
                Err(Refusal::RequestBodyTooLarge)
            }
            Action::Put { metadata, headers, .. } => {
                check_metadata(metadata).and(check_size(headers))
            }
            Action::SetMetadata(metadata) => check_metadata(metadata),
            Action::SetHeaders(headers) => check_size(headers),
            Action::Lease(action) => action.check(),
            Action::Delete => Ok(()),
        }
    }
}

/// Lists show each name as an element of XML.
pub fn check_metadata(metadata: &Texts) -> Outcome<()> {
    let is_identifier = |name: &String| {
        name.starts_with(|c: char| !c.is_ascii_digit())
            && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
    };
    if metadata.keys().all(is_identifier) {
        check_size(metadata)
    } else {
        Err(Refusal::InvalidMetadata)
    }
}

fn check_size(texts: &Texts) -> Outcome<()> {
    if size_of_texts(texts) > MAX_METADATA_BYTES { Err(Refusal::MetadataTooLarge) } else { Ok(()) }
}

impl Target {
    pub fn check(&self) -> Outcome<()> {
        let is_word = |word: &str| {
            !word.is_empty() && word.bytes().all(|c| matches!(c, b'a'..=b'z' | b'0'..=b'9'))
        };
        let is_blob = |name: &str| {
            (1..=MAX_NAME_LEN).contains(&name.chars().count()) && !name.contains(char::is_control)
        };
        let is_valid = (3..=63).contains(&self.container.len())
            && self.container.split('-').all(is_word)
            && self.blob.as_deref().is_none_or(is_blob);
        is_valid.then_some(()).ok_or(Refusal::InvalidResourceName)
    }
}

impl Conditions {
    /// As RFC 9110 orders them. A change takes [`Refusal::NotModified`] as a failure too.
    pub(super) fn check(&self, present: Option<&Properties>) -> Outcome<()> {
        let fits = |tags: &Tags| match tags {
            Tags::Any => present.is_some(),
            Tags::OneOf(tags) => present.is_some_and(|it| tags.contains(&it.etag)),
        };
        // Clients know times in whole seconds.
        let is_later = |time| present.map(|it| it.modified.since(time) >= Duration::from_secs(1));
        let is_changed = self.matches.as_ref().map(|tags| !fits(tags));
        let is_known = self.matches_none.as_ref().map(fits);
        if is_changed.or_else(|| is_later(self.unmodified_since?)) == Some(true) {
            Err(Refusal::ConditionNotMet)
        } else if is_known.or_else(|| Some(!is_later(self.modified_since?)?)) == Some(true) {
            Err(Refusal::NotModified)
        } else {
            Ok(())
        }
    }
}
