//! The client commands, as a shell script would use them.

use std::fs;
use std::ops::Range;

use serde_json::Value;
use tercet_model::Position::Earliest;
use tercet_proto::v1::value::Kind;
use tercet_proto::v1::{self, Event};
use tercet_tests::{Dev, in_time, wait_until};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::support::*;

/// Lines of up to two kilobytes.
fn lines(numbers: Range<u64>) -> String {
    numbers.map(|number| format!("{number} {}\n", "é".repeat(number as usize % 1000))).collect()
}

#[tokio::test]
async fn a_file_comes_back_identical_though_the_leader_is_killed_halfway() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "lines", 1).await;
    let leader = hub.leader(&cluster, 0).await;
    let hub = hub.via(cluster.others(leader)[0]);
    let text = lines(0..60_000);
    let (first_half, second_half) = text.as_bytes().split_at(text.len() / 2);

    // Through a pipe, so that the kill is sure to fall in the middle.
    let mut produce = tercet("produce lines").on(&cluster).spawn();
    let mut input = produce.stdin.take().unwrap();
    in_time("the first half to be read", input.write_all(first_half)).await.unwrap();
    wait_until("some lines to be stored", async || hub.partitions().await[0].end_offset > 0).await;
    leader.kill();
    let written = in_time("the second half to be read", input.write_all(second_half)).await;
    drop(input);
    output_of_success(finish(produce).await);
    written.unwrap();

    assert!(tercet("consume lines").on(&cluster).succeeds().await == text);
}

#[tokio::test]
async fn lines_of_a_file_go_where_they_are_told_and_are_read_from_where_asked() {
    let cluster = one_node().await;
    let run = async |words| tercet(words).on(&cluster).succeeds().await;
    let file = cluster.dir().join("input.txt");
    fs::write(&file, "one\n\nthree\r\nno newline").unwrap();
    run("hub create lines --partitions 4").await;

    tercet("produce lines --partition 1").path(&file).on(&cluster).succeeds().await;
    tercet("produce lines --key 7").on(&cluster).succeeds_on("keyed\n").await;

    assert_eq!(run("consume lines --partition 1").await, "one\n\nthree\r\nno newline\n");
    assert_eq!(run("consume lines --partition 1 --from 2 --count 1").await, "three\r\n");
    assert_eq!(run("consume lines --partition 3").await, "keyed\n");
    assert_eq!(run("consume lines --from latest").await, "");
    assert_eq!(run("consume lines --from 2999-01-01T00:00:00Z").await, "");
}

#[tokio::test]
async fn keys_properties_and_binary_bodies_survive_a_json_pipe() {
    let cluster = one_node().await;
    let original = TestHub::create(&cluster, "original", 1).await;
    let copy = TestHub::create(&cluster, "copy", 1).await;
    let kinds = [
        None,
        Some(Kind::StringValue("7".into())),
        Some(Kind::IntValue(7)),
        Some(Kind::UintValue(7)),
        Some(Kind::DoubleValue(7.0)),
        Some(Kind::BoolValue(true)),
        Some(Kind::BytesValue("7".into())),
        Some(Kind::TimestampValue(7)),
    ];
    let properties = kinds.map(|kind| (format!("{kind:?}"), v1::Value { kind })).into();
    let events = [
        Event { body: "two\nlines".into(), key: Some("k".into()), properties, tombstone: false },
        Event { body: vec![0xff, 0].into(), key: Some("k".into()), ..Default::default() },
        Event { tombstone: true, key: Some("k".into()), ..Default::default() },
    ];
    original.send(original.unrouted(batch_of(events.clone()))).await.unwrap();

    let json = tercet("consume original --json").on(&cluster).succeeds().await;
    let objects: Vec<Value> = json.lines().map(|line| line.parse().unwrap()).collect();
    assert_eq!(objects[0]["body"], "two\nlines");
    assert_eq!(objects[1]["body_base64"], "/wA=");
    assert_eq!(objects[2].get("body"), Some(&Value::Null));
    assert_eq!((&objects[1]["partition"], &objects[1]["offset"]), (&0.into(), &1.into()));

    tercet("produce copy --json").on(&cluster).succeeds_on(&json).await;
    assert_eq!(copy.read_from(Earliest).await.partitions[&0].events, events);
}

#[tokio::test]
async fn a_capture_is_read_as_its_hub_is() {
    let cluster = one_node().await;
    let run = async |words| tercet(words).on(&cluster).succeeds().await;
    run("hub create orders --partitions 1 --capture archive --capture-interval 1s").await;
    let events = [
        r#"{"key": "k", "properties": {"n": {"uint": 7}}, "body": "text"}"#,
        r#"{"body_base64": "/wA="}"#,
        r#"{"key": "k", "body": null}"#,
    ];
    tercet("produce orders --json").on(&cluster).succeeds_on(&events.join("\n")).await;
    wait_until("the events to be captured", async || {
        let hub: Value = run("hub show orders --json").await.parse().unwrap();
        hub["partitions"][0]["capture"]["next_offset"] == 3
    })
    .await;

    let read = |folder| tercet("capture read --json").path(cluster.dir().join(folder));
    assert_eq!(read("capture/archive").succeeds().await, run("consume orders --json").await);
    assert_mentions(&read("absent").fails().await, "absent");
}

#[tokio::test]
async fn consume_ends_quietly_when_its_reader_has_had_enough() {
    let cluster = one_node().await;
    TestHub::create(&cluster, "orders", 1).await.produce_large(0, 0..16).await;

    let mut consume = tercet("consume orders").on(&cluster).spawn();
    let mut output = BufReader::new(consume.stdout.take().unwrap()).lines();
    in_time("a line", output.next_line()).await.unwrap().unwrap();
    drop(output);

    let ending = finish(consume).await;
    assert_eq!(String::from_utf8_lossy(&ending.stderr), "");
    assert!(ending.status.success());
}

#[tokio::test]
async fn a_follower_prints_each_line_at_once_and_rides_out_a_failover() {
    let cluster = three_nodes().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let mut consume = tercet("consume orders --follow --count 3").on(&cluster).spawn();
    let mut output = BufReader::new(consume.stdout.take().unwrap()).lines();

    // Whichever node it reads from dies at some point.
    for (line, victim) in ["one", "two", "three"].into_iter().zip(cluster.nodes()) {
        victim.kill();
        tercet("produce orders").on(&cluster).succeeds_on(line).await;
        assert_eq!(in_time("a line", output.next_line()).await.unwrap().unwrap(), line);
        cluster.restart_all().await;
    }
    output_of_success(finish(consume).await);
    assert_eq!(hub.partitions().await[0].end_offset, 3);
}

#[tokio::test]
async fn a_group_is_made_on_first_use_and_goes_on_after_what_it_printed() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let run = async |words| tercet(words).on(&cluster).succeeds().await;
    tercet("produce orders").on(&cluster).succeeds_on("a\nb\nc\n").await;

    assert_eq!(run("consume orders --group billing --count 2").await, "a\nb\n");
    assert_eq!(hub.progress("billing").await.unwrap(), [(Some(2), 1)]);
    assert_eq!(run("consume orders --group billing").await, "c\n");
    assert_eq!(run("consume orders --group billing").await, "");
    assert_eq!(run("consume orders").await, "a\nb\nc\n");
    assert_mentions(&run("group list orders").await, "billing");
}

#[tokio::test]
async fn head_moves_no_checkpoint_past_what_it_shows() {
    let cluster = one_node().await;
    TestHub::create(&cluster, "orders", 1).await;
    run_on(&cluster, "produce orders", "a\nb\nc\nd\n").await;

    assert_eq!(head_of(&cluster, "consume orders --group billing", 2).await, "a\nb\n");
    let rest = run(&cluster, "consume orders --group billing").await;
    assert!(rest.ends_with("c\nd\n"), "{rest}");
}

#[tokio::test]
async fn whatever_destroys_data_needs_consent() {
    let cluster = one_node().await;
    let run = async |words: &str| tercet(words).on(&cluster).succeeds().await;
    run("hub create orders --retention 2d").await;
    run("group create orders billing").await;
    let state = async || run("hub show orders --json").await + &run("group list orders").await;

    let destructive = [
        "hub update orders --retention 1d",
        "hub update orders --compact",
        "group reset orders billing --to latest",
        "group delete orders billing",
        "hub delete orders",
    ];
    let before = state().await;
    for words in destructive {
        assert_mentions(&tercet(words).on(&cluster).fails().await, "--yes");
    }
    assert_eq!(state().await, before);

    run("hub update orders --retention 3d").await;
    for words in destructive {
        run(&format!("{words} --yes")).await;
    }
    assert_mentions(&tercet("hub show orders").on(&cluster).fails().await, "orders");
}

#[tokio::test]
async fn a_failure_is_one_line_that_names_the_cause() {
    let cluster = one_node().await;
    let hub = TestHub::create(&cluster, "orders", 1).await;
    let fails = async |words| tercet(words).on(&cluster).fails().await;
    assert_mentions(&fails("consume absent").await, "absent");
    assert_mentions(&fails("produce orders no-such-file").await, "no-such-file");
    assert_mentions(&fails("consume orders --from 3").await, "--partition");

    let file = cluster.dir().join("input.txt");
    fs::write(&file, format!("fits\n{}\nnever sent\n", "x".repeat(2 * MIB))).unwrap();
    assert_mentions(&tercet("produce orders").path(&file).on(&cluster).fails().await, "line 2");
    fs::write(&file, b"\xff\xfea\0\r\0\n\0").unwrap();
    assert_mentions(&tercet("produce orders").path(&file).on(&cluster).fails().await, "UTF-16");
    assert_mentions(&tercet("export").path(&file).on(&cluster).fails().await, "replaces the file");
    assert_eq!(hub.partitions().await[0].end_offset, 1);

    let wrong_key = cluster.connection_string().replace("SharedAccessKey=", "SharedAccessKey=x");
    assert_mentions(&tercet(&format!("status --connection {wrong_key}")).fails().await, "key");
}

#[tokio::test]
async fn status_is_healthy_only_with_every_node() {
    let cluster = three_nodes().await;
    let is_healthy = async || {
        let output = finish(tercet("status --json").on(&cluster).spawn()).await;
        serde_json::from_slice::<Value>(&output.stdout).unwrap()["healthy"].as_bool().unwrap()
    };
    wait_until("a healthy status", is_healthy).await;
    cluster.node(1).kill();
    assert!(!is_healthy().await);
}

#[tokio::test]
async fn with_no_connection_string_it_uses_the_dev_cluster_in_the_default_folder() {
    let dir = scratch_dir();
    let list_hubs = || {
        let mut program = tercet("hub list");
        program.0.current_dir(dir.path());
        program
    };
    assert_mentions(&list_hubs().fails().await, "tercet dev");

    let mut dev = Dev::spawn(binary(), &dir.path().join(".tercet"), &["--nodes", "1"]);
    dev.ready().await;
    let output = finish(list_hubs().spawn()).await;
    assert_mentions(&String::from_utf8_lossy(&output.stderr), ".tercet");
    output_of_success(output);
}

#[tokio::test]
async fn a_benchmark_reports_its_figures_and_leaves_nothing_behind() {
    let cluster = one_node().await;
    for (workload, noun) in [("ack-latency", "hub"), ("queue-cycle", "queue")] {
        let bench = format!("bench {workload} --seconds 1 --json");
        let report = tercet(&bench).on(&cluster).succeeds().await;
        let report: serde_json::Value = serde_json::from_str(&report).unwrap();
        for figure in ["messages_per_second", "megabytes_per_second", "p50_ms", "p99_ms"] {
            assert!(report[figure].as_f64().is_some_and(|value| value > 0.0), "{report}");
        }
        assert_eq!(tercet(&format!("{noun} list --json")).on(&cluster).succeeds().await, "");
    }
}
