//! Creating, reading, changing and deleting queues, topics, subscriptions and rules.

use itertools::Itertools;
use tercet_engine::catalog::entities;
use tercet_engine::map::ShardKind;
use tercet_engine::{Command, Reply, Table};
use tercet_model::{
    Counts, Entity, EntityId, EntityKind, EntityName, EntityPath, Error, ErrorKind, Result, Rule,
    RuleName, Settings,
};

use crate::access::{Operation, Resource};
use crate::{Requester, deadline, unexpected};

/// With the longest metadata, that is 2.5 MB.
const ENTITIES_PER_PAGE: usize = 500;

pub struct EntityPage {
    pub entities: Vec<(Entity, Option<Counts>)>,
    /// Where the next page starts.
    pub next: Option<String>,
}

impl Requester {
    /// A subscription starts with `rule`, or else takes every message. A `request` number lets a
    /// retry succeed.
    pub async fn create_entity(
        &self,
        (path, kind): (EntityPath, EntityKind),
        settings: Settings,
        rule: Option<Rule>,
        request: Option<u64>,
    ) -> Result<Entity> {
        if path.subscription.is_none() && kind == EntityKind::Subscription {
            return Err(Error::invalid("the subscription has no name"));
        }
        let call = self.begin(Operation::CreateEntity, Resource::entity(&path))?.about(kind);
        call.run(async {
            self.check_settings(&settings)?;
            if path.subscription.is_some() && path.name.is_system_topic() {
                self.ensure_topic(&path.name).await?;
            }
            if let Some(rule) = rule.as_ref().filter(|_| path.subscription.is_some()) {
                self.check_rule(&path, rule).await?;
            }
            let shards = self.broker.cluster.map().open_shards(ShardKind::Queues);
            let is_topic = kind == EntityKind::Topic;
            let create =
                entities::Command::Create { path, is_topic, settings, rule, shards, request };
            self.change_entity(create).await
        })
        .await
    }

    /// Replaces all settings, unless the entity has another `version` by now.
    pub async fn update_entity(
        &self,
        path: EntityPath,
        settings: Settings,
        version: Option<u64>,
    ) -> Result<Entity> {
        let call = self.begin(Operation::UpdateEntity, Resource::entity(&path))?;
        call.run(async {
            self.check_settings(&settings)?;
            self.change_entity(entities::Command::Update(path, settings, version)).await
        })
        .await
    }

    pub async fn delete_entity(&self, path: EntityPath, id: Option<EntityId>) -> Result<()> {
        let call = self.begin(Operation::DeleteEntity, Resource::entity(&path))?;
        call.run(self.change_entity(entities::Command::Delete(path, id))).await.map(drop)
    }

    pub async fn entity(
        &self,
        path: EntityPath,
        with_counts: bool,
    ) -> Result<(Entity, Option<Counts>)> {
        if with_counts {
            let entity = self.entity_as_of_now(&path).await?;
            return self
                .broker
                .counts(&entity)
                .await
                .map(|counts| (self.shown(entity), Some(counts)));
        }
        Ok((self.shown(self.found(Operation::Describe, &path).await?.entity().clone()), None))
    }

    /// A page of a topic's subscriptions, or else of the queues or the topics, from `first` on.
    pub async fn entities(
        &self,
        (kind, topic): (EntityKind, Option<EntityName>),
        with_counts: bool,
        first: &str,
    ) -> Result<EntityPage> {
        let (broker, catalog, deadline) = (&self.broker, self.broker.cluster.catalog(), deadline());
        let topic = match topic {
            Some(name) => Some(self.found(Operation::Inspect, &name.into()).await?.topic.entity),
            None if kind == EntityKind::Subscription => {
                return Err(Error::invalid("name the subscriptions' topic"));
            }
            None => {
                self.require(Operation::Monitor, &Resource::list(Some(kind)))?;
                catalog.catch_up(deadline).await?;
                None
            }
        };
        if let Some(queue) = topic.as_ref().filter(|it| it.kind != EntityKind::Topic) {
            return Err(Error::invalid(format!("{queue} has no subscriptions; only topics do")));
        }
        let topic = topic.map(|topic| topic.id);
        let mut listed =
            catalog.read(|table| entities::list(table, topic, first, ENTITIES_PER_PAGE + 1))?;
        let next = listed
            .drain(ENTITIES_PER_PAGE.min(listed.len())..)
            .next()
            .map(|it| it.path.folded_name());
        listed.retain(|entity| topic.is_some() || entity.kind == kind);
        if !with_counts {
            return Ok(EntityPage {
                entities: listed.into_iter().map(|it| (self.shown(it), None)).collect(),
                next,
            });
        }

        let shards: Vec<_> = listed.iter().flat_map(Entity::used_shards).unique().collect();
        broker.await_intents(shards.iter().copied(), deadline).await?;
        broker.catch_up(shards.into_iter(), deadline).await?;
        let mut entities = Vec::with_capacity(listed.len());
        for entity in listed {
            match broker.counts(&entity).await {
                Err(deleted) if deleted.kind() == ErrorKind::EntityNotFound => {}
                counts => entities.push((self.shown(entity), Some(counts?))),
            }
        }
        Ok(EntityPage { entities, next })
    }

    pub async fn create_rule(
        &self,
        path: EntityPath,
        rule: Rule,
        replace: bool,
        request: Option<u64>,
    ) -> Result<()> {
        let call =
            self.begin(Operation::CreateRule, Resource::entity(&path).below("rules", &rule.name))?;
        call.run(async {
            self.check_rule(&path, &rule).await?;
            self.change_entity(entities::Command::CreateRule { path, rule, replace, request })
                .await
                .map(drop)
        })
        .await
    }

    pub async fn delete_rule(&self, path: EntityPath, name: RuleName) -> Result<()> {
        let call =
            self.begin(Operation::DeleteRule, Resource::entity(&path).below("rules", &name))?;
        call.run(self.change_entity(entities::Command::DeleteRule(path, name))).await.map(drop)
    }

    pub async fn rule(&self, path: &EntityPath, name: &RuleName) -> Result<Rule> {
        self.require(Operation::Inspect, &Resource::entity(path).below("rules", name))?;
        let read =
            |table: &dyn Table| entities::rule(table, &entities::find(table, path, None)?, name);
        self.broker.read_catalog(read).await
    }

    /// A page of rules from the name `first` on, and where the next page starts.
    pub async fn rules(
        &self,
        path: EntityPath,
        first: Option<RuleName>,
    ) -> Result<(Vec<Rule>, Option<RuleName>)> {
        let found = self.found(Operation::Inspect, &path).await?;
        let (topic, subscription) = (found.topic.entity.id, found.require_subscription()?.id);
        self.broker
            .cluster
            .catalog()
            .read(|table| entities::rules(table, topic, subscription, first.as_ref()))
    }

    /// An entity, once this node's reads show all that has been acknowledged for it.
    pub(super) async fn entity_as_of_now(&self, path: &EntityPath) -> Result<Entity> {
        self.require(Operation::Inspect, &Resource::entity(path))?;
        let deadline = deadline();
        let entity = self.broker.await_entity(path, None, deadline).await?.entity().clone();
        self.broker.catch_up(entity.used_shards(), deadline).await?;
        Ok(entity)
    }

    async fn found(&self, operation: Operation, path: &EntityPath) -> Result<entities::Found> {
        self.require(operation, &Resource::entity(path))?;
        self.broker.read_catalog(|table| entities::find(table, path, None)).await
    }

    /// A webhook's secrets are for those who may read keys.
    fn shown(&self, mut entity: Entity) -> Entity {
        if entity.settings.webhook.is_some()
            && !self.may(Operation::ReadKeys, &Resource::entity(&entity.path))
        {
            entity.settings.redact();
        }
        entity
    }

    async fn ensure_topic(&self, name: &EntityName) -> Result<()> {
        let create = entities::Command::Create {
            path: name.clone().into(),
            is_topic: true,
            settings: Settings::default(),
            rule: None,
            shards: self.broker.cluster.map().open_shards(ShardKind::Queues),
            request: None,
        };
        match self.change_entity(create).await {
            Err(error) if error.kind() != ErrorKind::AlreadyExists => Err(error),
            _ => Ok(()),
        }
    }

    /// What the catalog cannot check.
    fn check_settings(&self, settings: &Settings) -> Result<()> {
        if settings.expires.is_some_and(|time| time <= self.broker.cluster.now()) {
            return Err(Error::invalid("the time at which it expires has passed"));
        } else if let Some(webhook) = &settings.webhook {
            self.broker.options.webhooks.check(webhook).map_err(Error::invalid)?;
        }
        // Forwarding sends, so it needs the right to.
        settings
            .targets()
            .try_for_each(|target| self.require(Operation::Send, &Resource::named(Some(target))))
    }

    async fn check_rule(&self, subscription: &EntityPath, rule: &Rule) -> Result<()> {
        self.broker.cluster.catalog().catch_up(deadline()).await?;
        let topic = self.broker.find_entity(&subscription.name.clone().into(), None)?.topic.entity;
        tercet_filter::check_rule(rule, topic.settings.partition_count > 1)
    }

    async fn change_entity(&self, command: entities::Command) -> Result<Entity> {
        match self.broker.change_catalog(&Command::Entities(Box::new(command)), None).await? {
            Reply::Entity(entity) => Ok(*entity),
            other => Err(unexpected(other)),
        }
    }
}
