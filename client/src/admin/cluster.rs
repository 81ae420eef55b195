//! The state and the settings of the cluster.

use tercet_model::{NodeId, Result, Switch, Throughput};
use tercet_proto::{from_setting, to_setting, v1};

use crate::{Client, ClusterStatus};

/// The settings that all hubs share.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterSettings {
    /// Limits all hubs together, besides their own units.
    pub throughput: Option<Throughput>,
}

/// Changes to the [`ClusterSettings`]. Those that are `None` stay as they are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct ClusterUpdate {
    /// The limit on the traffic of all hubs together.
    pub throughput: Option<Switch<Throughput>>,
}

impl Client {
    /// The state of every node and replica, and the captures that are stuck.
    pub async fn status(&self) -> Result<ClusterStatus> {
        let request = v1::GetStatusRequest {};
        self.read(request, async |node, request| node.cluster().get_status(request).await).await
    }

    /// A node in `zone`. The error for a zone that the cluster lacks names those that it has.
    pub fn node_in(&self, zone: &str) -> Result<NodeId> {
        self.router.node_in(zone)
    }

    /// The zone of `node`, if the cluster has such a node.
    pub fn zone_of(&self, node: NodeId) -> Option<String> {
        self.router.zone_of(node)
    }

    /// The settings that all hubs share.
    pub async fn cluster_settings(&self) -> Result<ClusterSettings> {
        let request = v1::GetSettingsRequest {};
        let settings =
            self.read(request, async |node, request| node.cluster().get_settings(request).await);
        to_settings(settings.await?)
    }

    /// Changes the settings that all hubs share.
    pub async fn update_cluster(&self, update: ClusterUpdate) -> Result<ClusterSettings> {
        let request =
            v1::ClusterSettings { throughput: update.throughput.map(to_setting), shards: None };
        let settings = self
            .write(request, async |node, request| node.cluster().update_settings(request).await);
        to_settings(settings.await?)
    }
}

fn to_settings(settings: v1::ClusterSettings) -> Result<ClusterSettings> {
    Ok(ClusterSettings { throughput: from_setting(settings.throughput)? })
}
