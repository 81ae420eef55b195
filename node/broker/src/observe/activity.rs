//! The totals that each node tells the others, so that any can show the whole cluster's traffic.

use std::sync::Arc;

use minicbor::{Decode, Encode};
use parking_lot::Mutex;
use tercet_cluster::{Cluster, Pulse};
use tercet_model::{NodeId, Result};

use super::meters::LATENCY_BUCKETS;
use super::{Flow, Passage};
use crate::Requester;
use crate::access::{Operation, Resource};

/// What has passed through a node since it started.
#[derive(Clone, Default, Encode, Decode)]
pub struct Activity {
    /// Events and messages, by [`Flow`].
    #[n(0)]
    pub messages: [u64; 2],
    #[n(1)]
    pub bytes: [u64; 2],
    /// Stored batches, by the first of [`Self::SECONDS`] that they did not exceed. The last counts the rest.
    #[n(2)]
    pub writes: [u64; LATENCY_BUCKETS.len() + 1],
}

pub struct NodeActivity {
    pub node: NodeId,
    pub free_bytes: u64,
    pub activity: Activity,
}

impl Activity {
    pub const SECONDS: &[f64] = &LATENCY_BUCKETS;

    pub(crate) fn reported_by(cluster: &Cluster) -> Arc<Mutex<Self>> {
        let activity = Arc::<Mutex<Self>>::default();
        let shared = Arc::clone(&activity);
        cluster.report_activity(move || tercet_engine::encode(&*shared.lock()).into());
        activity
    }

    pub(super) fn count(&mut self, &Passage { flow, count, bytes, began, .. }: &Passage<'_>) {
        self.messages[flow as usize] += count;
        self.bytes[flow as usize] += bytes.len() as u64;
        if flow == Flow::In {
            let taken = began.elapsed().as_secs_f64();
            self.writes[Self::SECONDS.partition_point(|&bound| bound < taken)] += 1;
        }
    }
}

impl Requester {
    /// That of each node that answers.
    pub async fn activity(&self) -> Result<Vec<NodeActivity>> {
        self.require(Operation::Monitor, &Resource::cluster())?;
        let read = |Pulse { node, free_bytes, activity }| NodeActivity {
            node,
            free_bytes,
            activity: tercet_engine::decode(&activity).unwrap_or_default(),
        };
        Ok(self.broker.cluster.pulses().await.into_iter().map(read).collect())
    }
}
