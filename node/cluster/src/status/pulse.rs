//! What every node has done lately. Unlike the status, it probes no replica.

use bytes::Bytes;
use tercet_model::NodeId;

use crate::Cluster;
use crate::peer::wire::Report;

pub struct Pulse {
    pub node: NodeId,
    pub free_bytes: u64,
    /// See [`Cluster::report_activity`]. Empty from a node of an earlier release.
    pub activity: Bytes,
}

impl Cluster {
    /// Has this node's reports carry what `tell` gives, which must be quick and small.
    pub fn report_activity(&self, tell: impl Fn() -> Bytes + Send + Sync + 'static) {
        _ = self.activity.set(Box::new(tell));
    }

    /// Those of the nodes that answer within a second.
    pub async fn pulses(&self) -> Vec<Pulse> {
        let others = self.peers.inspect_all(self.map().nodes.keys().copied().collect()).await;
        let others = others.into_iter().filter_map(|(node, report)| Some((node, report.ok()?)));
        let pulse =
            |(node, Report { free_bytes, activity, .. })| Pulse { node, free_bytes, activity };
        others.chain([(self.config().node, self.report(false).await)]).map(pulse).collect()
    }
}
