//! Tells hubs from queues and topics, for protocols whose addresses do not.

use tercet_model::{Entity, EntityName, Hub, HubName, Result};

use crate::{Broker, deadline};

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

    pub(crate) async fn named(&self, name: &EntityName) -> Result<Target> {
        let as_hub = name.as_str().parse::<HubName>().ok().map(Into::into);
        let find = || match as_hub.as_ref().and_then(|hub| self.find(hub).ok()) {
            Some(hub) => Ok(Target::Hub(hub)),
            None => Ok(Target::Entity(self.find_entity(&name.clone().into(), None)?.topic.entity)),
        };
        if let known @ Ok(_) = find() {
            return known;
        }
        self.cluster.catalog().catch_up(deadline()).await?;
        find()
    }
}
