//! The commands that send messages, look at them, and move or remove them.

use serde_json::{Value, json};
use tercet_tests::wait_until;

use crate::support::*;

#[tokio::test]
async fn a_json_pipe_keeps_a_message_whole_and_joins_queues_with_hubs() {
    let cluster = one_node().await;
    for words in ["queue create first", "queue create second", "queue create third"] {
        run(&cluster, words).await;
    }
    run(&cluster, "hub create log --partitions 1").await;
    let message = json!({
        "message_id": "m", "correlation_id": "c", "subject": "s", "content_type": "t", "to": "a",
        "reply_to": "b", "reply_to_session_id": "r", "partition_key": "k", "priority": 3,
        "ttl_seconds": 3600.001, "scheduled": "2999-01-01T00:00:00.000Z", "body_base64": "/wA=",
        "properties": {"text": "7", "int": 7, "double": 7.0, "uint": {"uint": 7}, "null": null},
    });
    run_on(&cluster, "send first --json", &format!("\u{feff}{message}\r\n\r\n")).await;
    let peeked = run(&cluster, "peek first --json").await;
    run_on(&cluster, "send second --json", &peeked).await;
    let copy = run_json(&cluster, "peek second").await;
    for (field, value) in message.as_object().unwrap() {
        assert_eq!(&copy[field], value, "{field}");
    }

    run_on(&cluster, "produce log --json", &peeked).await;
    let events = run(&cluster, "consume log --json").await;
    run_on(&cluster, "send third --json --property int=8", &events).await;
    let back = run_json(&cluster, "peek third").await;
    let properties = &back["properties"];
    assert_eq!(
        json!([
            back["partition_key"],
            back["body_base64"],
            properties["subject"],
            properties["int"]
        ]),
        json!(["k", "/wA=", "s", 8])
    );
}

#[tokio::test]
async fn a_send_that_fails_says_which_lines_were_stored() {
    let cluster = one_node().await;
    run(&cluster, "queue create chat --sessions").await;
    let lines = [json!({"body": "a", "session_id": "s"}), json!({"body": "b"})];
    let input = format!("{}\n\n{}\n", lines[0], lines[1]);
    let error = tercet("send chat --json").on(&cluster).fails_on(&input).await;
    assert_mentions(&error, "line 3: queue chat has sessions");
    assert_mentions(&error, "acknowledged: lines 1-2; no other line was stored");

    run(&cluster, "queue update chat --status send-disabled").await;
    let error = tercet("send chat --session s").on(&cluster).fails_on("c").await;
    assert_mentions(&error, "no line was stored");
    assert_eq!(run(&cluster, "peek chat").await, "a\n");
}

#[tokio::test]
async fn a_scheduled_message_comes_when_due_unless_it_is_cancelled() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs").await;
    run_on(&cluster, "send jobs --at 2999-01-01", "never\nnot yet\n").await;
    run_on(&cluster, "send jobs --delay 1s", "soon").await;
    assert_eq!(run(&cluster, "receive jobs --count 1 --follow").await, "soon\n");

    let first = run_json(&cluster, "peek jobs --state scheduled --count 1").await;
    let cancel = format!("cancel jobs {}", first["sequence_number"]);
    assert_fails(&cluster, &cancel, "pass --yes").await;
    run(&cluster, &format!("{cancel} --yes")).await;
    assert_eq!(run(&cluster, "peek jobs").await, "not yet\n");
}

#[tokio::test]
async fn each_state_is_counted_shown_and_purged_by_itself() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs").await;
    run_on(&cluster, "send jobs", "dead\ndeferred\nactive\n").await;
    run_on(&cluster, "send jobs --delay 1h", "scheduled").await;
    run(&cluster, "receive jobs --count 1 --then dead-letter").await;
    run(&cluster, "receive jobs --count 1 --then defer").await;
    assert_fails(&cluster, "purge jobs --state active,dead", "active (1), dead (1); pass --yes")
        .await;

    let counts = ["active", "scheduled", "deferred", "dead_letters"];
    let mut expected = [1; 4];
    for (index, state) in ["active", "scheduled", "deferred", "dead"].into_iter().enumerate() {
        assert_eq!(columns(&cluster, "queue show jobs", &counts).await, json!([expected]));
        let peek = format!("peek jobs --state {state}");
        assert_eq!(columns(&cluster, &peek, &["body", "state"]).await, json!([[state, state]]));
        let purged = run_json(&cluster, &format!("purge jobs --state {state} --yes")).await;
        assert_eq!(purged, json!({"purged": 1}));
        expected[index] = 0;
    }
    assert_eq!(columns(&cluster, "queue show jobs", &counts).await, json!([expected]));
}

#[tokio::test]
async fn peek_pages_through_every_partition() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --partitions 3").await;
    let line = |n: u64| format!("{}\n", json!({"key": n.to_string(), "body": n.to_string()}));
    run_on(&cluster, "send jobs --json", &(0..5000).map(line).collect::<String>()).await;

    let all = columns(&cluster, "peek jobs", &["sequence_number", "body"]).await;
    let all = all.as_array().unwrap();
    let mut bodies: Vec<u64> =
        all.iter().map(|it| it[1].as_str().unwrap().parse().unwrap()).collect();
    bodies.sort_unstable();
    assert_numbers(&bodies, 0..5000);
    let some = format!("peek jobs --from {} --count 2500", all[1000][0]);
    let some = columns(&cluster, &some, &["sequence_number", "body"]).await;
    assert!(some == Value::from(&all[1000..3500]));
}

#[tokio::test]
async fn a_redrive_reports_what_it_moved_and_can_be_left_and_stopped() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs").await;
    run_on(&cluster, "send jobs", &"job\n".repeat(1002)).await;
    run(&cluster, "receive jobs --count 2 --then dead-letter --reason Timeout").await;
    run(&cluster, "receive jobs --count 1000 --then dead-letter --reason Bug").await;
    assert_fails(&cluster, "receive jobs --dead-letters", "needs --count").await;

    let moved = run_json(&cluster, r#"redrive jobs --filter "DeadLetterReason = 'Timeout'""#).await;
    assert_eq!(moved, json!({"moved": 2, "skipped": 1000, "running": false}));

    assert_eq!(run_json(&cluster, "redrive jobs --rate 1 --detach").await["running"], true);
    assert_fails(&cluster, "redrive jobs", "--stop").await;
    let show = async || run_json(&cluster, "queue show jobs").await;
    wait_until("one to be moved", async || show().await["redrive"]["moved"] != 0).await;
    let moved = run_json(&cluster, "redrive jobs --stop").await["moved"].as_u64().unwrap();
    let queue = show().await;
    assert_eq!(json!([queue["active"], queue["dead_letters"]]), json!([2 + moved, 1000 - moved]));
}

#[tokio::test]
async fn a_session_shows_its_depth_holder_and_state() {
    let cluster = one_node().await;
    run(&cluster, "queue create chat --sessions").await;
    run_on(&cluster, "send chat --session ann", "a\nb\n").await;
    run(&cluster, "session set-state chat bob 'step 2'").await;
    assert_eq!(run(&cluster, "session state chat bob").await, "step 2\n");

    let follower = tercet("receive chat --session eve --follow").on(&cluster).spawn();
    let list =
        async || columns(&cluster, "session list chat", &["id", "messages", "state_bytes"]).await;
    let expected = json!([["ann", 2, null], ["bob", 0, 6], ["eve", 0, null]]);
    wait_until("the session to be held", async || list().await == expected).await;
    let holder = format!(":{}", follower.id().unwrap());
    assert_mentions(&run(&cluster, "session list chat").await, &holder);

    assert_fails(&cluster, "session clear-state chat bob", "pass --yes").await;
    run(&cluster, "session clear-state chat bob --yes").await;
    assert_eq!(run_json(&cluster, "session state chat bob").await, json!({"body": null}));
}

#[tokio::test]
async fn send_counts_the_duplicates_that_were_discarded() {
    let cluster = one_node().await;
    run(&cluster, "queue create jobs --duplicate-window 1h").await;
    let file = cluster.dir().join("input.txt");
    std::fs::write(&file, "a\nb\nc\n").unwrap();
    let sent = finish(tercet("send jobs --message-id 7").path(&file).on(&cluster).spawn()).await;
    assert_mentions(&String::from_utf8_lossy(&sent.stderr), "2 duplicates discarded");
    assert_eq!(run(&cluster, "peek jobs").await, "a\n");
}

#[tokio::test]
async fn a_forwarded_dead_letter_does_not_expire_again() {
    let cluster = one_node().await;
    let run = async |words| tercet(words).on(&cluster).succeeds().await;
    run("queue create morgue").await;
    run("queue create jobs --dead-letter-expired --forward-dead-letters-to morgue").await;
    tercet("send jobs --ttl 1s").on(&cluster).succeeds_on("late\n").await;

    let peek = async || run("peek morgue --json").await;
    wait_until("it to arrive", async || !peek().await.is_empty()).await;
    let message: Value = peek().await.parse().unwrap();
    assert_eq!((message.get("expires"), &message["dead_letter_source"]), (None, &"jobs".into()));
}
