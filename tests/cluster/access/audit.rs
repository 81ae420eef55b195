//! The audit log, and the places that no secret may reach.

use std::fs;
use std::os::unix::fs::PermissionsExt;

use serde_json::json;
use tercet_tests::Token;
use tokio::io::AsyncReadExt;

use super::caller::Caller;
use super::*;

#[tokio::test]
async fn changes_and_refusals_are_recorded_and_no_secret_gets_out() {
    let verbose = |config: &mut toml::Table| {
        config["logging"]
            .as_table_mut()
            .unwrap()
            .insert("filter".into(), "debug,openraft=info".into());
    };
    let cluster = one_node().await.reconfigured(verbose).await;
    let node = cluster.node(1);
    run(&cluster, "topic create news").await;
    run(&cluster, "subscription create news/eu").await;
    let key = new_key(&cluster, "app --on news --rights listen").await;
    let token = Token::signed(&key, "news").0.unwrap();
    let app = Caller::with_token(node, &token);
    let rule = r#"Entities/CreateRule subscription { name: "news" subscription: "eu" } rule { name: "all" }"#;
    app.call(rule).await.unwrap();
    app.call(r#"Entities/DeleteEntity path { name: "news" }"#).await.unwrap_err();
    Caller::with_token(node, &token.replace("skn=app", "skn=other"))
        .call(LIST_HUBS)
        .await
        .unwrap_err();
    run_on(&cluster, "send news", "tea\n").await;
    assert_fails(&cluster, "topic create news", "already exists").await;

    // A call that a slow node made the client repeat has a further record.
    let summary = |it: &Json| {
        assert_mentions(it["from"].as_str().unwrap(), "127.0.0.1:");
        json!([it["message"], it["who"], it["operation"], it["resource"], it["outcome"] == "done"])
    };
    let mut recorded = audit_log(node).iter().map(summary).collect::<Vec<_>>().into_iter();
    let (root, app) = ("the root key", "policy app of news");
    for expected in [
        json!(["change", root, "create_entity", "news", true]),
        json!(["change", root, "create_entity", "news/subscriptions/eu", true]),
        json!(["change", root, "create_policy", "news", true]),
        json!(["change", app, "create_rule", "news/subscriptions/eu/rules/all", true]),
        json!(["refusal", app, "delete_entity", "news", false]),
        json!(["refusal", "", "authenticate", "", false]),
        json!(["change", root, "create_entity", "news", false]),
    ] {
        assert!(recorded.any(|it| it == expected), "{expected} in {:#?}", audit_log(node));
    }
    assert!(audit_log(node).iter().all(|it| it["operation"] != "send"));

    let connection = format!("--connection={}", cluster.connection_string());
    let mut receiver = tercet("receive news/eu --wait 1h").path(connection).spawn();
    receiver.stdout.as_mut().unwrap().read_u8().await.unwrap();
    let arguments =
        |pid: Option<u32>| fs::read_to_string(format!("/proc/{}/cmdline", pid.unwrap())).unwrap();
    let mistyped = cluster.connection_string().replace(';', ",");
    let public = [
        node.log(),
        json!(audit_log(node)).to_string(),
        http_get(node.console(), "/metrics", "").await.unwrap().1,
        arguments(node.pid()),
        arguments(receiver.id()),
        run(&cluster, "export").await,
        run(&cluster, "policy list --json").await,
        tercet("status").at(mistyped).fails().await,
        tercet("status --help").on(&cluster).succeeds().await,
    ];
    let signature = token.split('&').find_map(|field| field.strip_prefix("sig=")).unwrap();
    for secret in [cluster.key().secret().expose(), key.secret().expose(), signature] {
        assert_eq!(public.iter().find(|text| text.contains(secret)), None);
    }

    // The shards hold the policies' keys.
    for name in ["cluster.json", "node-1.audit.log", "node.key", "ca.key", "node-1/shards"] {
        let mode = cluster.dir().join(name).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o077, 0, "{name}");
    }
}
