//! Both ends of a snapshot's transfer.

use std::sync::Arc;
use std::time::Duration;

use async_stream::try_stream;
use futures::Stream;
use openraft::type_config::alias::SnapshotOf;
use openraft::{LogIdOptionExt, Snapshot};
use tercet_store::{Chunk, IncomingSnapshot, OutgoingSnapshot};
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep, sleep_until, timeout};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Status, Streaming};

use super::Client;
use super::wire::snapshot_request::{self, End, KeptPayload, Row, Start, Step};
use super::wire::snapshot_response::Step as Answer;
use super::wire::{SnapshotRequest, SnapshotResponse, Target, required};
use crate::raft::{SnapshotData, Types, Vote, blocking, snapshot_meta};
use crate::replica::{Mender, Replica};

/// Leaves the disk and the network room for clients, yet outruns what they can write to a shard.
const BYTES_PER_SECOND: f64 = 1e9;
const WAIT_FOR_ROOM: Duration = Duration::from_secs(3);
const SILENCE_TIMEOUT: Duration = Duration::from_secs(30);

/// Returns the receiver's vote, once it has installed the snapshot or found it out of date.
pub(super) async fn send(
    mut client: Client,
    mender: &Mender,
    target: Target,
    vote: Vote,
    snapshot: SnapshotOf<Types, SnapshotData>,
    meter: impl Fn(usize),
) -> Result<Vote, Status> {
    let SnapshotData::Outgoing(outgoing) = snapshot.snapshot else {
        return Err(Status::internal("a received snapshot cannot be sent on"));
    };
    let (steps, requests) = mpsc::channel(1);
    let start = Start {
        target: Some(target),
        vote: Some(vote.into()),
        last: snapshot.meta.last_log_id.map(Into::into),
        membership: outgoing.applied().membership.clone(),
    };
    push(&steps, Step::Start(start)).await?;
    let mut answers = client.send_snapshot(ReceiverStream::new(requests)).await?.into_inner();
    let Some(Answer::LacksFrom(lacks_from)) = answers.message().await?.and_then(|a| a.step) else {
        return Err(out_of_turn());
    };
    let installed = async {
        match answers.message().await?.and_then(|answer| answer.step) {
            Some(Answer::Installed(vote)) => Ok(vote.into()),
            _ => Err(out_of_turn()),
        }
    };
    Ok(tokio::try_join!(installed, send_chunks(mender, outgoing, lacks_from, steps, meter))?.0)
}

async fn send_chunks(
    mender: &Mender,
    mut snapshot: OutgoingSnapshot,
    lacks_from: u64,
    steps: mpsc::Sender<SnapshotRequest>,
    meter: impl Fn(usize),
) -> Result<(), Status> {
    loop {
        let started = Instant::now();
        let chunk = mender.read(snapshot, move |_, snapshot| snapshot.next_chunk(lacks_from));
        let (rest, chunk) =
            chunk.await.inspect_err(|error| tracing::error!(%error, "cannot read a snapshot"))?;
        let Some(chunk) = chunk else { return push(&steps, Step::End(End {})).await };
        snapshot = rest;
        let step = Step::Chunk(chunk.into());
        let share = Duration::from_secs_f64(step.encoded_len() as f64 / BYTES_PER_SECOND);
        meter(step.encoded_len());
        push(&steps, step).await?;
        sleep_until(started + share).await;
    }
}

async fn push(steps: &mpsc::Sender<SnapshotRequest>, step: Step) -> Result<(), Status> {
    let sent = steps.send(SnapshotRequest { step: Some(step) }).await;
    sent.map_err(|_| Status::unavailable("the receiver has gone"))
}

pub(super) async fn next_step(requests: &mut Streaming<SnapshotRequest>) -> Result<Step, Status> {
    let request = timeout(SILENCE_TIMEOUT, requests.message()).await;
    let request =
        request.map_err(|_| Status::deadline_exceeded("the sender has gone silent"))??;
    request.and_then(|request| request.step).ok_or_else(out_of_turn)
}

pub(super) fn out_of_turn() -> Status {
    Status::aborted("the transfer of a snapshot broke off")
}

pub(super) fn receive(
    replica: Arc<Replica>,
    start: Start,
    mut requests: Streaming<SnapshotRequest>,
) -> impl Stream<Item = Result<SnapshotResponse, Status>> {
    try_stream! {
        let vote: Vote = required(start.vote)?;
        let meta = snapshot_meta(start.last.map(Into::into), &start.membership)?;
        let store = Arc::clone(&replica.store);
        let incoming = blocking(|| IncomingSnapshot::begin(store)).await?;
        let mut incoming = incoming.ok_or_else(|| Status::unavailable("another snapshot is arriving"))?;
        yield SnapshotResponse { step: Some(Answer::LacksFrom(incoming.lacks_from()?)) };

        loop {
            let chunk = match next_step(&mut requests).await? {
                Step::Chunk(chunk) => Chunk::try_from(chunk),
                Step::End(End {}) => break,
                Step::Start(_) => Err(out_of_turn()),
            }?;
            let (roomy, chunk) = await_room(&replica, incoming, chunk).await?;
            incoming = roomy;
            incoming = blocking(move || incoming.add(chunk).map(|()| incoming)).await?;
        }
        let entries = meta.last_log_id.next_index();
        let snapshot = Snapshot { meta, snapshot: SnapshotData::Incoming(incoming) };
        let response = replica.raft.install_full_snapshot(vote, snapshot).await;
        let response = response.map_err(|fault| Status::unavailable(fault.to_string()))?;
        if response.vote == vote {
            tracing::info!(shard = %replica.shard, entries, "installed a snapshot");
        }
        yield SnapshotResponse { step: Some(Answer::Installed(response.vote.into())) };
    }
}

/// On a full disk, frees what the snapshot shows to be dead. If that is not enough, a later snapshot
/// may show more.
async fn await_room(
    replica: &Replica,
    mut incoming: IncomingSnapshot,
    chunk: Chunk,
) -> Result<(IncomingSnapshot, Chunk), Status> {
    if chunk.payloads.is_empty() || replica.rooms.takes_snapshot() {
        return Ok((incoming, chunk));
    }
    let both = blocking(move || incoming.make_room(&chunk).map(|()| (incoming, chunk))).await?;
    sleep(WAIT_FOR_ROOM).await;
    replica
        .rooms
        .takes_snapshot()
        .then_some(both)
        .ok_or_else(|| Status::unavailable("the disk is full"))
}

impl From<Chunk> for snapshot_request::Chunk {
    fn from(Chunk { live, payloads, rows }: Chunk) -> Self {
        let kept = |(index, payload): (_, tercet_store::Payload)| KeptPayload {
            index,
            payload: Some(payload.into()),
        };
        let row = |(key, value): tercet_store::Row| Row { key: key.into(), value: value.into() };
        Self {
            live,
            payloads: payloads.into_iter().map(kept).collect(),
            rows: rows.into_iter().map(row).collect(),
        }
    }
}

impl TryFrom<snapshot_request::Chunk> for Chunk {
    type Error = Status;

    fn try_from(chunk: snapshot_request::Chunk) -> Result<Self, Status> {
        let kept =
            |KeptPayload { index, payload }| Ok((index, payload.unwrap_or_default().try_into()?));
        Ok(Self {
            live: chunk.live,
            payloads: chunk.payloads.into_iter().map(kept).collect::<Result<_, Status>>()?,
            rows: chunk.rows.into_iter().map(|row| (row.key.into(), row.value.into())).collect(),
        })
    }
}
