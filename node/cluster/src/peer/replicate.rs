//! The leader's side of pipelined replication.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use async_stream::{stream, try_stream};
use futures::{Stream, StreamExt};
use openraft::LogIdOptionExt;
use openraft::raft::{AppendEntriesRequest, AppendResult};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::time::{Instant, MissedTickBehavior, interval, timeout_at};
use tonic::Status;

use super::wire::{AppendRequest, AppendResponse, Target};
use super::{APPEND_PATH, Transport};
use crate::raft::Types;

/// How much a follower may have been sent and not yet have synced.
const WINDOW_BYTES: usize = 16 << 20;
/// News of a commit waits this long for entries to travel with. Sent alone, it would take the
/// follower's time just when the client's next write arrives.
const COMMIT_NEWS_DELAY: Duration = Duration::from_millis(2);
/// openraft purges nothing that an open stream has yet to carry. So a stream that holds up the purge
/// for this many checks is ended, or a follower with a hung disk would fill the leader's.
const MAX_LAGGING_CHECKS: u32 = 4;
const LAG_CHECK: Duration = Duration::from_secs(1);

type Request = AppendEntriesRequest<Types>;

/// Sends `requests` without waiting for their results, which it yields in order. Tells the `meter`
/// the size of each that is answered.
pub(super) fn send(
    transport: Result<Transport, Status>,
    target: Target,
    first_kept: &AtomicU64,
    meter: impl Fn(usize) + Send,
    requests: impl Stream<Item = Request> + Send + Unpin + 'static,
) -> impl Stream<Item = Result<AppendResult<Types>, Status>> + Send {
    let (sent, mut unanswered) = mpsc::unbounded_channel::<Result<OwnedSemaphorePermit, _>>();
    let window = Arc::new(Semaphore::new(WINDOW_BYTES));
    let outgoing = stream! {
        for await request in with_commits_merged(requests) {
            let request = AppendRequest::new(target, request);
            let size = request.encoded_len().min(WINDOW_BYTES) as u32;
            if sent.send(Arc::clone(&window).acquire_many_owned(size).await).is_err() {
                break;
            }
            yield request;
        }
    };
    try_stream! {
        let mut responses = tercet_framing::call(transport?, APPEND_PATH, outgoing).await?;
        let mut checks = interval(LAG_CHECK);
        checks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        let (mut next_needed, mut lagging_checks) = (0, 0);
        loop {
            let response = tokio::select! {
                biased;
                _ = checks.tick() => {
                    let lags = !unanswered.is_empty() && next_needed < first_kept.load(Ordering::Relaxed);
                    lagging_checks = if lags { lagging_checks + 1 } else { 0 };
                    if lagging_checks < MAX_LAGGING_CHECKS {
                        continue;
                    }
                    Err(Status::unavailable("the follower is too far behind for the log"))
                }
                response = responses.message() => response,
            };
            let Some(response) = response? else { break };
            if let Ok(Ok(room)) = unanswered.try_recv() {
                meter(room.num_permits());
            }
            let result = AppendResponse::into_result(response)?;
            next_needed = result.as_ref().map_or(next_needed, LogIdOptionExt::next_index);
            yield result;
        }
        // openraft would take the end of the stream for an answer to all that it has sent.
        if unanswered.try_recv().is_ok() {
            Err(Status::unavailable("the follower ended the stream"))?;
        }
    }
}

/// Drops each request without entries that another soon follows. It would tell the follower only
/// what the next one does too.
fn with_commits_merged(
    mut requests: impl Stream<Item = Request> + Unpin,
) -> impl Stream<Item = Request> {
    stream! {
        // The first may be a probe, which the leader is waiting on.
        let mut is_first = true;
        while let Some(mut request) = requests.next().await {
            let (mut has_ended, deadline) = (false, Instant::now() + COMMIT_NEWS_DELAY);
            while !is_first && request.entries.is_empty() {
                match timeout_at(deadline, requests.next()).await {
                    Ok(Some(next)) => request = next,
                    other => {
                        has_ended = other.is_ok();
                        break;
                    }
                }
            }
            is_first = false;
            yield request;
            if has_ended {
                break;
            }
        }
    }
}
