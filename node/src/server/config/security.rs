//! `[tls]`, `[peer_tls]` and `[clients]`.

use std::net::IpAddr;
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use ipnet::IpNet;
use serde::{Deserialize, Serialize};
use tercet_gate::{CertificateFiles, PlainText, Rules};

use super::Config;

const DEFAULT_MAX_CONNECTIONS: usize = 20_000;
/// Far more than the five that each other node opens.
const MAX_PEER_CONNECTIONS: usize = 4096;

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct TlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
}

#[derive(Clone, Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct PeerTlsConfig {
    pub certificate: PathBuf,
    pub key: PathBuf,
    pub ca: PathBuf,
}

/// Each list holds addresses and networks such as `10.0.0.0/8`.
#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct ClientsConfig {
    allow: Vec<String>,
    deny: Vec<String>,
    proxies: Vec<String>,
    max_connections: Option<u32>,
}

impl ClientsConfig {
    pub(crate) fn behind(proxies: Vec<String>) -> Self {
        Self { proxies, ..Self::default() }
    }
}

impl Config {
    pub(super) fn check_security(&self) -> Result<()> {
        let (listen, is_local) = (self.listen, self.listen.is_loopback());
        ensure!(
            is_local || self.allow_plain_text || self.tls.is_some() && self.peer_tls.is_some(),
            "listen = \"{listen}\" reaches beyond this machine, so it needs [tls] and [peer_tls]; \
             `tercet init` writes them. To do without, set allow_plain_text = true"
        );
        ensure!(
            is_local || !self.emulator,
            "emulator = true opens the node to anyone, so it must listen on loopback"
        );
        self.client_rules().map(drop)
    }

    pub(crate) fn client_rules(&self) -> Result<Rules> {
        let ClientsConfig { allow, deny, proxies, max_connections } = &self.clients;
        ensure!(*max_connections != Some(0), "clients.max_connections is 1 or more");
        Ok(Rules {
            allow: networks(allow).context("clients.allow")?,
            deny: networks(deny).context("clients.deny")?,
            proxies: networks(proxies).context("clients.proxies")?,
            plain_text: self.plain_text(),
            max_connections: max_connections.map_or(DEFAULT_MAX_CONNECTIONS, |it| it as usize),
        })
    }

    pub(crate) fn peer_rules(&self) -> Rules {
        let plain_text =
            if self.peer_tls.is_some() { PlainText::Nowhere } else { self.plain_text() };
        Rules::new(plain_text, MAX_PEER_CONNECTIONS)
    }

    fn plain_text(&self) -> PlainText {
        if self.allow_plain_text { PlainText::Anywhere } else { PlainText::Loopback }
    }
}

impl From<TlsConfig> for CertificateFiles {
    fn from(TlsConfig { certificate, key }: TlsConfig) -> Self {
        Self { certificate, key, ca: None }
    }
}

impl From<PeerTlsConfig> for CertificateFiles {
    fn from(PeerTlsConfig { certificate, key, ca }: PeerTlsConfig) -> Self {
        Self { certificate, key, ca: Some(ca) }
    }
}

pub(super) fn networks(listed: &[String]) -> Result<Vec<IpNet>> {
    let parse = |text: &String| {
        let network = text.parse().or_else(|_| text.parse::<IpAddr>().map(IpNet::from));
        network.ok().with_context(|| {
            format!("{text:?} is neither an address nor a network such as 10.0.0.0/8")
        })
    };
    listed.iter().map(parse).collect()
}
