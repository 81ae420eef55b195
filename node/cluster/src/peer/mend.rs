//! Both ends of the calls that a replica makes after its disk has failed it.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use futures::Stream;
use futures::stream::{FuturesUnordered, StreamExt};
use tercet_model::{NodeId, ShardId};
use tercet_store::Flaw;
use tokio::time::timeout;
use tonic::Status;

use super::wire::{self, CopiesRequest, CopiesResponse, LogEndRequest};
use super::wire::{copies_request, copies_response};
use super::{Peers, Traffic, promptly};
use crate::Shard;
use crate::raft::{LeaderId, LogId, Vote};
use crate::replica;

const FETCH_TIMEOUT: Duration = Duration::from_secs(3);

pub(crate) struct LogEnd {
    pub last: Option<LogId>,
    /// As whom the replica leads, if it takes itself for the leader.
    pub leads: Option<LeaderId>,
}

impl Peers {
    /// For each other holder of `shard` that answers, what it has of each payload.
    pub(crate) fn fetch_copies(
        &self,
        shard: ShardId,
        flaws: &[Flaw],
    ) -> impl Stream<Item = Vec<Option<Bytes>>> + use<> {
        let wanted =
            |&Flaw { index, len, checksum }| copies_request::Wanted { index, len, checksum };
        let request = CopiesRequest { shard: shard.0, wanted: flaws.iter().map(wanted).collect() };
        let fetch = |node| {
            let (client, request) = (self.client(node, Traffic::Read), request.clone());
            async move {
                let mut client =
                    client.ok()?.max_decoding_message_size(tercet_framing::MAX_MESSAGE_BYTES);
                let response =
                    timeout(FETCH_TIMEOUT, client.fetch_copies(request)).await.ok()?.ok()?;
                Some(response.into_inner().copies.into_iter().map(|copy| copy.bytes).collect())
            }
        };
        let map = self.directory.map();
        let holders = map.placement(shard).into_iter().flat_map(|placement| placement.holders());
        let calls = holders.filter(|&node| node != self.config.node).map(fetch);
        calls.collect::<FuturesUnordered<_>>().filter_map(std::future::ready)
    }

    pub(crate) async fn log_end(&self, shard: ShardId, node: NodeId) -> Result<LogEnd, Status> {
        let mut client = self.client(node, Traffic::Control)?;
        let end = promptly(client.find_log_end(LogEndRequest { shard: shard.0 })).await?;
        let leads = end.leads.map(|vote| Vote::from(vote).leader_id);
        Ok(LogEnd { last: end.last.map(Into::into), leads })
    }
}

pub(super) async fn copies(
    shard: &Shard,
    request: CopiesRequest,
) -> Result<CopiesResponse, Status> {
    let store = shard.replica().map(|replica| Arc::clone(&replica.store)).ok_or_else(not_open)?;
    let flaw = |copies_request::Wanted { index, len, checksum }| Flaw { index, len, checksum };
    let copies = replica::copies(store, request.wanted.into_iter().map(flaw).collect()).await?;
    let copies = copies.into_iter().map(|bytes| copies_response::Found { bytes });
    Ok(CopiesResponse { copies: copies.collect() })
}

pub(super) fn log_end(shard: &Shard) -> Result<wire::LogEnd, Status> {
    let Some(replica) = shard.replica() else {
        // A ruined replica will never vote, but its log may show that an entry was confirmed.
        let ruin = shard.mishap().filter(|mishap| mishap.is_ruin).ok_or_else(not_open)?;
        return Ok(wire::LogEnd { last: ruin.last.map(Into::into), leads: None });
    };
    let (leader, last) = (replica.known_leader(), replica.last_entry());
    // A later leader may have truncated the log in between.
    let leader = leader.filter(|it| it.node_id == replica.id && replica.known_leader() == leader);
    let leads = leader.map(|leader_id| Vote { leader_id, committed: true }.into());
    Ok(wire::LogEnd { last: last.map(Into::into), leads })
}

fn not_open() -> Status {
    Status::unavailable("this node has no open replica of the shard")
}
