//! The `Backups` service.

use async_stream::try_stream;
use futures::{Stream, StreamExt, TryStreamExt};
use tercet_broker::{Freezer, Portion, Position, Session, checksum};
use tercet_model::{Error, Result, ShardId};
use tercet_proto::to_status;
use tercet_proto::v1::read_shard_request::Step;
use tercet_proto::v1::read_shard_response::Step as Reply;
use tercet_proto::v1::{self, backups_server};
use tonic::codegen::BoxStream;
use tonic::{Request, Streaming};

use crate::auth::{Answer, answer};

type Requests = Streaming<v1::ReadShardRequest>;

pub(crate) struct BackupsService;

#[tonic::async_trait]
impl backups_server::Backups for BackupsService {
    async fn read_shard(
        &self,
        request: Request<Requests>,
    ) -> Answer<BoxStream<v1::ReadShardResponse>> {
        answer(request, |session, requests| async move {
            let respond = |reply| v1::ReadShardResponse { step: Some(reply) };
            Ok(read_shard(session, requests).map_ok(respond).map_err(to_status).boxed())
        })
        .await
    }
}

fn read_shard(session: Session, mut requests: Requests) -> impl Stream<Item = Result<Reply>> {
    try_stream! {
        let Step::Open(shard) = next_step(&mut requests).await? else { Err(out_of_turn())? };
        let mut freezer = session.open_for_backup(ShardId(shard)).await?;
        yield position(&freezer)?;

        let Step::Hold(_) = next_step(&mut requests).await? else { Err(out_of_turn())? };
        freezer.hold().await?;
        yield position(&freezer)?;

        let Step::Release(_) = next_step(&mut requests).await? else { Err(out_of_turn())? };
        freezer.release().await?;
        yield position(&freezer)?;

        let Step::ReadFrom(mut from) = turn_to_read(&freezer, &mut requests).await? else { Err(out_of_turn())? };
        while let Some(Portion { content, next }) = freezer.read(from).await? {
            from = next;
            yield Reply::Chunk(v1::ShardChunk { checksum: checksum(&content), content, next });
        }
        yield Reply::End(v1::Signal {});
    }
}

async fn next_step(requests: &mut Requests) -> Result<Step> {
    let request = requests.message().await.map_err(|status| Error::invalid(status.message()))?;
    request.and_then(|request| request.step).ok_or_else(out_of_turn)
}

/// The caller may read other shards first, for hours.
async fn turn_to_read(freezer: &Freezer, requests: &mut Requests) -> Result<Step> {
    tokio::select! {
        step = next_step(requests) => step,
        failure = freezer.failure() => Err(failure),
    }
}

fn out_of_turn() -> Error {
    Error::invalid("the steps are open, hold, release and read_from, in that order")
}

fn position(freezer: &Freezer) -> Result<Reply> {
    let Position { cluster, term, index, bytes, shards, first_shards } = freezer.position()?;
    Ok(Reply::Position(v1::ShardPosition { cluster, term, index, bytes, shards, first_shards }))
}
