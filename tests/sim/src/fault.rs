//! What can go wrong. A fault lasts from [`World::inflict`] until [`World::heal`].
//!
//! [`World::inflict`]: crate::world::World::inflict
//! [`World::heal`]: crate::world::World::heal

use std::time::Duration;

use strum::IntoStaticStr;
use tercet_model::NodeId;

use crate::network::Host;

#[derive(Clone, Copy, Debug, PartialEq, Eq, IntoStaticStr)]
pub(crate) enum Fault {
    /// As by `kill -9`: its connections close, and what it wrote stays.
    Killed(NodeId),
    /// As by `SIGTERM`. If it has not ended when the fault does, it is killed.
    Stopped(NodeId),
    /// The node falls silent, if possible in the middle of a write, and loses unsynced sectors.
    PowerLoss(NodeId),
    /// Every node loses power.
    Blackout,
    /// The node is killed, and comes back with an empty disk.
    Wiped(NodeId),
    /// As by `SIGSTOP`.
    Paused(NodeId),
    /// The node's wall clock is ahead by these seconds.
    ClockJump(NodeId, i64),

    /// No call to the disk returns.
    StalledDisk(NodeId),
    /// One sync fails and drops its write.
    FailedSync(NodeId),
    /// What is left is this percentage of the reserve.
    FullDisk(NodeId, u64),
    /// A bit flips in a segment. Healing does not flip it back.
    Rot(NodeId),

    /// Nothing reaches the node or leaves it.
    Unplugged(NodeId),
    /// Only clients reach the node.
    Isolated(NodeId),
    /// Nothing passes between the two.
    Cut(NodeId, NodeId),
    /// Nothing passes from the first to the second.
    OneWay(Host, Host),
    /// The first cannot call the second, but can answer its calls.
    Firewall(Host, Host),
    /// Bytes to and from the host take up to this much longer.
    Slow(Host, Duration),
    /// About half of the host's connections break, once.
    Resets(Host),
}

/// The way that some bytes take.
#[derive(Clone, Copy)]
pub(crate) struct Path {
    pub from: Host,
    pub to: Host,
    /// The end that opened the connection.
    caller: Host,
}

impl Path {
    pub(crate) fn both_ways(caller: Host, callee: Host) -> [Self; 2] {
        [Self { from: caller, to: callee, caller }, Self { from: callee, to: caller, caller }]
    }

    fn touches(self, host: impl Into<Host>) -> bool {
        [self.from, self.to].contains(&host.into())
    }
}

impl Fault {
    pub(crate) fn cuts_power_of(self, node: NodeId) -> bool {
        [Self::PowerLoss(node), Self::Blackout].contains(&self)
    }

    pub(crate) fn keeps_down(self, node: NodeId) -> bool {
        self.cuts_power_of(node)
            || [Self::Killed(node), Self::Stopped(node), Self::Wiped(node)].contains(&self)
    }

    pub(crate) fn blocks(self, path: Path) -> bool {
        match self {
            Self::Blackout => true,
            Self::PowerLoss(node) | Self::Unplugged(node) => path.touches(node),
            Self::Isolated(node) => path.touches(node) && !path.touches(Host::Clients),
            Self::Cut(one, other) => path.touches(one) && path.touches(other),
            Self::OneWay(from, to) => (path.from, path.to) == (from, to),
            Self::Firewall(caller, callee) => path.caller == caller && path.touches(callee),
            _ => false,
        }
    }

    pub(crate) fn delay(self, path: Path) -> Duration {
        match self {
            Self::Slow(host, delay) if path.touches(host) => delay,
            _ => Duration::ZERO,
        }
    }
}
