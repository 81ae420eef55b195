//! Tells hubs from queues and topics, for protocols whose addresses do not.

use tercet_model::{Entity, EntityName, Hub, HubName, Result};

use crate::{Broker, deadline};

#[derive(Clone)]
pub enum Target {
    Hub(Hub),
    Entity(Entity),
}

impl Broker {
    /// The hub with this name, if it is a hub's. It only says which call to make; that checks rights.
    pub async fn hub_named(&self, name: &EntityName) -> Result<Option<HubName>> {
        match self.named(name).await {
            Ok(Target::Hub(hub)) => Ok(Some(hub.name)),
            Err(error) if error.kind().is_transient() => Err(error),
            _ => Ok(None),
        }
    }

    /// The name as it was written when the queue or topic was created, if there is one.
    pub async fn own_spelling(&self, name: EntityName) -> EntityName {
        match self.named(&name).await {
            Ok(Target::Entity(entity)) => entity.path.name,
            _ => name,
        }
    }

    pub(crate) async fn named(&self, name: &EntityName) -> Result<Target> {
        if let known @ Ok(_) = self.find_named(name) {
            return known;
        }
        self.cluster.catalog().catch_up(deadline()).await?;
        self.find_named(name)
    }

    fn find_named(&self, name: &EntityName) -> Result<Target> {
        match name.as_str().parse::<HubName>().ok().and_then(|hub| self.find(&hub.into()).ok()) {
            Some(hub) => Ok(Target::Hub(hub)),
            None => Ok(Target::Entity(self.find_entity(&name.clone().into(), None)?.topic.entity)),
        }
    }

    /// Follows a change of its settings, or to what has been made anew under its name.
    pub fn refresh(&self, target: &mut Target) {
        let now = match target {
            Target::Hub(hub) => self.find(&hub.name.clone().into()).map(Target::Hub),
            Target::Entity(entity) => self.find_named(&entity.path.name),
        };
        // If it is gone, the send says so.
        if let Ok(now) = now {
            *target = now;
        }
    }
}
