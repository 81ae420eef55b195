//! A [`Proxy`] on each directed link between nodes.
//!
//! A node dials the addresses in its own configuration, so each file can name other proxies.

use std::collections::BTreeMap;

use crate::{Cluster, Condition, Proxy};

/// The links of one cluster.
#[derive(Default)]
pub struct Network {
    /// By the node that dials, and the one that it reaches.
    links: BTreeMap<(u32, u32), Proxy>,
}

impl Network {
    /// Routes a running cluster's links through proxies, for which it is restarted.
    pub async fn of(cluster: &Cluster) -> Self {
        let mut network = Self::default();
        cluster.kill_all();
        network.wire(cluster);
        cluster.restart_all().await;
        network
    }

    /// Has each node list the present nodes, and reach them through proxies from its next start.
    pub fn wire(&mut self, cluster: &Cluster) {
        for from in cluster.nodes() {
            let entries = cluster.nodes().iter().map(|to| {
                let mut entry = to.listing();
                if to.id() != from.id() {
                    let proxy = || Proxy::to(&to.peer_address());
                    let link = self.links.entry((from.id(), to.id())).or_insert_with(proxy);
                    entry["peer"] = link.address().into();
                }
                entry
            });
            let entries = Vec::from_iter(entries);
            from.edit_config(|config| config["cluster"]["nodes"] = entries.into());
        }
    }

    /// The connections that `from` opens to `to`.
    pub fn link(&self, from: u32, to: u32) -> &Proxy {
        &self.links[&(from, to)]
    }

    /// The links for which `chosen` holds, given the node that dials and the one that it reaches.
    pub fn links(&self, chosen: impl Fn(u32, u32) -> bool) -> impl Iterator<Item = &Proxy> {
        self.links.iter().filter(move |((from, to), _)| chosen(*from, *to)).map(|(_, link)| link)
    }

    /// Applies `condition` to every link of `node`.
    pub fn isolate(&self, node: u32, condition: Condition) {
        self.links(|from, to| from == node || to == node).for_each(|link| link.set(condition));
    }

    /// Clears every link.
    pub fn heal(&self) {
        self.links.values().for_each(|link| link.set(Condition::Clear));
    }
}
