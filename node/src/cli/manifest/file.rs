//! The file. An entity's settings are named as the options of its command, with `_` for `-`.

use serde::{Deserialize, Serialize};
use toml::Table;

use super::rules::RuleEntry;

#[derive(Default, Deserialize, Serialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Manifest {
    pub cluster: Table,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PolicyEntry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hubs: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub queues: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub topics: Vec<Entry>,
}

/// A hub, queue, topic or subscription.
#[derive(Default, Deserialize, Serialize)]
pub(super) struct Entry {
    pub name: String,
    #[serde(flatten)]
    pub settings: Table,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub groups: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub revoked_publishers: Vec<String>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub policies: Vec<PolicyEntry>,
    /// Without any word on them, a new subscription takes everything, and one that exists stays as it is.
    pub rules: Option<Vec<RuleEntry>>,
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub subscriptions: Vec<Entry>,
}

#[derive(Deserialize, Serialize)]
#[serde(deny_unknown_fields)]
pub(super) struct PolicyEntry {
    pub name: String,
    pub rights: Vec<String>,
    pub primary_key: Option<String>,
    pub secondary_key: Option<String>,
}

impl Entry {
    /// The lists that it has.
    pub(super) fn lists(&self) -> impl Iterator<Item = &'static str> {
        let lists = [
            ("groups", self.groups.is_empty()),
            ("revoked_publishers", self.revoked_publishers.is_empty()),
            ("policies", self.policies.is_empty()),
            ("rules", self.rules.is_none()),
            ("subscriptions", self.subscriptions.is_empty()),
        ];
        lists.into_iter().filter_map(|(name, is_absent)| (!is_absent).then_some(name))
    }
}
