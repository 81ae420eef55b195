//! Reading this node's replica. Leases are never trusted: only a round of heartbeats proves that a
//! leader still leads.

use std::sync::atomic::Ordering;

use bytes::Bytes;
use futures::FutureExt;
use openraft::ReadPolicy;
use tercet_engine::{Effect, Table};
use tercet_model::{Error, ErrorKind, Result};
use tercet_store::Holder;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::Shard;
use crate::raft::{LogId, Reader, load_payloads};

impl Shard {
    /// Waits until this replica has applied all that was acknowledged before the call.
    pub async fn catch_up(&self, deadline: Instant) -> Result<()> {
        let read_index = self.persist(deadline, async || match self.require_leader()?.node_id {
            leader if leader == self.replica => self.read_index().await,
            leader => {
                self.peers.read_index(self.id, leader).boxed().await.map_err(|_| self.no_majority())
            }
        });
        let read_index = Some(read_index.await?);
        let mut applied = self.raft.watch_apply_progress();
        if let Ok(Ok(_)) = timeout_at(deadline, applied.wait_until_ge(&read_index)).await {
            return Ok(());
        }
        let (id, node) = (self.id, self.config.node);
        Err(Error::unavailable(format!("node {node} is still catching up on shard {id}")))
    }

    /// As the leader, the last entry that can have been acknowledged.
    pub(crate) async fn read_index(&self) -> Result<LogId> {
        let confirmed = self.raft.get_read_log_id(ReadPolicy::ReadIndex).boxed().await;
        confirmed.map(|(read, _)| *read.log_id()).map_err(|_| self.no_majority())
    }

    /// Reads the rows as this replica has them now. Nothing is applied meanwhile, so be brief.
    pub fn read<T>(&self, read: impl FnOnce(&dyn Table) -> Result<T>) -> Result<T> {
        self.require_running()?;
        self.store.read(|view| read(&Reader(view)))
    }

    /// Waits until `read` finds what it looks for, trying again after each applied entry.
    pub async fn read_when<T>(
        &self,
        mut read: impl FnMut(&dyn Table) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut applied = self.raft.watch_apply_progress();
        loop {
            if let Some(found) = self.read(&mut read)? {
                return Ok(found);
            }
            applied.changed().await.map_err(|_| self.no_majority())?;
        }
    }

    /// The payloads that rows name by `indexes`; `None` for one that has been released since.
    pub async fn payloads(&self, indexes: Vec<u64>) -> Result<Vec<Option<Bytes>>> {
        let payloads =
            load_payloads(&self.store, Holder::State, indexes).await.map_err(|error| {
                tracing::error!(shard = %self.id, %error, "cannot read stored events");
                let message =
                    format!("node {} cannot read its copy of the events", self.config.node);
                Error::new(ErrorKind::StorageFault, message)
            })?;
        Ok(payloads.into_iter().map(|payload| Some(payload?.bytes().clone())).collect())
    }

    /// Changes after each `effect`, and when [`Self::require_in_touch`] starts to fail.
    pub fn watch(&self, effect: Effect) -> watch::Receiver<()> {
        self.watchers.watch(effect)
    }

    /// Fails if waiting here for news would be in vain, since others may have moved on.
    pub fn require_in_touch(&self) -> Result<()> {
        if self.is_cut_off.load(Ordering::Acquire) { Err(self.no_majority()) } else { Ok(()) }
    }
}
