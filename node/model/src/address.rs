//! The grammar of Azure's addresses, which AMQP and HTTP share. An address is given as the segments
//! of its path, and each protocol decides what a bad name in it means.

use crate::SubQueue;

/// Where on a hub a sender's events go.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum HubPart<'a> {
    /// The one with this id.
    Partition(&'a str),
    /// The one with this name.
    Publisher(&'a str),
}

/// Keywords have any case.
pub fn is_keyword(segment: &str, keyword: &str) -> bool {
    segment.eq_ignore_ascii_case(keyword)
}

/// The hub and its part, in `HUB/partitions/ID` or `HUB/publishers/NAME`.
pub fn split_hub_part<S: AsRef<str>>(segments: &[S]) -> Option<(&str, HubPart<'_>)> {
    let [hub, word, name] = segments else { return None };
    if is_keyword(word.as_ref(), "partitions") {
        Some((hub.as_ref(), HubPart::Partition(name.as_ref())))
    } else if is_keyword(word.as_ref(), "publishers") {
        Some((hub.as_ref(), HubPart::Publisher(name.as_ref())))
    } else {
        None
    }
}

/// The name of the queue or topic, and the rest, which is empty or begins with `subscriptions`.
pub fn split_subscriptions<S: AsRef<str>>(segments: &[S]) -> (&[S], &[S]) {
    let end = (1..segments.len()).find(|&at| is_keyword(segments[at].as_ref(), "subscriptions"));
    segments.split_at(end.unwrap_or(segments.len()))
}

/// Takes the sub-queue off the end of an address.
pub fn split_sub_queue<S: AsRef<str>>(segments: &[S]) -> (&[S], SubQueue) {
    let is = |segment: &S, word: &str| is_keyword(segment.as_ref(), word);
    match segments {
        [entity @ .., transfer, dead]
            if is(transfer, "$transfer") && is(dead, "$deadletterqueue") =>
        {
            (entity, SubQueue::TransferDeadLetters)
        }
        [entity @ .., dead] if is(dead, "$deadletterqueue") => (entity, SubQueue::DeadLetters),
        entity => (entity, SubQueue::Main),
    }
}
