//! Brings back a replica that has stopped or will not open.
//!
//! It is opened afresh, as by a restart, so nothing that failed is retried and trusted. A ruined one is
//! set aside instead, but only once the group has a leader without it, and is deleted only once the
//! group is whole again, or the other voters are and the disk is nearly full. Until then it may be the best copy there is.

use std::convert::Infallible;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;
use std::{fs, io};

use futures::future::join_all;
use tercet_model::NodeId;
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_store::{Store, is_damage};
use tokio::time::{Instant, sleep};

use super::{Shard, Supervisor};
use crate::peer::wire::{ReplicaReport, Room};
use crate::raft::{LogId, blocking, raft_id};

const ROUND: Duration = Duration::from_millis(250);
const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LONGEST_PAUSE: Duration = Duration::from_secs(30);
/// A ruined replica that still opens is given this long to be replaced instead: time for an election.
const PAUSE_AFTER_RUIN: Duration = Duration::from_secs(5);

/// Why a node has no running replica of a shard.
#[derive(Clone, PartialEq)]
pub(crate) struct Mishap {
    pub cause: String,
    /// It has lost votes, entries or state.
    pub is_ruin: bool,
    /// The end of its log, if that can still be read.
    pub last: Option<LogId>,
}

/// Doubles the pause before each attempt, for as long as failures follow each other closely.
#[derive(Default)]
pub(super) struct Backoff(Option<(Instant, Duration)>);

impl Backoff {
    fn next(&mut self) -> Duration {
        let recent = self.0.filter(|(since, pause)| since.elapsed() < *pause + LONGEST_PAUSE);
        let pause = recent.map_or(FIRST_PAUSE, |(_, pause)| LONGEST_PAUSE.min(2 * pause));
        self.0.insert((Instant::now(), pause)).1
    }
}

impl Shard {
    pub(crate) fn mishap(&self) -> Option<Mishap> {
        self.local.read().mishap.clone()
    }

    /// Whether a ruined replica lies set aside.
    pub(crate) fn is_rebuilding(&self) -> bool {
        self.local.read().is_rebuilding
    }
}

impl Supervisor<'_> {
    /// The mishap of a replica that will not open.
    pub(super) async fn diagnose(self, error: &io::Error) -> Mishap {
        let (path, options, is_ruin) = (self.path(), self.options(), is_damage(error));
        let mut last = None;
        if is_ruin {
            last = blocking(move || Store::log_end(&path, &options)).await.ok().flatten();
        }
        Mishap { cause: error.to_string(), is_ruin, last: last.map(raft_id) }
    }

    pub(super) fn note(self, mut mishap: Mishap) {
        let (shard, is_alone) = (self.shard.id, self.others().is_empty());
        if mishap.is_ruin && is_alone {
            mishap.cause += "; no other node has a copy, so it is left as it is: restore a backup";
        }
        if self.shard.local.write().mishap.replace(mishap.clone()).as_ref() != Some(&mishap) {
            tracing::error!(%shard, cause = mishap.cause, "this node's replica is out of service");
        }
    }

    /// Waits until the replica may be opened again after a mishap, as it is or empty.
    pub(super) async fn convalesce(self, mishap: &Mishap, backoff: &mut Backoff) {
        if !mishap.is_ruin {
            return sleep(backoff.next()).await;
        }
        let until = Instant::now() + backoff.next().max(PAUSE_AFTER_RUIN);
        while Instant::now() < until {
            let reports = self.probe(self.others()).await;
            if reports.iter().flatten().any(|report| report.leads && report.current) {
                match self.set_aside().await {
                    Ok(()) => return,
                    Err(error) => {
                        tracing::error!(shard = %self.shard.id, %error, "cannot set a replica aside")
                    }
                }
                return sleep(PAUSE_AFTER_RUIN).await;
            }
            sleep(ROUND).await;
        }
    }

    async fn set_aside(self) -> io::Result<()> {
        let (path, aside) = (self.path(), self.aside());
        let disk = Arc::clone(&self.cluster.config().seams.disk);
        let moved = blocking(move || {
            disk.create_folder(&aside)?;
            let mut places = (1..).map(|number: u32| aside.join(number.to_string()));
            let place = places.find(|place| !place.exists()).expect("there are enough numbers");
            fs::rename(&path, &place)?;
            disk.sync_folder(&aside)?;
            path.parent().map_or(Ok(()), |shards| disk.sync_folder(shards))?;
            Ok(place)
        });
        let (shard, place) = (self.shard.id, moved.await?);
        tracing::warn!(%shard, to = %place.display(), "set a damaged replica aside; rebuilding it");
        self.shard.local.write().is_rebuilding = true;
        Ok(())
    }

    /// Deletes what was set aside, whenever the group is whole.
    pub(super) async fn clear_away(self) -> Infallible {
        self.shard.local.write().is_rebuilding |= self.aside().exists();
        let remains = self.remains();
        _ = blocking(move || fs::remove_dir_all(remains)).await;
        loop {
            sleep(4 * ROUND).await;
            if self.shard.is_rebuilding() && self.is_group_whole().await == Some(true) {
                let shard = self.shard.id;
                match self.delete(self.aside()).await {
                    Ok(()) => tracing::info!(%shard, "rebuilt; deleted the damaged replica"),
                    Err(error) => tracing::warn!(%shard, %error, "cannot delete a damaged replica"),
                }
                self.shard.local.write().is_rebuilding = false;
            }
        }
    }

    /// Renames it first, so that a crash leaves no half of it in its place.
    pub(super) async fn delete(self, folder: PathBuf) -> io::Result<()> {
        let (remains, disk) = (self.remains(), Arc::clone(&self.cluster.config().seams.disk));
        blocking(move || {
            fs::rename(&folder, &remains)?;
            folder.parent().map_or(Ok(()), |shards| disk.sync_folder(shards))?;
            fs::remove_dir_all(remains)
        })
        .await
    }

    async fn is_group_whole(self) -> Option<bool> {
        let map = self.cluster.current_map(Instant::now() + REQUEST_TIMEOUT).await.ok()?;
        let mut voters: Vec<_> = map.placement(self.shard.id)?.voters.iter().copied().collect();
        // On a disk with no room for both, the new replica could never be finished.
        if self.cluster.volume.space().room > Room::Ample {
            voters.retain(|&node| node != self.cluster.config().node);
        }
        let is_sound = |it: ReplicaReport| it.votes && it.current && it.damage.is_none();
        let reports = self.probe(voters).await;
        Some(!reports.is_empty() && reports.into_iter().all(|report| report.is_some_and(is_sound)))
    }

    async fn probe(self, nodes: Vec<NodeId>) -> Vec<Option<ReplicaReport>> {
        let probe = async |node| {
            let report = match node == self.cluster.config().node {
                true => self.cluster.report(true).await,
                false => self.cluster.peers.inspect(node, true).await.ok()?,
            };
            report.replica(self.shard.id).cloned()
        };
        join_all(nodes.into_iter().map(probe)).await
    }

    /// The other nodes that hold the shard.
    fn others(self) -> Vec<NodeId> {
        let map = self.cluster.map();
        let holders = map.placement(self.shard.id).into_iter().flat_map(|it| it.holders());
        holders.filter(|&node| node != self.cluster.config().node).collect()
    }

    fn remains(self) -> PathBuf {
        self.path().with_extension("deleted")
    }

    fn aside(self) -> PathBuf {
        self.path().with_extension("damaged")
    }
}
