//! Authentication: PLAIN with a connection string, as in Azure, and OAUTHBEARER.

use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use kafka_protocol::ResponseError;
use kafka_protocol::messages::{
    SaslAuthenticateRequest, SaslAuthenticateResponse, SaslHandshakeRequest, SaslHandshakeResponse,
};
use tercet_broker::{Broker, Origin, Requester};
use tercet_model::{ConnectionString, Credential, Error};

use crate::wire::{Answer, Request};
use crate::{Hangup, text};

const USER: &str = "$ConnectionString";
/// Clients count a session's life in nanoseconds, which a longer one could overflow.
const MAX_LIFETIME: Duration = Duration::from_hours(365 * 24);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mechanism {
    Plain,
    Bearer,
}

const MECHANISMS: [(&str, Mechanism); 2] =
    [("PLAIN", Mechanism::Plain), ("OAUTHBEARER", Mechanism::Bearer)];

#[derive(Clone, Copy, PartialEq, Eq)]
enum Step {
    /// A client may begin again, to renew its token.
    Idle,
    /// After the first version of the handshake, the next message is not wrapped in a request.
    Chosen {
        mechanism: Mechanism,
        is_bare: bool,
    },
    Failed,
}

pub(crate) struct Sasl {
    broker: Arc<Broker>,
    origin: Arc<Origin>,
    step: Step,
    requester: Option<Requester>,
}

impl Sasl {
    pub(crate) fn new(broker: Arc<Broker>, origin: Arc<Origin>) -> Self {
        Self { broker, origin, step: Step::Idle, requester: None }
    }

    pub(crate) fn has_succeeded(&self) -> bool {
        self.requester.is_some()
    }

    pub(crate) fn has_failed(&self) -> bool {
        self.step == Step::Failed
    }

    pub(crate) fn expects_bare_message(&self) -> bool {
        matches!(self.step, Step::Chosen { is_bare: true, .. })
    }

    /// Fails once the caller's token or key has lapsed. Its client then connects again, with a new one.
    pub(crate) fn requester(&self) -> Result<Requester, Hangup> {
        let advice = "the Kafka client has not authenticated; set security.protocol to SASL_SSL";
        let anonymous = || self.broker.requester(Arc::clone(&self.origin)).refuse_anonymous(advice);
        let requester = self.requester.clone().ok_or_else(anonymous)?;
        requester.time_left()?;
        Ok(requester)
    }

    pub(crate) fn handshake(&mut self, request: &mut Request) -> Result<Answer, Hangup> {
        let SaslHandshakeRequest { mechanism, .. } = request.decode()?;
        let mut response = SaslHandshakeResponse::default();
        response.mechanisms = MECHANISMS.map(|(name, _)| name.into()).into();
        self.step = match MECHANISMS.into_iter().find(|(name, _)| *name == mechanism.as_str()) {
            Some((_, mechanism)) => Step::Chosen { mechanism, is_bare: request.version == 0 },
            None => {
                response.error_code = ResponseError::UnsupportedSaslMechanism.code();
                Step::Failed
            }
        };
        request.answer(&response)
    }

    pub(crate) async fn authenticate(&mut self, request: &mut Request) -> Result<Answer, Hangup> {
        let SaslAuthenticateRequest { auth_bytes, .. } = request.decode()?;
        let response = SaslAuthenticateResponse::default();
        request.answer(&match self.take_message(&auth_bytes).await {
            Ok(Duration::MAX) => response.with_error_message(None),
            Ok(left) => {
                let lifetime = left.min(MAX_LIFETIME).as_millis().max(1) as i64;
                response.with_error_message(None).with_session_lifetime_ms(lifetime)
            }
            // Clients do not try again after a refusal.
            Err(error) if error.kind().is_transient() => return Err(error.into()),
            Err(error) => response
                .with_error_code(ResponseError::SaslAuthenticationFailed.code())
                .with_error_message(Some(text(error))),
        })
    }

    pub(crate) async fn take_bare_message(&mut self, message: &[u8]) -> Result<Answer, Hangup> {
        self.take_message(message).await?;
        Ok(vec![Bytes::new()])
    }

    /// Returns for how long what it proves is good.
    async fn take_message(&mut self, message: &[u8]) -> Result<Duration, Error> {
        let requester = self.broker.requester(Arc::clone(&self.origin));
        let refuse = |advice: &str| requester.refuse_anonymous(advice);
        let Step::Chosen { mechanism, .. } = std::mem::replace(&mut self.step, Step::Failed) else {
            return Err(refuse("the SASL handshake must come first"));
        };
        let message = str::from_utf8(message).unwrap_or_default();
        match mechanism {
            Mechanism::Plain => {
                let connection =
                    connection_string(message).map_err(|flaw| refuse(flaw.message()))?;
                match &connection.credential {
                    Credential::Key(key) => {
                        requester.present_key(key, connection.entity.as_deref()).await?
                    }
                    Credential::Token(token) => requester.present(token.expose()).await?,
                    Credential::TokenFile(_) => {
                        return Err(refuse("a TokenFile is only for Tercet's own clients"));
                    }
                }
            }
            Mechanism::Bearer => {
                let token = bearer_token(message)
                    .ok_or_else(|| refuse("the message holds no bearer token"))?;
                requester.present(token).await?;
            }
        }
        let left = requester.time_left()?;
        (self.step, self.requester) = (Step::Idle, Some(requester));
        Ok(left)
    }
}

/// From a message as in RFC 4616.
fn connection_string(message: &str) -> Result<ConnectionString, Error> {
    match message.split('\0').collect::<Vec<_>>()[..] {
        [_, user, password] if user.eq_ignore_ascii_case(USER) => password.parse(),
        _ => Err(Error::invalid(format!(
            "the user name must be {USER}, and the password a connection string"
        ))),
    }
}

/// From a message as in RFC 7628.
fn bearer_token(message: &str) -> Option<&str> {
    let (scheme, token) =
        message.split('\x01').find_map(|pair| pair.strip_prefix("auth="))?.split_once(' ')?;
    scheme.eq_ignore_ascii_case("bearer").then_some(token)
}
