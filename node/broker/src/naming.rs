//! Tells hubs from queues and topics, for protocols whose addresses do not.

use tercet_model::{EntityName, HubName};

use crate::Broker;

impl Broker {
    /// The hub with this name, if it is a hub's. It only says which call to make; that checks rights.
    pub async fn hub_named(&self, name: &EntityName) -> Option<HubName> {
        let wanted = name.as_str().parse::<HubName>().ok()?.into();
        if self.find(&wanted).is_err() && self.find_entity(&name.clone().into(), None).is_err() {
            self.refresh_catalog().await;
        }
        self.find(&wanted).ok().map(|hub| hub.name)
    }
}
