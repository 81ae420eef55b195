//! Reads: from this node's replica if it has one that serves, and else from the leader's.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::FutureExt;
use minicbor::{Decode, Encode};
use tercet_engine::query::Query;
use tercet_engine::{Effect, Table, decode, encode};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Error, Result};
use tercet_store::Excerpt;
use tokio::sync::watch;
use tokio::time::{Instant, timeout};

use super::{Shard, no_majority};
use crate::peer::Wanted;
use crate::replica::Replica;

const GLANCE_TIMEOUT: Duration = Duration::from_millis(250);

/// What can travel between nodes.
pub trait Portable: Encode<()> + for<'a> Decode<'a, ()> {}

impl<T: Encode<()> + for<'a> Decode<'a, ()>> Portable for T {}

impl Shard {
    /// Makes later reads show all that was acknowledged before the call.
    pub async fn catch_up(&self, deadline: Instant) -> Result<()> {
        let read_index = self.persist(deadline, async || {
            let leader = self.require_leader()?.node_id;
            match self.replica().filter(|replica| replica.id == leader) {
                Some(replica) => replica.read_index().await,
                None => {
                    let asked = self.peers.read_index(self.id, leader).boxed().await;
                    asked.map_err(|_| no_majority(self.id))
                }
            }
        });
        self.await_applied(read_index.await?.index, deadline).await
    }

    /// Makes later reads show the committed entry with `index`.
    pub async fn await_applied(&self, index: u64, deadline: Instant) -> Result<()> {
        if let Some(replica) = self.serving() {
            replica.reach(index + 1, deadline).await?;
        }
        self.show(index + 1);
        Ok(())
    }

    pub async fn ask<A: Portable, T: Portable>(&self, query: Query<A, T>) -> Result<T> {
        if let Some(replica) = self.up_to_date().await? {
            let answer = replica.read(|table| query.answer(table));
            self.show(replica.applied());
            return answer;
        }
        let wanted = Wanted::Answer(query.name.into(), encode(&query.arguments).into());
        decode(&self.read_elsewhere(wanted).await?.into_iter().flatten().next().unwrap_or_default())
    }

    /// Asks, and asks again of all that is acknowledged if the answer is an error.
    pub async fn confirm<A: Portable + Clone, T: Portable + Clone>(
        &self,
        query: Query<A, T>,
        deadline: Instant,
    ) -> Result<T> {
        if let Ok(answer) = self.ask(query.clone()).await {
            return Ok(answer);
        }
        self.catch_up(deadline).await?;
        self.ask(query).await
    }

    /// The answer, if there is one at once. For what a request can do without.
    pub async fn glance<A: Portable, T: Portable>(&self, query: Query<A, T>) -> Option<T> {
        timeout(GLANCE_TIMEOUT, self.ask(query)).await.ok()?.ok()
    }

    /// The payloads that rows name by `indexes`; `None` for one that has been released since.
    pub async fn payloads(&self, indexes: Vec<u64>) -> Result<Vec<Option<Bytes>>> {
        match self.up_to_date().await? {
            Some(replica) => replica.payloads(indexes).await,
            None => self.read_elsewhere(Wanted::Payloads(indexes)).await,
        }
    }

    /// The same for parts of payloads.
    pub async fn excerpts(&self, excerpts: Vec<Excerpt>) -> Result<Vec<Option<Bytes>>> {
        match self.up_to_date().await? {
            Some(replica) => replica.excerpts(excerpts).await,
            None => self.read_elsewhere(Wanted::Excerpts(excerpts)).await,
        }
    }

    /// Reads the rows of this node's replica, as the catalog's readers and a leader's duties can.
    /// Nothing is applied meanwhile, so be brief.
    pub fn read<T>(&self, read: impl FnOnce(&dyn Table) -> Result<T>) -> Result<T> {
        self.require_replica()?.read(read)
    }

    /// Waits until [`Self::read`] finds what it looks for, trying again after each applied entry.
    pub async fn read_when<T>(
        &self,
        mut read: impl FnMut(&dyn Table) -> Result<Option<T>>,
    ) -> Result<T> {
        let mut applied = self.require_replica()?.raft.watch_apply_progress();
        loop {
            if let Some(found) = self.read(&mut read)? {
                return Ok(found);
            }
            applied.changed().await.map_err(|_| no_majority(self.id))?;
        }
    }

    /// Changes after each `effect`, and when [`Self::require_in_touch`] starts to fail. To miss
    /// nothing, read once after taking it.
    pub fn watch(&self, effect: Effect) -> watch::Receiver<()> {
        self.watchers.watch(effect)
    }

    /// Fails if waiting here for news would be in vain, since others may have moved on.
    pub fn require_in_touch(&self) -> Result<()> {
        let is_cut_off = self.serving().map_or(self.remote.is_cut_off(), |it| it.is_cut_off());
        if is_cut_off { Err(no_majority(self.id)) } else { Ok(()) }
    }

    /// The serving replica, once it has all that another may have shown before.
    async fn up_to_date(&self) -> Result<Option<Arc<Replica>>> {
        let Some(replica) = self.serving() else { return Ok(None) };
        if replica.applied() < self.shown() {
            Box::pin(replica.reach(self.shown(), Instant::now() + REQUEST_TIMEOUT)).await?;
        }
        Ok(Some(replica))
    }

    pub(super) fn require_replica(&self) -> Result<Arc<Replica>> {
        let (id, node) = (self.id, self.config.node);
        let missing = || Error::unavailable(format!("node {node} has no replica of shard {id}"));
        self.replica().ok_or_else(missing)
    }
}
