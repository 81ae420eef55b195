//! Creates, updates and deletes entities.

use tercet_model::limits::{MAX_ENTITIES, MAX_SUBSCRIPTIONS};
use tercet_model::{
    Entity, EntityId, EntityKind, EntityPath, Error, ErrorKind, Result, Rule, Settings, ShardId,
    shard_of,
};

use super::{Command, EntityRow, Found, RuleTotals, find, list, require_target};
use crate::catalog::change::as_retry;
use crate::catalog::{Totals, access};
use crate::context::Context;
use crate::queues::{self, Change};
use crate::table::Key;
use crate::timers::Timer;
use crate::{Intent, Reply, keys, undo};

pub(in crate::catalog) struct Entities<'a> {
    pub(super) cx: Context<'a>,
    totals: &'a mut Totals,
}

impl Entities<'_> {
    pub(in crate::catalog) fn apply(cx: &mut Context<'_>, command: Command) -> Result<Reply> {
        undo::on_refusal(cx, |cx| {
            let mut totals = keys::catalog_totals().get(cx.table)?.unwrap_or_default();
            let entity = Entities { cx: cx.reborrow(), totals: &mut totals }.carry_out(command)?;
            keys::catalog_totals().put(cx.table, &totals);
            Ok(entity.map_or(Reply::Done, |entity| Reply::Entity(Box::new(entity))))
        })
    }

    fn carry_out(&mut self, command: Command) -> Result<Option<Entity>> {
        match command {
            Command::Create { path, is_topic, settings, rule, shards, request } => {
                let kind = match (&path.subscription, is_topic) {
                    (Some(_), _) => EntityKind::Subscription,
                    (None, true) => EntityKind::Topic,
                    (None, false) => EntityKind::Queue,
                };
                self.create(path, kind, settings, rule, shards, request).map(Some)
            }
            Command::Update(path, settings, version) => {
                self.update(&path, settings, version).map(Some)
            }
            Command::Delete(path, id) => self.delete(find(self.cx.table, &path, id)?).map(Some),
            Command::CreateRule { path, rule, replace, request } => {
                self.create_rule(&path, rule, replace, request).map(Some)
            }
            Command::DeleteRule(path, name) => self.delete_rule(&path, &name).map(Some),
            Command::Touch(id) => self.touch(id).map(|()| None),
            Command::Retire(id) => self.retire(id),
            Command::Validated(id, epoch, answer) => {
                self.validated(id, epoch, answer).map(|()| None)
            }
        }
    }

    fn create(
        &mut self,
        mut path: EntityPath,
        kind: EntityKind,
        mut settings: Settings,
        rule: Option<Rule>,
        mut shards: Vec<ShardId>,
        request: Option<u64>,
    ) -> Result<Entity> {
        settings.check(kind)?;
        let topic = (kind == EntityKind::Subscription).then(|| self.topic_of(&path)).transpose()?;
        if let Some(row) = row_key(topic.as_ref(), &path).get(self.cx.table)? {
            return as_retry(request, row.request, row.entity.to_string()).map(|()| row.entity);
        } else if topic.is_none()
            && keys::hubs().and(path.name.folded()).get(self.cx.table)?.is_some()
        {
            let message = format!("hub {path} has that name; choose another");
            return Err(Error::new(ErrorKind::AlreadyExists, message));
        } else if self.totals.entities >= MAX_ENTITIES {
            let message = format!("the cluster has {MAX_ENTITIES} entities, which is the limit");
            return Err(Error::new(ErrorKind::LimitReached, message));
        }

        let first_shard = self.totals.last_entity as usize % shards.len();
        shards.rotate_left(first_shard);
        if let Some(EntityRow { entity: topic, .. }) = &topic {
            if topic.subscription_count >= MAX_SUBSCRIPTIONS {
                let message =
                    format!("{topic} has {MAX_SUBSCRIPTIONS} subscriptions, which is the limit");
                return Err(Error::new(ErrorKind::LimitReached, message));
            }
            (path.name, shards) = (topic.path.name.clone(), topic.shards.clone());
            settings.partition_count = topic.settings.partition_count;
        }
        self.totals.entities += 1;
        self.totals.last_entity += 1;
        let (id, now) = (EntityId(self.totals.last_entity), self.cx.now());
        keys::entity_path(id).put(self.cx.table, &path);
        let entity = Entity {
            id,
            kind,
            path,
            settings,
            version: 1,
            created: now,
            updated: now,
            shards,
            subscription_count: 0,
        };
        self.link_targets(&entity, &Settings::default())?;
        let rules = RuleTotals::default();
        let mut row = EntityRow {
            entity,
            routing: 0,
            routing_changed: now,
            used: now,
            rules,
            request,
            handshake: None,
            is_restored: false,
        };
        self.renew_handshake(&mut row, None);
        let mut found = match topic {
            Some(topic) => Found { topic, subscription: Some(row) },
            None => Found { topic: row, subscription: None },
        };
        if kind == EntityKind::Subscription {
            found.topic.entity.subscription_count += 1;
            self.add_rule(&mut found, rule.unwrap_or_default(), None)?;
        } else if rule.is_some() {
            return Err(Error::invalid(format!("a {kind} has no rules")));
        }
        Ok(self.configure(found))
    }

    fn topic_of(&self, path: &EntityPath) -> Result<EntityRow> {
        let topic = find(self.cx.table, &path.name.clone().into(), None)?.topic;
        if topic.entity.kind != EntityKind::Topic {
            return Err(Error::invalid(format!(
                "{} is a queue, and only topics have subscriptions",
                path.name
            )));
        }
        Ok(topic)
    }

    fn update(
        &mut self,
        path: &EntityPath,
        mut settings: Settings,
        version: Option<u64>,
    ) -> Result<Entity> {
        let mut found = find(self.cx.table, path, None)?;
        let entity = found.entity();
        if entity.kind == EntityKind::Subscription {
            settings.partition_count = entity.settings.partition_count;
        }
        settings.hints = settings.hints.or(entity.settings.hints);
        settings.storage = settings.storage.or_else(|| entity.settings.storage.clone());
        settings.check(entity.kind)?;
        if version.is_some_and(|version| version != entity.version) {
            let message = format!("{entity} has been updated since it was read; read it again");
            return Err(Error::new(ErrorKind::Conflict, message));
        } else if settings.partition_count != entity.settings.partition_count {
            return Err(Error::invalid(format!(
                "the partitions of {entity} cannot change; create another"
            )));
        } else if settings.sessions != entity.settings.sessions {
            return Err(Error::invalid(format!(
                "whether {entity} has sessions cannot change; create another"
            )));
        }
        self.stop_idle_timer(found.row());
        let entity = &mut found.row_mut().entity;
        let before = std::mem::replace(&mut entity.settings, settings);
        (entity.version, entity.updated) = (entity.version + 1, self.cx.now());
        self.link_targets(entity, &before)?;
        self.renew_handshake(found.row_mut(), before.webhook.as_deref());
        Ok(self.configure(found))
    }

    pub(super) fn delete(&mut self, mut found: Found) -> Result<Entity> {
        self.stop_idle_timer(found.row());
        self.stop_handshake(found.row());
        let (entity, topic_id, now) =
            (found.entity().clone(), found.topic.entity.id, self.cx.now());
        let change = Some(Change::Delete(entity.id));
        if let Some(subscription) = found.subscription.take() {
            self.forget(Some(topic_id), &entity);
            Timer::sweep(keys::rules(topic_id, entity.id)).set(self.cx.table, now);
            found.topic.entity.subscription_count -= 1;
            found.topic.rules.subtract(subscription.rules);
            self.publish(found, change);
        } else {
            for subscription in list(self.cx.table, Some(topic_id), "", usize::MAX)? {
                let row = row_key(Some(&found.topic), &subscription.path).get(self.cx.table)?;
                if let Some(row) = row {
                    self.stop_idle_timer(&row);
                    self.stop_handshake(&row);
                }
                self.forget(Some(topic_id), &subscription);
            }
            self.forget(None, &entity);
            access::forget_policies(self.cx.table, &entity.path.name, self.cx.effects)?;
            Timer::sweep(keys::topic_rules(topic_id)).set(self.cx.table, now);
            self.intend(&found.topic, change);
        }
        Ok(entity)
    }

    fn forget(&mut self, topic: Option<EntityId>, entity: &Entity) {
        keys::entity(topic, &entity.path.folded_name()).delete(self.cx.table);
        keys::entity_path(entity.id).delete(self.cx.table);
        entity
            .settings
            .targets()
            .for_each(|it| keys::forwarder(it, entity.id).delete(self.cx.table));
        self.totals.entities -= 1;
    }

    /// Records where `entity` forwards to. A target that is new to it must exist.
    fn link_targets(&mut self, entity: &Entity, before: &Settings) -> Result<()> {
        before.targets().for_each(|it| keys::forwarder(it, entity.id).delete(self.cx.table));
        for target in entity.settings.targets() {
            if before.targets().all(|earlier| earlier != target) {
                require_target(self.cx.table, target).map_err(|error| {
                    Error::new(error.kind(), format!("cannot forward to {target}: {error}"))
                })?;
            }
            keys::forwarder(target, entity.id).put(self.cx.table, &());
        }
        Ok(())
    }

    fn configure(&mut self, found: Found) -> Entity {
        let entity = found.entity().clone();
        let change = Change::Configure(entity.id, entity.kind, Box::new(entity.settings.clone()));
        self.publish(found, Some(change));
        entity
    }

    /// Saves a change that senders must heed from now on, and passes it to the shards.
    pub(super) fn publish(&mut self, mut found: Found, change: Option<Change>) {
        (found.topic.routing, found.topic.routing_changed) =
            (found.topic.routing + 1, self.cx.now());
        self.intend(&found.topic, change);
        self.save_as_used(found);
    }

    fn intend(&mut self, row: &EntityRow, change: Option<Change>) {
        let (topic, routing) = (&row.entity, row.routing);
        self.totals.intend(self.cx.table, topic.used_shards(), |shard| {
            let partitions = 0..topic.settings.partition_count;
            let partitions =
                partitions.filter(|&id| shard_of(&topic.shards, id) == shard).collect();
            Intent::Entity(queues::Intent {
                topic: topic.id,
                partitions,
                routing,
                change: change.clone(),
            })
        });
    }
}

pub(super) fn row_key(topic: Option<&EntityRow>, path: &EntityPath) -> Key<EntityRow> {
    keys::entity(topic.map(|topic| topic.entity.id), &path.folded_name())
}
