//! A node refuses to start on a folder or a configuration that is not right for it.

use std::fs;
use std::ops::RangeInclusive;
use std::path::Path;
use std::process::Command;

use itertools::Itertools;
use tercet_tests::{Cluster, Node};

use crate::support::*;

async fn refusal_of(node: &Node) -> String {
    tercet("serve --config").path(node.config_file()).fails().await
}

#[tokio::test]
async fn a_folder_serves_one_process_at_a_time() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    hub.produce(0, 0..3).await;

    let refusal = refusal_of(cluster.node(1)).await;
    assert_mentions(&refusal, cluster.node(1).data_dir().to_str().unwrap());
    hub.assert_everywhere(&cluster, 0..3).await;
}

#[tokio::test]
async fn a_folder_in_a_later_format_is_refused_and_left_alone() {
    let cluster = one_node().await;
    let (node, hub) = (cluster.node(1), TestHub::create(&cluster, "orders", 1).await);
    hub.produce(0, 0..3).await;
    node.kill();
    let files = ["identity.toml", "identity.copy.toml"].map(|name| node.data_dir().join(name));
    let write = |text: &str| files.iter().for_each(|file| fs::write(file, text).unwrap());
    let identity = fs::read_to_string(&files[0]).unwrap();
    assert_mentions(&identity, "format = 1");

    write(&identity.replace("format = 1", "format = 999"));
    assert_mentions(&refusal_of(node).await, "format 999");

    write(&identity);
    cluster.restart_all().await;
    hub.assert_everywhere(&cluster, 0..3).await;
}

#[tokio::test]
async fn a_folder_refuses_another_node() {
    let cluster = three_nodes().await;
    cluster.kill_all();
    cluster.node(2).edit_config(|config| config["data_dir"] = "node-1".into());
    assert_mentions(&refusal_of(cluster.node(2)).await, "node 1");
}

#[tokio::test]
async fn a_folder_refuses_another_cluster() {
    let cluster = one_node().await;
    let node = cluster.node(1);
    node.kill();
    let own_name = node.config()["cluster"]["name"].clone();
    node.edit_config(|config| config["cluster"]["name"] = "another".into());
    assert_mentions(&refusal_of(node).await, own_name.as_str().unwrap());
}

#[tokio::test]
async fn a_misspelt_configuration_key_is_named_and_nothing_is_written() {
    let cluster = one_node().await;
    let node = cluster.node(1);
    node.lose_disk();
    node.edit_config(|config| _ = config.insert("treads".into(), 2.into()));

    let refusal = refusal_of(node).await;
    assert_mentions(&refusal, "node-1.toml");
    assert_mentions(&refusal, "`treads`");
    assert_eq!(fs::read_dir(node.data_dir()).unwrap().count(), 0);
}

#[tokio::test]
async fn the_example_configuration_fits_the_files_of_init_and_has_no_key_of_its_own() {
    let dir = scratch_dir();
    tercet("init --node a=localhost --dir").path(dir.path()).succeeds().await;
    let config = dir.path().join("node-1/tercet.toml");
    let check = |text: &str| {
        fs::write(&config, text).unwrap();
        tercet("serve --check --config").path(&config)
    };
    let example = include_str!("../../deploy/tercet.toml");
    check(example).succeeds().await;

    let is_setting = |line: &&str| line.starts_with("[[") || line.contains(" = ");
    let uncommented = |line| str::strip_prefix(line, "# ").filter(is_setting).unwrap_or(line);
    let with_every_setting = example.lines().map(uncommented).join("\n");
    assert_mentions(&with_every_setting, "\nscrub_interval = ");
    fs::copy(config.with_file_name("ca.pem"), config.with_file_name("endpoints-ca.pem")).unwrap();
    check(&with_every_setting).succeeds().await;

    fs::remove_file(config.with_file_name("root.key")).unwrap();
    assert_mentions(&check(example).fails().await, "cluster.key_file");
}

/// Each archive in `tests/stored` is a one-node cluster's folder as a release left it at `kill -9`.
/// The hub `orders` holds the numbers 1 to 300, a hundred each in a segment that the cleaner wrote,
/// in the log before the purge point, and in entries that were never flushed to RocksDB. From
/// format 2 on it has queues and topics too, half of whose messages were never flushed.
#[tokio::test]
async fn folders_of_earlier_releases_open_whole() {
    let stored = Path::new(env!("CARGO_MANIFEST_DIR")).join("../tests/stored");
    let files = fs::read_dir(stored).unwrap().map(|file| file.unwrap().path());
    let archives = files.filter(|file| file.to_string_lossy().contains("/format-")).collect_vec();
    assert!(!archives.is_empty());
    for archive in archives {
        let cluster = one_node().await;
        let node = cluster.node(1);
        node.lose_disk();
        node.edit_config(|config| config["cluster"]["name"] = "stored".into());
        let unpack =
            Command::new("tar").arg("-xzf").arg(&archive).current_dir(node.data_dir()).status();
        assert!(unpack.unwrap().success());
        cluster.restart_all().await;

        let lines =
            |numbers: RangeInclusive<u32>| String::from_iter(numbers.map(|n| format!("{n}\n")));
        let consume = async |words| tercet(words).on(&cluster).succeeds().await;
        assert_eq!(consume("consume orders").await, lines(1..=300));
        assert_eq!(consume("consume orders --group billing").await, lines(151..=300));
        tercet("produce orders").on(&cluster).succeeds_on("301\n").await;
        assert_eq!(consume("consume orders --partition 0 --from 299").await, lines(300..=301));
        if !archive.ends_with("format-1.tar.gz") {
            assert_stored_messages(&cluster).await;
        }
        tercet("queue create new").on(&cluster).succeeds().await;
    }
}

async fn assert_stored_messages(cluster: &Cluster) {
    let expected = [
        ("peek jobs --state deferred", "deferred-1 deferred-2"),
        ("peek jobs --state scheduled", "scheduled-1 scheduled-2"),
        ("peek jobs --dead-letters", "dead-1 dead-2"),
        ("receive jobs --count 4", "urgent-1 urgent-2 active-1 active-2"),
        ("receive carts --session cart-2 --count 1", "tea-2"),
        ("session state carts cart-1", "open-1"),
        ("peek news/large", "large-1 large-2"),
        ("peek forwarded", "large-1 small-1 large-2 small-2"),
        ("consume table", "new-2"),
    ];
    for (words, bodies) in expected {
        let printed = tercet(words).on(cluster).succeeds().await;
        assert_eq!(printed.split_whitespace().join(" "), bodies, "{words}");
    }
}
