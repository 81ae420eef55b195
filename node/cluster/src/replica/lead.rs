//! Hands the lead to another voter: to the one that should have it, or away from one that should not.

use std::cmp::Reverse;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::{sleep, timeout};

use super::Replica;
use super::steward::Round;
use crate::Cluster;
use crate::raft::ReplicaId;

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(2);
/// A hand-over that fails costs an election, so it is not tried again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);

impl Round<'_> {
    /// The lead belongs with the map's choice. It does not stay with a replica that is leaving, or with
    /// one that is damaged: a leader must be able to send every event to a replica that lacks it.
    /// Nor does it stay on a disk that has stalled, or is fuller than another.
    pub(super) async fn pass_the_lead(&self) {
        let (map, own) = (self.cluster.map(), self.replica.id);
        let Some(placement) = map.placement(self.replica.shard) else { return };
        let must_yield = !placement.voters.contains(&own.node())
            || self.replica.store.damage().is_some()
            || self.replica.is_stalled();
        let is_heir = |voter: ReplicaId| {
            let room = self.replica.room_of(voter).cmp(&self.replica.room_of(own));
            (voter.node() == placement.leader && room.is_le()
                || (must_yield || room.is_lt()) && placement.voters.contains(&voter.node()))
                && self.keeps_up(voter)
        };
        if self.transfer(is_heir).await == Some(false) {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    /// Hands the lead to the furthest of the other voters that `is_heir` and is fit to lead. Says whether
    /// that worked, if there was one.
    async fn transfer(&self, is_heir: impl Fn(ReplicaId) -> bool) -> Option<bool> {
        let Replica { shard, id, raft, peers, .. } = self.replica;
        let mut heirs: Vec<_> = self.voters().filter(|&it| it != *id && is_heir(it)).collect();
        heirs.sort_by_key(|&heir| Reverse(self.matched(heir)));
        let reports = peers.inspect_all(heirs.iter().map(|heir| heir.node()).collect()).await;
        let is_fit = |heir: &ReplicaId| {
            let report = reports[&heir.node()].as_ref().ok().filter(|report| !report.stopping);
            report
                .and_then(|report| report.replica(*shard))
                .is_some_and(|it| it.damage.is_none() && !it.stalled)
        };
        let heir = heirs.into_iter().find(is_fit)?;
        tracing::info!(%shard, node = %heir.node(), "handing over the lead");
        _ = raft.trigger().transfer_leader(heir).await;
        let mut server = raft.server_metrics();
        let succeeded =
            server.wait_until(|server| server.current_leader.is_some_and(|it| it != *id));
        Some(timeout(TRANSFER_TIMEOUT, succeeded).await.is_ok())
    }
}

impl Replica {
    /// Gives up the lead, if another voter can take it, and seeks it no more.
    pub(crate) async fn hand_over(&self, cluster: &Cluster) {
        self.raft.runtime_config().elect(false);
        if self.is_leader() {
            let round =
                Round { cluster, replica: self, metrics: &self.metrics(), committed_before: None };
            round.transfer(|voter| round.answers(voter)).await;
        }
    }
}
