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
/// Up to this size, which clients keep to by default, one may arrive without waiting either. So
/// connections that stall in the middle of a request hold up no usual one.
const USUAL_REQUEST_BYTES: usize = 2 << 20;
/// What each of a node's [`Budgets`] has.
const NODE_BYTES: usize = 128 << 20;
/// A client that stalls in the middle of a request or an answer holds memory that others need.
pub(crate) const TRANSFER_TIMEOUT: Duration = Duration::from_secs(60);

/// A node's. Each has a permit for a byte.
#[derive(Clone)]
pub(crate) struct Budgets {
    arriving: Arc<Semaphore>,
    unanswered: Arc<Semaphore>,
}

impl Default for Budgets {
    fn default() -> Self {
        let [arriving, unanswered] = [NODE_BYTES; 2].map(Semaphore::new).map(Arc::new);
        Self { arriving, unanswered }
    }
}

/// A request's part of its connection's budget and the node's.
pub(crate) type Room = [Option<OwnedSemaphorePermit>; 2];

pub(crate) struct Frames<Input> {
    input: BufReader<Input>,
    own: Arc<Semaphore>,
    of_node: Budgets,
}

impl<Input: AsyncRead + Unpin> Frames<Input> {
    pub(crate) fn new(input: Input, of_node: Budgets) -> Self {
        let own = Arc::new(Semaphore::new(MAX_REQUEST_BYTES));
        Self { input: BufReader::new(input), own, of_node }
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
        let own = take(&self.own, len, SMALL_REQUEST_BYTES).await?;
        let _arriving = take(&self.of_node.arriving, len, USUAL_REQUEST_BYTES).await?;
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
        let room = [own, take(&self.of_node.unanswered, len, SMALL_REQUEST_BYTES).await?];
        Ok(Some((frame.into_inner().freeze(), room)))
    }
}

async fn take(
    budget: &Arc<Semaphore>,
    len: u32,
    free_bytes: usize,
) -> Result<Option<OwnedSemaphorePermit>, Hangup> {
    if len as usize <= free_bytes {
        return Ok(None);
    }
    Ok(Some(Arc::clone(budget).acquire_many_owned(len).await?))
}
