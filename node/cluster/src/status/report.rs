//! What a node says of its own replicas.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use openraft::LogIdOptionExt;
use tercet_model::ShardId;
use tokio::time::Instant;

use crate::peer::wire::{ReplicaReport, Report};
use crate::volume::Space;
use crate::{Cluster, Shard};

/// A replica counts as current if it can catch up in this time.
const PROBE_TIMEOUT: Duration = Duration::from_millis(500);

impl Cluster {
    pub(crate) async fn report(&self, probe: bool) -> Report {
        let replicas = join_all(self.shards().iter().map(|shard| report(shard, probe))).await;
        let Space { free_bytes, room } = self.volume.space();
        let mishap = |shard: &Arc<Shard>| Some((shard.id.0, shard.mishap()?.cause));
        Report {
            replicas: replicas.into_iter().flatten().collect(),
            map: Some((&*self.map()).into()),
            stopping: self.is_stopping(),
            contacts: self.contacts(),
            activity: self.activity.get().map(|tell| tell()).unwrap_or_default(),
            free_bytes,
            room: room.into(),
            out_of_service: self.shards().iter().filter_map(mishap).collect(),
        }
    }
}

async fn report(shard: &Shard, probe: bool) -> Option<ReplicaReport> {
    let replica = shard.replica()?;
    let is_probed =
        probe && (replica.keeps_up() || replica.is_leader() || shard.id == ShardId::CATALOG);
    let current = is_probed && shard.catch_up(Instant::now() + PROBE_TIMEOUT).await.is_ok();
    let metrics = replica.metrics();
    let voter_sets = metrics.committed_membership_config.get_joint_config();
    Some(ReplicaReport {
        shard: shard.id.0,
        replica: replica.id.0,
        founded: metrics.membership_config.log_id().is_some(),
        votes: !voter_sets.is_empty() && voter_sets.iter().all(|set| set.contains(&replica.id)),
        leads: metrics.state.is_leader(),
        current,
        term: metrics.current_term,
        applied: metrics.last_applied.next_index(),
        disk_bytes: replica.store.disk_bytes(),
        damage: replica.store.damage(),
        stalled: replica.is_stalled(),
        fault: replica.fault().map(str::to_owned),
        ruined: replica.store.ruin().is_some(),
        mended: replica.store.mended(),
        rebuilding: shard.is_rebuilding(),
    })
}
