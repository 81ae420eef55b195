//! Finds hubs in this node's copy of the catalog, and brings that up to date when it must.

use tercet_engine::catalog;
use tercet_model::{Error, ErrorKind, Hub, HubId, HubName, Result};
use tokio::time::Instant;

use crate::access::{Call, Operation, Resource};
use crate::{Broker, Requester};

/// A hub as a request names it.
#[derive(Clone, Debug)]
pub struct HubRef {
    pub name: HubName,
    /// If given, a later hub of the same name is not found.
    pub id: Option<HubId>,
}

impl HubRef {
    pub(crate) fn of(hub: &Hub) -> Self {
        Self { name: hub.name.clone(), id: Some(hub.id) }
    }
}

impl From<HubName> for HubRef {
    fn from(name: HubName) -> Self {
        Self { name, id: None }
    }
}

/// Whether a catalog or a shard that is a moment behind could have caused `error`.
pub(crate) fn may_be_stale(error: &Error) -> bool {
    use ErrorKind::{EntityNotFound, GroupNotFound, HubNotFound, PartitionNotFound};
    matches!(error.kind(), HubNotFound | PartitionNotFound | GroupNotFound | EntityNotFound)
}

impl Broker {
    pub(crate) fn find(&self, hub: &HubRef) -> Result<Hub> {
        self.cluster.catalog().read(|table| catalog::hub(table, &hub.name, hub.id))
    }
}

impl Requester {
    /// Does an operation on a hub that the caller may use; see [`Call::on_hub`].
    pub(crate) async fn on_hub<T, Action: Future<Output = Result<T>>>(
        &self,
        (operation, resource): (Operation, Resource),
        hub: &HubRef,
        deadline: Instant,
        action: impl Fn(Hub) -> Action,
    ) -> Result<T> {
        let mut call = self.begin(operation, resource)?;
        let outcome = call.on_hub(hub, deadline, action).await;
        call.end(outcome)
    }
}

impl Call {
    /// Runs `action`. If something is not found, it runs once more on an up-to-date catalog.
    pub(crate) async fn on_hub<T, Action: Future<Output = Result<T>>>(
        &self,
        hub: &HubRef,
        deadline: Instant,
        action: impl Fn(Hub) -> Action,
    ) -> Result<T> {
        let broker = &self.requester.broker;
        match async { action(broker.find(hub)?).await }.await {
            Err(error) if may_be_stale(&error) => {}
            outcome => return outcome,
        }
        Box::pin(broker.await_hub(&hub.name, deadline)).await?;
        action(broker.find(hub)?).await
    }
}
