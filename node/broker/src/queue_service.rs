//! What the Storage Queue service keeps besides messages.

use tercet_engine::Command;
use tercet_engine::catalog::notes::{self, Sections};
use tercet_model::{EntityName, Result, StoredPolicy};

use crate::access::{Operation, Resource};
use crate::{Broker, Requester, deadline};

impl Requester {
    pub async fn queue_service(&self) -> Result<Sections> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        self.broker.read_catalog(notes::queue_service).await
    }

    /// Replaces these sections of the service's properties, and keeps the others.
    pub async fn update_queue_service(&self, sections: Sections) -> Result<()> {
        let call = self.begin(Operation::UpdateCluster, Resource::cluster())?;
        let command = Command::Note(notes::Command::QueueService(sections));
        let change = self.broker.cluster.catalog().propose(&command, None, deadline());
        call.about("the properties of the Storage Queue service").run(change).await?;
        self.broker.refresh_catalog().await;
        Ok(())
    }
}

/// What decides whether a request is let in, and so is read before it is.
impl Broker {
    /// A section of the service's properties, as this node knows it.
    pub fn queue_service_section(&self, name: &str) -> Option<String> {
        self.cluster.catalog().read(notes::queue_service).ok()?.remove(name)
    }

    pub async fn stored_policy(&self, queue: &EntityName, id: &str) -> Option<StoredPolicy> {
        let look = || {
            let settings =
                self.find_entity(&queue.clone().into(), None).ok()?.topic.entity.settings;
            settings.storage?.policies.into_iter().find(|policy| policy.id == id)
        };
        if look().is_none() {
            self.refresh_catalog().await;
        }
        look()
    }
}
