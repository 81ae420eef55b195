//! One AMQP 1.0 connection, as a state machine without I/O, clock or broker.
//!
//! Bytes go in through [`Wire::next_event`], and come out of [`Wire::take_output`]. In between, the
//! owner answers each [`Event`] by calling the methods for links. The client begins everything, so
//! this end uses the client's own numbers for channels and handles.
//!
//! A fault in the input closes the connection, with an error that says why. Nothing panics.

mod frame;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod handshake;
mod link;
mod outcome;
mod receiving;
mod sending;
mod session;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::time::Duration;

use bytes::{Bytes, BytesMut};
use tercet_amqp_codec::Item;

use self::frame::{Frame, Output, Performative};
use self::handshake::Phase;
pub(crate) use self::handshake::SaslOutcome;
use self::link::LinkState;
pub(crate) use self::link::{Attach, Direction, LinkId, Terms};
pub(crate) use self::outcome::{Answer, State, Verdict};
pub(crate) use self::receiving::Delivery;
pub(crate) use self::sending::{Demand, Disposition};
use self::session::SessionState;
use crate::fault::{Fault, Result};

/// This end closes a connection that is silent for twice as long.
pub(crate) const IDLE_TIMEOUT: Duration = Duration::from_mins(2);
/// Of sessions, and also of links.
const MAX_ENDPOINTS: usize = 5000;
/// The same before the client has authenticated.
const MAX_ENDPOINTS_OF_STRANGER: usize = 16;

pub(crate) enum Event {
    /// SASL PLAIN. No further input is read until [`Wire::conclude_sasl`].
    Credentials {
        user: String,
        password: String,
    },
    /// To be answered by [`Wire::accept`] or [`Wire::detach`].
    Attach(LinkId, Attach),
    /// The [`Wire::demand`] may have changed.
    Flow(LinkId),
    Delivery(LinkId, Delivery),
    Disposition(LinkId, Disposition),
    /// The client has ended the link. [`Wire::detach`] confirms that.
    Detached(LinkId),
}

#[derive(Default)]
pub(crate) struct Wire {
    phase: Phase,
    out: Output,
    events: std::collections::VecDeque<Event>,
    sessions: HashMap<u16, SessionState>,
    links: HashMap<LinkId, LinkState>,
    last_link: u64,
    /// Of the deliveries that have arrived in part.
    partial_bytes: usize,
    /// Of those that wait for the client's window.
    queued_bytes: usize,
    heartbeat_interval: Option<Duration>,
    is_authenticated: bool,
}

impl Wire {
    /// Consumes `input` until something happens or more is needed.
    pub(crate) fn next_event(&mut self, input: &mut BytesMut) -> Option<Event> {
        while self.events.is_empty() {
            match self.step(input) {
                Ok(true) => {}
                Ok(false) => break,
                Err(fault) => self.close(Some(&fault)),
            }
        }
        self.events.pop_front()
    }

    /// Swaps what is to be written with an empty `spare` buffer.
    pub(crate) fn take_output(&mut self, spare: Vec<u8>) -> Vec<u8> {
        std::mem::replace(&mut self.out.bytes, spare)
    }

    /// What is ready to be written.
    pub(crate) fn output_bytes(&self) -> usize {
        self.out.bytes.len()
    }

    /// What waits for the windows of the client's sessions.
    pub(crate) fn queued_bytes(&self) -> usize {
        self.queued_bytes
    }

    /// How often something must be written, once the client has said so.
    pub(crate) fn heartbeat_interval(&self) -> Option<Duration> {
        self.heartbeat_interval
    }

    pub(crate) fn heartbeat(&mut self) {
        if self.phase == Phase::Open {
            self.out.empty_frame();
        }
    }

    /// Lifts the limits that hold for strangers.
    pub(crate) fn note_authenticated(&mut self) {
        self.is_authenticated = true;
    }

    /// Whether no more input will be read.
    pub(crate) fn is_ending(&self) -> bool {
        matches!(self.phase, Phase::ClosedByClient | Phase::Closed)
    }

    /// Ends the connection, or confirms the client's ending of it.
    pub(crate) fn close(&mut self, fault: Option<&Fault>) {
        if self.phase == Phase::AwaitingOpen {
            self.write_open();
        }
        if matches!(self.phase, Phase::Open | Phase::ClosedByClient) {
            self.out.frame(0, Performative::Close, |list| _ = list.maybe(fault, Fault::write));
        }
        self.stop(Phase::Closed);
    }

    fn stop(&mut self, phase: Phase) {
        self.phase = phase;
        self.sessions.clear();
        self.events.extend(self.links.drain().map(|(id, _)| Event::Detached(id)));
        (self.partial_bytes, self.queued_bytes) = (0, 0);
    }

    /// Returns whether it has consumed anything.
    fn step(&mut self, input: &mut BytesMut) -> Result<bool> {
        match self.phase {
            Phase::AwaitingHeader | Phase::AwaitingHeaderAfterSasl => {
                return Ok(self.read_header(input));
            }
            Phase::CheckingCredentials | Phase::ClosedByClient | Phase::Closed => return Ok(false),
            Phase::AwaitingSasl | Phase::AwaitingOpen | Phase::Open => {}
        }
        let Some(Frame { channel, body }) = Frame::split_off(input)? else { return Ok(false) };
        if !body.is_empty() {
            self.handle(channel, &body)?;
        }
        Ok(true)
    }

    fn handle(&mut self, channel: u16, body: &Bytes) -> Result<()> {
        let mut rest = &body[..];
        let fields = Item::read(&mut rest).map_err(Fault::malformed)?;
        let (encoded, payload) = body.split_at(body.len() - rest.len());
        match (self.phase, Performative::of(fields)?) {
            (Phase::AwaitingSasl, Performative::SaslInit) => self.on_sasl_init(fields),
            (Phase::AwaitingOpen, Performative::Open) => self.on_open(fields)?,
            (Phase::Open, Performative::Begin) => self.on_begin(channel, fields)?,
            (Phase::Open, Performative::Attach) => self.on_attach(channel, encoded)?,
            (Phase::Open, Performative::Flow) => self.on_flow(channel, fields)?,
            (Phase::Open, Performative::Transfer) => {
                self.on_transfer(channel, fields, body.slice_ref(payload))?
            }
            (Phase::Open, Performative::Disposition) => self.on_disposition(channel, fields)?,
            (Phase::Open, Performative::Detach) => self.on_detach(channel, fields)?,
            (Phase::Open, Performative::End) => self.on_end(channel),
            (Phase::Open, Performative::Close) => self.stop(Phase::ClosedByClient),
            (_, other) => {
                return Err(Fault::new(
                    "amqp:illegal-state",
                    400,
                    format!("{other:?} is out of turn"),
                ));
            }
        }
        Ok(())
    }

    fn require_room(&self, count: usize, of: &str) -> Result<()> {
        match self.is_authenticated {
            true if count >= MAX_ENDPOINTS => {
                Err(Fault::too_many(format!("a connection has at most {MAX_ENDPOINTS} {of}")))
            }
            false if count >= MAX_ENDPOINTS_OF_STRANGER => Err(Fault::too_many(format!(
                "a connection without a token has at most {MAX_ENDPOINTS_OF_STRANGER} {of}"
            ))),
            _ => Ok(()),
        }
    }
}

fn required<T>(field: Option<T>) -> Result<T> {
    field.ok_or_else(|| Fault::new("amqp:invalid-field", 400, "a frame lacks a mandatory field"))
}

/// How far a serial number is ahead of another, if it is.
fn ahead(later: u32, earlier: u32) -> u32 {
    later.wrapping_sub(earlier).cast_signed().max(0).cast_unsigned()
}
