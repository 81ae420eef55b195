//! Finds hubs in this node's copy of the catalog, and brings that up to date when it must.

use std::time::Duration;

use tercet_engine::{Table, catalog};
use tercet_model::{Error, ErrorKind, Hub, HubId, HubName, Result, ShardId};
use tokio::time::{Instant, timeout_at};

use crate::access::{Call, Operation, Resource};
use crate::{Broker, Session, deadline};

const REFRESH_PATIENCE: Duration = Duration::from_millis(500);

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

    /// Reads a catalog that has all that was acknowledged before.
    pub(crate) async fn read_catalog<T>(
        &self,
        read: impl FnOnce(&dyn Table) -> Result<T>,
    ) -> Result<T> {
        self.cluster.catalog().catch_up(deadline()).await?;
        self.cluster.catalog().read(read)
    }

    /// For a request about all partitions, where a stale count would cause no error to go by. It does
    /// not insist, since data must flow while the catalog has no leader. Says whether it has succeeded.
    pub(crate) async fn refresh_catalog(&self) -> bool {
        self.cluster.catalog().catch_up(Instant::now() + REFRESH_PATIENCE).await.is_ok()
    }

    /// Waits until this node knows of every change to the catalog so far, and the shards have
    /// carried out those that concern `hub`.
    pub(crate) async fn await_hub(&self, hub: &HubName, deadline: Instant) -> Result<()> {
        self.cluster.catalog().catch_up(deadline).await?;
        match self.find(&hub.clone().into()) {
            Ok(hub) => self.await_intents(hub.used_shards(), deadline).await,
            Err(_) => Ok(()),
        }
    }

    /// Waits until `shards` have fulfilled the intents that this node knows of.
    pub(crate) async fn await_intents(
        &self,
        shards: impl Iterator<Item = ShardId>,
        deadline: Instant,
    ) -> Result<()> {
        let catalog = self.cluster.catalog();
        let last = catalog.read(catalog::last_intent)?;
        for shard in shards {
            let fulfilled = catalog.read_when(|table| {
                let next = catalog::next_intent(table, shard)?;
                Ok(next.is_none_or(|(sequence, _)| sequence > last).then_some(()))
            });
            let late = |_| {
                Error::unavailable(format!("shard {shard} has yet to take in a change of settings"))
            };
            timeout_at(deadline, fulfilled).await.map_err(late)??;
        }
        Ok(())
    }
}

impl Session {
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
        let broker = &self.session.broker;
        match async { action(broker.find(hub)?).await }.await {
            Err(error) if may_be_stale(&error) => {}
            outcome => return outcome,
        }
        Box::pin(broker.await_hub(&hub.name, deadline)).await?;
        action(broker.find(hub)?).await
    }
}
