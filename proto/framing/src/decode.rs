//! HTTP bodies to messages.

use std::marker::PhantomData;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use bytes::{Buf, Bytes};
use bytes_utils::SegmentedBuf;
use futures::{Stream, TryStreamExt};
use http_body::Body as _;
use prost::Message;
use tonic::body::Body;
use tonic::{Code, Status};

use crate::PREFIX_LEN;

/// A larger message fails its call.
pub const MAX_MESSAGE_BYTES: usize = 16 << 20;

/// The messages of a call, from a node. It holds a message's frames apart, however small and many
/// they are, so requests from clients are left to tonic.
pub struct Incoming<M> {
    body: Body,
    frames: SegmentedBuf<Bytes>,
    /// The length of the message whose prefix has been read.
    next_len: Option<usize>,
    /// Without a final status, responses have been cut short.
    lacks_status: bool,
    message: PhantomData<fn() -> M>,
}

impl<M: Message + Default> Incoming<M> {
    /// The messages in a request's body.
    pub fn requests(body: Body) -> Self {
        Self {
            body,
            frames: SegmentedBuf::new(),
            next_len: None,
            lacks_status: false,
            message: PhantomData,
        }
    }

    pub(crate) fn responses(body: Body) -> Self {
        Self { lacks_status: true, ..Self::requests(body) }
    }

    /// The next message. Cancelling the call loses nothing.
    pub async fn message(&mut self) -> Result<Option<M>, Status> {
        self.try_next().await
    }

    fn poll_message(&mut self, cx: &mut Context<'_>) -> Poll<Result<Option<M>, Status>> {
        loop {
            if let Some(message) = self.take_message()? {
                return Poll::Ready(Ok(Some(message)));
            }
            let Some(frame) = ready!(Pin::new(&mut self.body).poll_frame(cx)).transpose()? else {
                let is_cut =
                    self.lacks_status || self.next_len.is_some() || self.frames.has_remaining();
                return Poll::Ready(if is_cut {
                    Err(Status::internal("the stream was cut short"))
                } else {
                    Ok(None)
                });
            };
            match frame.into_data() {
                Ok(data) => self.frames.push(data),
                Err(frame) => match frame.trailers_ref().and_then(Status::from_header_map) {
                    Some(status) if status.code() != Code::Ok => return Poll::Ready(Err(status)),
                    status => self.lacks_status &= status.is_none(),
                },
            }
        }
    }

    fn take_message(&mut self) -> Result<Option<M>, Status> {
        if self.next_len.is_none() && self.frames.remaining() >= PREFIX_LEN {
            let (is_compressed, len) = (self.frames.get_u8() != 0, self.frames.get_u32() as usize);
            if is_compressed || len > MAX_MESSAGE_BYTES {
                return Err(Status::internal("a message is compressed or too large"));
            }
            self.next_len = Some(len);
        }
        let complete = self.next_len.take_if(|len| *len <= self.frames.remaining());
        let message = complete.map(|len| M::decode((&mut self.frames).take(len))).transpose();
        message.map_err(|error| Status::internal(error.to_string()))
    }
}

impl<M: Message + Default> Stream for Incoming<M> {
    type Item = Result<M, Status>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        let next = ready!(self.poll_message(cx));
        if next.is_err() {
            *self = Self::requests(Body::empty());
        }
        Poll::Ready(next.transpose())
    }
}
