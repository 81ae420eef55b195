//! Keeps the cluster's map: spreads it, changes it, and moves shards by it.
//!
//! The catalog decides the map. Nodes also pass it to each other and store it, because they need the
//! others' addresses before they can reach the catalog.

mod attendance;
mod directory;
mod joining;

use std::convert::Infallible;
use std::time::Duration;

use tercet_engine::map::{self, Map};
use tercet_engine::{Command, Effect};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{ErrorKind, Result};
use tokio::time::{Instant, sleep};

pub(crate) use self::attendance::Attendance;
pub(crate) use self::directory::{Directory, parse, seal};
use crate::Cluster;

/// At most one move or change of leader starts in each.
const ROUND: Duration = Duration::from_millis(250);
const CONFLICT_PAUSE: Duration = Duration::from_millis(5);

impl Cluster {
    /// The map with every change that was acknowledged before the call.
    pub async fn current_map(&self, deadline: Instant) -> Result<Map> {
        self.catalog().catch_up(deadline).await?;
        let Some(map) = self.catalog().read(map::stored)? else {
            return Ok(Map::clone(&self.map()));
        };
        self.directory.adopt(map.clone()).map(|()| map)
    }

    /// Commits `change` to the current map. It may be made more than once.
    pub async fn redraw(
        &self,
        deadline: Instant,
        change: impl Fn(&mut Map) -> Result<()>,
    ) -> Result<()> {
        loop {
            let old = self.current_map(deadline).await?;
            let mut new = old.clone();
            change(&mut new)?;
            if old.version == 0 {
                new.lineage = rand::random();
            } else if new == old {
                return Ok(());
            } else if old.lineage <= map::RESTORED_LINEAGE {
                new.lineage |= rand::random::<u64>() & !map::RESTORED_LINEAGE;
            }
            new.version += 1;
            match self.catalog().propose(&Command::Redraw(new.clone().into()), None, deadline).await
            {
                Ok(_) => return self.directory.adopt(new),
                Err(lost) if lost.kind() == ErrorKind::Conflict => sleep(CONFLICT_PAUSE).await,
                Err(error) => return Err(error),
            }
        }
    }

    /// Returns once this node has been removed.
    pub(crate) async fn keep_the_map(&self) {
        let (node, mut maps) = (self.config().node, self.directory.watch());
        let removal = async { maps.wait_for(|map| map.removed.contains(&node)).await.map(drop) };
        tokio::select! {
            _ = removal => tracing::warn!(%node, "this node has been removed from its cluster; a new node needs a new id"),
            never = self.follow_the_catalog() => match never {},
            never = self.take_attendance() => match never {},
            never = self.directory.keep_stored() => match never {},
            never = self.tend() => match never {},
        }
    }

    async fn follow_the_catalog(&self) -> Infallible {
        let mut changes = self.catalog().watch(Effect::Redrawn);
        loop {
            if let Ok(Some(map)) = self.catalog().read(map::stored) {
                _ = self.directory.adopt(map);
            }
            _ = changes.changed().await;
        }
    }

    /// Puts this node's zone and addresses on the map. At the catalog's leader, also balances it.
    async fn tend(&self) -> Infallible {
        let tend = |map: &mut Map| {
            let this_node = self.config().this_node();
            map.nodes.entry(this_node.id).and_modify(|member| member.clone_from(this_node));
            if self.catalog().is_leader() {
                map.balance(&|node| self.presence(node));
            }
            Ok(())
        };
        loop {
            let (known, deadline) = (self.map(), Instant::now() + REQUEST_TIMEOUT);
            let mut tended = Map::clone(&known);
            let has_work = match known.version {
                0 => self.catalog().is_leader(),
                _ => tend(&mut tended).is_ok() && tended != *known,
            };
            if has_work {
                _ = self.redraw(deadline, tend).await;
            }
            sleep(ROUND).await;
        }
    }
}
