//! Waits for what lags: this node's replicas behind their leaders, and the shards behind the catalog.

use std::time::Duration;

use futures::future::try_join_all;
use tercet_engine::{Command, Reply, Table, catalog};
use tercet_model::{Error, ErrorKind, HubName, Result, ShardId};
use tokio::time::{Instant, timeout_at};

use crate::{Broker, deadline};

const REFRESH_PATIENCE: Duration = Duration::from_millis(500);

impl Broker {
    /// Waits until this node's reads of `shards` show all that has been acknowledged.
    pub(crate) async fn catch_up(
        &self,
        shards: impl Iterator<Item = ShardId>,
        deadline: Instant,
    ) -> Result<()> {
        let caught_up =
            shards.map(|id| async move { self.cluster.shard(id)?.catch_up(deadline).await });
        try_join_all(caught_up).await.map(drop)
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

    /// Commits a change, and waits until the shards of what it replies with, or else of `hub`, have
    /// carried it out.
    pub(crate) async fn change_catalog(
        &self,
        command: &Command,
        hub: Option<&HubName>,
    ) -> Result<Reply> {
        let (catalog, deadline) = (self.cluster.catalog(), deadline());
        let reply = catalog.propose(command, None, deadline).await?;
        let in_effect = async {
            // The reply may be something that the catalog no longer has.
            let shards: Vec<_> = match (&reply, hub) {
                (Reply::Hub(hub), _) => hub.used_shards().collect(),
                (Reply::Entity(entity), _) => entity.used_shards().collect(),
                (_, Some(hub)) => return self.await_hub(hub, deadline).await,
                (_, None) => return Ok(()),
            };
            catalog.catch_up(deadline).await?;
            self.await_intents(shards.into_iter(), deadline).await
        };
        in_effect.await.map(|()| reply).map_err(|cause| {
            let message = format!("the change is recorded but not yet in effect: {cause}");
            Error::new(ErrorKind::OutcomeUnknown, message)
        })
    }
}
