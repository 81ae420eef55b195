//! Every operation against every right and scope, as `operations.txt` lays them down.

use std::collections::BTreeSet;

use futures::future::join_all;
use itertools::{Itertools, iproduct};
use tercet_model::ErrorKind::{PermissionDenied, Unauthenticated};
use tercet_model::{AccessKey, Error, ROOT_KEY_NAME, Timestamp};
use tercet_tests::{Token, channel};

use super::caller::{Call, Caller, methods};
use super::new_key;
use crate::support::*;

/// With the letter that each has in the table.
const RIGHTS: [(&str, char); 4] =
    [("send", 'S'), ("listen", 'L'), ("monitor", 'O'), ("manage", 'M')];
const OWNERS: [&str; 3] = ["orders", "jobs", "news"];
/// Beside those in the table: another entity, and paths that only begin like those of the entities.
const OTHER_PATHS: [&str; 3] = ["orders-2", "job", "news/subscriptions/e"];
const ONLY_OF_THE_CLUSTER: &str = "(cluster's)";

const ENTITIES: &str = r#"
hubs = [{ name = "orders", partitions = 1, groups = ["audit"] }]
queues = [{ name = "jobs" }, { name = "jobs/eu" }]
topics = [{ name = "news", subscriptions = [{ name = "eu" }, { name = "europe" }] }]
"#;

struct Row {
    rights: &'static str,
    paths: Vec<&'static str>,
    line: &'static str,
    call: Call,
}

fn rows() -> Vec<Row> {
    let (mut rows, mut paths) = (Vec::new(), Vec::new());
    for line in include_str!("operations.txt").lines() {
        if let Some(listed) = line.strip_prefix('>') {
            paths = listed.split_whitespace().collect();
        } else if let Some((rights, line)) = line.split_once(' ').filter(|it| it.0 != "#") {
            rows.push(Row { rights, paths: paths.clone(), line, call: Call::parse(line) });
        }
    }
    rows
}

impl Row {
    fn allows(&self, right: char, path: &str, is_of_cluster: bool) -> bool {
        let covers = |listed: &&str| {
            [path, "*"].contains(listed)
                || is_of_cluster && listed.strip_suffix(ONLY_OF_THE_CLUSTER) == Some(path)
        };
        (right == 'M' || self.rights.contains(right))
            && (path.is_empty() || self.paths.iter().any(covers))
    }
}

#[test]
fn every_method_has_a_row() {
    let in_table = rows().into_iter().map(|row| row.line.split(' ').next().unwrap().to_owned());
    assert_eq!(BTreeSet::from_iter(in_table), methods().map(|(name, _)| name).collect());
}

#[tokio::test]
async fn each_right_and_scope_allows_what_the_table_says_and_nothing_else() {
    let (cluster, rows) = (one_node().await, rows());
    run_on(&cluster, "apply -", ENTITIES).await;
    let listed = rows.iter().flat_map(|row| row.paths.clone());
    let listed = listed.filter(|it| *it != "*" && !it.ends_with(ONLY_OF_THE_CLUSTER));
    let paths = listed.chain(OTHER_PATHS).chain([""]).unique().collect_vec();

    let mut holders = Vec::new();
    for (right, letter) in RIGHTS {
        let key = new_key(&cluster, &format!("{right} --rights {right}")).await;
        holders.extend(paths.iter().map(|&path| (key.clone(), letter, path, true)));
        for owner in OWNERS {
            let key =
                new_key(&cluster, &format!("own-{right} --on {owner} --rights {right}")).await;
            holders.push((key, letter, owner, false));
        }
    }

    let (channel, mut wrong) = (channel(cluster.node(1).address()), Vec::new());
    for (key, right, path, is_of_cluster) in holders {
        let caller = Caller::over(channel.clone(), Token::signed(&key, path));
        let outcomes = join_all(rows.iter().map(|row| caller.make(&row.call))).await;
        for (row, outcome) in rows.iter().zip(outcomes) {
            let kind = outcome.as_ref().err().map(Error::kind);
            let is_allowed = kind != Some(PermissionDenied);
            if kind == Some(Unauthenticated) || is_allowed != row.allows(right, path, is_of_cluster)
            {
                wrong.push(format!("{} for {path:?}: {}: {outcome:?}", key.name(), row.line));
            }
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
    assert_eq!(
        columns(&cluster, "queue list", &["name"]).await.to_string(),
        r#"[["jobs"],["jobs/eu"]]"#
    );
}

#[tokio::test]
async fn every_method_refuses_a_missing_expired_altered_or_misdirected_token() {
    let (cluster, rows) = (one_node().await, rows());
    run_on(&cluster, "apply -", ENTITIES).await;
    let of_cluster = new_key(&cluster, "sender --rights send").await;
    new_key(&cluster, "admin --rights manage").await;
    let of_jobs = new_key(&cluster, "owner --on jobs --rights manage").await;

    let expired = |key: &AccessKey| key.token("sb://localhost/jobs", Timestamp(1_000_000_000_000));
    let signed = |key: &AccessKey, path| Token::signed(key, path).0.unwrap();
    let (root, foreign) = (cluster.key(), AccessKey::new(ROOT_KEY_NAME, "not this cluster's key"));
    let (unsigned, forged) = ("not a shared access signature", "not signed with");
    let tokens = [
        ("Bearer nonsense".to_owned(), unsigned),
        (root.secret().expose().to_owned(), unsigned),
        ("x".repeat(20_000), "longer than"),
        (signed(&foreign, ""), forged),
        (signed(&AccessKey::new(ROOT_KEY_NAME, "SAS_KEY_VALUE"), ""), forged),
        (expired(root), "expired"),
        (expired(&of_jobs), "expired"),
        // A later expiry, a wider path, a stronger policy, no signature.
        (expired(root).replace("&se=1", "&se=4"), forged),
        (signed(root, "jobs").replace("%2Fjobs&", "%2F&"), forged),
        (signed(&of_cluster, "").replace("skn=sender", "skn=admin"), forged),
        (signed(&of_cluster, "").replace("skn=sender", &format!("skn={ROOT_KEY_NAME}")), forged),
        (signed(root, "").replace("&sig=", "&sig=&x="), forged),
        // For what its policy has no say in.
        (signed(&of_jobs, ""), forged),
        (signed(&of_jobs, "orders"), forged),
    ];
    let tokens = tokens.into_iter().map(|(token, cause)| (Some(token), cause));
    let channel = channel(cluster.node(1).address());
    for ((token, cause), row) in iproduct!(tokens.chain([(None, "no `authorization`")]), &rows) {
        let outcome = Caller::over(channel.clone(), Token(token)).make(&row.call).await;
        assert_refused(outcome, Unauthenticated, cause);
    }
}
