//! Gives the catalog and the shards the same queues, topics and subscriptions.

use std::collections::BTreeMap;

use tercet_model::{
    Entity, EntityId, EntityKind, EntityPath, ErrorKind, PartitionId, Result, Settings, ShardId,
};

use super::{Finding, Salvage, Shards, deal};
use crate::catalog::entities;
use crate::queues::{self, Change, HeldQueue};
use crate::table::Table;
use crate::{Command, Intent};

/// What the shards have of an entity.
struct Held {
    partitions: Vec<(PartitionId, ShardId)>,
    /// The shard that has seen the most changes, with what it has.
    newest: (ShardId, HeldQueue),
}

impl<S: Shards> Salvage<'_, S> {
    pub(super) fn reconcile_entities(&mut self) -> Result<()> {
        let held = self.held_entities()?;
        for entity in self.all_entities()? {
            let partitions = held.get(&entity.id).map_or(&[][..], |it| &it.partitions);
            // A subscription may have gone with its topic.
            if self.is_deleted(entity.used_shards(), partitions)
                && self.find(|table| entities::find_by_id(table, entity.id))?.is_some()
            {
                self.findings.push(Finding::Deleted(entity.to_string()));
                self.change_entities(entities::Command::Delete(entity.path, None))?;
            }
        }
        // In the order of their ids, so a topic comes before its subscriptions.
        for (&id, held) in &held {
            let is_adopted = id.0 > self.known.entity && self.adopt_entity(id, held)?;
            if !is_adopted && self.find(|table| entities::find_by_id(table, id))?.is_none() {
                self.delete_from_shards(id, held)?;
            }
        }
        // Last, since this also gives every shard the catalog's version of the rules.
        for Entity { id, path, settings, .. } in self.all_entities()? {
            let settings = match held.get(&id) {
                Some(Held { newest: (shard, newest), .. }) if self.is_ahead(*shard) => {
                    // A shard has no webhook's secrets.
                    let Settings { metadata, webhook, .. } = settings;
                    let webhook = webhook.filter(|_| newest.settings.webhook.is_some());
                    self.without_unknown_targets(Settings {
                        metadata,
                        webhook,
                        ..newest.settings.clone()
                    })?
                }
                _ => settings,
            };
            self.change_entities(entities::Command::Update(path, settings, None))?;
        }
        Ok(())
    }

    fn held_entities(&mut self) -> Result<BTreeMap<EntityId, Held>> {
        let mut found = self.survey(|table| queues::held(table))?;
        found.sort_by_key(|(shard, _)| std::cmp::Reverse(self.fulfilled.get(shard).copied()));
        let mut held = BTreeMap::new();
        for (shard, queue) in found {
            let key = queue.key;
            let first = Held { partitions: Vec::new(), newest: (shard, queue) };
            held.entry(key.entity).or_insert(first).partitions.push((key.partition, shard));
        }
        Ok(held)
    }

    /// Each topic before its subscriptions.
    fn all_entities(&mut self) -> Result<Vec<Entity>> {
        self.in_catalog(|table| {
            let mut all = Vec::new();
            for entity in entities::list(table, None, "", usize::MAX)? {
                let subscriptions = entities::list(table, Some(entity.id), "", usize::MAX)?;
                all.extend([entity].into_iter().chain(subscriptions));
            }
            Ok(all)
        })
    }

    /// Passes over a subscription that has been deleted, or whose topic has.
    fn adopt_entity(&mut self, id: EntityId, held: &Held) -> Result<bool> {
        let HeldQueue { kind, topic, ref settings, .. } = held.newest.1;
        let topic = self.find(|table| entities::find_by_id(table, topic))?;
        let topic = topic.map(|found| found.topic.entity);
        if kind == EntityKind::Subscription
            && topic.as_ref().is_none_or(|it| self.is_deleted(it.used_shards(), &held.partitions))
        {
            return Ok(false);
        }
        let topic = topic.map(|topic| topic.path.name);
        let settings =
            self.without_unknown_targets(Settings { webhook: None, ..settings.clone() })?;
        let path = |name: &str| -> Result<EntityPath> {
            Ok(match topic.clone() {
                Some(topic) => EntityPath { name: topic, subscription: Some(name.parse()?) },
                None => EntityPath { name: name.parse()?, subscription: None },
            })
        };
        let create = |name: &str| {
            Ok(Command::Entities(Box::new(entities::Command::Create {
                path: path(name)?,
                is_topic: kind == EntityKind::Topic,
                settings: settings.clone(),
                rule: None,
                shards: deal(id.0, &held.partitions),
                request: None,
            })))
        };
        let name = self.adopt(&kind.to_string(), id.0, |counters| &mut counters.entity, create)?;
        self.findings.push(Finding::Renamed(format!("{kind} {}", path(&name)?)));
        Ok(true)
    }

    fn delete_from_shards(&mut self, id: EntityId, held: &Held) -> Result<()> {
        held.partitions.iter().try_for_each(|&(partition, shard)| {
            let (topic, change) = (held.newest.1.topic, Some(Change::Delete(id)));
            let intent = queues::Intent { topic, partitions: vec![partition], routing: 0, change };
            self.intend(shard, Intent::Entity(intent))
        })
    }

    /// Messages then wait where they are.
    fn without_unknown_targets(&mut self, mut settings: Settings) -> Result<Settings> {
        for target in [&mut settings.forward_to, &mut settings.forward_dead_letters_to] {
            if let Some(name) = target.clone()
                && self.find(|table| entities::require_target(table, &name))?.is_none()
            {
                *target = None;
            }
        }
        Ok(settings)
    }

    pub(super) fn find<T>(
        &mut self,
        find: impl FnOnce(&dyn Table) -> Result<T>,
    ) -> Result<Option<T>> {
        match self.in_catalog(|table| find(table)) {
            Err(error) if error.kind() == ErrorKind::EntityNotFound => Ok(None),
            found => found.map(Some),
        }
    }

    fn change_entities(&mut self, command: entities::Command) -> Result<()> {
        self.apply(ShardId::CATALOG, Command::Entities(Box::new(command))).map(drop)
    }
}
