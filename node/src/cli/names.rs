//! Finding what a name stands for, and saying what to do when it is not what a command takes.
//!
//! `a/b` can be a queue, a topic, or subscription `b` of topic `a`. Where it is two things that a
//! command takes, the command refuses to guess, and a prefix such as `queue:` chooses.

use anyhow::{Context, Result, anyhow, bail};
use itertools::Itertools;
use tercet_client::EntityKind::{Queue, Subscription, Topic};
use tercet_client::{Client, Entity, EntityKind, EntityPath, Error, ErrorKind, Hub};

/// What can be sent to.
pub(super) const TARGETS: &[EntityKind] = &[Queue, Topic];
/// What can be received from.
pub(super) const SOURCES: &[EntityKind] = &[Queue, Subscription];
pub(super) const ANY: &[EntityKind] = &[Queue, Topic, Subscription];

/// The one entity of these `kinds` that `text` names.
pub(super) async fn entity(client: &Client, text: &str, kinds: &[EntityKind]) -> Result<Entity> {
    let (prefix, name) = split_prefix(text);
    let mut found = entities(client, name).await?;
    found.retain(|entity| prefix.is_none_or(|kind| kind == entity.kind));
    let (fitting, others): (Vec<_>, Vec<_>) =
        found.into_iter().partition(|entity| kinds.contains(&entity.kind));
    match (&fitting[..], others.first()) {
        ([only], _) => Ok(only.clone()),
        ([first, second, ..], _) => {
            let (first, second) = (first.kind, second.kind);
            bail!(
                "{name} is both a {first} and a {second}; write {first}:{name} or {second}:{name}"
            )
        }
        ([], Some(other)) => Err(misplaced(other)),
        ([], None) if client.hub(name).await.is_ok() => {
            bail!("{name} is a hub; use `tercet produce`, `tercet consume` or `tercet hub`")
        }
        ([], None) => {
            let kinds = prefix.map_or_else(|| kinds.to_vec(), |kind| vec![kind]);
            Err(missing(client, name, &kinds).await)
        }
    }
}

pub(super) async fn hub(client: &Client, name: &str) -> Result<Hub> {
    match client.hub(name).await {
        Err(error)
            if matches!(error.kind(), ErrorKind::HubNotFound | ErrorKind::InvalidArgument) =>
        {
            let found = entities(client, name).await.unwrap_or_default();
            Err(found.first().map_or_else(|| error.into(), misplaced))
        }
        hub => Ok(hub?),
    }
}

/// `TOPIC/NAME`, or Azure's `TOPIC/subscriptions/NAME`.
pub(super) fn subscription(text: &str) -> Result<EntityPath> {
    let (topic, name) = text.rsplit_once('/').context("a subscription is named TOPIC/NAME")?;
    let azure = topic.rsplit_once('/').filter(|it| it.1.eq_ignore_ascii_case("subscriptions"));
    Ok(EntityPath::parse(azure.map_or(topic, |it| it.0), Some(name))?)
}

fn split_prefix(text: &str) -> (Option<EntityKind>, &str) {
    let strip = |kind: &EntityKind| Some((Some(*kind), text.strip_prefix(&format!("{kind}:"))?));
    ANY.iter().find_map(strip).unwrap_or((None, text))
}

/// All that `name` can stand for among what the caller may see. Fails if it is no valid name of anything.
async fn entities(client: &Client, name: &str) -> Result<Vec<Entity>> {
    let paths = match (EntityPath::parse(name, None), subscription(name)) {
        (Err(flaw), Err(_)) => bail!(flaw),
        (whole, subscription) => [whole.ok(), subscription.ok()],
    };
    // A topic's policy does not cover a queue named as one of its subscriptions is.
    let (mut readings, mut refusal) = (Vec::new(), None);
    for path in paths.into_iter().flatten() {
        match look_up(client, path).await {
            Err(error) if error.kind() == ErrorKind::PermissionDenied => refusal = Some(error),
            found => readings.push(found?),
        }
    }
    match refusal.filter(|_| readings.is_empty()) {
        Some(refusal) => Err(refusal.into()),
        None => Ok(readings.into_iter().flatten().collect()),
    }
}

async fn look_up(client: &Client, path: EntityPath) -> Result<Option<Entity>, Error> {
    match client.entity(path).await {
        Err(error) if error.kind() == ErrorKind::EntityNotFound => Ok(None),
        entity => entity.map(Some),
    }
}

fn misplaced(entity: &Entity) -> anyhow::Error {
    let (path, topic) = (&entity.path, &entity.path.name);
    match entity.kind {
        Queue => {
            anyhow!("{path} is a queue; use `tercet send`, `tercet receive` or `tercet queue`")
        }
        Topic => anyhow!(
            "{path} is a topic; use `tercet send` or `tercet topic`, or name a subscription as \
             {path}/NAME (`tercet subscription list {path}` lists them)"
        ),
        Subscription => anyhow!(
            "{path} is a subscription; use `tercet receive` or `tercet subscription`, or send to \
             its topic {topic}"
        ),
    }
}

async fn missing(client: &Client, name: &str, kinds: &[EntityKind]) -> anyhow::Error {
    if let (true, Ok(path)) = (kinds.contains(&Subscription), subscription(name))
        && let Ok(Some(topic)) = look_up(client, path.name.into()).await
        && topic.kind == Topic
    {
        let list = format!("`tercet subscription list {}`", topic.path);
        return anyhow!("there is no subscription {name}; {list} lists those of the topic");
    }
    let lists = kinds.iter().map(|&kind| if kind == Subscription { Topic } else { kind }).dedup();
    let lists = lists.map(|kind| format!("`tercet {kind} list`")).join(" or ");
    anyhow!("there is no {} named {name}; see {lists}", kinds.iter().join(" or "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_subscription_is_the_last_part_of_a_path() {
        let expected = EntityPath::parse("eu/news", Some("sport")).unwrap();
        assert_eq!(subscription("eu/news/sport").unwrap(), expected);
        assert_eq!(subscription("eu/news/Subscriptions/sport").unwrap(), expected);
        assert_eq!(subscription("subscriptions/new").unwrap().name.as_str(), "subscriptions");
        for text in ["news", "news/", "/sport", "a//b"] {
            assert!(subscription(text).is_err(), "{text}");
        }
    }
}
