//! Hands the lead to another voter: to the one that should have it, or away from one that should not.

use std::cmp::Reverse;
use std::time::Duration;

use openraft::async_runtime::WatchReceiver;
use tokio::time::{Instant, sleep, timeout};

use super::Replica;
use super::steward::Round;
use crate::Cluster;
use crate::raft::ReplicaId;

const TRANSFER_TIMEOUT: Duration = Duration::from_secs(2);
/// A hand-over that fails costs an election, so it is not tried again at once.
const PAUSE_AFTER_FAILURE: Duration = Duration::from_secs(3);
/// Nodes notice a change a second or two apart, which must not move the lead.
const OUTREACH_PATIENCE: Duration = Duration::from_secs(3);

impl Round<'_> {
    /// The lead belongs with the map's choice. It does not stay with a replica that is leaving, or with
    /// one that is damaged: a leader must be able to send every event to a replica that lacks it.
    /// Nor does it stay on a disk that has stalled, or is fuller than another. And it goes to the node that is
    /// in contact with the most others, since a leader needs the catalog, and other shards need it.
    pub(super) async fn pass_the_lead(&self) {
        let (map, own) = (self.cluster.map(), self.replica.id);
        let Some(placement) = map.placement(self.replica.shard) else { return };
        let must_yield = !placement.voters.contains(&own.node())
            || self.replica.store.damage().is_some()
            || self.replica.is_stalled();
        let room = |voter| self.replica.room_of(voter).cmp(&self.replica.room_of(own));
        let may_lead =
            |voter: ReplicaId| placement.voters.contains(&voter.node()) && self.keeps_up(voter);
        let is_needed = |voter| must_yield || room(voter).is_lt();
        let is_preferred =
            |voter: ReplicaId| voter.node() == placement.leader && room(voter).is_le();
        let contacts = self.cluster.contacts();
        let misses_some = (contacts as usize) + 1 < map.nodes.len();

        let is_asked = |it| {
            may_lead(it) && (is_needed(it) || is_preferred(it) || misses_some && room(it).is_le())
        };
        let heirs = self.fit_heirs(is_asked).await;
        let is_outreached =
            self.stays_outreached(heirs.iter().any(|&(_, theirs)| theirs > contacts));
        let heir = heirs.into_iter().find(|&(voter, theirs)| {
            is_needed(voter)
                || is_preferred(voter) && theirs >= contacts
                || is_outreached && theirs > contacts
        });
        if let Some((heir, _)) = heir
            && !self.transfer(heir).await
        {
            sleep(PAUSE_AFTER_FAILURE).await;
        }
    }

    /// Whether another voter has had more contacts for a while, given whether one has now.
    fn stays_outreached(&self, is_now: bool) -> bool {
        let mut since = self.replica.outreached_since.lock();
        *since = is_now.then(|| since.unwrap_or_else(Instant::now));
        since.take_if(|since| since.elapsed() >= OUTREACH_PATIENCE).is_some()
    }

    /// Those of the other voters that are `asked` and fit to lead, the furthest first, with their contacts.
    async fn fit_heirs(&self, is_asked: impl Fn(ReplicaId) -> bool) -> Vec<(ReplicaId, u32)> {
        let Replica { shard, id, peers, .. } = self.replica;
        let mut heirs: Vec<_> = self.voters().filter(|&it| it != *id && is_asked(it)).collect();
        heirs.sort_by_key(|&heir| Reverse(self.matched(heir)));
        let reports = peers.inspect_all(heirs.iter().map(|heir| heir.node()).collect()).await;
        let if_fit = |heir: ReplicaId| {
            let report =
                reports.get(&heir.node())?.as_ref().ok().filter(|report| !report.stopping)?;
            let replica = report.replica(*shard)?;
            (replica.damage.is_none() && !replica.stalled).then_some((heir, report.contacts))
        };
        heirs.into_iter().filter_map(if_fit).collect()
    }

    /// Says whether it has worked.
    async fn transfer(&self, heir: ReplicaId) -> bool {
        let Replica { shard, id, raft, .. } = self.replica;
        tracing::info!(%shard, node = %heir.node(), "handing over the lead");
        _ = raft.trigger().transfer_leader(heir).await;
        let mut server = raft.server_metrics();
        let succeeded =
            server.wait_until(|server| server.current_leader.is_some_and(|it| it != *id));
        timeout(TRANSFER_TIMEOUT, succeeded).await.is_ok()
    }
}

impl Replica {
    /// Gives up the lead, if another voter can take it, and seeks it no more.
    pub(crate) async fn hand_over(&self, cluster: &Cluster) {
        self.raft.runtime_config().elect(false);
        if self.is_leader() {
            let round =
                Round { cluster, replica: self, metrics: &self.metrics(), committed_before: None };
            if let Some(&(heir, _)) = round.fit_heirs(|voter| round.answers(voter)).await.first() {
                round.transfer(heir).await;
            }
        }
    }
}
