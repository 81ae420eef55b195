//! Names keep the case they were created with and are matched without regard to it, as in Azure.

use std::fmt;
use std::str::FromStr;

use minicbor::{Decode, Encode};

use crate::limits::MAX_NAME_LEN;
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

const DEFAULT_GROUP: &str = "$Default";

impl GroupName {
    /// Whether this is `$Default`.
    pub fn is_default(&self) -> bool {
        self.0 == DEFAULT_GROUP
    }
}

impl Default for GroupName {
    fn default() -> Self {
        Self(DEFAULT_GROUP.to_owned())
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
        if name.eq_ignore_ascii_case(DEFAULT_GROUP) {
            return Ok(Self::default());
        }
        checked("group", name).map(Self)
    }
}

fn checked(noun: &str, name: &str) -> Result<String> {
    let is_edge = |c: char| c.is_ascii_alphanumeric();
    let flaw = if name.is_empty() {
        format!("the {noun} name is empty")
    } else if name.chars().count() > MAX_NAME_LEN {
        format!("the {noun} name is longer than {MAX_NAME_LEN} characters")
    } else if let Some(bad) = name.chars().find(|&c| !is_edge(c) && !".-_".contains(c)) {
        format!(
            "the {noun} name {name:?} holds {bad:?}; use ASCII letters, digits, '.', '-' and '_'"
        )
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
    fn the_default_group_has_one_spelling() {
        assert_eq!("$default".parse(), Ok(GroupName::default()));
    }
}
