//! The tokens that authorise calls.

use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tercet_model::{ConnectionString, HubName, Timestamp};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const LIFETIME: Duration = Duration::from_secs(3600);
/// Early, so that a token outlives a node whose clock is ahead.
const RENEW_AFTER: Duration = Duration::from_secs(600);

/// A shared access signature for one hub, or else the whole cluster. It goes in the
/// `authorization` metadata of a gRPC call. [`Client`](crate::Client) signs its own.
pub fn sign_token(
    connection: &ConnectionString,
    hub: Option<&HubName>,
    expiry: Timestamp,
) -> String {
    let host = connection.endpoints.first().map_or("", String::as_str);
    connection.key.token(&format!("sb://{host}/{}", hub.map_or("", HubName::as_str)), expiry)
}

/// Adds a token to every call.
#[derive(Clone)]
pub(crate) struct Signer {
    connection: Arc<ConnectionString>,
    cached: Arc<Mutex<Option<Token>>>,
}

struct Token {
    value: AsciiMetadataValue,
    /// By the wall clock, which unlike the monotonic one counts time spent suspended.
    signed: SystemTime,
}

impl Signer {
    pub(crate) fn new(connection: ConnectionString) -> Self {
        Self { connection: Arc::new(connection), cached: Arc::default() }
    }

    fn token(&self, now: SystemTime) -> AsciiMetadataValue {
        let mut cached = self.cached.lock();
        cached
            .take_if(|token| !now.duration_since(token.signed).is_ok_and(|age| age < RENEW_AFTER));
        let token = cached.get_or_insert_with(|| {
            let text = sign_token(&self.connection, None, Timestamp::from(now) + LIFETIME);
            let mut value = AsciiMetadataValue::try_from(text).expect("a token is URL-encoded");
            value.set_sensitive(true);
            Token { value, signed: now }
        });
        token.value.clone()
    }
}

impl Interceptor for Signer {
    fn call(&mut self, mut request: Request<()>) -> Result<Request<()>, Status> {
        request.metadata_mut().insert(tercet_proto::AUTHORIZATION, self.token(SystemTime::now()));
        Ok(request)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_reused_then_renewed_before_it_expires() {
        let connection: ConnectionString =
            "Endpoint=sb://a;SharedAccessKeyName=n;SharedAccessKey=k".parse().unwrap();
        let signer = Signer::new(connection.clone());
        let start = SystemTime::UNIX_EPOCH;

        let first = signer.token(start);
        assert_eq!(signer.token(start + RENEW_AFTER / 2), first);
        let renewed = signer.token(start + RENEW_AFTER);

        let verify = |token: AsciiMetadataValue| {
            connection.key.verify(token.to_str().unwrap(), (start + LIFETIME).into())
        };
        assert!(verify(first).is_err());
        assert!(verify(renewed).unwrap().require_cluster().is_ok());
    }
}
