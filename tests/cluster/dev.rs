//! What `tercet dev` promises.

use std::fs;
use std::net::TcpListener;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::process::Signal;
use tempfile::TempDir;
use tercet_tests::{ClusterFile, Dev, wait_until};

use crate::support::*;

/// A folder in which a one-node cluster has run.
async fn used_folder() -> (TempDir, ClusterFile) {
    let dir = scratch_dir();
    let file = Dev::spawn(binary(), dir.path(), &["--nodes", "1"]).ready().await;
    (dir, file)
}

async fn refusal_in(dir: &Path, options: &str) -> String {
    tercet(&format!("dev --random-ports {options} --dir")).path(dir).fails().await
}

/// Unlike a process id, a port is gone as soon as its process has ended, reaped or not.
fn is_listening(address: &str) -> bool {
    std::net::TcpStream::connect(address).is_ok()
}

#[tokio::test]
async fn it_describes_a_healthy_cluster_in_files_that_only_its_user_can_read() {
    let dir = scratch_dir();
    let mut dev = Dev::spawn(binary(), dir.path(), &[]);
    let file = dev.ready().await;

    let port = file.nodes[0].client.strip_prefix("127.0.0.1:").unwrap();
    let start = format!("Endpoint=sb://localhost:{port};SharedAccessKeyName=RootManageShared");
    assert!(file.connection_string.starts_with(&start), "{}", file.connection_string);
    assert!(file.connection_string.ends_with(";UseDevelopmentEmulator=true"));
    let endpoints = Vec::from_iter(file.nodes.iter().map(|node| format!("sb://{}", node.client)));
    let (_, credentials) = file.connection_string.split_once(';').unwrap();
    assert_mentions(&dev.output(), &format!("Endpoint={};{credentials}", endpoints.join(",")));

    assert_eq!(file.nodes.len(), 3);
    for (id, node) in (1..).zip(&file.nodes) {
        let config = dir.path().canonicalize().unwrap().join(format!("node-{id}.toml"));
        assert_eq!(node.zone, id.to_string());
        assert_eq!(node.data_dir, config.with_extension(""));
        assert!(Path::new(&node.command[0]).is_absolute());
        assert_eq!(node.command[1..], ["serve", "--config", config.to_str().unwrap()]);
    }
    for name in ["cluster.json", "node-1.toml", "node-2.toml", "node-3.toml"] {
        let mode = dir.path().join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{name}");
    }
}

#[tokio::test]
async fn its_nodes_stop_however_it_stops() {
    let dir = scratch_dir();
    for signal in [Signal::INT, Signal::KILL, Signal::HUP, Signal::TERM] {
        let mut dev = Dev::spawn(binary(), dir.path(), &[]);
        let nodes = dev.ready().await.nodes;
        dev.signal(signal);
        let status = dev.exit_status().await;

        let have_stopped = || !nodes.iter().any(|node| is_listening(&node.client));
        if [Signal::INT, Signal::TERM].contains(&signal) {
            assert!(status.success() && have_stopped(), "{status}: {}", dev.output());
            assert!(!dir.path().join("cluster.json").exists());
        }
        wait_until("the nodes to stop", async || have_stopped()).await;
    }
}

#[tokio::test]
async fn the_same_folder_brings_back_the_same_cluster_with_its_data_and_edits() {
    let (dir, first) = used_folder().await;
    let config = dir.path().join("node-1.toml");
    let edited = fs::read_to_string(&config).unwrap() + "catch_up_size = \"9 MiB\" # Mine.\n";
    fs::write(&config, &edited).unwrap();
    let client = |words| tercet(&format!("{words} --connection {}", first.connection_string));

    let mut dev = Dev::spawn(binary(), dir.path(), &[]);
    assert_eq!(dev.ready().await.nodes.len(), 1);
    client("hub create orders").succeeds().await;
    client("produce orders").succeeds_on("kept\n").await;
    dev.signal(Signal::KILL);
    dev.exit_status().await;

    let mut dev = Dev::spawn(binary(), dir.path(), &[]);
    assert_eq!(dev.ready().await.connection_string, first.connection_string);
    assert_eq!(client("consume orders").succeeds().await, "kept\n");
    assert_eq!(fs::read_to_string(&config).unwrap(), edited);
}

#[tokio::test]
async fn a_node_that_dies_is_reported_and_left_for_its_command_to_restart() {
    let cluster = three_nodes().await;
    cluster.node(2).kill();
    wait_until("a report", async || cluster.dev().output().contains("node 2 stopped")).await;

    TestHub::create(&cluster, "orders", 1).await.produce(0, 0..3).await;
    assert!(!is_listening(cluster.node(2).address()));
    cluster.restart_all().await;
}

#[tokio::test]
async fn a_second_one_in_the_same_folder_is_refused_and_does_no_harm() {
    let cluster = one_node().await;
    let description = || fs::read(cluster.dir().join("cluster.json")).unwrap();
    let before = description();

    assert_mentions(&refusal_in(cluster.dir(), "").await, "another `tercet dev`");
    assert_eq!(description(), before);
    TestHub::create(&cluster, "orders", 1).await.produce(0, 0..3).await;
}

#[tokio::test]
async fn a_folder_keeps_its_number_of_nodes() {
    let (dir, _) = used_folder().await;
    assert_mentions(&refusal_in(dir.path(), "--nodes 3").await, "--nodes 1");
    assert!(!dir.path().join("node-2.toml").exists());
}

#[tokio::test]
async fn a_port_in_use_is_named() {
    let (dir, file) = used_folder().await;
    let squatter = TcpListener::bind(&file.nodes[0].client).unwrap();
    let port = squatter.local_addr().unwrap().port();
    assert_mentions(&refusal_in(dir.path(), "").await, &format!("port {port}"));
}

#[tokio::test]
async fn a_node_that_cannot_start_is_quoted_and_no_old_description_remains() {
    let (dir, file) = used_folder().await;
    for name in ["identity.toml", "identity.copy.toml"] {
        fs::write(file.nodes[0].data_dir.join(name), "format = 999").unwrap();
    }
    fs::write(dir.path().join("cluster.json"), "{}").unwrap();

    let refusal = refusal_in(dir.path(), "").await;
    assert_mentions(&refusal, "node 1 could not start");
    assert_mentions(&refusal, "format 999");
    assert!(!dir.path().join("cluster.json").exists());
}

#[tokio::test]
async fn a_lost_configuration_is_not_replaced_by_a_new_clusters() {
    let (dir, _) = used_folder().await;
    fs::remove_file(dir.path().join("node-1.toml")).unwrap();
    assert_mentions(&refusal_in(dir.path(), "").await, "node-1.toml");
    assert!(!dir.path().join("node-1.toml").exists());
}
