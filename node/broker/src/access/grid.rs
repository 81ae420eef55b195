//! Event Grid's keys and tokens. Neither names its policy, so each that could be meant is tried.

use tercet_engine::catalog::access;
use tercet_model::{EntityName, Policy, Result, Secret, Timestamp};

use super::grant::{Basis, Grant, unauthenticated};
use crate::{Broker, Requester};

pub enum GridCredential {
    Key(Secret),
    Token {
        /// What it is for, as a path of Service Bus.
        path: String,
        expiry: Timestamp,
        signed: String,
        signature: String,
    },
}

impl Requester {
    /// Adds what the root key, a policy of the `topic`, or else one of the cluster allows.
    pub async fn present_for_grid(&self, topic: &EntityName, shown: &GridCredential) -> Result<()> {
        let fits = |key: &Secret| match shown {
            GridCredential::Key(shown) => key == shown,
            GridCredential::Token { signed, signature, .. } => {
                key.has_signed_for_storage(signed, signature)
            }
        };
        let mut basis = self.broker.unnamed_basis(topic, fits);
        // It may have just been made through another node.
        if basis.is_none() && self.broker.refresh_catalog().await {
            basis = self.broker.unnamed_basis(topic, fits);
        }
        let (path, expiry) = match shown {
            GridCredential::Key(_) => (topic.to_string(), None),
            GridCredential::Token { path, expiry, .. } => (path.clone(), Some(*expiry)),
        };
        let unknown =
            "the key is not the cluster's, nor that of a policy of the topic or the cluster";
        let basis = basis.ok_or_else(|| unauthenticated(unknown));
        self.adopt(basis.map(|basis| vec![Grant { path, expiry, basis }]))
    }
}

impl Broker {
    fn unnamed_basis(&self, topic: &EntityName, fits: impl Fn(&Secret) -> bool) -> Option<Basis> {
        if self.cluster.config().keys.iter().chain(&self.options.public_key).any(&fits) {
            return Some(Basis::RootKey);
        }
        let policies = |owner| self.cluster.catalog().read(|table| access::policies(table, owner));
        let mut policies = [Some(topic), None].into_iter().flat_map(policies).flatten();
        policies.find_map(|Policy { path, primary_key, secondary_key, .. }| {
            Some(Basis::Policy(path, [primary_key, secondary_key].into_iter().find(&fits)?))
        })
    }
}
