//! Connection strings in Azure's form.

use std::fmt;
use std::str::FromStr;

use crate::{AccessKey, Error, Result};

/// The client port of a node whose address names none.
pub const DEFAULT_PORT: u16 = 5672;

/// Where a cluster is and the key to it:
/// `Endpoint=sb://HOST:PORT;SharedAccessKeyName=…;SharedAccessKey=…;UseDevelopmentEmulator=true`.
///
/// `Display` writes the secret; `Debug` and errors never do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionString {
    /// One or more nodes, each as `HOST:PORT`.
    pub endpoints: Vec<String>,
    /// The key that signs tokens.
    pub key: AccessKey,
    /// Plain TCP instead of TLS.
    pub plain_text: bool,
}

impl FromStr for ConnectionString {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pairs = text.split(';').filter_map(|pair| pair.split_once('='));
        let values = |name: &'static str| {
            let named = pairs.clone().filter(move |(key, _)| key.trim().eq_ignore_ascii_case(name));
            named.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
        };
        let required = |name| {
            let lacks = || Error::invalid(format!("the connection string lacks {name}=…"));
            values(name).next().ok_or_else(lacks)
        };
        required("Endpoint")?;
        let endpoints = values("Endpoint").flat_map(|list| list.split(','));
        Ok(Self {
            endpoints: endpoints.map(host_and_port).collect::<Result<_>>()?,
            key: AccessKey::new(required("SharedAccessKeyName")?, required("SharedAccessKey")?),
            plain_text: values("UseDevelopmentEmulator").any(|v| v.eq_ignore_ascii_case("true")),
        })
    }
}

fn host_and_port(endpoint: &str) -> Result<String> {
    // Not quoted: with a `;` mistyped, the key would be part of it.
    let bad = || Error::invalid("the connection string's Endpoint must look like sb://HOST:PORT");
    let address = endpoint.split_once("://").map_or(endpoint, |(_, address)| address);
    let address = address.trim().trim_end_matches('/');
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().map_err(|_| bad())?),
        _ => (address, DEFAULT_PORT),
    };
    if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_[]:".contains(c)) {
        return Err(bad());
    }
    Ok(format!("{host}:{port}"))
}

impl fmt::Display for ConnectionString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint=sb://{}", self.endpoints.join(",sb://"))?;
        write!(
            f,
            ";SharedAccessKeyName={};SharedAccessKey={}",
            self.key.name(),
            self.key.secret()
        )?;
        if self.plain_text {
            f.write_str(";UseDevelopmentEmulator=true")?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn reads_strings_as_people_type_them() {
        let typed = " endpoint = sb://a/, b:1 ,sb://[::1];SharedAccessKeyName=root;\
                     sharedaccesskey=c2VjcmV0==; UseDevelopmentEmulator=True;\r\n";
        let parsed: ConnectionString = typed.parse().unwrap();
        assert_eq!(parsed.endpoints, ["a:5672", "b:1", "[::1]:5672"]);
        assert_eq!(parsed.key, AccessKey::new("root", "c2VjcmV0=="));
        assert!(parsed.plain_text);
        assert!(!format!("{parsed:?}").contains("c2VjcmV0"));
    }

    #[test]
    fn names_what_is_missing() {
        let error = "Endpoint=sb://a;SharedAccessKeyName=root".parse::<ConnectionString>();
        assert_eq!(error.unwrap_err().message(), "the connection string lacks SharedAccessKey=…");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_parses_prints_to_the_same(endpoint in "(sb://)?[a-c:0-9,/\\[\\] ]{0,12}", key in "[ -~]{0,12}") {
            let text = format!("Endpoint={endpoint};SharedAccessKeyName=n;SharedAccessKey={key}");
            match text.parse::<ConnectionString>() {
                Ok(parsed) => prop_assert_eq!(parsed.to_string().parse(), Ok(parsed)),
                Err(error) => prop_assert!(error.message().contains("connection string")),
            }
        }
    }
}
