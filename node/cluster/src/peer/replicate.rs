//! The leader's side of pipelined replication.

use std::sync::Arc;
use std::time::Duration;

use async_stream::{stream, try_stream};
use futures::{Stream, StreamExt};
use openraft::raft::{AppendEntriesRequest, AppendResult};
use prost::Message;
use tokio::sync::{Semaphore, mpsc};
use tokio::time::{Instant, timeout_at};
use tonic::Status;

use super::wire::{AppendRequest, AppendResponse, Target};
use super::{APPEND_PATH, Transport};
use crate::raft::Types;

/// How much a follower may have been sent and not yet have synced.
const WINDOW_BYTES: usize = 16 << 20;
/// News of a commit waits this long for entries to travel with. Sent alone, it would take the
/// follower's time just when the client's next write arrives.
const COMMIT_NEWS_DELAY: Duration = Duration::from_millis(2);

type Request = AppendEntriesRequest<Types>;

/// Sends `requests` without waiting for their results, which it yields in order.
pub(super) fn send(
    transport: Result<Transport, Status>,
    target: Target,
    requests: impl Stream<Item = Request> + Send + Unpin + 'static,
) -> impl Stream<Item = Result<AppendResult<Types>, Status>> + Send {
    let (sent, mut unanswered) = mpsc::unbounded_channel();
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
        while let Some(response) = responses.message().await? {
            drop(unanswered.try_recv());
            yield AppendResponse::into_result(response)?;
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
