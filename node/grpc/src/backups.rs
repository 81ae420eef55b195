//! The `Backups` service.
//!
//! A stream that its caller does not read is never polled, so it could not let go of a frozen shard.
//! A task has the shard instead.

use std::time::Duration;

use futures::{StreamExt, TryStreamExt, stream};
use tercet_broker::{Freezer, Portion, Position, Requester, checksum};
use tercet_model::{Error, Result, ShardId};
use tercet_proto::to_status;
use tercet_proto::v1::read_shard_request::Step;
use tercet_proto::v1::read_shard_response::Step as Reply;
use tercet_proto::v1::{self, backups_server};
use tokio::sync::mpsc;
use tokio::time::timeout;
use tonic::codegen::BoxStream;
use tonic::{Request, Streaming};

use crate::auth::{Answer, answer};

type Requests = Streaming<v1::ReadShardRequest>;
type Replies = mpsc::Sender<Result<Reply>>;

/// How long a caller may neither send a step nor take a reply.
const MAX_IDLE: Duration = Duration::from_mins(10);

pub(crate) struct BackupsService;

#[tonic::async_trait]
impl backups_server::Backups for BackupsService {
    async fn read_shard(
        &self,
        request: Request<Requests>,
    ) -> Answer<BoxStream<v1::ReadShardResponse>> {
        answer(request, |requester, requests| async move {
            let respond = |reply| v1::ReadShardResponse { step: Some(reply) };
            let (replies, mut sent) = mpsc::channel(1);
            tokio::spawn(serve(requester, requests, replies));
            let sent = stream::poll_fn(move |cx| sent.poll_recv(cx));
            Ok(sent.map_ok(respond).map_err(to_status).boxed())
        })
        .await
    }
}

async fn serve(requester: Requester, requests: Requests, replies: Replies) {
    let outcome = tokio::select! {
        outcome = open_shard(requester, requests, &replies) => outcome,
        () = replies.closed() => return,
    };
    // This may wait for good, but the shard is free by now.
    _ = replies.send(outcome.map(|()| Reply::End(v1::Signal {}))).await;
}

async fn open_shard(requester: Requester, mut requests: Requests, replies: &Replies) -> Result<()> {
    let Step::Open(shard) = next_step(&mut requests).await? else { return Err(out_of_turn()) };
    let freezer = requester.open_for_backup(ShardId(shard)).await?;
    let failure = freezer.failure();
    tokio::select! {
        biased;
        failure = failure => Err(failure),
        outcome = read_shard(freezer, requests, replies) => outcome,
    }
}

async fn read_shard(mut freezer: Freezer, mut requests: Requests, replies: &Replies) -> Result<()> {
    reply(replies, position(&freezer)?).await?;

    let Step::Hold(_) = next_step(&mut requests).await? else { return Err(out_of_turn()) };
    freezer.hold().await?;
    reply(replies, position(&freezer)?).await?;

    let Step::Release(_) = next_step(&mut requests).await? else { return Err(out_of_turn()) };
    freezer.release().await?;
    reply(replies, position(&freezer)?).await?;

    // The caller may read other shards first, for hours.
    let mut from = loop {
        match next_step(&mut requests).await? {
            Step::Wait(_) => {}
            Step::ReadFrom(from) => break from,
            _ => return Err(out_of_turn()),
        }
    };
    while let Some(Portion { content, next }) = freezer.read(from).await? {
        from = next;
        let chunk = v1::ShardChunk { checksum: checksum(&content), content, next };
        reply(replies, Reply::Chunk(chunk)).await?;
    }
    Ok(())
}

async fn next_step(requests: &mut Requests) -> Result<Step> {
    let request = timeout(MAX_IDLE, requests.message()).await.map_err(|_| idle())?;
    let request = request.map_err(|status| Error::invalid(status.message()))?;
    request.and_then(|request| request.step).ok_or_else(out_of_turn)
}

async fn reply(replies: &Replies, reply: Reply) -> Result<()> {
    replies.send_timeout(Ok(reply), MAX_IDLE).await.map_err(|_| idle())
}

fn idle() -> Error {
    Error::unavailable(format!("the backup stood still for {} minutes", MAX_IDLE.as_secs() / 60))
}

fn out_of_turn() -> Error {
    Error::invalid("the steps are open, hold, release and read_from, in that order")
}

fn position(freezer: &Freezer) -> Result<Reply> {
    let Position { cluster, term, index, bytes, shards, first_shards } = freezer.position()?;
    Ok(Reply::Position(v1::ShardPosition { cluster, term, index, bytes, shards, first_shards }))
}
