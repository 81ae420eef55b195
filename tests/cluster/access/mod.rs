//! Who may connect, who may do what, and the record of it.

mod audit;
mod caller;
mod gate;
mod oauth;
mod operations;
mod policies;
mod publishers;
mod tls;

use serde_json::Value as Json;
use tercet_model::{AccessKey, ConnectionString, Credential};
use tercet_tests::{Cluster, Node};

use crate::support::*;

const LIST_HUBS: &str = "Hubs/ListHubs";
const FOLLOW_ORDERS: &str = r#"Hubs/Consume hub: "orders""#;

/// The primary key of the policy that `tercet policy create WORDS` makes.
async fn new_key(cluster: &Cluster, words: &str) -> AccessKey {
    key_of(&run_json(cluster, &format!("policy create {words}")).await, "primary_key")
}

fn key_of(policy: &Json, which: &str) -> AccessKey {
    AccessKey::new(policy["name"].as_str().unwrap(), policy[which].as_str().unwrap())
}

/// The cluster's connection string with another `credential`.
fn connection_with(cluster: &Cluster, credential: Credential) -> ConnectionString {
    ConnectionString { credential, ..cluster.connection_string().parse().unwrap() }
}

/// The whole records so far.
fn audit_log(node: &Node) -> Vec<Json> {
    let text = std::fs::read_to_string(node.data_dir().with_extension("audit.log")).unwrap();
    let lines = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    lines.map(|line| line.parse().unwrap()).collect()
}

/// Whether a refusal for this `cause` has been recorded.
fn has_refused(node: &Node, cause: &str) -> bool {
    audit_log(node).iter().any(|it| it["why"].as_str().is_some_and(|why| why.contains(cause)))
}
