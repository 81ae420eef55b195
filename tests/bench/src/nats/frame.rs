//! What a NATS server sends to a client.

use anyhow::{Context, Result, bail};
use bytes::{Buf, Bytes, BytesMut};
use memchr::{memchr, memrchr};

pub(super) const CRLF: &[u8] = b"\r\n";

#[derive(Debug, PartialEq)]
pub(super) enum Frame {
    Message(Message),
    /// A message with headers. We publish none, so it is the server's own.
    Status {
        headers: Bytes,
        reply_to: Option<String>,
    },
    Ping,
    Info,
}

#[derive(Debug, PartialEq)]
pub(super) struct Message {
    /// The line that announced it.
    line: Bytes,
    pub(super) payload: Bytes,
}

impl Message {
    /// For a message from a consumer, the subject that acknowledges it.
    pub(super) fn reply_to(&self) -> Option<&[u8]> {
        let mut words = self.line.splitn(4, |&byte| byte == b' ');
        let reply_and_length = words.nth(3)?;
        Some(&reply_and_length[..memrchr(b' ', reply_and_length)?])
    }
}

impl Frame {
    /// Takes the first frame off `input`, if all of it has arrived.
    #[inline]
    pub(super) fn take(input: &mut BytesMut) -> Result<Option<Self>> {
        let Some(newline) = memchr(b'\n', input) else { return Ok(None) };
        let (line, line_bytes) = (input[..newline].trim_ascii_end(), newline + 1);

        // MSG SUBJECT SID [REPLY] BYTES
        if line.starts_with(b"MSG ") {
            let payload_bytes = last_number(line)?;
            return Ok(take_message(input, line_bytes, payload_bytes).map(Self::Message));
        }
        // HMSG SUBJECT SID [REPLY] HEADER_BYTES BYTES
        if line.starts_with(b"HMSG ") {
            let payload_bytes = last_number(line)?;
            let words: Vec<_> = str::from_utf8(line)?.split_ascii_whitespace().collect();
            let reply_to = (words.len() == 6).then(|| words[3].to_owned());
            let message = take_message(input, line_bytes, payload_bytes);
            return Ok(message.map(|message| Self::Status { headers: message.payload, reply_to }));
        }
        let frame = match line {
            b"PING" => Self::Ping,
            _ if line.starts_with(b"INFO ") => Self::Info,
            _ => bail!("NATS sent {}", line.escape_ascii()),
        };
        input.advance(line_bytes);
        Ok(Some(frame))
    }
}

#[inline]
fn last_number(line: &[u8]) -> Result<usize> {
    let space = memrchr(b' ', line).context("a NATS message has no length")?;
    Ok(str::from_utf8(&line[space + 1..])?.parse()?)
}

#[inline]
fn take_message(input: &mut BytesMut, line_bytes: usize, payload_bytes: usize) -> Option<Message> {
    (input.len() >= line_bytes + payload_bytes + CRLF.len()).then(|| {
        let line = input.split_to(line_bytes).freeze();
        let payload = input.split_to(payload_bytes).freeze();
        input.advance(CRLF.len());
        Message { line, payload }
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn frames_survive_being_cut_anywhere() {
        let wire = b"INFO {}\r\nMSG a 1 4\r\n\r\nb\n\r\nPING\r\nMSG a 1 reply 0\r\n\r\n\
            HMSG a 1 flow 16 16\r\nNATS/1.0 100\r\n\r\n\r\nHMSG a 1  16 16\r\nNATS/1.0 503\r\n\r\n\r\n";
        let (mut input, mut frames) = (BytesMut::new(), Vec::new());
        for &byte in wire {
            input.extend([byte]);
            frames.extend(Frame::take(&mut input).unwrap());
        }
        let message = |line: &'static str, payload: &'static str| Message {
            line: line.into(),
            payload: payload.into(),
        };
        let (plain, with_reply) =
            (message("MSG a 1 4\r\n", "\r\nb\n"), message("MSG a 1 reply 0\r\n", ""));
        assert_eq!((plain.reply_to(), with_reply.reply_to()), (None, Some(&b"reply"[..])));
        let expected = [
            Frame::Info,
            Frame::Message(plain),
            Frame::Ping,
            Frame::Message(with_reply),
            Frame::Status { headers: "NATS/1.0 100\r\n\r\n".into(), reply_to: Some("flow".into()) },
            Frame::Status { headers: "NATS/1.0 503\r\n\r\n".into(), reply_to: None },
        ];
        assert_eq!(frames, expected);
        assert!(input.is_empty());
    }

    #[test]
    fn the_servers_complaint_is_passed_on() {
        let error = Frame::take(&mut "-ERR Slow Consumer\r\n".into()).unwrap_err();
        assert_eq!(error.to_string(), "NATS sent -ERR Slow Consumer");
    }
}
