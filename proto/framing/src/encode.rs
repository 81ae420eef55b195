//! Messages to HTTP bodies.

use std::task::{Context, Poll};

use bytes::{BufMut, Bytes};
use futures::stream::{BoxStream, poll_fn};
use futures::{Stream, StreamExt};
use http::HeaderMap;
use http_body::Frame;
use http_body_util::StreamBody;
use prost::Message;
use tonic::Status;
use tonic::body::Body;

use crate::rope::Rope;

pub(crate) fn request(
    messages: impl Stream<Item = Result<impl Message + 'static, Status>> + Send + 'static,
) -> Body {
    body(messages, false)
}

/// Ends with the status of the first error, or with success.
pub(crate) fn response(
    messages: impl Stream<Item = Result<impl Message + 'static, Status>> + Send + 'static,
) -> Body {
    body(messages, true)
}

fn body<M: Message + 'static>(
    messages: impl Stream<Item = Result<M, Status>> + Send + 'static,
    has_trailers: bool,
) -> Body {
    let mut encoder = Encoder {
        messages: Some(messages.boxed()),
        rope: Rope::default(),
        end: None,
        has_trailers,
    };
    Body::new(StreamBody::new(poll_fn(move |cx| encoder.poll_frame(cx))))
}

struct Encoder<M> {
    messages: Option<BoxStream<'static, Result<M, Status>>>,
    rope: Rope,
    end: Option<Status>,
    has_trailers: bool,
}

impl<M: Message> Encoder<M> {
    /// Small messages that are ready together share a frame.
    fn poll_frame(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Frame<Bytes>, Status>>> {
        // Asking for the next message starts its read, whose result a stalled caller would hold.
        let has_leftovers = !self.rope.is_empty();
        while !has_leftovers
            && !self.rope.is_ripe()
            && let Some(messages) = &mut self.messages
            && let Poll::Ready(next) = messages.poll_next_unpin(cx)
        {
            match next.unwrap_or_else(|| Err(Status::ok(""))) {
                Ok(message) => {
                    self.rope.put_u8(0);
                    self.rope.put_u32(message.encoded_len() as u32);
                    message.encode_raw(&mut self.rope);
                }
                Err(end) => (self.messages, self.end) = (None, Some(end)),
            }
        }
        match self.rope.pop() {
            Some(piece) => Poll::Ready(Some(Ok(Frame::data(piece)))),
            None if self.messages.is_some() => Poll::Pending,
            None => Poll::Ready(self.end.take().filter(|_| self.has_trailers).map(trailers)),
        }
    }
}

fn trailers(status: Status) -> Result<Frame<Bytes>, Status> {
    let mut headers = HeaderMap::new();
    status.add_header(&mut headers).map(|()| Frame::trailers(headers))
}
