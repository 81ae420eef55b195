//! Which addresses webhooks may reach. Whoever sets one must not get at the nodes' own network with it.

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr, ToSocketAddrs};
use std::sync::{Arc, LazyLock, Weak};

use ipnet::IpNet;
use parking_lot::Mutex;
use reqwest::Url;
use reqwest::dns::{Addrs, Name, Resolve, Resolving};
use tokio::sync::{Semaphore, oneshot};

use super::Cause;

/// Each has a thread of its own, so a name server that hangs takes none that the disk needs.
const LOOKUPS_AT_ONCE: usize = 64;

/// IANA's networks for special purposes, multicast, and the address at which Azure's hosts serve their
/// machines. Of IPv6, only what lies within `2000::/3` need be listed.
static NOT_PUBLIC: LazyLock<Vec<IpNet>> = LazyLock::new(|| {
    let listed = "0.0.0.0/8 10.0.0.0/8 100.64.0.0/10 127.0.0.0/8 168.63.129.16/32 169.254.0.0/16 \
                  172.16.0.0/12 192.0.0.0/24 192.0.2.0/24 192.88.99.0/24 192.168.0.0/16 198.18.0.0/15 \
                  198.51.100.0/24 203.0.113.0/24 224.0.0.0/3 2001::/23 2001:db8::/32 2002::/16 3fff::/20";
    listed.split_whitespace().map(|it| it.parse().expect("each is a network")).collect()
});

#[derive(Default)]
pub(super) struct Reach {
    /// Beyond public addresses. Only these are reached in plain text.
    pub allowed: Vec<IpNet>,
}

impl Reach {
    fn allows(&self, address: IpAddr, is_encrypted: bool) -> bool {
        let address = address.to_canonical();
        self.allowed.iter().any(|network| network.contains(&address))
            || is_encrypted && is_public(address)
    }

    /// An address in a URL meets no resolver, so it is checked here.
    pub(super) fn check(&self, url: &Url) -> Result<(), Cause> {
        let is_encrypted = url.scheme() == "https";
        let is_allowed = match url.host_str().unwrap_or_default().trim_matches(['[', ']']).parse() {
            Ok(address) => self.allows(address, is_encrypted),
            Err(_) => is_encrypted || !self.allowed.is_empty(),
        };
        if is_allowed { Ok(()) } else { Err(refusal(is_encrypted)) }
    }
}

fn refusal(is_encrypted: bool) -> Cause {
    let flaw = if is_encrypted {
        "the webhook's address is not public"
    } else {
        "the webhook does not use https"
    };
    format!("{flaw}, and `webhooks.allow` in the nodes' configuration does not list its address")
}

fn is_public(address: IpAddr) -> bool {
    let may_be_global = match address {
        IpAddr::V4(_) => true,
        // NAT64 leads to the IPv4 address at its end.
        IpAddr::V6(v6) if v6.segments()[..6] == [0x64, 0xff9b, 0, 0, 0, 0] => {
            return is_public(Ipv4Addr::from_bits(v6.to_bits() as u32).into());
        }
        IpAddr::V6(v6) => v6.segments()[0] >> 13 == 1,
    };
    may_be_global && !NOT_PUBLIC.iter().any(|network| network.contains(&address))
}

/// Gives the client only addresses that it may connect to, so a name cannot change after its check.
pub(super) struct Resolver {
    reach: Arc<Reach>,
    is_encrypted: bool,
    lookups: Arc<Semaphore>,
    /// One lookup at a time for each name, so that a slow one leaves room for the others.
    turns: Mutex<HashMap<String, Weak<Semaphore>>>,
}

impl Resolver {
    pub(super) fn new(reach: Arc<Reach>, is_encrypted: bool) -> Self {
        let lookups = Arc::new(Semaphore::new(LOOKUPS_AT_ONCE));
        Self { reach, is_encrypted, lookups, turns: Mutex::default() }
    }

    fn turn_of(&self, name: &str) -> Arc<Semaphore> {
        let mut turns = self.turns.lock();
        turns.get(name).and_then(Weak::upgrade).unwrap_or_else(|| {
            let turn = Arc::new(Semaphore::new(1));
            turns.retain(|_, turn| turn.strong_count() > 0);
            turns.insert(name.to_owned(), Arc::downgrade(&turn));
            turn
        })
    }
}

impl Resolve for Resolver {
    fn resolve(&self, name: Name) -> Resolving {
        let (reach, is_encrypted) = (Arc::clone(&self.reach), self.is_encrypted);
        let (turn, lookups) = (self.turn_of(name.as_str()), Arc::clone(&self.lookups));
        Box::pin(async move {
            let permits = (turn.acquire_owned().await?, lookups.acquire_owned().await?);
            let (answer, found) = oneshot::channel();
            tercet_threads::spawn_detached("lookup", move || {
                // The lookup goes on even if its request has been given up.
                let _permits = permits;
                _ = answer.send((name.as_str(), 0).to_socket_addrs());
            })?;
            let allowed: Vec<SocketAddr> =
                found.await??.filter(|it| reach.allows(it.ip(), is_encrypted)).collect();
            if allowed.is_empty() {
                return Err(refusal(is_encrypted).into());
            }
            Ok(Box::new(allowed.into_iter()) as Addrs)
        })
    }
}

/// Nothing here opens a connection or looks up a name.
#[cfg(test)]
mod tests {
    use super::*;

    fn takes(allowed: &[&str], url: &str) -> bool {
        let reach = Reach { allowed: allowed.iter().map(|it| it.parse().unwrap()).collect() };
        reach.check(&url.parse().unwrap()).is_ok()
    }

    #[test]
    fn no_address_that_is_not_public_is_allowed_in_any_spelling() {
        let hosts = "127.0.0.1 127.1 0x7f.1 2130706433 017700000001 0.0.0.0 0 10.1.2.3 172.31.255.255 \
                     192.168.0.1 169.254.169.254 168.63.129.16 100.100.100.200 224.0.0.1 255.255.255.255 \
                     [::1] [::] [::ffff:127.0.0.1] [::ffff:a9fe:a9fe] [::10.0.0.1] [fe80::1] [fd00:ec2::254] \
                     [ff02::1] [64:ff9b::10.0.0.1] [64:ff9b:1::1] [2002:a00:1::] [2001::1] \
                     example.com@127.0.0.1 127.0.0.1.";
        for host in hosts.split_whitespace() {
            assert!(!takes(&[], &format!("https://{host}/")), "{host}");
        }
    }

    #[test]
    fn a_public_address_is_allowed_with_tls_only() {
        for host in [
            "1.1.1.1",
            "172.32.0.1",
            "100.128.0.1",
            "[2606:4700::1]",
            "[64:ff9b::1.1.1.1]",
            "example.com",
        ] {
            assert!(takes(&[], &format!("https://{host}/")), "{host}");
            assert!(!takes(&[], &format!("http://{host}/")), "{host}");
        }
    }

    #[test]
    fn the_configuration_opens_its_networks_and_no_other() {
        let allowed = ["10.1.0.0/16"];
        assert!(
            takes(&allowed, "http://10.1.2.3/") && takes(&allowed, "https://[::ffff:10.1.2.3]/")
        );
        assert!(!takes(&allowed, "https://10.2.0.1/") && !takes(&allowed, "http://1.1.1.1/"));
    }
}
