//! Queues, topics and subscriptions, to and from their wire form.

use tercet_model::{
    Backoff, Entity, EntityId, EntityKind, EntityName, EntityPath, Error, Result, Settings,
    ShardId, Source, Status, SubQueue,
};

use crate::convert::same_variants;
use crate::v1::{self, entity_settings, source};
use crate::{from_duration, from_enum, from_timestamp, to_duration, to_timestamp};

same_variants!(EntityKind, v1::EntityKind: Queue, Topic, Subscription);
same_variants!(SubQueue, source::SubQueue: Main, DeadLetters, TransferDeadLetters);
same_variants!(Status, entity_settings::Status: Active, Disabled, SendDisabled, ReceiveDisabled);

impl From<EntityPath> for v1::EntityPath {
    fn from(EntityPath { name, subscription }: EntityPath) -> Self {
        let subscription = subscription.map(|name| name.to_string()).unwrap_or_default();
        Self { name: name.to_string(), subscription }
    }
}

impl TryFrom<v1::EntityPath> for EntityPath {
    type Error = Error;

    fn try_from(path: v1::EntityPath) -> Result<Self> {
        Self::parse(&path.name, Some(&*path.subscription).filter(|name| !name.is_empty()))
    }
}

impl From<Source> for v1::Source {
    fn from(Source { path, id, sub_queue }: Source) -> Self {
        let sub_queue = source::SubQueue::from(sub_queue).into();
        Self { path: Some(path.into()), entity_id: id.map(|id| id.0), sub_queue }
    }
}

impl TryFrom<v1::Source> for Source {
    type Error = Error;

    fn try_from(source: v1::Source) -> Result<Self> {
        Ok(Self {
            path: source.path.unwrap_or_default().try_into()?,
            id: source.entity_id.map(EntityId),
            sub_queue: from_enum::<source::SubQueue, _>(source.sub_queue, "sub-queue")?,
        })
    }
}

impl From<Settings> for v1::EntitySettings {
    fn from(settings: Settings) -> Self {
        let target = |name: Option<EntityName>| name.map(|it| it.to_string()).unwrap_or_default();
        let backoff = |Backoff { first, max }| entity_settings::Backoff {
            first: Some(to_duration(first)),
            max: Some(to_duration(max)),
        };
        Self {
            status: entity_settings::Status::from(settings.status).into(),
            time_to_live: settings.time_to_live.map(to_duration),
            delete_when_idle: settings.delete_when_idle.map(to_duration),
            metadata: settings.metadata,
            partition_count: Some(settings.partition_count),
            duplicate_window: settings.duplicate_window.map(to_duration),
            max_bytes: settings.max_bytes,
            lock_duration: Some(to_duration(settings.lock_duration)),
            max_deliveries: Some(settings.max_deliveries),
            sessions: settings.sessions,
            dead_letter_expired: settings.dead_letter_expired,
            retry: settings.retry.map(backoff),
            forward_to: target(settings.forward_to),
            forward_dead_letters_to: target(settings.forward_dead_letters_to),
            dead_letter_rule_errors: Some(settings.dead_letter_rule_errors),
            catch_all: settings.catch_all,
            webhook: settings.webhook.map(|webhook| (*webhook).into()),
            expire_time: settings.expires.map(to_timestamp),
        }
    }
}

impl TryFrom<v1::EntitySettings> for Settings {
    type Error = Error;

    fn try_from(wire: v1::EntitySettings) -> Result<Self> {
        let default = Self::default();
        let target = |name: String| (!name.is_empty()).then(|| name.parse()).transpose();
        let backoff = |entity_settings::Backoff { first, max }| {
            let first = from_duration(first.unwrap_or_default());
            Backoff { first, max: max.map_or(first, from_duration) }
        };
        Ok(Self {
            status: from_enum::<entity_settings::Status, _>(wire.status, "status")?,
            time_to_live: wire.time_to_live.map(from_duration),
            delete_when_idle: wire.delete_when_idle.map(from_duration),
            metadata: wire.metadata,
            partition_count: wire.partition_count.unwrap_or(default.partition_count),
            duplicate_window: wire.duplicate_window.map(from_duration),
            max_bytes: wire.max_bytes,
            lock_duration: wire.lock_duration.map_or(default.lock_duration, from_duration),
            max_deliveries: wire.max_deliveries.unwrap_or(default.max_deliveries),
            sessions: wire.sessions,
            dead_letter_expired: wire.dead_letter_expired,
            retry: wire.retry.map(backoff),
            forward_to: target(wire.forward_to)?,
            forward_dead_letters_to: target(wire.forward_dead_letters_to)?,
            dead_letter_rule_errors: wire
                .dead_letter_rule_errors
                .unwrap_or(default.dead_letter_rule_errors),
            catch_all: wire.catch_all,
            hints: None,
            webhook: wire.webhook.map(|webhook| webhook.try_into().map(Box::new)).transpose()?,
            expires: wire.expire_time.map(from_timestamp),
            storage: None,
        })
    }
}

impl From<Entity> for v1::Entity {
    fn from(entity: Entity) -> Self {
        Self {
            path: Some(entity.path.into()),
            id: entity.id.0,
            kind: v1::EntityKind::from(entity.kind).into(),
            settings: Some(entity.settings.into()),
            version: entity.version,
            create_time: Some(to_timestamp(entity.created)),
            update_time: Some(to_timestamp(entity.updated)),
            shards: entity.shards.into_iter().map(|shard| shard.0).collect(),
            subscription_count: entity.subscription_count,
            counts: None,
        }
    }
}

impl TryFrom<v1::Entity> for Entity {
    type Error = Error;

    fn try_from(wire: v1::Entity) -> Result<Self> {
        Ok(Self {
            id: EntityId(wire.id),
            kind: from_enum::<v1::EntityKind, _>(wire.kind, "kind of entity")?,
            path: wire.path.unwrap_or_default().try_into()?,
            settings: wire.settings.unwrap_or_default().try_into()?,
            version: wire.version,
            created: from_timestamp(wire.create_time.unwrap_or_default()),
            updated: from_timestamp(wire.update_time.unwrap_or_default()),
            shards: wire.shards.into_iter().map(ShardId).collect(),
            subscription_count: wire.subscription_count,
        })
    }
}
