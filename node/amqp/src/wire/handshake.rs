//! From the first byte to the open connection.

use std::time::Duration;

use bytes::BytesMut;
use tercet_amqp_codec::Item;

use super::frame::{MAX_FRAME_BYTES, MIN_FRAME_BYTES, Performative};
use super::{Event, IDLE_TIMEOUT, MAX_ENDPOINTS, Wire};
use crate::fault::{Fault, Result};

const SASL_HEADER: &[u8; 8] = b"AMQP\x03\x01\0\0";
const AMQP_HEADER: &[u8; 8] = b"AMQP\0\x01\0\0";
/// With these a client proves nothing yet, and puts its tokens later.
const WITHOUT_CREDENTIALS: [&str; 2] = ["MSSBCBS", "ANONYMOUS"];
const MIN_HEARTBEAT_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Phase {
    #[default]
    AwaitingHeader,
    AwaitingSasl,
    CheckingCredentials,
    AwaitingHeaderAfterSasl,
    AwaitingOpen,
    Open,
    /// This end has yet to confirm it.
    ClosedByClient,
    Closed,
}

#[derive(Clone, Copy)]
pub(crate) enum SaslOutcome {
    Accepted = 0,
    Refused = 1,
    TryAgain = 4,
}

impl Wire {
    pub(super) fn read_header(&mut self, input: &mut BytesMut) -> bool {
        if input.len() < AMQP_HEADER.len() {
            return false;
        }
        let (header, is_first) =
            (input.split_to(AMQP_HEADER.len()), self.phase == Phase::AwaitingHeader);
        // Java's SDK skips SASL. Any other header gets one that is spoken here, and nothing more.
        let answer = if is_first && header != AMQP_HEADER[..] { SASL_HEADER } else { AMQP_HEADER };
        self.out.bytes.extend(answer);
        self.phase = match answer {
            _ if header != answer[..] => Phase::Closed,
            SASL_HEADER => {
                let mechanisms = WITHOUT_CREDENTIALS.into_iter().chain(["PLAIN"]);
                self.out
                    .frame(0, Performative::SaslMechanisms, |list| _ = list.symbols(mechanisms));
                Phase::AwaitingSasl
            }
            _ => Phase::AwaitingOpen,
        };
        true
    }

    pub(super) fn on_sasl_init(&mut self, fields: Item<'_>) {
        let [mechanism, response] = fields.fields().map(|field| field.text().unwrap_or_default());
        self.phase = Phase::CheckingCredentials;
        match (mechanism, &Vec::from_iter(response.splitn(3, '\0'))[..]) {
            ("PLAIN", &[_, user, password]) => {
                self.events.push_back(Event::Credentials {
                    user: user.to_owned(),
                    password: password.to_owned(),
                });
            }
            _ if WITHOUT_CREDENTIALS.contains(&mechanism) => {
                self.conclude_sasl(SaslOutcome::Accepted)
            }
            _ => self.conclude_sasl(SaslOutcome::Refused),
        }
    }

    pub(crate) fn conclude_sasl(&mut self, outcome: SaslOutcome) {
        if self.phase == Phase::CheckingCredentials {
            self.out
                .frame(0, Performative::SaslOutcome, |list| _ = list.ubyte(outcome as u8).null());
            let is_accepted = matches!(outcome, SaslOutcome::Accepted);
            self.phase = if is_accepted { Phase::AwaitingHeaderAfterSasl } else { Phase::Closed };
        }
    }

    pub(super) fn on_open(&mut self, fields: Item<'_>) -> Result<()> {
        let [_, _, max_frame, _, idle_millis] = fields.fields();
        let max_frame = max_frame.number().unwrap_or(usize::MAX);
        if max_frame < MIN_FRAME_BYTES {
            return Err(Fault::new(
                "amqp:frame-size-too-small",
                400,
                "max-frame-size is 512 or more",
            ));
        }
        self.out.max_frame_bytes = max_frame.min(MAX_FRAME_BYTES);
        let idle = idle_millis.number().filter(|&millis| millis > 0).map(Duration::from_millis);
        self.heartbeat_interval = idle.map(|idle| (idle / 3).max(MIN_HEARTBEAT_INTERVAL));
        self.write_open();
        Ok(())
    }

    pub(super) fn write_open(&mut self) {
        self.phase = Phase::Open;
        self.out.frame(0, Performative::Open, |list| {
            list.string("tercet")
                .null()
                .uint(MAX_FRAME_BYTES as u32)
                .ushort(MAX_ENDPOINTS as u16 - 1);
            list.uint(IDLE_TIMEOUT.as_millis() as u32).nulls(4);
            list.map(|map| {
                _ = map
                    .symbol("product")
                    .string("Tercet")
                    .symbol("version")
                    .string(env!("CARGO_PKG_VERSION"))
            });
        });
    }
}
