//! Policies, to and from their messages.

use tercet_model::{Error, Policy, PolicyPath, PolicyUpdate, Result, Rights, Secret};

use crate::v1;

impl From<PolicyPath> for v1::PolicyPath {
    fn from(PolicyPath { entity, name }: PolicyPath) -> Self {
        Self { entity: entity.map(|it| it.to_string()).unwrap_or_default(), name: name.to_string() }
    }
}

impl TryFrom<v1::PolicyPath> for PolicyPath {
    type Error = Error;

    fn try_from(v1::PolicyPath { entity, name }: v1::PolicyPath) -> Result<Self> {
        Self::parse(Some(&*entity).filter(|it| !it.is_empty()), &name)
    }
}

impl v1::Policy {
    /// One that has only what the `update` has.
    pub fn partial(path: PolicyPath, update: PolicyUpdate) -> Self {
        let text = |key: Option<Secret>| key.map(|it| it.expose().to_owned()).unwrap_or_default();
        Self {
            path: Some(path.into()),
            rights: update.rights.unwrap_or_default().names().map(str::to_owned).collect(),
            primary_key: text(update.primary_key),
            secondary_key: text(update.secondary_key),
        }
    }

    /// The inverse of [`Self::partial`].
    pub fn into_parts(self) -> Result<(PolicyPath, PolicyUpdate)> {
        let key = |text: &str| (!text.is_empty()).then(|| text.parse()).transpose();
        let update = PolicyUpdate {
            rights: (!self.rights.is_empty()).then(|| Rights::named(&self.rights)).transpose()?,
            primary_key: key(&self.primary_key)?,
            secondary_key: key(&self.secondary_key)?,
        };
        Ok((self.path.unwrap_or_default().try_into()?, update))
    }
}

impl From<Policy> for v1::Policy {
    fn from(Policy { path, rights, primary_key, secondary_key }: Policy) -> Self {
        let (primary_key, secondary_key) = (Some(primary_key), Some(secondary_key));
        Self::partial(path, PolicyUpdate { rights: Some(rights), primary_key, secondary_key })
    }
}

impl TryFrom<v1::Policy> for Policy {
    type Error = Error;

    fn try_from(policy: v1::Policy) -> Result<Self> {
        Ok(Self {
            rights: Rights::named(&policy.rights)?,
            primary_key: policy.primary_key.parse()?,
            secondary_key: policy.secondary_key.parse()?,
            path: policy.path.unwrap_or_default().try_into()?,
        })
    }
}
