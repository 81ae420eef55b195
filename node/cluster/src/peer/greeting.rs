//! Calls to a node as a whole: who it is, which map it has, and how its replicas are.

use std::collections::BTreeMap;

use futures::future::join_all;
use tercet_engine::map::{Map, Member};
use tercet_engine::{decode, encode};
use tercet_model::{NodeId, ShardId};
use tercet_store::checksum;
use tokio::time::Instant;
use tonic::Status;

use super::wire::{Greeting, InspectRequest, MapStamp, ReplicaReport, Report, Room};
use super::{Client, Peers, Traffic, endpoint, promptly};

impl Peers {
    /// Leaves both nodes with the later of their maps, and returns the other's room.
    pub(crate) async fn greet(&self, node: NodeId) -> Result<Room, Status> {
        self.exchange_maps(self.client(node, Traffic::Control)?).await.map(|(_, room)| room)
    }

    /// Greets whichever node is at `address`, and says which that is.
    pub(crate) async fn introduce(&self, address: &str) -> Result<Member, String> {
        let greet = async {
            self.exchange_maps(Client::new(self.connect(&endpoint(address)?, None))).await
        };
        greet.await.map(|(member, _)| member).map_err(|status| cause_of(&status))
    }

    async fn exchange_maps(&self, mut client: Client) -> Result<(Member, Room), Status> {
        let asked = Instant::now();
        let theirs = promptly(client.greet(self.greeting(u64::MAX))).await?;
        let (member, room): (Member, _) = (decode(&theirs.member).map_err(refused)?, theirs.room());
        self.time.hear(member.id, theirs.clock, asked);
        let ours = self.answer_greeting(theirs)?;
        if ours.later_map.is_some() {
            promptly(client.greet(ours)).await?;
        }
        Ok((member, room))
    }

    pub(super) fn answer_greeting(&self, greeting: Greeting) -> Result<Greeting, Status> {
        let MapStamp { version, lineage, .. } = greeting.map.unwrap_or_default();
        self.directory.require_kin(version, lineage).map_err(refused)?;
        if let Some(map) = greeting.later_map {
            self.directory.adopt(decode(&map).map_err(refused)?).map_err(refused)?;
        }
        Ok(self.greeting(version))
    }

    /// For a node whose map has `their_version`.
    fn greeting(&self, their_version: u64) -> Greeting {
        let map = self.directory.map();
        Greeting {
            member: encode(self.config.this_node()).into(),
            map: Some(MapStamp::from(&*map)),
            clock: Some(self.time.reading()),
            later_map: (map.version > their_version).then(|| encode(&*map).into()),
            ..Greeting::default()
        }
    }

    pub(crate) async fn inspect(&self, node: NodeId, probe: bool) -> Result<Report, String> {
        let call =
            async { self.client(node, Traffic::Control)?.inspect(InspectRequest { probe }).await };
        let report = promptly(call).await.map_err(|status| cause_of(&status))?;
        let MapStamp { version, lineage, .. } = report.map.unwrap_or_default();
        self.directory.require_kin(version, lineage).map_err(|error| error.to_string())?;
        Ok(report)
    }

    /// The reports of those of the `nodes` that are not this one.
    pub(crate) async fn inspect_all(
        &self,
        mut nodes: Vec<NodeId>,
    ) -> BTreeMap<NodeId, Result<Report, String>> {
        nodes.retain(|&node| node != self.config.node);
        let ask = async |node| (node, self.inspect(node, false).await);
        join_all(nodes.into_iter().map(ask)).await.into_iter().collect()
    }
}

fn refused(error: tercet_model::Error) -> Status {
    Status::failed_precondition(error.message())
}

/// What went wrong, without the layers of the transport around it.
fn cause_of(status: &Status) -> String {
    use std::error::Error as _;
    if status.code() == tonic::Code::Unimplemented {
        return "that is not a node's peer port".to_owned();
    }
    let causes = std::iter::successors(status.source(), |cause| (*cause).source());
    causes.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

impl From<&Map> for MapStamp {
    fn from(map: &Map) -> Self {
        let outline = || (map.nodes.keys().collect::<Vec<_>>(), &map.shards);
        let draft = if map.version == 0 { checksum(&encode(&outline())) } else { 0 };
        Self { version: map.version, lineage: map.lineage, draft }
    }
}

impl Report {
    pub(crate) fn replica(&self, shard: ShardId) -> Option<&ReplicaReport> {
        self.replicas.iter().find(|replica| replica.shard == shard.0)
    }
}
