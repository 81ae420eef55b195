//! `tercet apply` and `tercet export`.

use itertools::Itertools;
use serde_json::json;
use tercet_tests::Cluster;
use toml::Value;

use crate::support::*;

const EVERYTHING: &str = include_str!("everything.toml");

async fn exported(cluster: &Cluster) -> String {
    run(cluster, "export --with-keys").await
}

/// Each table of `whole` may have further keys.
#[track_caller]
fn assert_holds(whole: &Value, part: &Value) {
    match (whole, part) {
        (Value::Table(whole), Value::Table(part)) => {
            part.iter().for_each(|(key, value)| assert_holds(whole.get(key).expect(key), value));
        }
        (Value::Array(whole), Value::Array(part)) if whole.len() == part.len() => {
            whole.iter().zip(part).for_each(|(whole, part)| assert_holds(whole, part));
        }
        _ => assert_eq!(whole, part),
    }
}

fn parsed(text: &str) -> Value {
    toml::from_str(text).unwrap()
}

/// As Windows' Notepad used to save it.
fn from_notepad(text: &str) -> String {
    format!("\u{feff}{}", text.replace('\n', "\r\n"))
}

#[tokio::test]
async fn every_setting_and_rule_comes_back_from_an_export() {
    let cluster = one_node().await;
    let empty = exported(&cluster).await;
    let planned = run_on(&cluster, "apply - --dry-run", EVERYTHING).await;
    assert_mentions(&planned, "create subscription news/some\n");
    assert_eq!(exported(&cluster).await, empty);

    assert_eq!(run_on(&cluster, "apply -", EVERYTHING).await, planned);
    let full = exported(&cluster).await;
    assert_holds(&parsed(&full), &parsed(EVERYTHING));
    for file in [&full, EVERYTHING, &from_notepad(EVERYTHING), &run(&cluster, "export").await] {
        assert_eq!(run_on(&cluster, "apply - --prune", file).await, "");
    }

    run_on(&cluster, "apply - --prune --yes", &empty).await;
    assert_eq!(exported(&cluster).await, empty);
    run_on(&cluster, "apply -", &full).await;
    assert_eq!(exported(&cluster).await, full);
}

#[tokio::test]
async fn nothing_is_lost_unasked_and_a_file_with_a_mistake_changes_nothing() {
    let cluster = one_node().await;
    run_on(&cluster, "apply -", EVERYTHING).await;
    let before = exported(&cluster).await;
    assert_eq!(run_on(&cluster, "apply -", "").await, "");

    let subscription = |keys| {
        format!("topics = [{{ name = 'news', subscriptions = [{{ name = 'new', {keys} }}] }}]")
    };
    for (file, cause) in [
        ("queue = []", "line 2: unknown field `queue`"),
        ("queues = [{ name = 'a', lokc = '1m' }]", "queue a: there is no setting lokc"),
        ("queues = [{ name = 'a', lock = 'soon' }]", "queue a: invalid value 'soon'"),
        ("queues = [{ name = 'a', lock = '0s' }]", "queue a: "),
        ("queues = [{ name = 'a', groups = ['g'] }]", "cannot have groups"),
        (
            "queues = [{ name = 'a' }, { name = 'A' }]",
            "two of the hubs, queues and topics are named A",
        ),
        (
            "queues = [{ name = 'a', forward_to = 'b' }]",
            "forwards to b, which is no queue, topic or hub",
        ),
        ("queues = [{ name = 'orders' }]", "a hub has that name"),
        ("queues = [{ name = 'news' }]", "topic news has that name"),
        ("queues = [{ name = 'eu/jobs', sessions = false }]", "sessions cannot change"),
        ("hubs = [{ name = 'orders', partitions = 1 }]", "2 to 1024 partitions"),
        ("hubs = [{ name = 'orders', retention = '1h' }]", "--yes"),
        ("hubs = [{ name = 'a', retention_size = 1024 }]", "give it a unit"),
        (
            "hubs = [{ name = 'a', policies = [{ name = 'p', rights = ['read'] }] }]",
            "no right \"read\"",
        ),
        (&subscription("rules = [{ name = 'r', filter = 'a >' }]"), "subscription new: rule r: "),
        (
            &subscription("rules = [{ name = 'r', correlation = { size = '1' } }]"),
            "size is no system property",
        ),
    ] {
        // A sound change comes before each mistake.
        let file = format!("policies = [{{ name = 'first', rights = ['send'] }}]\n{file}");
        assert_mentions(&tercet("apply -").on(&cluster).fails_on(&file).await, cause);
    }
    let without_target = EVERYTHING.replace("[[queues]]\nname = \"failures\"\n", "");
    for (words, file, cause) in [
        ("apply - --prune", "", "--yes"),
        ("apply - --prune --yes", &without_target, "failures, which --prune would delete"),
        ("apply -", &EVERYTHING.replace("the-first-key", "yet-another-key"), "locks out"),
        (
            "apply -",
            &EVERYTHING.replace("\"tills\"", "\"RootManageSharedAccessKey\""),
            "is no policy",
        ),
    ] {
        assert_mentions(&tercet(words).on(&cluster).fails_on(file).await, cause);
    }
    assert_eq!(exported(&cluster).await, before);

    let changed = EVERYTHING
        .replace("max_deliveries = 3", "max_deliveries = 4")
        .replace("subject = \"sport\"", "subject = \"art\"")
        .replace("\"audit\", \"billing\"", "\"audit\"")
        .replace("revoked_publishers = [\"Till 7\"]", "")
        .replace("name = \"nothing\"", "name = \"none\"");
    assert_eq!(
        run_on(&cluster, "apply -", &changed).await.lines().sorted().collect_vec(),
        [
            "create subscription news/none",
            "update queue eu/jobs: max_deliveries 3 -> 4",
            "update rule by-values of news/some",
        ]
    );
    assert_eq!(
        run_on(&cluster, "apply - --prune --yes", &changed).await,
        "delete group billing of hub Orders\ndelete subscription news/nothing\n"
    );
    assert_eq!(columns(&cluster, "publisher list orders", &["name"]).await, json!([["Till 7"]]));
}

#[tokio::test]
async fn rules_replace_the_one_that_takes_every_message() {
    let cluster = one_node().await;
    let file =
        |keys| format!("topics = [{{ name = 't', subscriptions = [{{ name = 's'{keys} }}] }}]");
    run_on(&cluster, "apply -", &file("")).await;

    let filtered = file(", rules = [{ name = 'eu', filter = 'a = 1' }]");
    assert_mentions(&tercet("apply -").on(&cluster).fails_on(&filtered).await, "--yes");
    run_on(&cluster, "apply - --yes", &filtered).await;
    assert_eq!(columns(&cluster, "rule list t/s", &["name"]).await, json!([["eu"]]));
}

#[tokio::test]
async fn the_files_and_the_key_of_microsofts_emulators_work() {
    let cluster = Cluster::start_with(binary(), scratch_root(), 1, &["--emulator"]).await;
    let connection =
        cluster.connection_string().replace(cluster.key().secret().expose(), "SAS_KEY_VALUE");
    for file in [include_str!("event-hubs.json"), include_str!("service-bus.json")] {
        assert_ne!(tercet("apply -").at(&connection).succeeds_on(&from_notepad(file)).await, "");
        assert_eq!(run_on(&cluster, "apply -", file).await, "");
    }
    let expected = r#"
        hubs = [{ name = "clicks", partitions = 2, groups = ["audit"] }, { name = "views", partitions = 3 }]
        [[queues]]
        name = "work.1"
        dead_letter_expired = true
        ttl = "30m"
        duplicate_window = "40s"
        forward_to = false
        lock = "45s"
        max_deliveries = 5
        sessions = true
        [[queues]]
        name = "work.2"
        ttl = "unlimited"
        max_deliveries = 3
        [[topics]]
        name = "alerts"
        duplicate_window = "off"
        [[topics.subscriptions]]
        forward_to = "work.2"
        rules = [{ name = "$Default" }]
        [[topics.subscriptions]]
        rules = [
            { name = "fires", correlation = { subject = "fire" }, properties = { city = "Zürich" } },
            { name = "grave", filter = "level > 3 AND link <> 'http://a'", action = "SET paged = TRUE" },
        ]
    "#;
    assert_holds(&parsed(&exported(&cluster).await), &parsed(expected));

    let misspelt = include_str!("service-bus.json").replace("LockDuration", "LockTime");
    let error = tercet("apply -").on(&cluster).fails_on(&misspelt).await;
    assert_mentions(&error, "work.1: there is no property LockTime");
}
