//! The changes that the catalog takes.

use minicbor::{Decode, Encode};
use tercet_model::{
    Capture, Compaction, GroupName, HubId, HubName, MaxAge, MaxBytes, Retention, ShardId, Switch,
    Throughput, Timestamp,
};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Command {
    #[n(0)]
    CreateHub {
        #[n(0)]
        name: HubName,
        #[n(1)]
        partition_count: u32,
        #[n(2)]
        retention: Retention,
        /// The shards that may hold its partitions; at least one.
        #[n(3)]
        shards: Vec<ShardId>,
        /// Tells a retry from another attempt to use the name.
        #[n(4)]
        request: Option<u64>,
        #[n(5)]
        #[cbor(default)]
        features: Features,
    },
    /// Settings that are `None` stay as they are.
    #[n(1)]
    UpdateHub {
        #[n(0)]
        name: HubName,
        #[n(1)]
        max_age: Option<MaxAge>,
        #[n(2)]
        max_bytes: Option<MaxBytes>,
        #[n(3)]
        partition_count: Option<u32>,
        #[n(4)]
        #[cbor(default)]
        features: Features,
        /// The hub retains no event that was given its partition before this time. Needed to turn
        /// compaction on in a hub that has grown.
        #[n(5)]
        routed_since: Option<Timestamp>,
    },
    #[n(2)]
    DeleteHub(#[n(0)] HubName, #[n(1)] Option<HubId>),
    #[n(3)]
    CreateGroup {
        #[n(0)]
        hub: HubName,
        #[n(1)]
        name: GroupName,
        #[n(2)]
        request: Option<u64>,
    },
    #[n(4)]
    DeleteGroup(#[n(0)] HubName, #[n(1)] GroupName),
    /// The shard has fulfilled the intent with this sequence number.
    #[n(5)]
    Settle(#[n(0)] ShardId, #[n(1)] u64),
    #[n(6)]
    ThrottleCluster(#[n(0)] Option<Throughput>),
    /// Takes auto-inflate's next step for a hub or the cluster, unless its units are no longer these.
    #[n(7)]
    Inflate(#[n(0)] Option<HubName>, #[n(1)] u32),
}

/// Changes to the settings that are off in a new hub.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Features {
    #[n(0)]
    pub capture: Option<Switch<Capture>>,
    #[n(1)]
    pub compaction: Option<Switch<Compaction>>,
    #[n(2)]
    pub throughput: Option<Switch<Throughput>>,
}
