//! What a caller has proven, and whether that still holds.

use std::sync::Weak;
use std::time::Duration;

use tercet_engine::catalog::access;
use tercet_model::limits::MAX_ENTITY_NAME_LEN;
use tercet_model::{
    Error, ErrorKind, PolicyPath, ROOT_KEY_NAME, Result, Rights, Secret, Timestamp,
};

use super::issuer::SigningKey;
use super::resource::beyond;
use super::{Operation, Resource};
use crate::{Broker, deadline};

#[derive(Clone)]
pub(crate) struct Grant {
    /// It is for this path and those below. Empty is the whole cluster.
    pub path: String,
    pub expiry: Option<Timestamp>,
    pub basis: Basis,
}

#[derive(Clone)]
pub(crate) enum Basis {
    RootKey,
    /// Gives the rights that the policy has at each use, for as long as it has this key.
    Policy(PolicyPath, Secret),
    /// Holds for as long as the issuer lists the key.
    Bearer {
        subject: String,
        rights: Rights,
        key: Weak<SigningKey>,
    },
    /// The caller is on this machine, and may read metrics.
    Loopback,
}

impl Basis {
    /// Whether the issuer no longer lists the key that signed the token.
    pub(super) fn is_withdrawn(&self) -> bool {
        matches!(self, Self::Bearer { key, .. } if key.strong_count() == 0)
    }
}

impl Grant {
    pub(super) fn covers(&self, operation: Operation, resource: &Resource) -> bool {
        // A path covers the names below it too, but those are not its policy's business.
        let owner =
            if let Basis::Policy(path, _) = &self.basis { path.entity.as_ref() } else { None };
        operation == Operation::Transact
            || owner.is_none_or(|owner| resource.belongs_to(owner))
                && resource.is_covered(&self.path, operation)
    }

    /// The device whose token this is, if it is one for a publisher of `hub`.
    pub(super) fn publisher(&self, hub: &str) -> Option<&str> {
        let rest = beyond(beyond(&self.path, hub)?, "publishers")?;
        rest.split('/').next().filter(|name| !name.is_empty())
    }

    /// Whether this one takes the place of an `earlier` one.
    pub(super) fn renews(&self, earlier: &Self) -> bool {
        let rights = |grant: &Self| match grant.basis {
            Basis::Bearer { rights, .. } => Some(rights),
            _ => None,
        };
        self.path.eq_ignore_ascii_case(&earlier.path)
            && (self.holder(), rights(self)) == (earlier.holder(), rights(earlier))
    }

    pub(super) fn holder(&self) -> String {
        match &self.basis {
            Basis::RootKey => "the root key".to_owned(),
            Basis::Policy(path, _) => path.to_string(),
            Basis::Bearer { subject, .. } => format!("subject {subject}"),
            Basis::Loopback => "this machine".to_owned(),
        }
    }
}

impl Broker {
    /// The rights that `grant` gives now, and for how long at most.
    pub(super) fn standing(&self, grant: &Grant) -> Result<(Rights, Duration)> {
        let left = grant.expiry.map_or(Ok(Some(Duration::MAX)), |it| self.cluster.time_left(it))?;
        let expired = "the token has expired; renew it, and check the client's clock";
        let left = left.ok_or_else(|| unauthenticated(expired))?;
        let rights = match &grant.basis {
            Basis::RootKey => Rights::MANAGE,
            Basis::Loopback => Rights::MONITOR,
            Basis::Bearer { rights, .. } if !grant.basis.is_withdrawn() => *rights,
            Basis::Bearer { .. } => {
                return Err(unauthenticated("the issuer has withdrawn the token's signing key"));
            }
            Basis::Policy(path, key) => {
                let policy = self.cluster.catalog().read(|table| access::policy(table, path))?;
                let policy =
                    policy.filter(|it| [&it.primary_key, &it.secondary_key].contains(&key));
                let gone =
                    || unauthenticated(format!("{path} has been deleted, or its key replaced"));
                policy.ok_or_else(gone)?.rights
            }
        };
        Ok((rights, left))
    }

    /// Finds the key that `fits` among those called `name` that may sign for `path`.
    pub(super) async fn basis(
        &self,
        name: &str,
        path: &str,
        fits: impl Fn(&Secret) -> bool,
    ) -> Result<Basis> {
        let mut root_keys = self.cluster.config().keys.iter().chain(&self.options.public_key);
        if name.eq_ignore_ascii_case(ROOT_KEY_NAME) && root_keys.any(&fits) {
            return Ok(Basis::RootKey);
        }
        let ends = path.match_indices('/').map(|(end, _)| end).chain([path.len()]);
        let starts = ends.take_while(|&end| end <= MAX_ENTITY_NAME_LEN).map(|end| &path[..end]);
        let owners = [None].into_iter().chain(starts.filter_map(|it| it.parse().ok()).map(Some));
        let candidates: Vec<_> = owners
            .filter_map(|entity| Some(PolicyPath { entity, name: name.parse().ok()? }))
            .collect();
        let catalog = self.cluster.catalog();
        let look = || {
            catalog.read(|table| {
                for path in &candidates {
                    let Some(policy) = access::policy(table, path)? else { continue };
                    if let Some(key) =
                        [policy.primary_key, policy.secondary_key].into_iter().find(&fits)
                    {
                        return Ok(Some(Basis::Policy(policy.path, key)));
                    }
                }
                Ok(None)
            })
        };
        if !name.eq_ignore_ascii_case(ROOT_KEY_NAME) {
            if let Some(basis) = look()? {
                return Ok(basis);
            }
            // It may have just been made through another node.
            Box::pin(catalog.catch_up(deadline())).await?;
            if let Some(basis) = look()? {
                return Ok(basis);
            }
        }
        Err(unauthenticated(
            "the token was not signed with this cluster's key, or that of a policy that covers it; \
             check the connection string",
        ))
    }
}

pub(super) fn unauthenticated(message: impl Into<String>) -> Error {
    Error::new(ErrorKind::Unauthenticated, message)
}
