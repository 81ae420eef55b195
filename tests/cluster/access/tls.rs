//! TLS for clients, and between nodes.

use std::fs;
use std::path::{Path, PathBuf};

use tercet_tests::{Token, channel, wait_until};
use tonic::Code;
use tonic::transport::{Channel, Endpoint};

use super::*;
use crate::authorisation::call_over;

/// A folder with another authority's `ca.pem`, and a `node.pem` and `node.key` for this machine.
async fn foreign_files(cluster: &Cluster) -> PathBuf {
    let folder = cluster.dir().join("foreign");
    tercet("init --name foreign --node a=localhost --dir").path(&folder).succeeds().await;
    folder.join("node-1")
}

/// Trusts the cluster's authority, and shows the certificate in `folder`.
fn secured(cluster: &Cluster, address: &str, folder: Option<&Path>) -> Channel {
    let config =
        tercet_tls::trusting(tercet_tls::authorities(Some(&cluster.dir().join("ca.pem"))).unwrap());
    let config = match folder {
        None => config.with_no_client_auth(),
        Some(folder) => {
            let key =
                rcgen::KeyPair::from_pem(&fs::read_to_string(folder.join("node.key")).unwrap());
            let key = key.unwrap().serialize_der().try_into().unwrap();
            let chain = tercet_tls::certificates(&folder.join("node.pem")).unwrap();
            config.with_client_auth_cert(chain, key).unwrap()
        }
    };
    let endpoint = Endpoint::from_shared(format!("http://{address}")).unwrap();
    tercet_tls::channel(&endpoint, move || config.clone())
}

#[tokio::test]
async fn a_cluster_with_tls_serves_clients_and_hears_only_its_own_nodes() {
    let cluster = Cluster::start_with(binary(), scratch_root(), 3, &["--tls"]).await;
    assert!(!cluster.connection_string().contains("UseDevelopmentEmulator"));
    let lines = format!("{}\ntea\n", "large ".repeat(150_000));
    run(&cluster, "hub create orders --partitions 1").await;
    run_on(&cluster, "produce orders", &lines).await;
    assert!(run(&cluster, "consume orders").await == lines);

    let (node, foreign) = (cluster.node(1), foreign_files(&cluster).await);
    let config = node.config();
    let peer_port = config["cluster"]["nodes"][0]["peer"].as_str().unwrap();
    let inspect = async |channel| {
        call_over(channel, &Token(None), "/tercet.peer.v1.Peer/Inspect").await.unwrap_err().code()
    };
    for (channel, cause) in [
        (channel(peer_port), "does not use TLS"),
        (secured(&cluster, peer_port, None), "no certificates"),
        (secured(&cluster, peer_port, Some(&foreign)), "UnknownIssuer"),
    ] {
        assert_ne!(inspect(channel).await, Code::Unauthenticated, "{cause}");
        wait_until(cause, async || has_refused(node, cause)).await;
    }
    // A node needs the cluster's key besides its certificate.
    assert_eq!(
        inspect(secured(&cluster, peer_port, Some(cluster.dir()))).await,
        Code::Unauthenticated
    );
}

#[tokio::test]
async fn a_new_certificate_is_taken_up_without_a_restart_and_a_broken_one_is_not() {
    let cluster = one_node().await;
    let (node, foreign) = (cluster.node(1), foreign_files(&cluster).await);
    let connection = cluster.connection_string().replace(";UseDevelopmentEmulator=true", "");
    let trusting =
        |folder: &Path| tercet("hub list --ca-file").path(folder.join("ca.pem")).at(&connection);
    trusting(cluster.dir()).succeeds().await;
    assert_mentions(&trusting(&foreign).fails().await, "name the file of the authority");
    assert_mentions(&tercet("hub list").at(&connection).fails().await, "UnknownIssuer");
    assert_mentions(&trusting(Path::new("nowhere")).fails().await, "nowhere/ca.pem");

    let replace = |name: &str| fs::copy(foreign.join(name), cluster.dir().join(name)).unwrap();
    replace("node.pem");
    wait_until("a warning", async || node.log().contains("keeping the earlier certificate")).await;
    trusting(cluster.dir()).succeeds().await;

    replace("node.key");
    wait_until("the new one", async || finish(trusting(&foreign).spawn()).await.status.success())
        .await;
    assert_mentions(&trusting(cluster.dir()).fails().await, "UnknownIssuer");
}
