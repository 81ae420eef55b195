//! What a path on the client port names.
//!
//! A queue's name may hold `/`, so some paths could be either that or a part of something else.
//! They are always the part.

use axum::http::Method;
use tercet_model::address::{
    HubPart, is_keyword, split_hub_part, split_sub_queue, split_subscriptions,
};
use tercet_model::{
    EntityKind, EntityName, EntityPath, Error, GroupName, HubName, LockToken, PartitionId, Result,
    RuleName, Source,
};
use uuid::Uuid;

use crate::request::{not_a, number};

#[derive(Debug, PartialEq)]
pub(crate) enum Address {
    Described(Subject),
    Target(Target),
    /// The next message.
    Head(Source),
    Locked(Source, LockToken),
}

/// What an ATOM document describes.
#[derive(Debug, PartialEq)]
pub(crate) enum Subject {
    Namespace,
    /// The queues or topics, or the subscriptions of a topic.
    Entities(EntityKind, Option<EntityName>),
    /// One that is no subscription may be a hub.
    Entity(EntityPath),
    Rules(EntityPath),
    Rule(EntityPath, RuleName),
    Hubs,
    Groups(HubName),
    Group(HubName, GroupName),
    Partitions(HubName, GroupName, Option<PartitionId>),
    RevokedPublishers(HubName),
    RevokedPublisher(HubName, String),
}

/// Where messages or events are sent.
#[derive(Debug, PartialEq)]
pub(crate) enum Target {
    /// A queue, topic or hub.
    Named(EntityName),
    Partition(HubName, PartitionId),
    Publisher(HubName, String),
}

impl Address {
    pub(crate) fn parse(method: &Method, path: &str) -> Result<Self> {
        let segments: Vec<_> = path.trim_matches('/').split('/').collect();
        Ok(match &*segments {
            [source @ .., messages, head]
                if is_keyword(messages, "messages")
                    && is_keyword(head, "head")
                    && method != Method::GET =>
            {
                Self::Head(parse_source(source)?)
            }
            [target @ .., messages]
                if is_keyword(messages, "messages") && method == Method::POST =>
            {
                Self::Target(parse_target(target)?)
            }
            // The token says which message it is for.
            [source @ .., messages, _, token]
                if is_keyword(messages, "messages") && method != Method::GET =>
            {
                match Uuid::try_parse(token) {
                    Ok(token) => Self::Locked(parse_source(source)?, token.as_u128().into()),
                    Err(_) if method == Method::POST => {
                        return Err(not_a("UUID", "the lock token", token));
                    }
                    Err(_) => Self::Described(parse_subject(&segments)?),
                }
            }
            segments => Self::Described(parse_subject(segments)?),
        })
    }
}

fn parse_subject(segments: &[&str]) -> Result<Subject> {
    Ok(match *segments {
        [only] if is_keyword(only, "$namespaceinfo") => Subject::Namespace,
        [resources, kind] if is_keyword(resources, "$resources") => {
            match &*kind.to_ascii_lowercase() {
                "queues" => Subject::Entities(EntityKind::Queue, None),
                "topics" => Subject::Entities(EntityKind::Topic, None),
                "eventhubs" => Subject::Hubs,
                _ => return Err(Error::invalid("$Resources has queues, topics and eventhubs")),
            }
        }
        [hub, groups, ref rest @ ..] if is_keyword(groups, "consumergroups") => match *rest {
            [] => Subject::Groups(hub.parse()?),
            [group] => Subject::Group(hub.parse()?, group.parse()?),
            [group, partitions, ref id @ ..]
                if is_keyword(partitions, "partitions") && id.len() <= 1 =>
            {
                let id = id.first().map(|id| number("the partition", id)).transpose()?;
                Subject::Partitions(hub.parse()?, group.parse()?, id)
            }
            _ => return Err(Error::invalid("a consumer group has only partitions below it")),
        },
        [hub, revoked] if is_keyword(revoked, "revokedpublishers") => {
            Subject::RevokedPublishers(hub.parse()?)
        }
        [hub, revoked, name] if is_keyword(revoked, "revokedpublishers") => {
            Subject::RevokedPublisher(hub.parse()?, name.to_owned())
        }
        _ => parse_entity(segments)?,
    })
}

fn parse_entity(segments: &[&str]) -> Result<Subject> {
    let (name, rest) = split_subscriptions(segments);
    let name = name.join("/");
    let subscription = |own| EntityPath::parse(&name, Some(own));
    Ok(match *rest {
        [] => Subject::Entity(EntityPath::parse(&name, None)?),
        [_] => Subject::Entities(EntityKind::Subscription, Some(name.parse()?)),
        [_, own] => Subject::Entity(subscription(own)?),
        [_, own, rules] if is_keyword(rules, "rules") => Subject::Rules(subscription(own)?),
        [_, own, rules, rule] if is_keyword(rules, "rules") => {
            Subject::Rule(subscription(own)?, rule.parse()?)
        }
        _ => return Err(Error::invalid("a subscription has only rules and messages below it")),
    })
}

fn parse_source(segments: &[&str]) -> Result<Source> {
    let (entity, sub_queue) = split_sub_queue(segments);
    match parse_entity(entity)? {
        Subject::Entity(path) => Ok(Source { sub_queue, ..path.into() }),
        _ => Err(Error::invalid("only queues and subscriptions have messages to receive")),
    }
}

fn parse_target(segments: &[&str]) -> Result<Target> {
    Ok(match split_hub_part(segments) {
        Some((hub, HubPart::Partition(id))) => {
            Target::Partition(hub.parse()?, number("the partition", id)?)
        }
        Some((hub, HubPart::Publisher(name))) => Target::Publisher(hub.parse()?, name.to_owned()),
        None => Target::Named(segments.join("/").parse()?),
    })
}

#[cfg(test)]
mod tests {
    use tercet_model::SubQueue;

    use super::*;

    #[test]
    fn the_method_tells_a_queue_called_messages_from_the_messages_of_another() {
        let queue = |name: &str| EntityPath::parse(name, None).unwrap();
        let parse = |method| Address::parse(&method, "/eu/messages").unwrap();
        assert_eq!(parse(Method::POST), Address::Target(Target::Named(queue("eu").name)));
        assert_eq!(parse(Method::PUT), Address::Described(Subject::Entity(queue("eu/messages"))));
    }

    #[test]
    fn keywords_have_any_case_and_names_keep_theirs() {
        let path = EntityPath::parse("EU/News", Some("Late")).unwrap();
        let source = Source { sub_queue: SubQueue::TransferDeadLetters, ..path.into() };
        let text = "/EU/News/SUBSCRIPTIONS/Late/$Transfer/$DeadLetterQueue/Messages/Head";
        assert_eq!(Address::parse(&Method::DELETE, text), Ok(Address::Head(source)));
    }
}
