//! Names keep the case they were created with and are matched without regard to it, as in Azure.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use crate::limits::{MAX_ENTITY_NAME_LEN, MAX_NAME_LEN};
use crate::{Error, Result};

macro_rules! name {
    ($(#[$doc:meta])* $name:ident) => {
        $(#[$doc])*
        #[derive(Clone, Debug, PartialEq, Eq, Encode, Decode)]
        #[cbor(transparent)]
        pub struct $name(String);

        impl $name {
            /// The name as it was written.
            pub fn as_str(&self) -> &str {
                &self.0
            }

            /// The form in which names are compared and ordered.
            pub fn folded(&self) -> String {
                self.0.to_ascii_lowercase()
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

name! {
    /// The name of a hub.
    HubName
}

name! {
    /// The name of a consumer group. Defaults to `$Default`, which every hub has.
    GroupName
}

name! {
    /// The name of a queue or topic, which may hold `/`. They share their names with hubs.
    EntityName
}

name! {
    /// The name of a subscription within its topic.
    SubscriptionName
}

name! {
    /// The name of a rule within its subscription. Defaults to `$Default`.
    RuleName
}

name! {
    /// The name of a shared access policy within its entity, or within the cluster.
    PolicyName
}

const DEFAULT: &str = "$Default";

/// The topic to which the cluster sends its own events. It appears with its first subscription.
pub const SYSTEM_TOPIC: &str = "tercet.system";

impl EntityName {
    /// Whether this is the [`SYSTEM_TOPIC`].
    pub fn is_system_topic(&self) -> bool {
        self.0.eq_ignore_ascii_case(SYSTEM_TOPIC)
    }
}

impl GroupName {
    /// Whether this is `$Default`.
    pub fn is_default(&self) -> bool {
        self.0 == DEFAULT
    }
}

impl Default for GroupName {
    fn default() -> Self {
        Self(DEFAULT.to_owned())
    }
}

impl Default for RuleName {
    fn default() -> Self {
        Self(DEFAULT.to_owned())
    }
}

impl FromStr for HubName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        checked("hub", name).map(Self)
    }
}

impl FromStr for GroupName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        default_or_checked("group", name).map(Self)
    }
}

impl FromStr for EntityName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let name = checked_with("queue or topic", name, MAX_ENTITY_NAME_LEN, ".-_/")?;
        // Azure's addresses could not tell such a queue from a subscription.
        let is_reserved = |part: &str| part.eq_ignore_ascii_case("subscriptions");
        if name.split('/').skip(1).any(|part| part.is_empty() || is_reserved(part)) {
            let message = format!("the name {name:?} must not hold `//` or `/subscriptions`");
            return Err(Error::invalid(message));
        }
        Ok(Self(name))
    }
}

impl FromStr for SubscriptionName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        checked("subscription", name).map(Self)
    }
}

impl FromStr for RuleName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        default_or_checked("rule", name).map(Self)
    }
}

impl FromStr for PolicyName {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        checked("policy", name).map(Self)
    }
}

impl From<HubName> for EntityName {
    fn from(hub: HubName) -> Self {
        Self(hub.0)
    }
}

/// Succeeds if `name`, which is only shown to people, is short and safe to print.
pub fn check_display_name(noun: &str, name: &str) -> Result<()> {
    if name.chars().count() > MAX_NAME_LEN || name.contains(char::is_control) {
        return Err(Error::invalid(format!(
            "a {noun}'s name has up to {MAX_NAME_LEN} characters, and no control characters"
        )));
    }
    Ok(())
}

fn default_or_checked(noun: &str, name: &str) -> Result<String> {
    if name.eq_ignore_ascii_case(DEFAULT) { Ok(DEFAULT.to_owned()) } else { checked(noun, name) }
}

fn checked(noun: &str, name: &str) -> Result<String> {
    checked_with(noun, name, MAX_NAME_LEN, ".-_")
}

fn checked_with(noun: &str, name: &str, max_len: usize, marks: &str) -> Result<String> {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    let flaw = if name.is_empty() {
        format!("the {noun} name is empty")
    } else if name.chars().count() > max_len {
        format!("the {noun} name is longer than {max_len} characters")
    } else if let Some(bad) = name.chars().find(|&c| !is_edge(c) && !marks.contains(c)) {
        format!("the {noun} name {name:?} holds {bad:?}; use ASCII letters, digits and {marks:?}")
    } else if !name.starts_with(is_edge) || !name.ends_with(is_edge) {
        format!("the {noun} name {name:?} must start and end with a letter or digit")
    } else {
        return Ok(name.to_owned());
    };
    Err(Error::invalid(flaw))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bad_name_is_refused_with_its_flaw() {
        let flaw = |name: &str| name.parse::<HubName>().unwrap_err().to_string();
        assert!(flaw("").contains("empty"));
        assert!(flaw(&"a".repeat(257)).contains("longer than 256"));
        assert!(flaw("a/b").contains("'/'"));
        assert!(flaw("a\nb").contains(r"'\n'"));
        assert!(flaw("$Default").contains("'$'"));
        assert!(flaw("orders.").contains("start and end"));
        assert!("a".repeat(256).parse::<HubName>().is_ok());
    }

    #[test]
    fn a_queue_may_have_a_path_for_a_name_unless_it_looks_like_a_subscription() {
        for name in ["eu/orders", "subscriptions", "subscriptions/new"] {
            assert!(name.parse::<EntityName>().is_ok(), "{name}");
        }
        for name in ["a//b", "/a", "a/", "news/Subscriptions/all", "a/$DeadLetterQueue"] {
            assert!(name.parse::<EntityName>().is_err(), "{name}");
        }
    }

    #[test]
    fn the_default_group_has_one_spelling() {
        assert_eq!("$default".parse(), Ok(GroupName::default()));
    }
}
