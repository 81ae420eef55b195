//! Who may do what: rights, and the shared access policies that give them.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};
use subtle::ConstantTimeEq;

use crate::limits::{KEY_LENS, MAX_NAME_LEN};
use crate::{EntityName, Error, PolicyName, Result};

/// A set of rights. Written as names with commas between them, such as `send,listen`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Rights(u8);

impl Rights {
    /// To send events and messages.
    pub const SEND: Self = Self(1);
    /// To read events, and to receive and settle messages.
    pub const LISTEN: Self = Self(2);
    /// To see lists, counts, the status and metrics, but no content and no key.
    pub const MONITOR: Self = Self(4);
    /// To do everything.
    pub const MANAGE: Self = Self(8);

    const NAMED: [(Self, &str); 4] = [
        (Self::SEND, "send"),
        (Self::LISTEN, "listen"),
        (Self::MONITOR, "monitor"),
        (Self::MANAGE, "manage"),
    ];

    /// These and the `others`.
    #[must_use]
    pub const fn with(self, others: Self) -> Self {
        Self(self.0 | others.0)
    }

    /// Whether their holder may do what takes any one of the `wanted` rights.
    pub fn allow(self, wanted: Self) -> bool {
        self.0 & wanted.with(Self::MANAGE).0 != 0
    }

    /// The name of each.
    pub fn names(self) -> impl Iterator<Item = &'static str> {
        let held = Self::NAMED.into_iter().filter(move |(right, _)| self.0 & right.0 != 0);
        held.map(|(_, name)| name)
    }

    /// The rights with these names, of which there must be at least one.
    pub fn named(names: impl IntoIterator<Item: AsRef<str>>) -> Result<Self> {
        let advice = "the rights are send, listen, monitor and manage";
        let mut rights = Self::default();
        for name in names {
            let name = name.as_ref().trim();
            let known = Self::NAMED.into_iter().find(|it| it.1.eq_ignore_ascii_case(name));
            let unknown = || Error::invalid(format!("there is no right {name:?}; {advice}"));
            rights = rights.with(known.ok_or_else(unknown)?.0);
        }
        let none = || Error::invalid(format!("no right is named; {advice}"));
        Some(rights).filter(|it| it.0 != 0).ok_or_else(none)
    }
}

impl FromStr for Rights {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        Self::named(text.split(','))
    }
}

impl fmt::Display for Rights {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&Vec::from_iter(self.names()).join(","))
    }
}

/// The text of a key. `Debug` never shows it, and comparing takes constant time.
#[derive(Clone, Eq, Encode, Decode)]
#[cbor(transparent)]
pub struct Secret(pub(crate) String);

impl Secret {
    /// A new key, given 32 random bytes.
    pub fn from_entropy(random: [u8; 32]) -> Self {
        use base64::prelude::{BASE64_STANDARD, Engine};
        Self(BASE64_STANDARD.encode(random))
    }

    /// The text.
    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl FromStr for Secret {
    type Err = Error;

    /// Refuses what is easy to guess, or would not survive in a connection string.
    fn from_str(text: &str) -> Result<Self> {
        if KEY_LENS.contains(&text.len()) && text.chars().all(|c| c.is_ascii_graphic() && c != ';')
        {
            return Ok(Self(text.to_owned()));
        }
        let (least, most) = KEY_LENS.into_inner();
        Err(Error::invalid(format!(
            "a key has {least} to {most} ASCII characters, without spaces or ';'; \
             `openssl rand -base64 32` makes one"
        )))
    }
}

impl PartialEq for Secret {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_bytes().ct_eq(other.0.as_bytes()).into()
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Secret(..)")
    }
}

/// Names a policy.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct PolicyPath {
    /// The hub, queue or topic that it is for and is deleted with. `None` is the whole cluster.
    #[n(0)]
    pub entity: Option<EntityName>,
    #[n(1)]
    pub name: PolicyName,
}

impl PolicyPath {
    /// Checks the names.
    pub fn parse(entity: Option<&str>, name: &str) -> Result<Self> {
        Ok(Self { entity: entity.map(str::parse).transpose()?, name: name.parse()? })
    }
}

impl fmt::Display for PolicyPath {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let owner = self.entity.as_ref().map_or("the cluster", EntityName::as_str);
        write!(f, "policy {} of {owner}", self.name)
    }
}

/// Rights, for whoever has one of two keys. With two, each can be replaced while the other is in use.
#[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
pub struct Policy {
    #[n(0)]
    pub path: PolicyPath,
    #[n(1)]
    pub rights: Rights,
    #[n(2)]
    pub primary_key: Secret,
    #[n(3)]
    pub secondary_key: Secret,
}

/// Changes to a policy. What is `None` stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Eq, Encode, Decode)]
pub struct PolicyUpdate {
    #[n(0)]
    pub rights: Option<Rights>,
    #[n(1)]
    pub primary_key: Option<Secret>,
    #[n(2)]
    pub secondary_key: Option<Secret>,
}

/// Succeeds if a device may send under this name.
pub fn check_publisher(name: &str) -> Result<()> {
    let is_odd = |c: char| c.is_control() || "/?".contains(c);
    if !(1..=MAX_NAME_LEN).contains(&name.chars().count()) || name.contains(is_odd) {
        return Err(Error::invalid(format!(
            "a publisher's name has 1 to {MAX_NAME_LEN} characters, without `/`, `?` or control \
             characters"
        )));
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn manage_allows_everything_and_the_others_only_themselves() {
        let rights: Rights = "Listen, send".parse().unwrap();
        assert_eq!(rights.to_string(), "send,listen");
        assert!(rights.allow(Rights::SEND) && rights.allow(Rights::LISTEN.with(Rights::MONITOR)));
        assert!(!rights.allow(Rights::MONITOR) && !rights.allow(Rights::MANAGE));
        assert!(Rights::MANAGE.allow(Rights::SEND));
        assert!("".parse::<Rights>().is_err() && "send,read".parse::<Rights>().is_err());
    }
}
