//! Managing the cluster, its hubs and their consumer groups.

mod cluster;
mod groups;
mod hubs;

pub use self::cluster::{ClusterSettings, ClusterUpdate};
pub use self::groups::{Group, GroupMember, GroupProgress, PartitionProgress};
pub use self::hubs::HubSettings;
