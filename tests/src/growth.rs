//! Further nodes for a running cluster.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};

use tercet_proto::v1::ClusterStatus;

use crate::{Cluster, Node, NodeEntry};

impl Cluster {
    /// Writes the configuration of a node that is not yet a member. It lists the node itself and those
    /// that the first node's does. [`Node::restart`] starts it.
    pub fn prepare_node(&mut self, id: u32, zone: &str) -> &Node {
        let (client, peer) = (self.reserve_address(), self.reserve_address());
        let (model, data_dir) = (&self.nodes[0], self.dir().join(format!("node-{id}")));
        let config_file = data_dir.with_extension("toml").display().to_string();
        let mut command = model.entry.command.clone();
        *command.last_mut().unwrap() = config_file.clone();

        let mut config = model.config();
        config["node"] = id.into();
        config["data_dir"] = format!("node-{id}").into();
        config["logging"]["audit_file"] = format!("node-{id}.audit.log").into();
        let (zone, address) = (zone.to_owned(), client.clone());
        let entry = NodeEntry {
            zone: zone.clone(),
            pid: 0,
            data_dir,
            command,
            client: address,
            console: None,
        };
        let listed = toml::toml! { id = id zone = zone client = client peer = peer };
        config["cluster"]["nodes"].as_array_mut().unwrap().push(listed.into());
        std::fs::write(config_file, config.to_string()).unwrap();
        self.nodes.push(Node::new(id, entry, model.token.clone()));
        self.node(id)
    }

    /// Stops counting a node that has been removed among the [`nodes`](Self::nodes), and hands it over.
    pub fn forget_node(&mut self, id: u32) -> Node {
        self.nodes.remove(self.nodes.iter().position(|node| node.id() == id).expect("a node's id"))
    }

    /// Waits until the cluster is healthy, has just these nodes, and has nothing left to move.
    pub async fn wait_until_balanced(&self) -> ClusterStatus {
        let is_balanced = |status: &ClusterStatus| {
            status.healthy && !status.rebalancing && status.nodes.len() == self.nodes.len()
        };
        self.wait_for_status("a balanced cluster", is_balanced).await
    }

    /// A free port, held as `tercet dev` holds its own: by the UDP port of the same number.
    fn reserve_address(&mut self) -> String {
        let reserve = |port| {
            let lock = UdpSocket::bind((Ipv4Addr::LOCALHOST, port)).ok()?;
            Some((lock, TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok()?.local_addr().ok()?))
        };
        let (lock, address) = (10_000..32_768).find_map(reserve).expect("a free port");
        self.further_ports.push(lock);
        address.to_string()
    }
}

impl Node {
    /// Its own entry in `cluster.nodes`.
    pub fn listing(&self) -> toml::Value {
        let nodes = self.config()["cluster"]["nodes"].as_array().unwrap().clone();
        nodes.into_iter().find(|node| node["id"] == self.id().into()).unwrap()
    }

    /// `HOST:PORT` of its peer port.
    pub fn peer_address(&self) -> String {
        self.listing()["peer"].as_str().unwrap().to_owned()
    }

    /// Adds `other` to its `cluster.nodes`.
    pub fn list(&self, other: &Self) {
        self.edit_config(|it| it["cluster"]["nodes"].as_array_mut().unwrap().push(other.listing()));
    }
}
