//! The commands that manage queues, topics, subscriptions and rules.

use serde_json::json;
use tercet_model::Signature;

use crate::support::*;

#[tokio::test]
async fn a_queue_keeps_the_settings_that_an_update_does_not_name() {
    let cluster = one_node().await;
    run(&cluster, "queue create morgue").await;
    let options = "--lock 30s --ttl 1h --retry-delay 250ms --forward-dead-letters-to morgue";
    run(&cluster, &format!("queue create jobs {options}")).await;
    let settings =
        ["lock_seconds", "ttl_seconds", "retry_delay_seconds", "forward_dead_letters_to"];
    let shown = async || columns(&cluster, "queue show jobs", &settings).await;
    assert_eq!(shown().await, json!([[30, 3600, 0.25, "morgue"]]));

    run(&cluster, "queue update jobs --ttl unlimited --no-forward-dead-letters").await;
    assert_eq!(shown().await, json!([[30, null, 0.25, null]]));

    run_on(&cluster, "send jobs", "a\nb\n").await;
    let listed = columns(&cluster, "queue list", &["name", "active"]).await;
    assert_eq!(listed, json!([["jobs", 2], ["morgue", 0]]));
    for (words, cause) in [
        ("queue create jobs", "exists"),
        ("queue create bad --lock 1ms", "lock"),
        ("queue update jobs", "nothing to change"),
        ("queue update jobs --sessions", "sessions"),
        ("queue update jobs --delete-when-idle 1h", "pass --yes"),
        ("queue delete jobs", "deletes queue jobs with its 2 messages; pass --yes"),
    ] {
        assert_fails(&cluster, words, cause).await;
    }
    run(&cluster, "queue delete jobs --yes").await;
    assert_fails(&cluster, "queue show jobs", "there is no queue named jobs").await;
}

#[tokio::test]
async fn rules_see_properties_as_they_were_typed() {
    let cluster = one_node().await;
    for words in [
        "topic create orders",
        r#"subscription create orders/large --filter "amount > 100 AND region = 'eu'""#,
        "subscription create orders/agent --subject spy --property agent=007",
        r#"subscription create orders/rest --catch-all --action "SET seen = TRUE""#,
    ] {
        run(&cluster, words).await;
    }
    run_on(&cluster, "send orders --property amount=150 --property region=eu", "large").await;
    run_on(&cluster, "send orders --property amount=99.5 --property region=eu", "small").await;
    run_on(&cluster, "send orders --subject spy --property agent=007", "bond").await;
    run_on(&cluster, "send orders --subject spy --property agent=7", "other").await;

    assert_eq!(run(&cluster, "peek orders/large").await, "large\n");
    assert_eq!(
        run_json(&cluster, "peek orders/agent").await["properties"],
        json!({"agent": "007"})
    );
    assert_eq!(run(&cluster, "peek orders/rest").await, "small\nother\n");
    assert_eq!(run_json(&cluster, "peek orders/rest --count 1").await["properties"]["seen"], true);
    let topic = columns(&cluster, "topic show orders", &["subscription_count", "unmatched"]).await;
    assert_eq!(topic, json!([[3, 2]]));

    assert_fails(&cluster, "rule create orders/large odd --filter 'amount >'", "filter").await;
    let quoted = r#"rule create orders/large odd --filter 'region = "eu"'"#;
    let refusal = finish(tercet(quoted).on(&cluster).spawn()).await;
    assert_mentions(&String::from_utf8_lossy(&refusal.stderr), "'single quotes'");
    run(&cluster, "rule create orders/large tiny --filter 'amount < 1'").await;
    run(&cluster, "rule delete orders/large $Default --yes").await;
    let rules = columns(&cluster, "rule list orders/large", &["name", "filter"]).await;
    assert_eq!(rules, json!([["tiny", "amount < 1"]]));
}

#[tokio::test]
async fn a_name_that_is_two_things_is_never_guessed() {
    let cluster = one_node().await;
    run(&cluster, "queue create eu/orders").await;
    run_on(&cluster, "send eu/orders", "queued").await;
    assert_eq!(run(&cluster, "peek eu/orders").await, "queued\n");

    run(&cluster, "topic create eu").await;
    run(&cluster, "subscription create eu/orders").await;
    run_on(&cluster, "send eu", "published").await;
    assert_fails(&cluster, "receive eu/orders", "queue:eu/orders or subscription:eu/orders").await;
    assert_eq!(run(&cluster, "peek queue:eu/orders").await, "queued\n");
    assert_eq!(run(&cluster, "peek subscription:eu/orders").await, "published\n");
    assert_eq!(run(&cluster, "peek eu/subscriptions/orders").await, "published\n");
    run(&cluster, "queue delete eu/orders --yes").await;
    assert_eq!(run(&cluster, "peek eu/orders").await, "published\n");
}

#[tokio::test]
async fn the_wrong_noun_is_told_the_right_command() {
    let cluster = one_node().await;
    for words in ["hub create log", "queue create jobs", "topic create news"] {
        run(&cluster, words).await;
    }
    run(&cluster, "subscription create news/all").await;
    for (words, advice) in [
        ("produce jobs", "jobs is a queue; use `tercet send`"),
        ("consume news/all", "news/all is a subscription; use `tercet receive`"),
        ("hub delete jobs --yes", "jobs is a queue"),
        ("send log", "log is a hub; use `tercet produce`"),
        ("receive log", "`tercet consume`"),
        ("receive news", "news/NAME"),
        ("send news/all", "send to its topic news"),
        ("queue delete news --yes", "news is a topic"),
        ("subscription create jobs/all", "jobs is a queue"),
        ("receive news/none", "`tercet subscription list news`"),
        ("session list jobs", "without --sessions"),
    ] {
        assert_fails(&cluster, words, advice).await;
    }
}

#[tokio::test]
async fn a_token_covers_the_entity_that_it_names() {
    let cluster = one_node().await;
    let covered = async |scope: &str| {
        let token = run(&cluster, &format!("token {scope}")).await;
        let token = Signature::parse(token.trim()).unwrap();
        assert!(token.is_from(cluster.key().secret()));
        token.path
    };
    assert_eq!(covered("--queue jobs").await, "jobs");
    assert_eq!(covered("--topic news").await, "news");
    assert_eq!(covered("--subscription news/eu").await, "news/subscriptions/eu");
    assert_eq!(covered("--hub tills --publisher 'Till 7'").await, "tills/publishers/Till 7");
}
