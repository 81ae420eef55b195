//! `tercet receive`, which must lose nothing whatever happens around it.

use std::collections::BTreeSet;
use std::ops::Range;
use std::time::Duration;

use itertools::Itertools;
use rustix::process::Signal;
use serde_json::json;
use tercet_client::Client;
use tercet_tests::{Cluster, in_time};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::process::Child;

use crate::support::*;

fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number:0100}\n")).collect()
}

/// Active and locked.
async fn held(cluster: &Cluster) -> [u64; 2] {
    let queue = run_json(cluster, "queue show jobs").await;
    ["active", "locked"].map(|state| queue[state].as_u64().unwrap())
}

/// Returns once it has begun to print, with the first byte. Nobody reads the rest.
async fn blocked_receiver(cluster: &Cluster, words: &str) -> (Child, String) {
    let mut receiver = tercet(words).on(cluster).spawn();
    let first = in_time("the first byte", receiver.stdout.as_mut().unwrap().read_u8()).await;
    (receiver, char::from(first.unwrap()).into())
}

#[tokio::test]
async fn a_file_comes_back_identical_though_leaders_are_killed_on_the_way_in_and_out() {
    let cluster = three_nodes().await;
    run(&cluster, "queue create jobs --lock 1h").await;
    let client = Client::connect(&cluster.connection_string()).await.unwrap();
    let shard = client.entity("jobs").await.unwrap().shard_of(0).0;
    let text = lines(0..60_000);
    let (first_half, second_half) = text.as_bytes().split_at(text.len() / 2);

    let mut send = tercet("send jobs").on(&cluster).spawn();
    let mut input = send.stdin.take().unwrap();
    in_time("the first half to be read", input.write_all(first_half)).await.unwrap();
    cluster.leader_of(shard).await.kill();
    let written = in_time("the second half to be read", input.write_all(second_half)).await;
    drop(input);
    output_of_success(finish(send).await);
    written.unwrap();
    cluster.restart_all().await;

    // The failover takes longer than this wait, and must not pass for the end.
    let (receiver, first) = blocked_receiver(&cluster, "receive jobs --wait 0s").await;
    cluster.leader_of(shard).await.kill();
    assert!(first + &output_of_success(finish(receiver).await) == text);
    assert_eq!(held(&cluster).await, [0, 0]);
}

#[tokio::test]
async fn a_count_takes_no_more_than_it_prints() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs").await;
    run_on(&cluster, "send jobs", &lines(0..10)).await;
    run_on(&cluster, "send jobs --priority 5", "urgent").await;

    assert_eq!(run(&cluster, "receive jobs --count 0").await, "");
    assert_eq!(run(&cluster, "receive jobs --count 1").await, "urgent\n");
    assert_eq!(run(&cluster, "receive jobs --count 3 --delete").await, lines(0..3));
    assert_eq!(held(&cluster).await, [7, 0]);
    assert_eq!(run(&cluster, "receive jobs --wait 0s --delete").await, lines(3..10));
}

#[tokio::test]
async fn ctrl_c_completes_what_was_printed_and_releases_the_rest() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --max-deliveries 1").await;
    run_on(&cluster, "send jobs", &lines(0..20_000)).await;

    let (mut receiver, first) = blocked_receiver(&cluster, "receive jobs").await;
    signal(&receiver, Signal::INT);
    assert_eq!(in_time("the end", receiver.wait()).await.unwrap().code(), Some(1));
    let printed = first + str::from_utf8(&finish(receiver).await.stdout).unwrap();
    assert_eq!(held(&cluster).await[1], 0);
    assert!(printed + &run(&cluster, "receive jobs --wait 0s").await == lines(0..20_000));
}

#[tokio::test]
async fn a_closed_pipe_releases_what_it_did_not_take() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --max-deliveries 1").await;
    run_on(&cluster, "send jobs", &lines(0..20_000)).await;

    let mut receiver = tercet("receive jobs").on(&cluster).spawn();
    drop(receiver.stdout.take());
    output_of_success(finish(receiver).await);
    assert_eq!(held(&cluster).await, [20_000, 0]);
}

#[tokio::test]
async fn head_loses_no_message_that_it_does_not_show() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --max-deliveries 1").await;
    run_on(&cluster, "send jobs", &lines(0..9000)).await;

    assert_eq!(head_of(&cluster, "receive jobs --count 2", 2).await, lines(0..2));
    assert_eq!(head_of(&cluster, "receive jobs", 3).await, lines(2..5));
    let many = head_of(&cluster, "receive jobs", 2997).await;
    assert_eq!(many.lines().count(), 2997);
    let rest = run(&cluster, "receive jobs --wait 0s").await;
    let shown = lines(2..5) + &many + &rest;
    assert!(BTreeSet::from_iter(shown.lines()).into_iter().eq(lines(2..9000).lines()));
}

#[tokio::test]
async fn locks_outlast_a_slow_reader() {
    for (create, send) in [("", ""), ("--sessions", "--session s")] {
        let cluster = one_node().await;
        run(&cluster, &format!("queue create jobs --lock 4s --max-deliveries 1 {create}")).await;
        run_on(&cluster, &format!("send jobs {send}"), &lines(0..3000)).await;

        let (receiver, first) = blocked_receiver(&cluster, "receive jobs --wait 0s").await;
        // The passing of time is the subject here.
        tokio::time::sleep(Duration::from_secs(6)).await;
        assert!(first + &output_of_success(finish(receiver).await) == lines(0..3000));
        assert_eq!(run(&cluster, "peek jobs --state active,locked,dead").await, "");
    }
}

#[tokio::test]
async fn sessions_are_received_one_after_another_each_in_order() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --sessions --partitions 2").await;
    let line = |n: u64| {
        format!("{}\n", json!({"session_id": format!("s{}", n % 30), "body": n.to_string()}))
    };
    run_on(&cluster, "send jobs --json", &(0..600).map(line).collect::<String>()).await;

    assert_eq!(run(&cluster, "receive jobs --session s7 --count 2").await, "7\n37\n");
    let printed = run(&cluster, "receive jobs --count 125 --prefetch 8").await
        + &run(&cluster, "receive jobs --wait 0s --prefetch 8 --concurrent-sessions 4").await;
    let numbers = [7, 37].into_iter().chain(printed.lines().map(|line| line.parse().unwrap()));
    let by_session = numbers.into_group_map_by(|number: &u64| number % 30);
    for session in 0..30 {
        assert_eq!(by_session[&session], (session..600).step_by(30).collect_vec());
    }
    assert_eq!(run(&cluster, "session list jobs --json").await, "");
}

#[tokio::test]
async fn a_message_can_be_abandoned_deferred_and_dead_lettered_from_a_shell() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --max-deliveries 2").await;
    run_on(&cluster, "send jobs", "poison\nlater\n").await;

    let abandon = "receive jobs --count 1 --then abandon";
    for failures in 0..2 {
        let printed = columns(&cluster, abandon, &["body", "failed_deliveries"]).await;
        assert_eq!(printed, json!([["poison", failures]]));
    }
    let dead = run_json(&cluster, "receive jobs --dead-letters --count 1").await;
    assert_eq!(dead["properties"]["DeadLetterReason"], "MaxDeliveryCountExceeded");

    let deferred = run_json(&cluster, "receive jobs --count 1 --then defer").await;
    assert_eq!(run(&cluster, "receive jobs --wait 0s").await, "");
    let fetch = format!("receive jobs --deferred {}", deferred["sequence_number"]);
    assert_eq!(run(&cluster, &fetch).await, "later\n");
    assert_fails(&cluster, &fetch, "deferred").await;
}
