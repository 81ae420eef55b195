//! A connection to one RabbitMQ node, with one channel and no heartbeats.

use std::net::SocketAddr;

use anyhow::{Result, ensure};
use bytes::{Buf, Bytes};

use super::frame::{Frame, METHOD, Method, long_string, short_string};
use crate::peer::Wire;

const PROTOCOL: &[u8] = b"AMQP\0\0\x09\x01";
/// The account that a new node has, for loopback only.
const GUEST: &[u8] = b"\0guest\0guest";
pub(super) const EMPTY_TABLE: &[u8] = &[0; 4];

pub(super) struct Channel {
    wire: Wire,
    /// 0 while the connection is being opened.
    number: u16,
}

impl Channel {
    pub(super) async fn open(address: SocketAddr) -> Result<Self> {
        let mut channel = Self { wire: Wire::connect(address).await?, number: 0 };
        channel.wire.put([PROTOCOL]);
        channel.expect(Method::CONNECTION_START).await?;
        let login =
            [EMPTY_TABLE, &short_string("PLAIN"), &long_string(GUEST), &short_string("en_US")];
        channel.put_method(Method::CONNECTION_START.ok(), &login.concat());
        let limits = channel.expect(Method::CONNECTION_TUNE).await?;
        let no_heartbeats = [&limits[..limits.len() - 2], &[0, 0]].concat();
        channel.put_method(Method::CONNECTION_TUNE.ok(), &no_heartbeats);
        channel.call(Method::CONNECTION_OPEN, &[&short_string("/"), &[0, 0]]).await?;
        channel.number = 1;
        channel.call(Method::CHANNEL_OPEN, &[&[0]]).await?;
        Ok(channel)
    }

    /// Sends a method, and returns the arguments of its answer.
    pub(super) async fn call(&mut self, method: Method, arguments: &[&[u8]]) -> Result<Bytes> {
        self.put_method(method, &arguments.concat());
        self.expect(method.ok()).await
    }

    /// Queues a method for the next flush.
    #[inline]
    pub(super) fn put_method(&mut self, method: Method, arguments: &[u8]) {
        self.put(METHOD, &[&method.id(), arguments]);
    }

    /// Queues a frame for the next flush.
    #[inline]
    pub(super) fn put(&mut self, kind: u8, parts: &[&[u8]]) {
        Frame::put(&mut self.wire.output, kind, self.number, parts);
    }

    pub(super) async fn flush(&mut self) -> Result<()> {
        self.wire.flush().await
    }

    /// Waits for the next frame. Loses nothing when cancelled.
    pub(super) async fn receive(&mut self) -> Result<Frame> {
        loop {
            match Frame::take(&mut self.wire.input)? {
                Some(frame) => return Ok(frame),
                None => self.wire.exchange().await?,
            }
        }
    }

    /// The arguments of the next frame, which must be this method.
    pub(super) async fn expect(&mut self, method: Method) -> Result<Bytes> {
        arguments_of(method, self.receive().await?)
    }
}

/// Fails, with what the server has said instead, unless the frame is this method.
pub(super) fn arguments_of(method: Method, Frame { kind, mut payload }: Frame) -> Result<Bytes> {
    let is_expected = kind == METHOD && payload.starts_with(&method.id());
    ensure!(is_expected, "RabbitMQ sent {} in place of {method:?}", payload.escape_ascii());
    payload.advance(method.id().len());
    Ok(payload)
}
