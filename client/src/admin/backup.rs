//! Reads every shard as of one moment, for `tercet backup`.

use std::sync::{Arc, Weak};
use std::time::Duration;

use futures::future::try_join_all;
use tercet_model::{Error, ErrorKind, Result, ShardId, Timestamp};
use tercet_proto::v1::read_shard_request::Step;
use tercet_proto::v1::read_shard_response::Step as Answer;
use tercet_proto::v1::{ReadShardRequest, ReadShardResponse, ShardChunk, ShardPosition, Signal};
use tokio::sync::mpsc;
use tokio::time::Instant;
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::{Response, Status, Streaming};

use crate::Client;
use crate::client::Failed;
use crate::link::Link;
use crate::retry::{ATTEMPT_TIMEOUT, verdict};

/// An attempt that fails may have held writes up, so they get this long to catch up.
const REST: Duration = Duration::from_secs(1);
/// Well within the time after which a node takes a backup for stalled.
const REMINDER_INTERVAL: Duration = Duration::from_secs(30);

type Requests = mpsc::UnboundedSender<ReadShardRequest>;

/// A shard as it was at one moment. Its node keeps what it held then, until this is dropped or none of
/// the shards has been read for ten minutes.
pub struct FrozenShard {
    position: ShardPosition,
    time: Timestamp,
    link: Link,
    requests: Requests,
    responses: Streaming<ReadShardResponse>,
    /// Present until it is read.
    turn: Option<Arc<Requests>>,
    /// The turns of all shards, and when this one last reminded their nodes of them.
    turns: (Arc<[Weak<Requests>]>, Instant),
}

impl Client {
    /// Freezes every shard at the same moment, and returns them in the order of their ids. Writes
    /// wait meanwhile, for about two round trips.
    pub async fn freeze(&self) -> Result<Vec<FrozenShard>> {
        let mut retry = self.retry();
        loop {
            let catalog = self.open_shard(ShardId::CATALOG).await?;
            let others = (1..=2 * catalog.position.shards).map(|id| self.open_shard(ShardId(id)));
            let others = try_join_all(others).await?;
            match self.freeze_together([catalog].into_iter().chain(others).collect()).await {
                Ok(frozen) => return Ok(frozen),
                Err(failure) => retry.pause(failure).await.map_err(|last| verdict(&last, false))?,
            }
            tokio::time::sleep(REST).await;
        }
    }

    async fn open_shard(&self, id: ShardId) -> Result<FrozenShard> {
        let open = async |link: Link, id: ShardId| {
            let (requests, sent) = mpsc::unbounded_channel();
            _ = requests.send(ReadShardRequest { step: Some(Step::Open(id.0)) });
            let call = link.backups().read_shard(UnboundedReceiverStream::new(sent)).await?;
            let mut responses = call.into_inner();
            let position = next_position(&mut responses).await?;
            let (turn, turns) =
                (Some(Arc::new(requests.clone())), (Arc::default(), Instant::now()));
            let time = Timestamp::default();
            Ok(Response::new(FrozenShard {
                position,
                time,
                link,
                requests,
                responses,
                turn,
                turns,
            }))
        };
        self.attempt(id, id, open).await.map_err(Failed::into_read_error)
    }

    /// Each shard is unchanged from before the last is held until after the first is released.
    async fn freeze_together(&self, mut shards: Vec<FrozenShard>) -> Result<Vec<FrozenShard>> {
        try_join_all(shards.iter_mut().map(|shard| shard.take(Step::Hold(Signal {})))).await?;
        let time = self.now();
        try_join_all(shards.iter_mut().map(|shard| shard.take(Step::Release(Signal {})))).await?;
        if shards.len() != 1 + 2 * shards[0].position.shards as usize {
            return Err(Error::unavailable("the cluster is gaining shards"));
        }
        let turns: Arc<[_]> = shards.iter().flat_map(|it| &it.turn).map(Arc::downgrade).collect();
        for shard in &mut shards {
            (shard.time, shard.turns.0) = (time, Arc::clone(&turns));
        }
        Ok(shards)
    }
}

impl FrozenShard {
    /// How far it had come.
    pub fn position(&self) -> &ShardPosition {
        &self.position
    }

    /// The moment, which is the same for all shards.
    pub fn time(&self) -> Timestamp {
        self.time
    }

    /// Asks for the chunks, without the payloads before `index`.
    pub fn read_from(&mut self, index: u64) {
        self.turn = None;
        self.send(Step::ReadFrom(index));
    }

    /// After an error, the cluster must be frozen again.
    pub async fn next_chunk(&mut self) -> Result<Option<ShardChunk>> {
        self.remind_of_other_shards();
        let response = self.link.within(ATTEMPT_TIMEOUT, self.responses.message()).await?;
        match response.ok_or_else(|| self.link.hang_up())?.step {
            Some(Answer::Chunk(chunk)) => Ok(Some(chunk)),
            Some(Answer::End(Signal {})) => Ok(None),
            _ => Err(Error::new(ErrorKind::InvalidArgument, "a node has answered out of turn")),
        }
    }

    fn remind_of_other_shards(&mut self) {
        let (turns, reminded) = &mut self.turns;
        if reminded.elapsed() >= REMINDER_INTERVAL {
            *reminded = Instant::now();
            for waiting in turns.iter().filter_map(Weak::upgrade) {
                _ = waiting.send(ReadShardRequest { step: Some(Step::Wait(Signal {})) });
            }
        }
    }

    async fn take(&mut self, step: Step) -> Result<()> {
        self.send(step);
        self.position =
            self.link.within(ATTEMPT_TIMEOUT, next_position(&mut self.responses)).await?;
        Ok(())
    }

    /// If the call has ended, its answer says why.
    fn send(&self, step: Step) {
        _ = self.requests.send(ReadShardRequest { step: Some(step) });
    }
}

async fn next_position(
    responses: &mut Streaming<ReadShardResponse>,
) -> Result<ShardPosition, Status> {
    match responses.message().await?.and_then(|response| response.step) {
        Some(Answer::Position(position)) => Ok(position),
        _ => Err(Status::unavailable("the call ended early")),
    }
}
