//! Connection strings in Azure's form.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;

use crate::{AccessKey, Error, Result, Secret};

/// The client port of a node whose address names none, for plain TCP.
pub const DEFAULT_PORT: u16 = 5672;
/// The same for TLS.
pub const DEFAULT_TLS_PORT: u16 = 5671;

/// Where a cluster is and the key to it:
/// `Endpoint=sb://HOST:PORT;SharedAccessKeyName=…;SharedAccessKey=…`.
///
/// `Display` writes the secret; `Debug` and errors never do.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct ConnectionString {
    /// One or more nodes, each as `HOST:PORT`.
    pub endpoints: Vec<String>,
    /// What the caller proves its rights with.
    pub credential: Credential,
    /// `EntityPath`: the hub, queue or topic to which a key's tokens are limited.
    pub entity: Option<String>,
    /// `UseDevelopmentEmulator=true`: plain TCP instead of TLS.
    pub plain_text: bool,
    /// `CaFile`: the certificates to trust instead of the system's.
    pub ca_file: Option<PathBuf>,
}

/// The part of a [`ConnectionString`] that gives access.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Credential {
    /// `SharedAccessKeyName` and `SharedAccessKey`.
    Key(AccessKey),
    /// `SharedAccessSignature`: a token that someone else has signed.
    Token(Secret),
    /// `TokenFile`: a file in which another program keeps a valid token of either kind.
    TokenFile(PathBuf),
}

impl ConnectionString {
    /// For the whole cluster, over TLS.
    pub fn new(endpoints: Vec<String>, key: AccessKey) -> Self {
        let credential = Credential::Key(key);
        Self { endpoints, credential, entity: None, plain_text: false, ca_file: None }
    }

    /// The key, unless the string has a token instead.
    pub fn key(&self) -> Result<&AccessKey> {
        match &self.credential {
            Credential::Key(key) => Ok(key),
            _ => Err(Error::invalid("this takes a connection string with a SharedAccessKey")),
        }
    }
}

impl FromStr for ConnectionString {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let pairs = text.trim_start_matches('\u{feff}').split(';');
        let pairs = pairs.filter_map(|pair| pair.split_once('='));
        let values = |name: &'static str| {
            let named = pairs.clone().filter(move |(key, _)| key.trim().eq_ignore_ascii_case(name));
            named.map(|(_, value)| value.trim()).filter(|value| !value.is_empty())
        };
        let optional = |name| values(name).next();
        let required = |name| {
            let lacks = || Error::invalid(format!("the connection string lacks {name}=…"));
            optional(name).ok_or_else(lacks)
        };
        optional("Endpoint").ok_or_else(|| {
            Error::invalid(
                "the connection string lacks Endpoint=…; it looks like \
                 Endpoint=sb://HOST:PORT;SharedAccessKeyName=NAME;SharedAccessKey=KEY",
            )
        })?;
        let plain_text = values("UseDevelopmentEmulator").any(|it| it.eq_ignore_ascii_case("true"));
        let default_port = if plain_text { DEFAULT_PORT } else { DEFAULT_TLS_PORT };
        let endpoints = values("Endpoint").flat_map(|list| list.split(','));
        let endpoints =
            endpoints.map(|it| host_and_port(it, default_port)).collect::<Result<_>>()?;
        let credential = match (optional("SharedAccessSignature"), optional("TokenFile")) {
            (Some(token), _) => Credential::Token(Secret(token.to_owned())),
            (None, Some(path)) => Credential::TokenFile(path.into()),
            (None, None) => Credential::Key(AccessKey::new(
                required("SharedAccessKeyName")?,
                required("SharedAccessKey")?,
            )),
        };
        let entity = optional("EntityPath").map(str::to_owned);
        let ca_file = optional("CaFile").map(PathBuf::from);
        Ok(Self { endpoints, credential, entity, plain_text, ca_file })
    }
}

fn host_and_port(endpoint: &str, default_port: u16) -> Result<String> {
    // Not quoted: with a `;` mistyped, the key would be part of it.
    let bad = || Error::invalid("the connection string's Endpoint must look like sb://HOST:PORT");
    let address = endpoint.split_once("://").map_or(endpoint, |(_, address)| address);
    let address = address.trim().trim_end_matches('/');
    let (host, port) = match address.rsplit_once(':') {
        Some((host, port)) if !address.ends_with(']') => (host, port.parse().map_err(|_| bad())?),
        _ => (address, default_port),
    };
    if host.is_empty() || !host.chars().all(|c| c.is_ascii_alphanumeric() || ".-_[]:".contains(c)) {
        return Err(bad());
    }
    Ok(format!("{host}:{port}"))
}

impl fmt::Display for ConnectionString {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Endpoint=sb://{}", self.endpoints.join(",sb://"))?;
        match &self.credential {
            Credential::Key(key) => {
                let (name, secret) = (key.name(), key.secret().expose());
                write!(f, ";SharedAccessKeyName={name};SharedAccessKey={secret}")?;
            }
            Credential::Token(token) => write!(f, ";SharedAccessSignature={}", token.expose())?,
            Credential::TokenFile(path) => write!(f, ";TokenFile={}", path.display())?,
        }
        self.entity.iter().try_for_each(|entity| write!(f, ";EntityPath={entity}"))?;
        self.ca_file.iter().try_for_each(|path| write!(f, ";CaFile={}", path.display()))?;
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
        assert_eq!(parsed.key(), Ok(&AccessKey::new("root", "c2VjcmV0==")));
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
