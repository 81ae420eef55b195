//! The commands for settings and for consumer groups, as a shell script would use them.

use std::fs;

use itertools::Itertools;
use rustix::process::Signal;
use serde_json::json;
use tercet_tests::{Cluster, wait_until};
use tokio::process::Child;

use crate::support::*;

async fn produce(cluster: &Cluster, numbers: std::ops::Range<u64>) {
    let lines = numbers.map(|number| {
        format!("{}\n", json!({"key": number.to_string(), "body": number.to_string()}))
    });
    tercet("produce orders --json").on(cluster).succeeds_on(&lines.collect::<String>()).await;
}

/// Waits until the members of `billing` own these numbers of partitions.
async fn wait_for_shares(cluster: &Cluster, shares: &[usize]) {
    wait_until("the partitions to be shared", async || {
        let group = run_json(cluster, "group show orders billing").await;
        let members = group["members"].as_array().unwrap().iter();
        members.map(|it| it["partitions"].as_array().unwrap().len()).eq(shares.iter().copied())
    })
    .await;
}

async fn terminate(follower: Child) -> String {
    signal(&follower, Signal::TERM);
    output_of_success(finish(follower).await)
}

#[tokio::test]
async fn an_update_changes_what_it_names_and_keeps_the_rest() {
    let cluster = one_node().await;
    let options = "--capture archive --capture-format parquet --max-throughput-units 8";
    run(&cluster, &format!("hub create orders {options}")).await;

    let change = "hub update orders --capture-interval 1h --throughput-units 2 --partitions 6";
    let output = finish(tercet(change).on(&cluster).spawn()).await;
    assert_mentions(&String::from_utf8_lossy(&output.stderr), "among all 6 partitions");
    let hub = run_json(&cluster, "hub show orders").await;
    let capture = ["target", "format", "interval_seconds"].map(|field| &hub["capture"][field]);
    assert_eq!(json!(capture), json!(["archive", "parquet", 3600]));
    assert_eq!(json!([hub["throughput_units"], hub["max_throughput_units"]]), json!([2, 8]));

    produce(&cluster, 0..3).await;
    assert_fails(&cluster, "hub delete orders", "3 of them not yet captured").await;
    assert_fails(&cluster, "hub update orders --no-capture", "leaves 3 of the events").await;
    let change = "hub update orders --no-capture --throughput-units unlimited --yes";
    let hub = run_json(&cluster, change).await;
    assert_eq!(json!([hub["capture"], hub["throughput_units"]]), json!([null, null]));

    let compacted = run_json(&cluster, "hub create prices --compact").await;
    assert_eq!(
        json!([compacted["compacted"], compacted["retention_seconds"]]),
        json!([true, null])
    );
    run(&cluster, "cluster update --throughput-units 5").await;
    assert_eq!(run_json(&cluster, "cluster show").await["throughput_units"], 5);
}

#[tokio::test]
async fn a_bad_setting_is_refused_by_name() {
    let cluster = one_node().await;
    run(&cluster, "hub create orders").await;
    for (words, cause) in [
        ("hub create bad --capture a --capture-interval 10ms", "interval"),
        ("hub create bad --capture a --capture-size 1B", "size"),
        ("hub create bad --capture a --capture-pattern {Year}", "pattern"),
        ("hub create bad --capture ../outside", "target holds '..'"),
        ("hub create bad --capture-format parquet", "--capture"),
        ("hub create bad --tombstone-retention 1h", "--compact"),
        ("hub create bad --throughput-units 3 --max-throughput-units 2", "maximum"),
        ("hub update orders --partitions 2", "partitions"),
        ("hub update orders", "nothing to change"),
        ("cluster update", "nothing to change"),
        ("consume orders --group billing --zone mars", "its zones are 1"),
        ("group reset orders billing --to latest --yes", "billing"),
    ] {
        assert_fails(&cluster, words, cause).await;
    }
    assert_eq!(run_json(&cluster, "hub list").await["name"], "orders");
}

#[tokio::test]
async fn status_and_the_hub_show_a_capture_that_is_stuck() {
    let cluster = one_node().await;
    run(&cluster, "hub create orders --partitions 1 --capture blocked --capture-interval 1s").await;
    let folder = cluster.dir().join("capture");
    fs::create_dir_all(&folder).unwrap();
    _ = fs::remove_dir(folder.join("blocked"));
    fs::write(folder.join("blocked"), "a file, where a folder should be").unwrap();
    produce(&cluster, 0..2).await;

    let is_stuck =
        async || run_json(&cluster, "status").await["stuck_captures"][0]["hub"] == "orders";
    wait_until("a stuck capture", is_stuck).await;
    assert_mentions(&run(&cluster, "status").await, "STUCK CAPTURE");
    let capture = &run_json(&cluster, "hub show orders").await["partitions"][0]["capture"];
    assert!(capture["lag"] == 2 && capture["fault"].is_string(), "{capture}");
}

#[tokio::test]
async fn followers_of_a_group_share_the_hub_and_print_nothing_twice() {
    let cluster = one_node().await;
    run(&cluster, "hub create orders").await;
    run(&cluster, "group create orders billing").await;
    let follow = || tercet("consume orders --group billing --follow").on(&cluster).spawn();
    let first = follow();
    wait_for_shares(&cluster, &[4]).await;
    produce(&cluster, 0..500).await;
    let second = follow();
    produce(&cluster, 500..1000).await;
    wait_for_shares(&cluster, &[2, 2]).await;
    assert_mentions(
        &run(&cluster, "group show orders billing").await,
        &format!(":{}", first.id().unwrap()),
    );
    assert_fails(&cluster, "consume orders --group billing", "--follow").await;

    produce(&cluster, 1000..1500).await;
    let mut printed = terminate(first).await + &terminate(second).await;
    produce(&cluster, 1500..2000).await;
    let counted = run(&cluster, "consume orders --group billing --follow --count 123").await;
    assert_eq!(counted.lines().count(), 123);
    printed += &(counted + &run(&cluster, "consume orders --group billing").await);
    assert_numbers(
        &printed.lines().map(|line| line.parse().unwrap()).sorted().collect_vec(),
        0..2000,
    );
}

#[tokio::test]
async fn a_direct_reader_waits_out_a_killed_follower_and_starts_where_the_group_was_reset() {
    let cluster = one_node().await;
    run(&cluster, "hub create orders --partitions 1").await;
    run(&cluster, "group create orders billing").await;
    produce(&cluster, 0..5).await;
    let mut follower = tercet("consume orders --group billing --follow").on(&cluster).spawn();
    wait_for_shares(&cluster, &[1]).await;
    follower.kill().await.unwrap();

    let reset = run_json(&cluster, "group reset orders billing --to 3 --yes").await;
    assert_eq!(reset, json!({"partition": 0, "checkpoint": 3}));
    assert_eq!(run(&cluster, "consume orders --group billing").await, "3\n4\n");
}
