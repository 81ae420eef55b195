//! The tokens that authorise calls.

use std::fs;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use parking_lot::Mutex;
use tercet_model::{ConnectionString, Credential, Error, Result, Signature, Timestamp};
use tonic::metadata::AsciiMetadataValue;
use tonic::service::Interceptor;
use tonic::{Request, Status};

const LIFETIME: Duration = Duration::from_secs(3600);
/// Early, so that a token outlives a node whose clock is ahead.
const RENEW_AFTER: Duration = Duration::from_secs(600);
const READ_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// A shared access signature for a `path` such as `orders` or `orders/publishers/till-7`. Without one,
/// it is for the string's `EntityPath`, or else the whole cluster. It goes in the `authorization`
/// metadata of a gRPC call. [`Client`](crate::Client) signs its own.
pub fn sign_token(
    connection: &ConnectionString,
    path: Option<&str>,
    expiry: Timestamp,
) -> Result<String> {
    let host = connection.endpoints.first().map_or("", String::as_str);
    let path = path.or(connection.entity.as_deref()).unwrap_or_default();
    Ok(connection.key()?.token(&format!("sb://{host}/{path}"), expiry))
}

/// Adds a token to every call.
#[derive(Clone)]
pub(crate) struct Signer {
    connection: Arc<ConnectionString>,
    /// With when it was made, by the wall clock, which unlike the monotonic one counts time spent
    /// suspended.
    latest: Arc<Mutex<(AsciiMetadataValue, SystemTime)>>,
}

impl Signer {
    pub(crate) fn new(connection: ConnectionString) -> Result<Self> {
        let now = SystemTime::now();
        let latest = Arc::new(Mutex::new((token(&connection, now)?, now)));
        Ok(Self { connection: Arc::new(connection), latest })
    }

    fn token(&self, now: SystemTime) -> AsciiMetadataValue {
        let is_read = matches!(self.connection.credential, Credential::TokenFile(_));
        let fresh_for = if is_read { READ_AGAIN_AFTER } else { RENEW_AFTER };
        let (value, made) = &mut *self.latest.lock();
        if !now.duration_since(*made).is_ok_and(|age| age < fresh_for) {
            *made = now;
            match token(&self.connection, now) {
                Ok(renewed) => *value = renewed,
                // The file may be being replaced.
                Err(error) => tracing::warn!(%error, "keeping the earlier token"),
            }
        }
        value.clone()
    }
}

fn token(connection: &ConnectionString, now: SystemTime) -> Result<AsciiMetadataValue> {
    let text = match &connection.credential {
        Credential::Key(_) => sign_token(connection, None, Timestamp::from(now) + LIFETIME)?,
        Credential::Token(token) => token.expose().to_owned(),
        Credential::TokenFile(path) => fs::read_to_string(path)
            .map_err(|error| Error::invalid(format!("cannot read {}: {error}", path.display())))?,
    };
    let text = text.trim_start_matches('\u{feff}').trim();
    let has_scheme = text.starts_with(Signature::SCHEME) || text.starts_with("Bearer ");
    let value = format!("{}{text}", if has_scheme { "" } else { "Bearer " });
    let value = AsciiMetadataValue::try_from(value).ok().filter(|_| !text.is_empty());
    let mut value = value.ok_or_else(|| Error::invalid("the token is not one line of ASCII"))?;
    value.set_sensitive(true);
    Ok(value)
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
        let connection = "Endpoint=sb://a;SharedAccessKeyName=n;SharedAccessKey=k;EntityPath=jobs";
        let signer = Signer::new(connection.parse().unwrap()).unwrap();
        let start = SystemTime::UNIX_EPOCH;

        let first = signer.token(start);
        assert_eq!(signer.token(start + RENEW_AFTER / 2), first);
        let renewed = signer.token(start + RENEW_AFTER);
        let renewed = Signature::parse(renewed.to_str().unwrap()).unwrap();
        assert_eq!(
            (&*renewed.path, renewed.expiry),
            ("jobs", (start + RENEW_AFTER + LIFETIME).into())
        );
    }
}
