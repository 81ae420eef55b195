//! `[webhooks]`.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tercet_broker::Webhooks;

use super::Config;
use super::security::networks;

#[derive(Clone, Default, PartialEq, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct WebhooksConfig {
    /// The addresses and networks that they may reach beyond public ones, and in plain text.
    allow: Vec<String>,
    /// Authorities that are trusted besides the system's.
    pub(super) ca_file: Option<PathBuf>,
    /// Where people reach the client port. Default: at this node's `client` address.
    public_url: Option<String>,
    /// None is called, and their messages wait.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    paused: bool,
}

impl WebhooksConfig {
    pub(crate) fn on_loopback(paused: bool) -> Self {
        Self { allow: vec!["127.0.0.0/8".into(), "::1".into()], paused, ..Self::default() }
    }
}

impl Config {
    pub(crate) fn webhooks(&self) -> Result<Webhooks> {
        let WebhooksConfig { allow, ca_file, public_url, paused } = self.webhooks.clone();
        let scheme =
            if self.tls.is_some() && !self.listen.is_loopback() { "https" } else { "http" };
        let url = public_url.unwrap_or(format!("{scheme}://{}", self.this_node()?.client));
        ensure!(
            url.starts_with("https://") || url.starts_with("http://"),
            "webhooks.public_url starts with https:// or http://"
        );
        let allowed = networks(&allow).context("webhooks.allow")?;
        Webhooks::new(allowed, ca_file, &url, paused).context("webhooks.ca_file")
    }
}
