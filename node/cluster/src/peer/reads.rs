//! Both ends of a read for a node that has no replica.

use bytes::Bytes;
use tercet_engine::{decode, encode, query};
use tercet_model::limits::REQUEST_TIMEOUT;
use tercet_model::{Result, ShardId};
use tercet_store::{Excerpt, Payload};
use tokio::time::Instant;
use tonic::Status;

use super::wire::read_request::{self, Excerpts, Payloads, Query};
use super::wire::read_response::Part;
use super::wire::{ReadRequest, ReadResponse, Target, required};
use super::{Peers, Traffic};
use crate::raft::ReplicaId;
use crate::replica::Replica;

/// Scattered messages are read in whole chunks, which can be many times the size of a batch.
const MAX_RESPONSE: usize = 1 << 30;

#[derive(Clone)]
pub(crate) enum Wanted {
    /// To the query with this name and these encoded arguments.
    Answer(String, Bytes),
    Payloads(Vec<u64>),
    Excerpts(Vec<Excerpt>),
}

/// How many entries the replica had applied by the end of the read, and what came of the read.
pub(crate) type Reading = (u64, Result<Vec<Option<Bytes>>>);

/// Reads once `replica` has applied `count` entries. An error means that another replica may do better.
pub(crate) async fn read_here(replica: &Replica, count: u64, wanted: Wanted) -> Result<Reading> {
    replica.reach(count, Instant::now() + REQUEST_TIMEOUT).await?;
    replica.require_running()?;
    let parts = match wanted {
        Wanted::Answer(name, arguments) => {
            replica.read(|table| Ok(vec![Some(query::answer(table, &name, &arguments)?.into())]))
        }
        Wanted::Payloads(indexes) => replica.payloads(indexes).await,
        Wanted::Excerpts(excerpts) => replica.excerpts(excerpts).await,
    };
    Ok((replica.applied(), parts))
}

impl Peers {
    /// [`read_here`], at another node's replica.
    pub(crate) async fn read(
        &self,
        shard: ShardId,
        replica: ReplicaId,
        applied: u64,
        wanted: Wanted,
    ) -> Result<Reading, Status> {
        let target = Some(Target::new(shard, replica));
        let client = self.client(replica.node(), Traffic::Read)?;
        let request = ReadRequest { target, applied, wanted: Some(wanted.into()) };
        let response = client.max_decoding_message_size(MAX_RESPONSE).read(request).await?;
        let ReadResponse { applied, parts, refusal } = response.into_inner();
        if let Some(refusal) = refusal {
            return Ok((applied, decode(&refusal).and_then(Err)));
        }
        let verify = |part: Part| {
            let payload = part.payload.map(Payload::try_from).transpose()?;
            Ok(payload.map(|payload| payload.bytes().clone()))
        };
        Ok((applied, Ok(parts.into_iter().map(verify).collect::<Result<_, Status>>()?)))
    }
}

pub(super) async fn answer(
    replica: &Replica,
    request: ReadRequest,
) -> Result<ReadResponse, Status> {
    let reading = read_here(replica, request.applied, required(request.wanted)?).await;
    let (applied, parts) = reading.map_err(|error| Status::unavailable(error.message()))?;
    let refusal = parts.as_ref().err().map(|refusal| encode(refusal).into());
    let part = |bytes: Option<Bytes>| Part { payload: bytes.map(|it| Payload::new(it).into()) };
    Ok(ReadResponse { applied, refusal, parts: parts.into_iter().flatten().map(part).collect() })
}

impl From<Wanted> for read_request::Wanted {
    fn from(wanted: Wanted) -> Self {
        let excerpt = |Excerpt { index, bytes, chunks }| {
            let (lens, checksums) = chunks.into_iter().unzip();
            read_request::Excerpt { index, start: bytes.start, lens, checksums }
        };
        match wanted {
            Wanted::Answer(name, arguments) => Self::Query(Query { name, arguments }),
            Wanted::Payloads(indexes) => Self::Payloads(Payloads { indexes }),
            Wanted::Excerpts(all) => {
                Self::Excerpts(Excerpts { excerpts: all.into_iter().map(excerpt).collect() })
            }
        }
    }
}

impl From<read_request::Wanted> for Wanted {
    fn from(wanted: read_request::Wanted) -> Self {
        use read_request::Wanted as Wire;
        let excerpt = |read_request::Excerpt { index, start, lens, checksums }| Excerpt {
            index,
            bytes: start..start + lens.iter().sum::<u32>(),
            chunks: lens.into_iter().zip(checksums).collect(),
        };
        match wanted {
            Wire::Query(Query { name, arguments }) => Self::Answer(name, arguments),
            Wire::Payloads(Payloads { indexes }) => Self::Payloads(indexes),
            Wire::Excerpts(Excerpts { excerpts }) => {
                Self::Excerpts(excerpts.into_iter().map(excerpt).collect())
            }
        }
    }
}
