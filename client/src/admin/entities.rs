//! Queues, topics and subscriptions, and their settings.

use futures::stream::BoxStream;
use futures::{Stream, TryStreamExt};
use tercet_model::{Counts, Entity, EntityKind, Error, ErrorKind, Result, Rule, Settings, ShardId};
use tercet_proto::v1;

use crate::client::Failed;
use crate::{Address, Client};

/// Which entities to list.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Listing {
    /// Every queue.
    Queues,
    /// Every topic.
    Topics,
    /// The subscriptions of this topic.
    Subscriptions(String),
}

impl Client {
    /// Creates a queue, or fails with [`ErrorKind::AlreadyExists`].
    pub async fn create_queue(&self, name: &str, settings: Settings) -> Result<Entity> {
        self.create_entity(name, EntityKind::Queue, settings, None).await
    }

    /// Creates a topic, or fails with [`ErrorKind::AlreadyExists`].
    pub async fn create_topic(&self, name: &str, settings: Settings) -> Result<Entity> {
        self.create_entity(name, EntityKind::Topic, settings, None).await
    }

    /// Creates a subscription with its first rule. [`Rule::default`] takes every message.
    pub async fn create_subscription(
        &self,
        topic: &str,
        name: &str,
        settings: Settings,
        rule: Rule,
    ) -> Result<Entity> {
        self.create_entity((topic, name), EntityKind::Subscription, settings, Some(rule)).await
    }

    async fn create_entity(
        &self,
        address: impl Address,
        kind: EntityKind,
        settings: Settings,
        rule: Option<Rule>,
    ) -> Result<Entity> {
        let request = v1::CreateEntityRequest {
            path: Some(address.to_path()?.into()),
            kind: v1::EntityKind::from(kind).into(),
            settings: Some(settings.into()),
            rule: rule.map(Into::into),
            request_id: Some(rand::random()),
        };
        let entity =
            self.write(request, async |node, request| node.entities().create_entity(request).await);
        Ok(to_entity(entity.await?)?.0)
    }

    /// The settings of a queue, topic or subscription.
    pub async fn entity(&self, address: impl Address) -> Result<Entity> {
        Ok(self.get_entity(address, false).await?.0)
    }

    /// Its settings, and its messages by state.
    pub async fn entity_with_counts(&self, address: impl Address) -> Result<(Entity, Counts)> {
        self.get_entity(address, true).await
    }

    /// Its messages by state.
    pub async fn counts(&self, address: impl Address) -> Result<Counts> {
        Ok(self.get_entity(address, true).await?.1)
    }

    async fn get_entity(
        &self,
        address: impl Address,
        with_counts: bool,
    ) -> Result<(Entity, Counts)> {
        let request = v1::GetEntityRequest { path: Some(address.to_path()?.into()), with_counts };
        let entity =
            self.read(request, async |node, request| node.entities().get_entity(request).await);
        to_entity(entity.await?)
    }

    /// Entities by name. Fetches a page at a time.
    pub fn entities(
        &self,
        listing: Listing,
    ) -> impl Stream<Item = Result<Entity>> + Send + Unpin + use<> {
        self.list_entities(listing, false).map_ok(|(entity, _)| entity)
    }

    /// Like [`entities`](Self::entities), each with its messages by state.
    pub fn entities_with_counts(
        &self,
        listing: Listing,
    ) -> impl Stream<Item = Result<(Entity, Counts)>> + Send + Unpin + use<> {
        self.list_entities(listing, true)
    }

    fn list_entities(
        &self,
        listing: Listing,
        with_counts: bool,
    ) -> BoxStream<'static, Result<(Entity, Counts)>> {
        let (kind, topic) = match listing {
            Listing::Queues => (v1::EntityKind::Queue, String::new()),
            Listing::Topics => (v1::EntityKind::Topic, String::new()),
            Listing::Subscriptions(topic) => (v1::EntityKind::Subscription, topic),
        };
        self.list(move |client, page_token| {
            let (kind, topic) = (kind.into(), topic.clone());
            let request = v1::ListEntitiesRequest { kind, topic, with_counts, page_token };
            async move {
                let page = client.read(request, async |node, request| {
                    node.entities().list_entities(request).await
                });
                let page = page.await?;
                Ok((page.entities.into_iter().map(to_entity), page.next_page_token))
            }
        })
    }

    /// Reads an entity's settings, has `change` edit them, and writes them back. If another update
    /// comes between, it starts over from that one's settings, so neither is lost.
    pub async fn update_entity(
        &self,
        address: impl Address,
        mut change: impl FnMut(&mut Settings),
    ) -> Result<Entity> {
        let (mut entity, mut retry) = (self.entity(&address).await?, self.retry());
        loop {
            let Entity { path, mut settings, version, .. } = entity;
            change(&mut settings);
            let request = v1::UpdateEntityRequest {
                path: Some(path.into()),
                settings: Some(settings.clone().into()),
                version: Some(version),
            };
            let updated = self.attempt(ShardId::CATALOG, request, async |node, request| {
                node.entities().update_entity(request).await
            });
            let failed = match updated.await {
                Ok(entity) => return Ok(to_entity(entity)?.0),
                Err(failed) if failed.last.kind() == ErrorKind::Conflict => failed,
                Err(failed) => return Err(failed.into_write_error()),
            };
            let reread = async {
                retry.pause(Error::new(ErrorKind::Busy, failed.last.message())).await?;
                self.entity(&address).await
            };
            let in_doubt = failed.in_doubt;
            entity = reread.await.map_err(|last| Failed { last, in_doubt }.into_write_error())?;
            // The update that came between may have been an earlier attempt at this one.
            if in_doubt && entity.settings == settings {
                return Ok(entity);
            }
            if in_doubt && entity.version > version + 1 {
                return Err(failed.into_write_error());
            }
        }
    }

    /// Deletes an entity with its messages, and a topic with its subscriptions.
    pub async fn delete_entity(&self, address: impl Address) -> Result<()> {
        // With the id, a retry cannot hit a successor of the same name.
        let Entity { id, path, .. } = self.entity(address).await?;
        let request = v1::DeleteEntityRequest { path: Some(path.into()), entity_id: Some(id.0) };
        let deleted = self.delete(ErrorKind::EntityNotFound, request, async |node, request| {
            node.entities().delete_entity(request).await
        });
        deleted.await
    }
}

fn to_entity(mut wire: v1::Entity) -> Result<(Entity, Counts)> {
    let counts = wire.counts.take().unwrap_or_default().into();
    let entity = Entity::try_from(wire)?;
    if entity.settings.partition_count == 0 || entity.shards.is_empty() {
        return Err(Error::unavailable(format!("{entity} came without its placement")));
    }
    Ok((entity, counts))
}
