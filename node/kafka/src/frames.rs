//! Reads requests from a connection, within bounded memory.

use std::sync::Arc;
use std::time::Duration;

use anyhow::anyhow;
use bytes::{BufMut, Bytes, BytesMut};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tokio::time::timeout;

use crate::Hangup;

const MAX_REQUEST_BYTES: usize = 16 << 20;
/// The limit before SASL has succeeded. A request up to this size never waits for memory.
const SMALL_REQUEST_BYTES: usize = 32 << 10;
/// What the larger requests that have yet to be answered may take on one node.
const NODE_BYTES: usize = 128 << 20;
/// A client that stalls in the middle of a request or an answer holds memory that others need.
pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);

#[derive(Clone)]
pub(crate) struct Budget(Arc<Semaphore>);

impl Budget {
    pub(crate) fn of_node() -> Self {
        Self(Arc::new(Semaphore::new(NODE_BYTES)))
    }
}

/// A request's part of its connection's budget and the node's.
pub(crate) type Room = Vec<OwnedSemaphorePermit>;

pub(crate) struct Frames<Input> {
    input: BufReader<Input>,
    budgets: [Budget; 2],
}

impl<Input: AsyncRead + Unpin> Frames<Input> {
    pub(crate) fn new(input: Input, of_node: Budget) -> Self {
        let own = Budget(Arc::new(Semaphore::new(MAX_REQUEST_BYTES)));
        Self { input: BufReader::new(input), budgets: [own, of_node] }
    }

    /// `None` once the client has closed the connection.
    pub(crate) async fn next(
        &mut self,
        is_authenticated: bool,
    ) -> Result<Option<(Bytes, Room)>, Hangup> {
        let Ok(len) = self.input.read_u32().await else { return Ok(None) };
        let limit = if is_authenticated { MAX_REQUEST_BYTES } else { SMALL_REQUEST_BYTES };
        if len as usize > limit {
            return Err(anyhow!("a request takes {len} bytes; the limit is {limit}"));
        }
        let mut room = Room::new();
        if len as usize > SMALL_REQUEST_BYTES {
            for Budget(budget) in &self.budgets {
                room.push(Arc::clone(budget).acquire_many_owned(len).await?);
            }
        }
        // Of its own, since the log's cache will hold the batches in it.
        let mut frame = BytesMut::with_capacity(len as usize).limit(len as usize);
        let fill = async {
            while frame.has_remaining_mut() {
                if self.input.read_buf(&mut frame).await? == 0 {
                    return Err(anyhow!("a request is cut short"));
                }
            }
            Ok(())
        };
        timeout(TRANSFER_TIMEOUT, fill).await??;
        Ok(Some((frame.into_inner().freeze(), room)))
    }
}
