//! Carries commands to a leader on another node, in order.

use std::collections::VecDeque;
use std::pin::pin;
use std::sync::Arc;
use std::time::Duration;

use futures::{FutureExt, StreamExt};
use parking_lot::Mutex;
use tercet_engine::{Command, Reply, decode, encode};
use tercet_model::{Result, ShardId};
use tercet_store::Payload;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tokio_stream::wrappers::UnboundedReceiverStream;
use tonic::Status;

use super::wire::{ForwardRequest, Target};
use super::{Peers, Traffic, promptly};
use crate::raft::{LeaderId, Responder};
use crate::shard::no_majority;

/// A leader that shows no majority for this long has outlived its lease, and is being replaced.
const PATIENCE: Duration = Duration::from_secs(1);
const CHECK_PAUSE: Duration = Duration::from_millis(200);

/// Admission bounds how many of these wait in the unbounded channels below.
type Job = (ForwardRequest, Responder<Result<Reply>>);

pub(crate) struct Forwarder {
    shard: ShardId,
    peers: Arc<Peers>,
    session: Mutex<Option<(LeaderId, mpsc::UnboundedSender<Job>)>>,
}

impl Forwarder {
    pub(crate) fn new(shard: ShardId, peers: Arc<Peers>) -> Self {
        Self { shard, peers, session: Mutex::new(None) }
    }

    /// The receiver closes without a value if the outcome is unknown.
    pub(crate) fn forward(
        &self,
        leader: LeaderId,
        command: &Command,
        payload: Option<Payload>,
        admission: OwnedSemaphorePermit,
    ) -> oneshot::Receiver<Result<Reply>> {
        let request = ForwardRequest {
            target: Some(Target::new(self.shard, leader.node_id)),
            term: leader.term,
            command: encode(command).into(),
            payload: payload.map(Into::into),
        };
        let (outcome, receiver) = oneshot::channel();
        let mut session = self.session.lock();
        session.take_if(|(serves, jobs)| *serves != leader || jobs.is_closed());
        let (_, jobs) = session.get_or_insert_with(|| {
            let (jobs, queue) = mpsc::unbounded_channel();
            tokio::spawn(run_session(self.shard, Arc::clone(&self.peers), leader, queue));
            (leader, jobs)
        });
        if let Err(unsent) = jobs.send((request, Responder { outcome, _admission: admission })) {
            refuse(self.shard, unsent.0);
        }
        receiver
    }
}

fn refuse(shard: ShardId, (_, responder): Job) {
    _ = responder.outcome.send(Err(no_majority(shard)));
}

async fn run_session(
    shard: ShardId,
    peers: Arc<Peers>,
    leader: LeaderId,
    mut queue: mpsc::UnboundedReceiver<Job>,
) {
    _ = relay(&peers, shard, leader, &mut queue).await;
    queue.close();
    while let Some(unsent) = queue.recv().await {
        refuse(shard, unsent);
    }
}

/// Takes jobs only once the leader has accepted the stream, so that those meant for a dead node
/// are refused instead of left in doubt.
async fn relay(
    peers: &Peers,
    shard: ShardId,
    leader: LeaderId,
    queue: &mut mpsc::UnboundedReceiver<Job>,
) -> Result<(), Status> {
    let (requests, outgoing) = mpsc::unbounded_channel();
    let mut client = peers.client(leader.node_id.node(), Traffic::Forward)?;
    let mut responses = promptly(client.forward(UnboundedReceiverStream::new(outgoing))).await?;
    let mut unanswered = VecDeque::new();
    let mut is_open = true;
    let mut lost = pin!(loses_the_lead(peers, shard, leader));
    while is_open || !unanswered.is_empty() {
        tokio::select! {
            biased;
            response = responses.next() => {
                let Some(response) = response else { break };
                let outcome = decode(&response?.outcome).map_err(|error| Status::internal(error.to_string()))?;
                if let Some(Responder { outcome: sender, .. }) = unanswered.pop_front() {
                    _ = sender.send(outcome);
                }
                lost.set(loses_the_lead(peers, shard, leader));
            }
            job = queue.recv(), if is_open => match job {
                Some((request, responder)) => {
                    unanswered.push_back(responder);
                    _ = requests.send(request);
                }
                None => is_open = false,
            },
            // Its time starts when it is first polled.
            () = &mut lost, if !unanswered.is_empty() => break,
        }
    }
    Ok(())
}

/// Resolves once it is in vain to wait for the leader's answers. One that is only slow keeps proving
/// that it leads.
pub(crate) async fn loses_the_lead(peers: &Peers, shard: ShardId, leader: LeaderId) {
    let next_proof = async || {
        sleep(CHECK_PAUSE).await;
        while peers.read_index(shard, leader.node_id).boxed().await.is_err() {
            sleep(CHECK_PAUSE).await;
        }
    };
    while timeout(PATIENCE, next_proof()).await.is_ok() {}
}
