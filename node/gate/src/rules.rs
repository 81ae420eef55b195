//! Who may connect, and how.

use std::net::IpAddr;

use ipnet::IpNet;
use tercet_audit::Origin;

#[derive(Clone, Debug)]
pub struct Rules {
    /// If there are any, all other addresses are refused.
    pub allow: Vec<IpNet>,
    /// Refused even if they are allowed.
    pub deny: Vec<IpNet>,
    /// Those that are believed when they say whose connection they pass on.
    pub proxies: Vec<IpNet>,
    pub plain_text: PlainText,
    pub max_connections: usize,
}

/// From where a connection may do without TLS.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum PlainText {
    Nowhere,
    Loopback,
    Anywhere,
}

impl Rules {
    /// For any address.
    pub fn new(plain_text: PlainText, max_connections: usize) -> Self {
        Self {
            allow: Vec::new(),
            deny: Vec::new(),
            proxies: Vec::new(),
            plain_text,
            max_connections,
        }
    }

    pub(crate) fn admit(&self, address: IpAddr) -> bool {
        !holds(&self.deny, address) && (self.allow.is_empty() || holds(&self.allow, address))
    }

    pub(crate) fn is_proxy(&self, address: IpAddr) -> bool {
        holds(&self.proxies, address)
    }
}

impl PlainText {
    pub(crate) fn admits(self, origin: &Origin) -> bool {
        self == Self::Anywhere || self == Self::Loopback && origin.is_loopback()
    }
}

/// A listener on `::` sees IPv4 addresses in their mapped form.
fn holds(networks: &[IpNet], address: IpAddr) -> bool {
    networks.iter().any(|network| network.contains(&address.to_canonical()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_denial_outweighs_an_allowance_in_either_form_of_an_address() {
        let networks = |text: &str| vec![text.parse().unwrap()];
        let open = Rules::new(PlainText::Loopback, 1);
        let rules =
            Rules { allow: networks("10.0.0.0/8"), deny: networks("10.1.0.0/16"), ..open.clone() };
        let admitted = ["10.0.0.1", "::ffff:10.0.0.1", "10.1.0.1", "::ffff:10.1.0.1", "11.0.0.1"]
            .map(|address| rules.admit(address.parse().unwrap()));
        assert_eq!(admitted, [true, true, false, false, false]);
        assert!(open.admit("11.0.0.1".parse().unwrap()));
    }
}
