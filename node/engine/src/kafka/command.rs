//! What the coordinator is told, and how it refuses.

use std::time::Duration;

use minicbor::bytes::ByteVec;
use minicbor::{Decode, Encode};
use tercet_model::{GroupName, HubName, PartitionId, Timestamp};

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Command {
    #[n(0)]
    pub group: GroupName,
    /// As clients spell it, which a [`GroupName`] may not allow.
    #[n(1)]
    pub id: String,
    #[n(2)]
    pub action: Action,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub enum Action {
    #[n(0)]
    Join(#[n(0)] Box<Applicant>),
    /// Asks for the member's assignment. The leader brings everyone's.
    #[n(1)]
    Sync(#[n(0)] Standing, #[n(1)] Vec<(MemberId, Allotment)>),
    #[n(2)]
    Heartbeat(#[n(0)] Standing),
    /// Removes a member by its id, its static name, or both.
    #[n(3)]
    Leave(#[n(0)] Option<MemberId>, #[n(1)] Option<String>),
    /// Asks leave to move checkpoints in these hubs. Only a member may, unless there is none.
    #[n(4)]
    Commit(#[n(0)] Option<Standing>, #[n(1)] Vec<HubName>),
    /// Forgets a group that has no members.
    #[n(5)]
    Delete,
}

/// Says when it was issued, which tells a new member from one that has expired.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Encode, Decode)]
pub struct MemberId {
    #[n(0)]
    pub issued: Timestamp,
    #[n(1)]
    pub number: u64,
}

/// Who a caller takes itself for.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Standing {
    #[n(0)]
    pub member: MemberId,
    #[n(1)]
    pub instance: Option<String>,
    #[n(2)]
    pub generation: i32,
}

#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Applicant {
    #[n(0)]
    pub id: MemberId,
    /// The id was made for this request. A static member then takes the place of its earlier self.
    #[n(1)]
    pub is_new: bool,
    /// The name of a static member.
    #[n(2)]
    pub instance: Option<String>,
    #[n(3)]
    pub client_id: String,
    #[n(4)]
    pub host: String,
    #[n(5)]
    pub session_timeout: Duration,
    #[n(6)]
    pub rebalance_timeout: Duration,
    #[n(7)]
    pub protocol_type: String,
    /// Best first, each with what the leader should know.
    #[n(8)]
    pub protocols: Vec<(String, ByteVec)>,
    /// Those that it subscribes to, if that is known.
    #[n(9)]
    pub hubs: Vec<HubName>,
}

/// What the leader gives a member.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct Allotment {
    #[cbor(n(0), with = "minicbor::bytes")]
    pub encoded: Vec<u8>,
    /// What that says, if it is a consumer's. Only shown to operators.
    #[n(1)]
    pub partitions: Vec<(HubName, Vec<PartitionId>)>,
}

/// The refusals that only Kafka's protocol has.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Encode, Decode)]
#[cbor(index_only)]
pub enum Objection {
    #[n(0)]
    UnknownMember,
    /// Another process has taken the static member's name.
    #[n(1)]
    Fenced,
    #[n(2)]
    WrongGeneration,
    #[n(3)]
    Rebalancing,
    #[n(4)]
    NoCommonProtocol,
    #[n(5)]
    NotEmpty,
}
