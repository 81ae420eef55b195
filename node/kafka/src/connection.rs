//! One connection: reads its requests, and writes their answers in the same order.

use std::pin::pin;
use std::sync::Arc;

use bytes::Bytes;
use bytes_utils::SegmentedBuf;
use futures::FutureExt;
use futures::future::{BoxFuture, ready};
use kafka_protocol::messages::ApiKey;
use tercet_broker::Origin;
use tercet_model::limits::REQUEST_TIMEOUT;
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use tokio::sync::mpsc;
use tokio::time::timeout;

use crate::frames::{Frames, Room, TRANSFER_TIMEOUT};
use crate::produce::Producers;
use crate::requests::{self, Call};
use crate::sasl::Sasl;
use crate::wire::{self, Answer, Request};
use crate::{Hangup, Server, unsupported};

/// Further requests wait in the socket.
const MAX_UNANSWERED: usize = 64;

/// The rest of the work on a request, which starts once those before it are answered. Some have no answer.
pub(crate) type Pending = BoxFuture<'static, Result<Option<Answer>, Hangup>>;

struct Connection {
    origin: Arc<Origin>,
    sasl: Sasl,
    producers: Arc<Producers>,
}

pub(crate) async fn serve(
    Server { broker, budgets }: Server,
    stream: impl AsyncRead + AsyncWrite,
    origin: Arc<Origin>,
) -> Result<(), Hangup> {
    let ((input, output), (queue, pending)) =
        (tokio::io::split(stream), mpsc::channel(MAX_UNANSWERED));
    let sasl = Sasl::new(broker, Arc::clone(&origin));
    let connection = Connection { origin, sasl, producers: Arc::default() };
    let mut writing = pin!(write(output, pending));
    let read = tokio::select! {
        written = &mut writing => return written,
        read = connection.read(Frames::new(input, budgets), queue) => read,
    };
    // A client may leave without waiting, and still wants its requests carried out.
    let written = timeout(REQUEST_TIMEOUT, writing).await;
    read.and(written?)
}

impl Connection {
    async fn read(
        mut self,
        mut frames: Frames<impl AsyncRead + Unpin>,
        queue: mpsc::Sender<(Pending, Room)>,
    ) -> Result<(), Hangup> {
        while !self.sasl.has_failed()
            && let Ok(place) = queue.reserve().await
            && let Some((frame, room)) = frames.next(self.sasl.has_succeeded()).await?
        {
            place.send((self.take(frame).await?, room));
        }
        Ok(())
    }

    async fn take(&mut self, frame: Bytes) -> Result<Pending, Hangup> {
        let at_once = |answer| Ok(ready(Ok(Some(answer))).boxed());
        if self.sasl.expects_bare_message() {
            return at_once(self.sasl.take_bare_message(&frame).await?);
        }
        let mut request = Request::read(frame)?;
        if request.key == ApiKey::ApiVersions {
            return at_once(requests::versions(request)?);
        }
        match request.key {
            _ if !requests::is_supported(&request) => {
                self.sasl.requester()?;
                at_once(unsupported::refuse(request)?)
            }
            ApiKey::SaslHandshake => at_once(self.sasl.handshake(&mut request)?),
            ApiKey::SaslAuthenticate => at_once(self.sasl.authenticate(&mut request).await?),
            _ => {
                let call = Call {
                    requester: self.sasl.requester()?,
                    origin: Arc::clone(&self.origin),
                    request,
                };
                match call.request.key {
                    ApiKey::Produce => Arc::clone(&self.producers).produce(call).await,
                    _ => Ok(requests::answer(call).map(|answer| answer.map(Some)).boxed()),
                }
            }
        }
    }
}

async fn write(
    mut output: impl AsyncWrite + Unpin,
    mut queue: mpsc::Receiver<(Pending, Room)>,
) -> Result<(), Hangup> {
    while let Some((pending, room)) = queue.recv().await {
        let answer = pending.await?;
        drop(room);
        if let Some(answer) = answer {
            let mut frame = SegmentedBuf::from(wire::frame(answer));
            let send = async {
                output.write_all_buf(&mut frame).await?;
                output.flush().await
            };
            timeout(TRANSFER_TIMEOUT, send).await??;
        }
    }
    Ok(output.shutdown().await?)
}
