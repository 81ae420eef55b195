//! This node's own health, in figures. Unlike the status, it needs no other node.

use tercet_engine::map::Presence;
use tercet_model::ShardId;

use crate::Cluster;
use crate::peer::wire::Room;

pub struct Vitals {
    pub nodes: usize,
    /// This one included.
    pub nodes_in_contact: usize,
    pub free_bytes: u64,
    /// Less than the reserve is free.
    pub is_disk_full: bool,
    pub replicas: Vec<ReplicaVitals>,
}

#[derive(Default)]
pub struct ReplicaVitals {
    pub shard: u32,
    pub leads: bool,
    /// It runs, and has caught up with a leader that has a majority.
    pub is_current: bool,
    pub is_damaged: bool,
    pub is_stalled: bool,
    pub term: u64,
    pub applied: u64,
    pub disk_bytes: u64,
    pub mended: u64,
}

impl Cluster {
    /// Takes half a second while a replica cannot catch up.
    pub async fn vitals(&self) -> Vitals {
        let (report, map) = (self.report(true).await, self.map());
        let held = map.placements().filter(|&(id, _)| map.holds(self.config().node, id));
        let replica = |id: ShardId| {
            let missing = ReplicaVitals { shard: id.0, ..ReplicaVitals::default() };
            report.replica(id).map_or(missing, |it| ReplicaVitals {
                shard: id.0,
                leads: it.leads && it.current,
                is_current: it.current && it.fault.is_none(),
                is_damaged: it.damage.is_some() || it.ruined,
                is_stalled: it.stalled,
                term: it.term,
                applied: it.applied,
                disk_bytes: it.disk_bytes,
                mended: it.mended,
            })
        };
        let is_in_contact =
            |node: &&_| matches!(self.presence(**node), Presence::Up | Presence::Full);
        Vitals {
            nodes: map.nodes.len(),
            nodes_in_contact: map.nodes.keys().filter(is_in_contact).count(),
            free_bytes: report.free_bytes,
            is_disk_full: report.room() > Room::Ample,
            replicas: held.map(|(id, _)| replica(id)).collect(),
        }
    }
}
